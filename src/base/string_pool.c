#include "base/string_pool.h"

#include <string.h>

uint32_t string_pool_id(struct string_pool *pool, const char *text, size_t length)
{
    length = strnlen(text, length);
    uint64_t hash = hash_bytes(text, length);
    id_index_for_each (id, &pool->index, hash) {
        const char *known = pool->strings.items[id];
        if (strncmp(known, text, length) == 0 && known[length] == '\0')
            return (uint32_t)id;
    }
    uint32_t id = (uint32_t)pool->strings.count;
    vec_push(&pool->strings, arena_strndup(&pool->arena, text, length));
    id_index_add(&pool->index, hash, id);
    return id;
}

const char *string_pool_intern(struct string_pool *pool, const char *text)
{
    uint32_t id = string_pool_id(pool, text, strlen(text));
    return pool->strings.items[id];
}

void string_pool_free(struct string_pool *pool)
{
    vec_free(&pool->strings);
    id_index_free(&pool->index);
    arena_free(&pool->arena);
}
