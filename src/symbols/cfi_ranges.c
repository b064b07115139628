/* libdw finds the rules for one address but cannot list functions, so this decodes FDE heads. */
#include "symbols/cfi_ranges.h"

#include "base/hash.h"
#include "symbols/address_search.h"
#include "symbols/elf_section.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { FORMAT_MASK = 0x0f, BASE_MASK = 0x70 };

struct frame_section {
    Elf_Data *data;
    uint64_t address;
    const unsigned char *ident;
    struct u64_map encodings; /* of addresses, by the offset of a CIE */
};

static uint64_t read_encoded(const struct frame_section *section, struct cursor *cursor,
                             uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return section->ident[EI_CLASS] == ELFCLASS64 ? cursor_u64(cursor) : cursor_u32(cursor);
    case DW_EH_PE_uleb128:
        return cursor_uleb128(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb128(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static uint8_t address_encoding(const struct frame_section *section, const Dwarf_CIE *cie)
{
    if (cie->augmentation[0] != 'z' || !cie->augmentation_data)
        return DW_EH_PE_absptr;
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&data);
        if (*letter == 'L')
            cursor_u8(&data);
        if (*letter == 'P')
            read_encoded(section, &data, cursor_u8(&data));
    }
    return DW_EH_PE_absptr;
}

static bool read_range(struct frame_section *section, const Dwarf_FDE *fde,
                       struct code_range *range)
{
    const uint64_t *known = u64_map_find(&section->encodings, fde->CIE_pointer);
    if (!known || fde->end < fde->start)
        return false;
    uint8_t encoding = (uint8_t)*known;
    struct cursor cursor = cursor_over(fde->start, (size_t)(fde->end - fde->start));
    range->start = read_encoded(section, &cursor, encoding);
    if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
        range->start += section->address + (uint64_t)(fde->start - (uint8_t *)section->data->d_buf);
    else if (encoding & BASE_MASK)
        return false;
    range->end = range->start + read_encoded(section, &cursor, encoding);
    /* The linker leaves the entries of discarded functions at address 0. */
    return !cursor.failed && range->start && range->end > range->start;
}

static void read_section(struct cfi_ranges *ranges, Elf *elf, const char *name, bool is_eh_frame)
{
    struct elf_section found;
    if (!elf_section_find(elf, name, &found))
        return;
    struct frame_section section = {
        .data = elf_section_data(&found),
        .address = found.header.sh_addr,
        .ident = (const unsigned char *)elf_getident(elf, NULL),
    };
    for (Dwarf_Off offset = 0, next; section.data && section.ident; offset = next) {
        Dwarf_CFI_Entry entry;
        struct code_range range;
        if (dwarf_next_cfi(section.ident, section.data, is_eh_frame, offset, &next, &entry) != 0)
            break;
        if (dwarf_cfi_cie_p(&entry))
            *u64_map_insert(&section.encodings, offset) = address_encoding(&section, &entry.cie);
        else if (read_range(&section, &entry.fde, &range))
            vec_push(&ranges->sorted, range);
    }
    u64_map_free(&section.encodings);
}

void cfi_ranges_read(struct cfi_ranges *ranges, Elf *elf)
{
    read_section(ranges, elf, ".eh_frame", true);
    read_section(ranges, elf, ".debug_frame", false);
    vec_sort(&ranges->sorted, compare_addresses);
}

bool cfi_ranges_find(const struct cfi_ranges *ranges, uint64_t address, struct code_range *range)
{
    size_t count = count_up_to(&ranges->sorted, address);
    const struct code_range *items = ranges->sorted.items;
    if (count && address < items[count - 1].end) {
        *range = items[count - 1];
        return true;
    }
    range->start = count ? items[count - 1].end : 0;
    range->end = count < ranges->sorted.count ? items[count].start : UINT64_MAX;
    return false;
}
