/* Binary search in arrays of structures that begin with a 64-bit address and are sorted by it. */
#pragma once

#include "base/number.h"

#include <stddef.h>

/* How many items start at or before the address. The last of those may hold it. */
#define count_up_to(vec, address) \
    count_items_up_to((vec)->items, (vec)->count, sizeof *(vec)->items, address)

static inline size_t count_items_up_to(const void *items, size_t count, size_t item_size,
                                       uint64_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* For sorting such an array. */
static inline int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
