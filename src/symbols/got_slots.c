#include "symbols/got_slots.h"

#include "symbols/address_search.h"
#include "symbols/elf_section.h"

static const struct slot_types {
    uint32_t jump, data, indirect;
} SLOT_TYPES[] = {
    [ARCH_X86_64] = {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE},
    [ARCH_I386] = {R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE},
    [ARCH_AARCH64] = {R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE},
};

/* Without an addend of its own, a relocation takes the word that it replaces. */
static bool read_relocation(const struct binary *binary, Elf_Data *entries, int index,
                            GElf_Rela *relocation)
{
    if (entries->d_type == ELF_T_RELA)
        return gelf_getrela(entries, index, relocation) != NULL;
    GElf_Rel plain;
    uint32_t addend = 0;
    if (!gelf_getrel(entries, index, &plain))
        return false;
    binary_read(binary, plain.r_offset, &addend, sizeof addend);
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, addend};
    return true;
}

static void read_section(struct got_slots *slots, const struct binary *binary, Elf *elf,
                         const struct elf_section *section)
{
    struct slot_types types = SLOT_TYPES[binary_arch(binary)];
    struct elf_section table = {.scn = elf_getscn(elf, section->header.sh_link)};
    Elf_Data *entries = elf_section_data(section), *symbols = elf_section_data(&table);
    if (!entries || !gelf_getshdr(table.scn, &table.header))
        return;
    GElf_Rela relocation;
    for (int i = 0; read_relocation(binary, entries, i, &relocation); i++) {
        uint32_t type = GELF_R_TYPE(relocation.r_info);
        struct got_slot slot = {.address = relocation.r_offset};
        GElf_Sym symbol;
        if (type == types.indirect)
            slot.resolver = (uint64_t)relocation.r_addend;
        else if ((type == types.jump || type == types.data) &&
                 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            slot.name = elf_strptr(elf, table.header.sh_link, symbol.st_name);
        if (slot.name || slot.resolver)
            vec_push(&slots->sorted, slot);
    }
}

void got_slots_read(struct got_slots *slots, const struct binary *binary, Elf *elf)
{
    if (binary_arch(binary) == ARCH_UNKNOWN)
        return;
    for (struct elf_section section = {0}; elf_section_next(elf, &section);)
        if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
            (section.header.sh_flags & SHF_ALLOC))
            read_section(slots, binary, elf, &section);
    vec_sort(&slots->sorted, compare_addresses);
}
