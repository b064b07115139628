/* Interns strings: equal texts get the same pointer and dense id. Zeroed is empty. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "base/vec.h"

struct string_pool {
    VEC(const char *) strings; /* by id; the texts never move */
    struct id_index index;
    struct arena arena;
};

/* The text need not be terminated. It ends at `length`, or at an earlier NUL. */
uint32_t string_pool_id(struct string_pool *pool, const char *text, size_t length);
const char *string_pool_intern(struct string_pool *pool, const char *text);
void string_pool_free(struct string_pool *pool);
