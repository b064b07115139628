/* Where the boxes of a flame graph go. */
#pragma once

#include "formats/export/stack_table.h"

struct flame_box {
    uint32_t frame; /* NO_ID for the root */
    uint32_t depth;
    double left, width; /* fractions of the whole; in a comparison, the mean of both sides */
    struct tally tally, baseline;
};

struct flame_layout {
    VEC(struct flame_box) boxes; /* each before its children */
    uint32_t depth;              /* the greatest */
    double least_width;          /* above 0 if narrower boxes were left out, to keep it usable */
};

/* Sorts the table. */
void flame_layout_build(struct flame_layout *layout, struct stack_table *table);
