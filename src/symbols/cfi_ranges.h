/* Where functions begin and end according to call frame information, which stripping leaves. */
#pragma once

#include "base/vec.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct code_range {
    uint64_t start, end;
};

struct cfi_ranges {
    VEC(struct code_range) sorted;
};

/* From .eh_frame and .debug_frame. */
void cfi_ranges_read(struct cfi_ranges *ranges, Elf *elf);

/* Whether a range holds the address. If none does, `range` is the gap around it. */
bool cfi_ranges_find(const struct cfi_ranges *ranges, uint64_t address, struct code_range *range);
