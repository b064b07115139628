#include "formats/export/flame_layout.h"

#include "base/alloc.h"
#include "base/number.h"

/* Browsers slow down beyond this. */
enum { BOX_LIMIT = 40000 };

#define FIRST_LEAST_WIDTH 1e-6

/* The sums of all rows before one. */
struct sums {
    struct tally tally, baseline;
};

struct builder {
    struct flame_layout *layout;
    const struct stack_table *table;
    struct sums *before; /* one more than the rows */
};

static double position_of(const struct builder *builder, size_t row)
{
    const struct stack_table *table = builder->table;
    struct sums part = builder->before[row], whole = builder->before[table->rows.count];
    uint64_t weight = stack_table_weight(table, whole.tally);
    uint64_t baseline = stack_table_weight(table, whole.baseline);
    double percent = percent_of(stack_table_weight(table, part.tally), weight) +
                     percent_of(stack_table_weight(table, part.baseline), baseline);
    return percent / (weight && baseline ? 200 : 100);
}

/* NO_ID if the row ends before that depth. */
static uint32_t frame_at(const struct stack_table *table, size_t row, uint32_t depth)
{
    const struct stack_row *stack = &table->rows.items[row];
    return depth < stack->count ? stack_row_cells(table, stack)[depth] : NO_ID;
}

static size_t end_of_run(const struct stack_table *table, size_t first, size_t end, uint32_t depth)
{
    uint32_t frame = frame_at(table, first, depth);
    while (first + 1 < end) {
        size_t middle = first + (end - first) / 2;
        if (frame_at(table, middle, depth) == frame)
            first = middle;
        else
            end = middle;
    }
    return end;
}

/* Adds the box of the rows from `first` to `end`, and those above it. False at the limit. */
static bool add_box(struct builder *builder, uint32_t frame, uint32_t depth, size_t first,
                    size_t end)
{
    struct flame_layout *layout = builder->layout;
    double left = position_of(builder, first);
    struct flame_box box = {frame,
                            depth,
                            left,
                            position_of(builder, end) - left,
                            builder->before[end].tally,
                            builder->before[end].baseline};
    if (box.width <= 0 || box.width < layout->least_width)
        return true;
    if (layout->boxes.count == BOX_LIMIT)
        return false;
    tally_add(&box.tally, tally_negated(builder->before[first].tally));
    tally_add(&box.baseline, tally_negated(builder->before[first].baseline));
    vec_push(&layout->boxes, box);
    layout->depth = MAX(layout->depth, depth);
    for (size_t next; first < end; first = next) {
        uint32_t child = frame_at(builder->table, first, depth);
        next = end_of_run(builder->table, first, end, depth);
        if (child != NO_ID && !add_box(builder, child, depth + 1, first, next))
            return false;
    }
    return true;
}

void flame_layout_build(struct flame_layout *layout, struct stack_table *table)
{
    stack_table_sort(table);
    struct builder builder = {layout, table, xcalloc(table->rows.count + 1, sizeof(struct sums))};
    for (size_t i = 0; i < table->rows.count; i++) {
        builder.before[i + 1] = builder.before[i];
        tally_add(&builder.before[i + 1].tally, table->rows.items[i].tally);
        tally_add(&builder.before[i + 1].baseline, table->rows.items[i].baseline);
    }
    *layout = (struct flame_layout){0};
    while (!add_box(&builder, NO_ID, 0, 0, table->rows.count) && layout->least_width < 0.5) {
        layout->least_width = layout->least_width > 0 ? 2 * layout->least_width : FIRST_LEAST_WIDTH;
        layout->boxes.count = layout->depth = 0;
    }
    free(builder.before);
}
