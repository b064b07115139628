#include "symbols/go_table.h"

#include "base/alloc.h"
#include "symbols/elf_section.h"

#define MAGIC_GO_1_16 0xfffffffaU
#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

enum { TEXT_IN_MODULE_DATA = 22, TEXT_PADDING_LIMIT = 64 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

static uint64_t read_number(struct cursor *cursor, size_t size)
{
    return size == sizeof(uint64_t) ? cursor_u64(cursor) : cursor_u32(cursor);
}

static struct cursor content_at(const struct go_table *table, uint64_t offset)
{
    struct cursor cursor = table->content;
    cursor_bytes(&cursor, offset);
    return cursor;
}

static struct go_table parse_header(struct cursor content)
{
    struct go_table table = {.content = content};
    uint32_t magic = cursor_u32(&content);
    uint16_t padding = cursor_u16(&content);
    table.quantum = cursor_u8(&content);
    uint8_t word = cursor_u8(&content);
    table.function_count = read_number(&content, word);
    read_number(&content, word); /* the number of files */
    table.entry_size = magic == MAGIC_GO_1_16 ? word : sizeof(uint32_t);
    if (magic != MAGIC_GO_1_16)
        table.text_start = read_number(&content, word);
    table.names = read_number(&content, word);
    cursor_array(&content, 2, word); /* compilation units and files */
    table.values = read_number(&content, word);
    table.functions = read_number(&content, word);

    bool is_known = magic == MAGIC_GO_1_16 || magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20;
    bool is_sound = !content.failed && !padding && table.quantum && (word == 4 || word == 8) &&
                    table.function_count < table.content.left &&
                    table.functions < table.content.left;
    return is_known && is_sound ? table : (struct go_table){0};
}

/* The list alternates starts and offsets of details, and ends with the end of the code. */
static uint64_t list_item(const struct go_table *table, uint64_t index)
{
    struct cursor cursor = content_at(table, table->functions + index * table->entry_size);
    return read_number(&cursor, table->entry_size);
}

/* Linking a position-independent program with a C linker buries the table in another section. */
static struct go_table find_table(const struct binary *binary, Elf *elf, uint64_t *address)
{
    struct elf_section section;
    bool is_alone = elf_section_find(elf, ".gopclntab", &section) ||
                    elf_section_find(elf, ".data.rel.ro.gopclntab", &section);
    if (!is_alone && !(elf_section_find(elf, ".go.buildinfo", &section) &&
                       elf_section_find(elf, ".data.rel.ro", &section)))
        return (struct go_table){0};
    struct cursor file = binary_content(binary);
    cursor_bytes(&file, section.header.sh_offset);
    struct cursor rest = cursor_slice(&file, section.header.sh_size);
    struct go_table table = parse_header(rest);
    while (!is_alone && !table.function_count && cursor_bytes(&rest, sizeof(uint32_t)))
        table = parse_header(rest);
    *address = section.header.sh_addr + section.header.sh_size - rest.left;
    return table;
}

/* The runtime's moduledata begins with pointers to the table and to its names. */
static uint64_t text_start_in_module_data(Elf *elf, uint64_t table_address, uint64_t names)
{
    static const char *const holders[] = {".go.module", ".noptrdata"};
    size_t word = gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT);
    for (size_t i = 0; i < ARRAY_COUNT(holders); i++) {
        for (struct cursor data = elf_section_read(elf, holders[i]); data.left;) {
            bool is_first = read_number(&data, word) == table_address;
            struct cursor module = data;
            if (is_first && read_number(&module, word) == table_address + names) {
                cursor_array(&module, TEXT_IN_MODULE_DATA - 2, word);
                return read_number(&module, word);
            }
        }
    }
    return 0;
}

/* An external linker puts C code first, so .text gives the start only if Go's code fills it. */
static uint64_t text_start_of_section(Elf *elf, const struct go_table *table)
{
    struct elf_section text;
    uint64_t size = list_item(table, 2 * table->function_count);
    return elf_section_find(elf, ".text", &text) && text.header.sh_size - size < TEXT_PADDING_LIMIT
               ? text.header.sh_addr
               : 0;
}

struct go_table go_table_of(const struct binary *binary)
{
    Elf *elf = binary_new_elf(binary);
    uint64_t address = 0;
    struct go_table table = find_table(binary, elf, &address);
    struct cursor header = table.content;
    /* The start is zero in recent versions, and in any file that leaves it to a relocation. */
    if (table.function_count && !table.text_start && cursor_u32(&header) != MAGIC_GO_1_16) {
        table.text_start = text_start_in_module_data(elf, address, table.names);
        if (!table.text_start)
            table.text_start = text_start_of_section(elf, &table);
        if (!table.text_start)
            table = (struct go_table){0};
    }
    elf_end(elf);
    return table;
}

static bool read_details(const struct go_table *table, uint64_t offset,
                         struct go_function *function)
{
    struct cursor header = table->content;
    bool has_start_line = cursor_u32(&header) == MAGIC_GO_1_20;

    struct cursor details = content_at(table, table->functions + offset);
    cursor_bytes(&details, table->entry_size);
    struct cursor name = content_at(table, table->names + cursor_u32(&details));
    function->name = cursor_string(&name);
    cursor_array(&details, 2, sizeof(uint32_t)); /* the size of the arguments, and deferreturn */
    function->frame_sizes = cursor_u32(&details);
    cursor_array(&details, 4 + has_start_line, sizeof(uint32_t)); /* files and lines */
    cursor_u8(&details);                                          /* the runtime's id for it */
    uint8_t flags = cursor_u8(&details);
    function->is_outermost = flags & FLAG_TOP_FRAME;
    function->switches_stack = flags & FLAG_WRITES_SP;
    return !details.failed && function->name;
}

bool go_table_get(const struct go_table *table, uint64_t index, struct go_function *function)
{
    function->start = table->text_start + list_item(table, 2 * index);
    function->end = table->text_start + list_item(table, 2 * index + 2);
    return read_details(table, list_item(table, 2 * index + 1), function);
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    uint64_t low = 0, high = table->function_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (address < table->text_start + list_item(table, 2 * middle))
            high = middle;
        else if (address >= table->text_start + list_item(table, 2 * middle + 2))
            low = middle + 1;
        else
            return go_table_get(table, middle, function);
    }
    return false;
}

bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size)
{
    /* Pairs of a zigzag change of value, and the distance for which the new value holds. */
    struct cursor pairs = content_at(table, table->values + function->frame_sizes);
    uint32_t value = UINT32_MAX;
    for (uint64_t end = function->start; end <= address;) {
        uint32_t change = (uint32_t)cursor_uleb128(&pairs);
        value += (change >> 1) ^ -(change & 1);
        end += (uint64_t)(uint32_t)cursor_uleb128(&pairs) * table->quantum;
        if (!change || pairs.failed)
            return false;
    }
    *size = (int32_t)value;
    return function->frame_sizes && *size >= 0;
}
