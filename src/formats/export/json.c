/* ptop's own JSON, which docs/reports.md describes. */
#include "base/alloc.h"
#include "formats/export/json_text.h"
#include "formats/export/writers.h"
#include "formats/weight.h"

enum { JSON_VERSION = 1 };

struct frame_sums {
    struct tally self, total;
    const struct stack_row *last_row; /* so that recursion counts once */
};

static void write_tally(const struct stack_table *table, const char *prefix, struct tally tally,
                        FILE *out)
{
    fprintf(out, ",\"%sweight\":%s,\"%ssamples\":%s", prefix,
            weight_format(stack_table_weight(table, tally), table->decimals).text, prefix,
            table->event->lacks_sample_counts || (tally.weight && !tally.samples)
                ? "null"
                : weight_format(tally.samples, 0).text);
}

static struct frame_sums *sum_frames(const struct stack_table *table)
{
    struct frame_sums *sums = xcalloc(table->frames.count, sizeof *sums);
    bool is_inverted = view_options(table->view)->inverted;
    vec_for_each (row, &table->rows) {
        const uint32_t *cells = stack_row_cells(table, row);
        uint32_t leaf = is_inverted ? 0 : row->count - 1;
        while (leaf + 1 < row->count && table->frames.items[cells[leaf]].kind == CODE_LABEL)
            leaf++;
        tally_add(&sums[cells[leaf]].self, row->tally);
        for (uint32_t i = 0; i < row->count; i++) {
            if (sums[cells[i]].last_row != row)
                tally_add(&sums[cells[i]].total, row->tally);
            sums[cells[i]].last_row = row;
        }
    }
    return sums;
}

static void write_frames(const struct stack_table *table, FILE *out)
{
    struct frame_sums *sums = sum_frames(table);
    fputs(",\n\"frames\":[", out);
    for (size_t i = 0; i < table->frames.count; i++) {
        const struct function *frame = &table->frames.items[i];
        json_start_item(i == 0, out);
        fputc('{', out);
        json_write_member("name", frame->name, out);
        fputc(',', out);
        json_write_member("object", frame->object, out);
        fprintf(out, ",\"kind\":\"%s\",\"inlined\":%s", code_kind_name(frame->kind),
                frame->is_inlined ? "true" : "false");
        write_tally(table, "self_", sums[i].self, out);
        write_tally(table, "total_", sums[i].total, out);
        fputc('}', out);
    }
    fputc(']', out);
    free(sums);
}

static void write_stacks(const struct stack_table *table, FILE *out)
{
    fputs(",\n\"stacks\":[", out);
    vec_for_each (row, &table->rows) {
        json_start_item(row == table->rows.items, out);
        fputc('{', out);
        if (table->has_thread_roots)
            json_write_member("thread", table->frames.items[*stack_row_cells(table, row)].name,
                              out);
        else
            fputs("\"thread\":null", out);
        fputs(",\"frames\":", out);
        json_write_frames(table, row, out);
        write_tally(table, "", row->tally, out);
        if (table->has_baseline)
            write_tally(table, "baseline_", row->baseline, out);
        fputc('}', out);
    }
    fputc(']', out);
}

void json_write(struct stack_table *table, FILE *out)
{
    struct view_totals totals = view_totals(table->view);
    stack_table_sort(table);
    fprintf(out, "{\"format\":\"ptop\",\"version\":%d,", JSON_VERSION);
    json_write_member("title", stack_table_title(table), out);
    fputc(',', out);
    json_write_member("event", table->event->name, out);
    fputc(',', out);
    json_write_member("unit", stack_table_unit(table), out);
    fprintf(out, ",\"inverted\":%s", view_options(table->view)->inverted ? "true" : "false");
    write_tally(table, "", totals.shown, out);
    write_tally(table, "unfiltered_", totals.all, out);
    if (table->has_baseline)
        write_tally(table, "baseline_", totals.baseline_shown, out);
    write_frames(table, out);
    write_stacks(table, out);
    fputs("}\n", out);
}
