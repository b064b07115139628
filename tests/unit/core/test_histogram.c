#include "core/histogram.h"
#include "support/unit.h"

static void add(struct histogram *histogram, uint64_t value, uint64_t count)
{
    assert_true(histogram_bucket_of(value) < HISTOGRAM_BUCKETS);
    histogram->buckets[histogram_bucket_of(value)] += count;
}

static void every_value_lands_in_its_row(void **state)
{
    for (unsigned power = 1; power < 64; power++) {
        uint64_t low = UINT64_C(1) << power, high = low + (low - 1);
        struct histogram histogram = {0};
        add(&histogram, low, 1);
        add(&histogram, high, 1);
        struct histogram_rows rows;
        histogram_rows(&histogram, &rows);
        assert_int_equal(rows.count, power + 1);
        assert_int_equal(rows.items[power].low, low);
        assert_int_equal(rows.items[power].high, high);
        assert_int_equal(rows.items[power].count, 2);
    }
}

static void percentiles_are_close(void **state)
{
    struct histogram histogram = {0};
    uint64_t value;
    assert_false(histogram_percentile(&histogram, 50, &value));
    for (uint64_t i = 1; i <= 1000; i++)
        add(&histogram, i * 1000, 1);
    for (uint64_t percent = 1; percent <= 100; percent++) {
        assert_true(histogram_percentile(&histogram, (double)percent, &value));
        assert_in_range(value, percent * 9300, percent * 10700);
    }
}

static void text_is_in_the_layout_of_bcc(void **state)
{
    struct histogram histogram = {0}, earlier = {0};
    add(&earlier, 100, 9);
    histogram = earlier;
    add(&histogram, 0, 1);
    add(&histogram, 5, 199);
    add(&histogram, 3, 100);
    histogram_subtract(&histogram, &earlier);
    struct buffer text = {0};
    histogram_print(&histogram, "usecs", &text);
    assert_string_equal(
        text.data,
        "     usecs               : count     distribution\n"
        "         0 -> 1          : 1        |                                        |\n"
        "         2 -> 3          : 100      |********************                    |\n"
        "         4 -> 7          : 199      |****************************************|\n");
    add(&histogram, UINT64_C(1) << 32, 199);
    histogram_print(&histogram, "nsecs", &text);
    assert_contains(
        text.data,
        "\n          4294967296 -> 8589934591           : 199      |********************|");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_lands_in_its_row),
        cmocka_unit_test(percentiles_are_close),
        cmocka_unit_test(text_is_in_the_layout_of_bcc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
