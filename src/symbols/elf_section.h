/* Walks and reads the sections of an ELF file. A NULL handle has none. */
#pragma once

#include "base/cursor.h"

#include <gelf.h>

struct elf_section {
    Elf_Scn *scn;
    GElf_Shdr header;
    const char *name; /* "" if it has none */
};

/* Start from a zeroed section. */
bool elf_section_next(Elf *elf, struct elf_section *section);

/* These pass over a section that has no content in this file. */
bool elf_section_find(Elf *elf, const char *name, struct elf_section *section);
bool elf_section_find_type(Elf *elf, uint32_t type, struct elf_section *section);

/* The content, inflated if need be. NULL or empty if it cannot be read. */
Elf_Data *elf_section_data(const struct elf_section *section);
struct cursor elf_section_cursor(const struct elf_section *section);

/* The content of the section with this name. Empty if there is none. */
struct cursor elf_section_read(Elf *elf, const char *name);
