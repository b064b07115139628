#include "symbols/debug_view.h"

#include "base/alloc.h"
#include "base/text.h"
#include "symbols/elf_section.h"

static bool is_compressed(const struct elf_section *section)
{
    return (section->header.sh_flags & SHF_COMPRESSED) ||
           text_starts_with(section->name, ".zdebug");
}

bool debug_view_is_needed(Elf *elf)
{
    for (struct elf_section section = {0}; elf_section_next(elf, &section);)
        if (is_compressed(&section))
            return true;
    return false;
}

static bool is_never_read(const char *name)
{
    static const char *const endings[] = {"_loc",      "_loclists", "_macro", "_macinfo",
                                          "_pubnames", "_pubtypes", "_names"};
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        if (text_ends_with(name, endings[i]))
            return true;
    return false;
}

/* The fields of a section header that lie before the first whose size depends on the class. */
static void hide_section(uint8_t *header)
{
    const Elf32_Word name_and_type[] = {0, SHT_NOBITS};
    memcpy(header, name_and_type, sizeof name_and_type);
}

bool debug_view_open(struct mapped_file *view, const struct mapped_file *file)
{
    Elf *elf = elf_memory((char *)file->bytes, file->size);
    GElf_Ehdr header;
    size_t count = 0, entry_size = gelf_fsize(elf, ELF_T_SHDR, 1, EV_CURRENT);
    bool is_open = gelf_getehdr(elf, &header) && elf_getshdrnum(elf, &count) == 0 && entry_size &&
                   header.e_shoff < file->size &&
                   count <= (file->size - header.e_shoff) / entry_size &&
                   mapped_file_open_view(view, file, header.e_shoff, count * entry_size, 0);
    for (struct elf_section section = {0}; is_open && elf_section_next(elf, &section);)
        if (is_compressed(&section) && is_never_read(section.name))
            hide_section(view->bytes + header.e_shoff + elf_ndxscn(section.scn) * entry_size);
    elf_end(elf);
    return is_open;
}
