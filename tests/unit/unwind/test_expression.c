#include "support/unit.h"

#include "base/alloc.h"
#include "unwind/expression.h"

#include <dwarf.h>
#include <stdlib.h>

enum { SP = 7, PC_IN_CFI = 16, STACK_START = 0x1000 };

struct outcome {
    enum expression_result result;
    uint64_t value;
};

static struct outcome evaluate_at(uint64_t pc, const Dwarf_Op *operations, size_t size)
{
    static const uint64_t words[] = {11, 22};
    struct expression *expression = xmalloc(sizeof *expression + size);
    expression->count = size / sizeof *operations;
    memcpy(expression->operations, operations, size);

    struct registers registers = {0};
    registers_set(&registers, SP, STACK_START);
    registers_set(&registers, REGISTER_PC, pc);
    struct stack_dump stack = {STACK_START, (const uint8_t *)words, sizeof words, 8};
    struct expression_input input = {&registers, &stack, 0, PC_IN_CFI};
    struct outcome outcome = {0};
    outcome.result = expression_evaluate(expression, &input, &outcome.value);
    free(expression);
    return outcome;
}

#define EVALUATE(...) evaluate_at(0, (Dwarf_Op[]){__VA_ARGS__}, sizeof((Dwarf_Op[]){__VA_ARGS__}))

static void a_plt_stub_grows_its_frame_after_the_push(void **state)
{
    const Dwarf_Op plt[] = {{DW_OP_breg7, 8}, {DW_OP_breg16}, {DW_OP_lit15},
                            {DW_OP_and},      {DW_OP_lit11},  {DW_OP_ge},
                            {DW_OP_lit3},     {DW_OP_shl},    {DW_OP_plus}};
    assert_int_equal(evaluate_at(0x4026, plt, sizeof plt).value, STACK_START + 8);
    assert_int_equal(evaluate_at(0x402b, plt, sizeof plt).value, STACK_START + 16);
}

static void memory_is_read_only_inside_the_dump(void **state)
{
    assert_int_equal(EVALUATE({DW_OP_breg7, 8}, {DW_OP_deref}, {DW_OP_plus_uconst, 8}).value, 30);
    struct outcome outside = EVALUATE({DW_OP_breg7, 9}, {DW_OP_deref});
    assert_int_equal(outside.result, EXPRESSION_OUTSIDE_DUMP);
    assert_int_equal(outside.value, STACK_START + 9);
}

static void a_branch_skips_operations(void **state)
{
    struct outcome outcome = EVALUATE({DW_OP_lit5, .offset = 0}, {DW_OP_lit1, .offset = 1},
                                      {DW_OP_bra, 1, .offset = 2}, {DW_OP_neg, .offset = 5});
    assert_int_equal(outcome.result, EXPRESSION_OK);
    assert_int_equal(outcome.value, 5);
}

static void malformed_expressions_fail(void **state)
{
    assert_int_equal(EVALUATE({DW_OP_plus}).result, EXPRESSION_FAILED);
    assert_int_equal(EVALUATE({DW_OP_breg3}).result, EXPRESSION_FAILED);
    assert_int_equal(EVALUATE({DW_OP_bregx, 1000}).result, EXPRESSION_FAILED);
    assert_int_equal(EVALUATE({DW_OP_lit1}, {DW_OP_pick, 9}).result, EXPRESSION_FAILED);
    assert_int_equal(EVALUATE({DW_OP_skip, (uint64_t)-3}).result, EXPRESSION_FAILED);
    assert_int_equal(EVALUATE({DW_OP_lit1}, {DW_OP_skip, (uint64_t)-4, .offset = 1}).result,
                     EXPRESSION_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plt_stub_grows_its_frame_after_the_push),
        cmocka_unit_test(memory_is_read_only_inside_the_dump),
        cmocka_unit_test(a_branch_skips_operations),
        cmocka_unit_test(malformed_expressions_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
