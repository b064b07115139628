#include "hw/probes/return_instructions.h"

#include "base/alloc.h"
#include "base/arch.h"
#include "base/cursor.h"
#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

enum { FUNCTION_SIZE_LIMIT = 16 << 20 };

static bool scan_aarch64(struct cursor code, uint64_t offset, offset_list *offsets)
{
    const uint32_t ret = 0xd65f03c0;
    for (; code.left; offset += sizeof ret)
        if (cursor_u32(&code) == ret)
            vec_push(offsets, offset);
    return true;
}

#ifdef HAVE_LIBCAPSTONE

#include <capstone/capstone.h>
#include <dlfcn.h>

#define TEXT_OF(number) #number
#define CAPSTONE_LIBRARY(major) "libcapstone.so." TEXT_OF(major)
#define LOAD(library, name) __typeof__(&name) name##_loaded = dlsym(library, #name)

/* A probe inside an instruction would break the program, so every byte has to decode. */
static bool scan_x86(struct cursor code, uint64_t offset, bool is_64_bit, offset_list *offsets,
                     struct error *error)
{
    void *library = dlopen(CAPSTONE_LIBRARY(CS_API_MAJOR), RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return error_set(error, "finding its returns needs " CAPSTONE_LIBRARY(CS_API_MAJOR));
    LOAD(library, cs_open);
    LOAD(library, cs_malloc);
    LOAD(library, cs_disasm_iter);
    LOAD(library, cs_free);
    LOAD(library, cs_close);
    csh decoder;
    if (cs_open_loaded(CS_ARCH_X86, is_64_bit ? CS_MODE_64 : CS_MODE_32, &decoder) == CS_ERR_OK) {
        cs_insn *instruction = cs_malloc_loaded(decoder);
        while (cs_disasm_iter_loaded(decoder, &code.next, &code.left, &offset, instruction))
            if (instruction->id == X86_INS_RET)
                vec_push(offsets, instruction->address);
        cs_free_loaded(instruction, 1);
        cs_close_loaded(&decoder);
    }
    dlclose(library);
    return !code.left || error_set(error, "capstone cannot decode all of it");
}

#else

static bool scan_x86(struct cursor code, uint64_t offset, bool is_64_bit, offset_list *offsets,
                     struct error *error)
{
    return error_set(error, "finding its returns needs a ptop built with capstone");
}

#endif

static bool scan_file(int fd, const struct probe_site *site, offset_list *offsets,
                      struct error *error)
{
    uint8_t identity[EI_NIDENT];
    uint8_t *bytes = xmalloc(site->size);
    struct cursor code = cursor_over(bytes, site->size);
    bool scanned = false;
    if (!file_read_at(fd, identity, sizeof identity, 0) ||
        !file_read_at(fd, bytes, site->size, site->offset))
        error_format(error, errno, false, "cannot read %s", site->path);
    else if (ARCH_HOST == ARCH_AARCH64)
        scanned = scan_aarch64(code, site->offset, offsets);
    else
        scanned = scan_x86(code, site->offset, identity[EI_CLASS] == ELFCLASS64, offsets, error);
    free(bytes);
    return scanned;
}

bool return_instructions_find(const struct probe_site *site, offset_list *offsets,
                              struct error *error)
{
    offsets->count = 0;
    if (!site->size || site->size > FUNCTION_SIZE_LIMIT)
        return error_set(error, "its size is unknown");
    int fd = file_open_regular(site->path);
    if (fd < 0)
        return error_set_errno(error, errno, "cannot open %s", site->path);
    bool scanned = scan_file(fd, site, offsets, error);
    close(fd);
    if (scanned && (!offsets->count || offsets->items[0] == site->offset))
        return error_set(error, "it has no return instruction of its own to probe");
    return scanned;
}
