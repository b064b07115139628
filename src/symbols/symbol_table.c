#include "symbols/symbol_table.h"

#include "base/alloc.h"
#include "base/text.h"
#include "symbols/address_search.h"
#include "symbols/cfi_ranges.h"
#include "symbols/demangle.h"
#include "symbols/elf_section.h"
#include "symbols/symbol_list.h"

#include <fnmatch.h>

/* How many labels and inner functions to look past for a function that encloses them. */
enum { NESTING_LIMIT = 64 };

struct symbol_table {
    Elf *elf, *debug_elf;    /* names point into these */
    struct symbol_list list; /* by address, with aliases side by side */
    bool has_local_symbols;
    bool has_ranges;
    struct cfi_ranges ranges;
};

struct symbol_table *symbol_table_new(struct binary *binary)
{
    struct symbol_table *table = xcalloc(1, sizeof *table);
    table->elf = binary_new_elf(binary);
    table->has_local_symbols = elf_symbols_read(table->elf, SHT_SYMTAB, &table->list);
    if (!table->has_local_symbols) {
        elf_symbols_read(table->elf, SHT_DYNSYM, &table->list);
        const struct binary *debug = binary_debug_file(binary);
        table->debug_elf = debug ? binary_new_elf(debug) : NULL;
        table->has_local_symbols = elf_symbols_read(table->debug_elf, SHT_SYMTAB, &table->list);
    }
    vec_sort(&table->list.symbols, compare_addresses);
    return table;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    vec_free(&table->list.symbols);
    arena_free(&table->list.names);
    vec_free(&table->ranges.sorted);
    elf_end(table->elf);
    elf_end(table->debug_elf);
    free(table);
}

/* Negative if `a` is the name that programmers know: write, not __write or __GI___libc_write. */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
    int order = COMPARE(!a->size, !b->size);
    order = order ? order : COMPARE(!a->is_stub, !b->is_stub);
    order = order ? order : COMPARE(a->is_local, b->is_local);
    order = order ? order : COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ? order : COMPARE(a->is_outdated, b->is_outdated);
    order = order ? order : COMPARE(a->is_weak, b->is_weak);
    order = order ? order : COMPARE(strlen(a->name), strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

/* The best alias of the nearest symbol that covers the address, or else that starts before it. */
static const struct symbol *best_symbol(const struct symbol_table *table, uint64_t address,
                                        bool must_cover)
{
    const struct symbol *best = NULL;
    size_t count = count_up_to(&table->list.symbols, address);
    for (size_t i = count; i-- > 0;) {
        const struct symbol *symbol = &table->list.symbols.items[i];
        if (best ? symbol->address != best->address : count - i > NESTING_LIMIT)
            break;
        if ((!must_cover || address - symbol->address < symbol->size) &&
            (!best || compare_aliases(symbol, best) < 0))
            best = symbol;
    }
    return best;
}

static uint64_t end_of_section(Elf *elf, uint64_t address)
{
    for (struct elf_section section = {0}; elf_section_next(elf, &section);)
        if ((section.header.sh_flags & SHF_EXECINSTR) &&
            address - section.header.sh_addr < section.header.sh_size)
            return section.header.sh_addr + section.header.sh_size;
    return address;
}

static uint32_t size_between(uint64_t start, uint64_t end)
{
    return (uint32_t)MIN(end - start, UINT32_MAX);
}

/* For code that no symbol with a size covers: stripped functions, and assembly with bare labels. */
static bool lookup_by_range(struct symbol_table *table, uint64_t address, struct symbol *symbol)
{
    if (!table->has_ranges)
        cfi_ranges_read(&table->ranges, table->elf);
    table->has_ranges = true;
    struct code_range range;
    bool has_cfi = cfi_ranges_find(&table->ranges, address, &range);

    /* Without CFI a label reaches to the next symbol, unless stripping may have removed that. */
    const struct symbol *label = best_symbol(table, address, false);
    if (label && !label->size && label->address >= range.start &&
        (has_cfi || table->has_local_symbols)) {
        size_t next = count_up_to(&table->list.symbols, address);
        uint64_t end = MIN(range.end, end_of_section(table->elf, label->address));
        if (next < table->list.symbols.count)
            end = MIN(end, table->list.symbols.items[next].address);
        *symbol = *label;
        symbol->size = size_between(label->address, end);
        if (address < end)
            return true;
    }
    *symbol = (struct symbol){.address = range.start, .size = size_between(range.start, range.end)};
    return has_cfi;
}

bool symbol_table_lookup(struct symbol_table *table, uint64_t address, struct symbol *symbol)
{
    const struct symbol *found = best_symbol(table, address, true);
    if (!found)
        return lookup_by_range(table, address, symbol);
    *symbol = *found;
    return true;
}

static bool glob_matches(const char *glob, const char *name)
{
    /* The stars and brackets of `operator[](char*)` can also be meant as they stand. */
    return fnmatch(glob, name, 0) == 0 || text_equals(glob, name);
}

static bool symbol_matches(const struct symbol *symbol, const char *glob, struct buffer *scratch)
{
    if (symbol->is_stub)
        return false;
    return glob_matches(glob, symbol->name) ||
           (demangle_is_needed(symbol->name) &&
            (glob_matches(glob, demangle_without_parameters(symbol->name, scratch)) ||
             (strchr(glob, '(') && glob_matches(glob, demangle(symbol->name, scratch)))));
}

const struct symbol *symbol_table_next_match(const struct symbol_table *table, const char *glob,
                                             size_t *position)
{
    struct buffer scratch = {0};
    const struct symbol *best = NULL;
    for (; *position < table->list.symbols.count; ++*position) {
        const struct symbol *symbol = &table->list.symbols.items[*position];
        if (best && symbol->address != best->address)
            break;
        if ((!best || compare_aliases(symbol, best) < 0) && symbol_matches(symbol, glob, &scratch))
            best = symbol;
    }
    buffer_free(&scratch);
    return best;
}
