#include "base/arena.h"

#include "base/alloc.h"
#include "base/number.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK_SIZE = 1024, LARGEST_BLOCK_SIZE = 256 * 1024, ALIGNMENT = 8 };

struct arena_block {
    struct arena_block *older;
    unsigned char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        out_of_memory();
    size = roundup(size, ALIGNMENT);
    if (!arena->newest || size > arena->size - arena->used) {
        size_t usual = MIN(MAX(arena->size * 2, FIRST_BLOCK_SIZE), LARGEST_BLOCK_SIZE);
        arena->size = MAX(size, usual);
        struct arena_block *block = xcalloc(1, sizeof *block + arena->size);
        block->older = arena->newest;
        arena->newest = block;
        arena->used = 0;
    }
    void *memory = arena->newest->bytes + arena->used;
    arena->used += size;
    return memory;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1), text, length);
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){0};
}
