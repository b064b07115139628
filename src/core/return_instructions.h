/*
 * Finds where a function returns. Plain probes there leave its return address alone, so that
 * exceptions can still pass through it, which a return probe would turn into an abort.
 */
#pragma once

#include "base/vec.h"
#include "symbols/symbol_table.h"

typedef VEC(uint64_t) offset_list;

/* Replaces `offsets` with file offsets. Empty unless all of the function can be decoded. */
void return_instructions_find(const struct binary *binary, const struct symbol *function,
                              offset_list *offsets);
