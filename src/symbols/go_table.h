/* The function table that every Go binary keeps, even when stripped: .gopclntab, since Go 1.16. */
#pragma once

#include "symbols/binary.h"

struct go_table {
    struct cursor content; /* points into the binary; empty if it has no such table */
    uint64_t function_count, text_start;
    uint64_t names, values, functions; /* offsets into `content` */
    uint8_t quantum;                   /* the unit of distances between instructions */
    uint8_t entry_size;                /* of an address in the list of functions */
};

struct go_function {
    uint64_t start, end;
    const char *name; /* untrusted; points into the binary */
    bool is_outermost;
    bool switches_stack;
    uint32_t frame_sizes; /* for go_table_frame_size() */
};

/* Needs no freeing. */
struct go_table go_table_of(const struct binary *binary);

/* By its place in the table, and by an address inside it. */
bool go_table_get(const struct go_table *table, uint64_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

/* How far the function has lowered the stack pointer at that address. */
bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size);
