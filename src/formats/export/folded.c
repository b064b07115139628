#include "base/alloc.h"
#include "base/text.h"
#include "formats/export/writers.h"
#include "formats/folded_name.h"
#include "formats/weight.h"

/*
 * Each frame has two spellings, "name" at the end of a stack and "name;" elsewhere. Ranking those
 * puts the stacks in the byte order of their text, without ever comparing whole lines.
 */
struct spellings {
    struct string_pool pool;
    uint32_t *ids; /* two for each frame */
};

static void spell_frames(struct spellings *spellings, const struct stack_table *table)
{
    struct buffer text = {0};
    spellings->ids = xcalloc(2 * table->frames.count, sizeof *spellings->ids);
    for (size_t frame = 0; frame < table->frames.count; frame++) {
        buffer_truncate(&text, 0);
        folded_name_append(&text, &table->frames.items[frame], table->marks);
        buffer_append_char(&text, ';');
        spellings->ids[2 * frame] = string_pool_id(&spellings->pool, text.data, text.size - 1);
        spellings->ids[2 * frame + 1] = string_pool_id(&spellings->pool, text.data, text.size);
    }
    buffer_free(&text);
}

static int compare_spellings(const void *left, const void *right, void *context)
{
    const struct spellings *spellings = context;
    const char *const *texts = spellings->pool.strings.items;
    return strcmp(texts[spellings->ids[*(const uint32_t *)left]],
                  texts[spellings->ids[*(const uint32_t *)right]]);
}

static void sort_by_spelling(struct stack_table *table, struct spellings *spellings)
{
    size_t count = 2 * table->frames.count;
    uint32_t *sorted = xcalloc(count, sizeof *sorted), *ranks = xcalloc(count, sizeof *ranks);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, compare_spellings, spellings);
    for (size_t i = 1; i < count; i++)
        ranks[sorted[i]] =
            ranks[sorted[i - 1]] + (spellings->ids[sorted[i]] != spellings->ids[sorted[i - 1]]);
    stack_table_sort_by_rank(table, ranks);
    free(sorted);
    free(ranks);
}

static void write_weight(const struct stack_table *table, struct tally tally, FILE *out)
{
    fputc_unlocked(' ', out);
    fputs_unlocked(weight_format(stack_table_weight(table, tally), table->decimals).text, out);
}

void folded_write(struct stack_table *table, FILE *out)
{
    struct spellings spellings = {0};
    spell_frames(&spellings, table);
    sort_by_spelling(table, &spellings);
    vec_for_each (row, &table->rows) {
        const uint32_t *cells = stack_row_cells(table, row);
        for (uint32_t i = 0; i < row->count; i++) {
            uint32_t id = spellings.ids[2 * cells[i] + (i + 1 < row->count)];
            fputs_unlocked(spellings.pool.strings.items[id], out);
        }
        if (table->has_baseline)
            write_weight(table, row->baseline, out);
        write_weight(table, row->tally, out);
        fputc_unlocked('\n', out);
    }
    string_pool_free(&spellings.pool);
    free(spellings.ids);
}
