/* What the readers of each kind of symbol add to. Private to the symbol table. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "symbols/symbol_table.h"

struct symbol_list {
    VEC(struct symbol) symbols;
    struct arena names; /* those that lie in no file */
};

/* Adds the code symbols of the SHT_SYMTAB or SHT_DYNSYM section. False if there is none. */
bool elf_symbols_read(Elf *elf, uint32_t section_type, struct symbol_list *list);
