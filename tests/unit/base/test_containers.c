#include "base/cursor.h"
#include "base/hash.h"
#include "base/string_pool.h"
#include "base/text.h"
#include "support/unit.h"

static void map_agrees_with_an_array_under_random_changes(void **state)
{
    enum { KEYS = 500 };
    uint64_t expected[KEYS] = {0};
    struct u64_map map = {0};
    for (uint64_t step = 1; step < 50000; step++) {
        uint64_t random = hash_u64(step), key = random % KEYS;
        if (random >> 63) {
            *u64_map_insert(&map, key) = expected[key] = step;
        } else {
            u64_map_remove(&map, key);
            expected[key] = 0;
        }
        uint64_t probe = (random >> 20) % KEYS, *found = u64_map_find(&map, probe);
        assert_int_equal(found ? *found : 0, expected[probe]);
    }
    size_t position = 0, visited = 0;
    for (const struct u64_map_slot *slot; (slot = u64_map_next(&map, &position)); visited++)
        assert_int_equal(slot->value, expected[slot->key]);
    assert_int_equal(visited, map.count);
    u64_map_free(&map);
}

static void pool_gives_equal_texts_one_id(void **state)
{
    struct string_pool pool = {0};
    assert_int_equal(string_pool_id(&pool, "main+0x10", 4), 0);
    assert_int_equal(string_pool_id(&pool, "mai", 3), 1);
    assert_ptr_equal(string_pool_intern(&pool, "main"), pool.strings.items[0]);
    string_pool_free(&pool);
}

static void cursor_fails_for_good_at_its_end(void **state)
{
    struct cursor cursor = cursor_over("\xe5\x8e\x26\x7f\x01\x02\x03", 7);
    assert_int_equal(cursor_uleb128(&cursor), 624485);
    assert_int_equal(cursor_sleb128(&cursor), -1);
    assert_false(cursor.failed);
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);

    cursor = cursor_over("12345678", 8);
    assert_null(cursor_array(&cursor, (UINT64_MAX / 8) + 2, 8));
    cursor = cursor_over("12345678", 8);
    assert_null(cursor_string(&cursor));
}

static void control_characters_become_text(void **state)
{
    struct buffer out = {0};
    text_append_printable(&out, "a\x1b[2J \xc3\xa9 \xff \xc2\x9b\n");
    assert_string_equal(buffer_text(&out), "a\\x1b[2J \xc3\xa9 \\xff \\xc2\\x9b\\x0a");
    buffer_free(&out);
}

static void lists_match_whole_items(void **state)
{
    assert_true(text_list_has("12,345,6", "345"));
    assert_true(text_list_has("12,345,6", "6"));
    assert_false(text_list_has("12,345,6", "34"));
    assert_int_equal(text_distance("Cycles", "cylces"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(pool_gives_equal_texts_one_id),
        cmocka_unit_test(cursor_fails_for_good_at_its_end),
        cmocka_unit_test(control_characters_become_text),
        cmocka_unit_test(lists_match_whole_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
