#include "support/unit.h"

#include "symbols/bpf_programs.h"

#include <linux/bpf.h>
#include <linux/btf.h>

#define MAIN_NAME "bpf_prog_0101010101010101_main"
#define HELPER_NAME "bpf_prog_0202020202020202_helper"

enum { MAIN = 0x1000, HELPER = 0x2000, TYPES_ID = 7 };

struct arrays {
    char code[8];
    uint64_t addresses[2];
    uint32_t sizes[2];
    struct bpf_line_info lines[2];
    uint64_t line_addresses[2];
    uint64_t tags[2];
};

/* A program with two functions, as perf stores it. */
static struct bpf_programs made_programs(void)
{
    static const struct {
        uint32_t info_size, data_size;
        uint64_t arrays;
        struct bpf_prog_info info;
        struct arrays data;
    } program = {
        sizeof program.info,
        sizeof program.data,
        0x1d9,
        {.jited_prog_len = 8,
         .btf_id = TYPES_ID,
         .nr_jited_ksyms = 2,
         .jited_ksyms = offsetof(struct arrays, addresses),
         .nr_jited_func_lens = 2,
         .jited_func_lens = offsetof(struct arrays, sizes),
         .line_info_rec_size = sizeof(struct bpf_line_info),
         .line_info = offsetof(struct arrays, lines),
         .nr_jited_line_info = 2,
         .jited_line_info = offsetof(struct arrays, line_addresses),
         .prog_tags = offsetof(struct arrays, tags)},
        {"mainhlp",
         {MAIN, HELPER},
         {4, 3},
         {{0, 1, 5, 3 << 10}, {1, 1, 9, 8 << 10}},
         {MAIN, HELPER + 1},
         {0x0101010101010101, 0x0202020202020202}},
    };
    static const struct {
        uint32_t count, id, size;
        struct btf_header header;
        char strings[16];
    } types = {1,
               TYPES_ID,
               sizeof types.header + sizeof types.strings,
               {.hdr_len = sizeof types.header},
               "\0a.c\0one\0two"};
    struct bpf_programs programs = {0};
    buffer_append(&programs.programs, &(uint32_t){1}, sizeof(uint32_t));
    buffer_append(&programs.programs, &program, sizeof program);
    buffer_append(&programs.types, &types, sizeof types);
    return programs;
}

static void a_subprogram_has_its_own_code_and_lines(void **state)
{
    struct bpf_programs programs = made_programs();
    struct bpf_function function = {0};
    assert_true(bpf_programs_find(&programs, HELPER + 2, HELPER_NAME, &function));
    assert_string_equal(buffer_text(&function.bytes), "hlp");
    assert_int_equal(function.address, HELPER);
    assert_int_equal(function.lines.count, 1);
    assert_int_equal(function.lines.items[0].number, 8);
    assert_string_equal(function.lines.items[0].file, "a.c");
    assert_string_equal(function.lines.items[0].text, "two");
    bpf_function_free(&function);
    bpf_programs_free(&programs);
}

static void another_program_at_the_same_address_is_not_taken(void **state)
{
    struct bpf_programs programs = made_programs();
    struct bpf_function function = {0};
    assert_false(bpf_programs_find(&programs, HELPER, MAIN_NAME, &function));
    assert_false(bpf_programs_find(&programs, MAIN + 4, MAIN_NAME, &function));
    assert_false(bpf_programs_find(&programs, MAIN, "vfs_read", &function));
    bpf_programs_free(&programs);
}

static void damage_each_byte(const struct bpf_programs *programs, struct buffer *feature)
{
    for (size_t i = 0; i < feature->size; i++) {
        struct bpf_function function = {0};
        feature->data[i] ^= (char)0xff;
        if (bpf_programs_find(programs, HELPER, NULL, &function))
            assert_in_range(function.bytes.size, 1, sizeof(struct arrays));
        feature->data[i] ^= (char)0xff;
        bpf_function_free(&function);
    }
}

static void damage_stays_within_bounds(void **state)
{
    struct bpf_programs programs = made_programs();
    damage_each_byte(&programs, &programs.programs);
    damage_each_byte(&programs, &programs.types);
    bpf_programs_free(&programs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subprogram_has_its_own_code_and_lines),
        cmocka_unit_test(another_program_at_the_same_address_is_not_taken),
        cmocka_unit_test(damage_stays_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
