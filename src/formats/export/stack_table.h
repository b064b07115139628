/* A view's stacks as rows of frames, led by the thread's name: what every export is made from. */
#pragma once

#include "formats/export/export.h"

struct stack_row {
    size_t first; /* its frames are cells[first] onwards, in the view's direction */
    uint32_t count;
    struct tally tally, baseline;
};

struct stack_table {
    const struct view *view;
    const struct profile *profile;
    const struct profile_event *event;
    bool has_baseline;
    bool has_thread_roots; /* each row starts with a thread's name */
    bool counts_samples;   /* stack_table_weight() gives samples */
    unsigned decimals;     /* of stack_table_weight() */
    bool marks;

    VEC(struct function) frames; /* only those in use; the strings are the profile's */
    VEC(uint32_t) cells;
    VEC(struct stack_row) rows;
};

/* The rows are in no order, and some may have the same frames. */
void stack_table_collect(struct stack_table *table, const struct view *view,
                         const struct export_options *options);
void stack_table_free(struct stack_table *table);

/*
 * Sorts the rows and merges those that rank alike. Frame f has ranks[2 * f] where it ends a row,
 * and ranks[2 * f + 1] elsewhere.
 */
void stack_table_sort_by_rank(struct stack_table *table, const uint32_t *ranks);

/* By name, frame after frame, so that the rows below each call are adjacent. */
void stack_table_sort(struct stack_table *table);

static inline const uint32_t *stack_row_cells(const struct stack_table *table,
                                              const struct stack_row *row)
{
    return table->cells.items + row->first;
}

static inline uint64_t stack_table_weight(const struct stack_table *table, struct tally tally)
{
    return table->counts_samples ? tally.samples : tally.weight;
}

/* What stack_table_weight() counts: "samples", "nanoseconds", or the event's name. */
const char *stack_table_unit(const struct stack_table *table);

const char *stack_table_title(const struct stack_table *table);

/* "program", "library", "kernel", "jit", "blocked" or "label". */
const char *code_kind_name(enum code_kind kind);
