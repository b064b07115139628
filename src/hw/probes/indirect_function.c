#include "hw/probes/indirect_function.h"

#include "base/file.h"
#include "symbols/elf_section.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

/* Where the loader stores the resolver's answer for the file's own calls, or 0. */
static uint64_t find_slot(Elf *elf, uint64_t resolver)
{
    for (struct elf_section section = {0}; elf_section_next(elf, &section);) {
        Elf_Data *data = section.header.sh_type == SHT_RELA ? elf_section_data(&section) : NULL;
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            uint64_t type = GELF_R_TYPE(relocation.r_info);
            if ((type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) &&
                (uint64_t)relocation.r_addend == resolver)
                return relocation.r_offset;
        }
    }
    return 0;
}

static bool ask_process(const struct probed_file *file, uint64_t resolver, uint64_t *address)
{
    uint64_t start_address;
    if (!file->pid || !binary_offset_to_address(file->binary, file->start_offset, &start_address))
        return false;
    Elf *elf = binary_new_elf(file->binary);
    uint64_t slot = find_slot(elf, resolver), bias = file->start - start_address;
    elf_end(elf);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", file->pid);
    int memory = slot ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (memory < 0)
        return false;
    uint64_t chosen = 0;
    bool was_read = file_read_at(memory, &chosen, sizeof chosen, bias + slot);
    close(memory);
    *address = chosen - bias;
    return was_read;
}

/* Works for the libraries that ptop has loaded too, libc among them. It loads no other. */
static bool ask_own_loader(const struct probed_file *file, const char *name, uint64_t *address)
{
#if PTOP_IS_STATIC
    return false;
#else
    void *library = dlopen(binary_path(file->binary), RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    struct link_map *loaded;
    void *chosen = dlsym(library, name);
    bool found = chosen && dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0;
    if (found)
        *address = (uintptr_t)chosen - loaded->l_addr;
    dlclose(library);
    return found;
#endif
}

bool indirect_function_resolve(const struct probed_file *file, const struct symbol *resolver,
                               uint64_t *address)
{
    uint64_t offset;
    /* The choice may lie outside the file, as in the vDSO, which cannot be probed. */
    return (ask_process(file, resolver->address, address) ||
            ask_own_loader(file, resolver->name, address)) &&
           binary_address_to_offset(file->binary, *address, &offset);
}
