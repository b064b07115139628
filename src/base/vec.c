#include "base/vec.h"

#include "base/alloc.h"

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = *capacity ? *capacity * 2 : 8;
    *capacity = grown > wanted ? grown : wanted;
    return xreallocarray(items, *capacity, item_size);
}
