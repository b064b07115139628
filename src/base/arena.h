/* Many small allocations that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    size_t used, size; /* of the newest block */
};

/* Zeroed, and aligned to 8 bytes. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
char *arena_strndup(struct arena *arena, const char *text, size_t length);
char *arena_strdup(struct arena *arena, const char *text);
void arena_free(struct arena *arena);
