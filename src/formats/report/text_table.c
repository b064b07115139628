#include "formats/report/text_table.h"

#include "base/alloc.h"
#include "base/number.h"
#include "base/text.h"

#include <stdarg.h>

/* A longer name pushes the rest of its own row aside, instead of widening every row. */
enum { WIDTH_LIMIT = 48 };

void text_table_add_figure_column(struct text_table *table, const char *title)
{
    vec_push(&table->columns, (struct text_column){title, true, strlen(title)});
}

void text_table_add_name_column(struct text_table *table, const char *title)
{
    vec_push(&table->columns, (struct text_column){title, false, strlen(title)});
}

static size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void text_table_add(struct text_table *table, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    buffer_truncate(&table->scratch, 0);
    text_append_printable(&table->scratch, text);
    free(text);
    const char *cell = arena_strdup(&table->arena, buffer_text(&table->scratch));
    struct text_column *column = &table->columns.items[table->cells.count % table->columns.count];
    size_t width = MIN(character_count(cell), WIDTH_LIMIT);
    column->width = MAX(column->width, width);
    vec_push(&table->cells, cell);
}

void text_table_add_object(struct text_table *table, const struct function *function)
{
    text_table_add(table, "%s", *function->object ? function->object : "-");
}

void text_table_add_symbol(struct text_table *table, const struct function *function)
{
    text_table_add(table, "[%c] %s%s", function->kind == CODE_KERNEL ? 'k' : '.', function->name,
                   function->is_inlined ? " (inlined)" : "");
}

static void print_cell(const struct text_table *table, size_t index, const char *text, FILE *out)
{
    const struct text_column *column = &table->columns.items[index];
    size_t length = character_count(text);
    int padding = length < column->width ? (int)(column->width - length) : 0;
    bool is_last = index + 1 == table->columns.count;
    if (column->is_right_aligned)
        fprintf(out, "%*s%s", padding, "", text);
    else
        fprintf(out, "%s%*s", text, is_last ? 0 : padding, "");
    fputs(is_last ? "\n" : "  ", out);
}

void text_table_print_heading(const struct text_table *table, FILE *out)
{
    char dots[WIDTH_LIMIT + 1] = {0};
    memset(dots, '.', WIDTH_LIMIT);
    fputs("# ", out);
    for (size_t i = 0; i < table->columns.count; i++)
        print_cell(table, i, table->columns.items[i].title, out);
    fputs("# ", out);
    for (size_t i = 0; i < table->columns.count; i++)
        print_cell(table, i, dots + WIDTH_LIMIT - table->columns.items[i].width, out);
    fputs("#\n", out);
}

void text_table_print_row(const struct text_table *table, size_t row, FILE *out)
{
    fputs("  ", out);
    for (size_t i = 0; i < table->columns.count; i++)
        print_cell(table, i, table->cells.items[row * table->columns.count + i], out);
}

void text_table_print(const struct text_table *table, bool with_heading, FILE *out)
{
    if (with_heading)
        text_table_print_heading(table, out);
    for (size_t row = 0; row * table->columns.count < table->cells.count; row++)
        text_table_print_row(table, row, out);
}

void text_table_free(struct text_table *table)
{
    vec_free(&table->columns);
    vec_free(&table->cells);
    arena_free(&table->arena);
    buffer_free(&table->scratch);
}
