/* Go's runtime needs its function table (the pclntab) for tracebacks, so stripping leaves it. */
#include "symbols/symbol_list.h"

#include "base/alloc.h"
#include "base/number.h"
#include "symbols/elf_section.h"

#define MAGIC_1_2 0xfffffffbU
#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

enum { MODULE_TEXT_WORD = 22, TEXT_PADDING_LIMIT = 64 };

struct go_table {
    uint64_t address;
    struct cursor whole;
    uint8_t word_size;
    bool is_relative; /* since 1.18, entries are 32-bit offsets from the start of the text */
    uint64_t count, text_start;
    uint64_t names, entries, functions; /* offsets in the table */
};

static struct cursor part_at(const struct go_table *table, uint64_t offset)
{
    struct cursor part = table->whole;
    cursor_bytes(&part, offset);
    return part;
}

static uint64_t read_word(const struct go_table *table, struct cursor *cursor)
{
    return table->word_size == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
}

static uint64_t read_field(const struct go_table *table, struct cursor *cursor)
{
    return table->is_relative ? cursor_u32(cursor) : read_word(table, cursor);
}

static bool read_header(struct go_table *table, struct cursor bytes, uint64_t address)
{
    *table = (struct go_table){.address = address, .whole = bytes};
    uint32_t magic = cursor_u32(&bytes);
    uint16_t padding = cursor_u16(&bytes);
    uint8_t instruction_size = cursor_u8(&bytes);
    table->word_size = cursor_u8(&bytes);
    table->is_relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;
    if ((!table->is_relative && magic != MAGIC_1_16 && magic != MAGIC_1_2) || padding ||
        !instruction_size || instruction_size > 4 ||
        (table->word_size != 4 && table->word_size != 8))
        return false;
    table->count = read_word(table, &bytes);
    table->entries = table->whole.left - bytes.left;
    if (magic != MAGIC_1_2) {
        read_word(table, &bytes); /* the number of files */
        table->text_start = table->is_relative ? read_word(table, &bytes) : 0;
        table->names = read_word(table, &bytes);
        cursor_array(&bytes, 3, table->word_size); /* units, files and pc tables */
        table->entries = table->functions = read_word(table, &bytes);
    }
    return !bytes.failed && table->count && table->count < table->whole.left / 8 &&
           table->entries < table->whole.left;
}

/* Linking a position-independent program with a C linker buries the table in another section. */
static bool find_table(Elf *elf, struct go_table *table)
{
    struct elf_section section;
    if (elf_section_find(elf, ".gopclntab", &section) ||
        elf_section_find(elf, ".data.rel.ro.gopclntab", &section))
        return read_header(table, elf_section_cursor(&section), section.header.sh_addr);
    if (!elf_section_find(elf, ".go.buildinfo", &section) ||
        !elf_section_find(elf, ".data.rel.ro", &section))
        return false;
    struct cursor bytes = elf_section_cursor(&section);
    for (uint64_t address = section.header.sh_addr; bytes.left; address += 4) {
        if (read_header(table, bytes, address))
            return true;
        cursor_u32(&bytes);
    }
    return false;
}

/* The runtime's moduledata begins with pointers to the table and its names, and has the start. */
static uint64_t text_start_in_module_data(Elf *elf, const struct go_table *table)
{
    static const char *const homes[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < ARRAY_COUNT(homes); i++) {
        for (struct cursor data = elf_section_read(elf, homes[i]); data.left;) {
            if (read_word(table, &data) != table->address)
                continue;
            struct cursor module = data;
            if (read_word(table, &module) != table->address + table->names)
                continue;
            cursor_array(&module, MODULE_TEXT_WORD - 2, table->word_size);
            return read_word(table, &module);
        }
    }
    return 0;
}

/* The start of .text will do only if Go's code fills it: a C linker puts its own code first. */
static uint64_t text_start_of_section(Elf *elf, const struct go_table *table)
{
    struct elf_section text;
    struct cursor last = part_at(table, table->entries + table->count * 8);
    uint64_t size = cursor_u32(&last);
    bool is_filled =
        elf_section_find(elf, ".text", &text) && text.header.sh_size - size < TEXT_PADDING_LIMIT;
    return is_filled ? text.header.sh_addr : 0;
}

static void add_functions(const struct go_table *table, struct symbol_list *list)
{
    struct cursor entries = part_at(table, table->entries);
    uint64_t start = read_field(table, &entries);
    for (uint64_t i = 0; i < table->count; i++) {
        struct cursor function = part_at(table, table->functions + read_field(table, &entries));
        uint64_t end = read_field(table, &entries);
        bool is_consistent = read_field(table, &function) == start && end >= start;
        struct cursor name_text = part_at(table, table->names + cursor_u32(&function));
        const char *name = cursor_string(&name_text);
        if (entries.failed || function.failed || !is_consistent)
            return;
        if (name && *name && end > start)
            vec_push(&list->symbols,
                     (struct symbol){.address = table->text_start + start,
                                     .name = name,
                                     .size = (uint32_t)MIN(end - start, UINT32_MAX)});
        start = end;
    }
}

bool go_symbols_read(Elf *elf, struct symbol_list *list)
{
    struct go_table table;
    if (!find_table(elf, &table))
        return false;
    /* Recent headers give 0, as do those that wait for a relocation. */
    if (table.is_relative && !table.text_start)
        table.text_start = text_start_in_module_data(elf, &table);
    if (table.is_relative && !table.text_start)
        table.text_start = text_start_of_section(elf, &table);
    if (table.is_relative && !table.text_start)
        return false;
    add_functions(&table, list);
    return true;
}
