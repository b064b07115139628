#include "symbols/go_table.h"

#include "symbols/elf_section.h"

#define MAGIC_GO_1_16 0xfffffffaU
#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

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

static struct go_table parse_header(struct cursor content, uint64_t text_section)
{
    struct go_table table = {.content = content};
    uint32_t magic = cursor_u32(&content);
    cursor_u16(&content);
    table.quantum = cursor_u8(&content);
    uint8_t word = cursor_u8(&content);
    table.function_count = read_number(&content, word);
    read_number(&content, word); /* the number of files */
    table.entry_size = magic == MAGIC_GO_1_16 ? word : sizeof(uint32_t);
    if (magic != MAGIC_GO_1_16) {
        /* Zero in recent versions, and in any file that leaves it to a relocation. */
        uint64_t stated = read_number(&content, word);
        table.text_start = stated ? stated : text_section;
    }
    table.names = read_number(&content, word);
    cursor_array(&content, 2, word); /* compilation units and files */
    table.values = read_number(&content, word);
    table.functions = read_number(&content, word);

    bool is_known = magic == MAGIC_GO_1_16 || magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20;
    bool is_sound = !content.failed && table.quantum && (word == 4 || word == 8) &&
                    table.function_count < table.content.left;
    return is_known && is_sound ? table : (struct go_table){0};
}

/* An external linker puts C code first, so the Go code need not start where .text does. */
static uint64_t find_text_start(Elf *elf, uint64_t table_address)
{
    enum { TEXT_IN_MODULE_DATA = 22 };
    static const char *const holders[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
        struct cursor data = elf_section_read(elf, holders[i]);
        size_t words = gelf_getclass(elf) == ELFCLASS64 ? data.left / sizeof(uint64_t) : 0;
        for (size_t at = 0; at + TEXT_IN_MODULE_DATA < words; at++)
            if (load_u64(data.next, at) == table_address)
                return load_u64(data.next, at + TEXT_IN_MODULE_DATA);
    }
    struct elf_section text;
    return elf_section_find(elf, ".text", &text) ? text.header.sh_addr : 0;
}

struct go_table go_table_of(const struct binary *binary)
{
    struct go_table table = {0};
    Elf *elf = binary_new_elf(binary);
    struct elf_section section;
    if (elf_section_find(elf, ".gopclntab", &section) ||
        elf_section_find(elf, ".data.rel.ro.gopclntab", &section)) {
        struct cursor file = binary_content(binary);
        cursor_bytes(&file, section.header.sh_offset);
        table = parse_header(cursor_slice(&file, section.header.sh_size),
                             find_text_start(elf, section.header.sh_addr));
    }
    elf_end(elf);
    return table;
}

/* The list alternates starts and offsets of details, and ends with the end of the code. */
static uint64_t list_item(const struct go_table *table, uint64_t index)
{
    struct cursor cursor = content_at(table, table->functions + index * table->entry_size);
    return read_number(&cursor, table->entry_size);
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

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    uint64_t low = 0, high = table->function_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        function->start = table->text_start + list_item(table, 2 * middle);
        function->end = table->text_start + list_item(table, 2 * middle + 2);
        if (address < function->start)
            high = middle;
        else if (address >= function->end)
            low = middle + 1;
        else
            return read_details(table, list_item(table, 2 * middle + 1), function);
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
