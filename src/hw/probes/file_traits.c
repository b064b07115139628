#include "hw/probes/file_traits.h"

#include "base/alloc.h"
#include "base/text.h"
#include "symbols/elf_section.h"
#include "unwind/code.h"

static bool has_section(Elf *elf, const char *name)
{
    return elf_section_read(elf, name).left > 0;
}

/* A library, or a way to load one, may bring code that throws. The C library's parts do not. */
static bool may_bring_exceptions(const char *import)
{
    static const char *const harmless[] = {"libc.",  "libm.",    "libpthread.", "libdl.",
                                           "librt.", "libutil.", "ld-"};
    for (size_t i = 0; i < ARRAY_COUNT(harmless); i++)
        if (text_starts_with(import, harmless[i]))
            return false;
    return strstr(import, ".so") || text_list_has("dlopen,dlmopen", import) ||
           text_starts_with(import, "_Unwind_");
}

/* Catching needs a table of handlers, which stripping leaves in place. */
static bool is_plain_c(Elf *program)
{
    if (!has_section(program, ".text") || has_section(program, ".gcc_except_table"))
        return false;
    struct cursor imports = elf_section_read(program, ".dynstr");
    for (const char *import; (import = cursor_string(&imports));)
        if (may_bring_exceptions(import) ||
            text_list_has("makecontext,swapcontext,setcontext,sigaltstack", import))
            return false;
    return true;
}

/* On x86, arithmetic with a constant, as when every program's entry aligns its stack. */
static bool is_alignment(const struct binary *binary, uint64_t address)
{
    uint8_t code[2] = {0};
    binary_read(binary, address, code, sizeof code);
    uint8_t opcode = code[code[0] >> 4 == 4];
    return binary_arch(binary) != ARCH_AARCH64 && (opcode == 0x81 || opcode == 0x83);
}

/* Coroutines in assembly load the stack pointer. An array of variable length looks the same. */
static bool may_switch_stacks(Elf *elf, const struct binary *binary)
{
    struct elf_section text;
    struct code code = {machine_of(binary_arch(binary)), binary};
    if (!code.machine || !elf_section_find(elf, ".text", &text))
        return true;
    uint64_t size = elf_section_cursor(&text).left;
    for (uint64_t offset = 0; offset < size;) {
        uint64_t address = text.header.sh_addr + offset;
        struct instruction instruction;
        if (!code_decode(&code, address, &instruction))
            instruction = (struct instruction){.size = 1};
        if (instruction.kind == INSTRUCTION_LOSE_SP && !is_alignment(binary, address))
            return true;
        offset += instruction.size;
    }
    return false;
}

/* The C library has a loader too, so that it can be run. */
static bool is_program(Elf *elf, const char *path)
{
    return !strstr(text_base_name(path), ".so") &&
           (has_section(elf, ".interp") || !has_section(elf, ".dynamic"));
}

/*
 * A C function such as qsort is unwound when what it calls throws, so the file's own language
 * settles nothing. And a library may serve any program, which an exec can change at any time.
 */
struct file_traits file_traits_of(const struct probed_file *file)
{
    static const char *const go_sections[] = {".go.buildinfo", ".gopclntab", ".note.go.buildid"};
    Elf *elf = binary_new_elf(file->binary);
    struct file_traits traits = {.is_program = is_program(elf, file->name)};
    for (size_t i = 0; i < ARRAY_COUNT(go_sections); i++)
        traits.is_go |= has_section(elf, go_sections[i]);
    traits.shuns_return_probes =
        !traits.is_program || !is_plain_c(elf) || may_switch_stacks(elf, file->binary);
    elf_end(elf);
    return traits;
}
