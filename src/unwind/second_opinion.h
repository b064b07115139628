/* The same walk by libunwind, which shares no code with libdw. Slow. Not thread-safe. */
#pragma once

#include "unwind/walk.h"

struct second_opinion;

struct second_opinion *second_opinion_new(void);
void second_opinion_free(struct second_opinion *opinion);

/*
 * Gives the program counter of each frame from the start of `walk`, which it does not move, and
 * returns how many. That is 0 unless CFI led all the way to an outermost frame: libunwind is never
 * allowed to guess. It knows only the machine that ptop runs on.
 */
size_t second_opinion_unwind(struct second_opinion *opinion, const struct walk *walk, uint64_t *pcs,
                             size_t capacity);
