#include "unwind/rule_pool.h"

const struct rule *rule_pool_intern(struct rule_pool *pool, const struct rule *rule)
{
    size_t size = rule_size(rule);
    uint64_t hash = hash_bytes(rule, size);
    id_index_for_each (id, &pool->index, hash) {
        const struct rule *known = pool->distinct.items[id];
        if (rule_size(known) == size && memcmp(known, rule, size) == 0)
            return known;
    }
    const struct rule *copy = memcpy(arena_alloc(&pool->arena, size), rule, size);
    id_index_add(&pool->index, hash, (uint32_t)pool->distinct.count);
    vec_push(&pool->distinct, copy);
    return copy;
}

void rule_pool_free(struct rule_pool *pool)
{
    arena_free(&pool->arena);
    vec_free(&pool->distinct);
    id_index_free(&pool->index);
}
