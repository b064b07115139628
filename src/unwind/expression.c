#include "unwind/expression.h"

#include <dwarf.h>

enum { DEPTH_LIMIT = 32, STEP_LIMIT = 256 };

struct evaluation {
    const struct expression *expression;
    const struct expression_input *input;
    enum expression_result result;
    uint64_t unreadable;
    size_t next, depth;
    uint64_t values[DEPTH_LIMIT];
};

static uint64_t fail(struct evaluation *state)
{
    if (state->result == EXPRESSION_OK)
        state->result = EXPRESSION_FAILED;
    return 0;
}

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth == DEPTH_LIMIT)
        fail(state);
    else
        state->values[state->depth++] = value;
}

static uint64_t pop(struct evaluation *state)
{
    return state->depth ? state->values[--state->depth] : fail(state);
}

static uint64_t peek(struct evaluation *state, uint64_t from_top)
{
    return from_top < state->depth ? state->values[state->depth - 1 - from_top] : fail(state);
}

static uint64_t read_register(struct evaluation *state, uint64_t number)
{
    const struct registers *registers = state->input->registers;
    if (number == state->input->pc_number)
        number = REGISTER_PC;
    return registers_have(registers, number) ? registers->values[number] : fail(state);
}

static uint64_t read_memory(struct evaluation *state, uint64_t address, uint64_t size)
{
    uint64_t word = 0;
    if (state->result == EXPRESSION_OK && !stack_dump_read(state->input->stack, address, &word)) {
        state->result = EXPRESSION_OUTSIDE_DUMP;
        state->unreadable = address;
    }
    return size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

static void jump(struct evaluation *state, const Dwarf_Op *operation)
{
    enum { JUMP_SIZE = 3 };
    const struct expression *expression = state->expression;
    uint64_t target = operation->offset + JUMP_SIZE + (uint64_t)(int16_t)operation->number;
    for (state->next = 0; state->next < expression->count; state->next++)
        if (expression->operations[state->next].offset == target)
            return;
    if (target <= expression->operations[expression->count - 1].offset)
        fail(state);
}

static uint64_t combine(struct evaluation *state, uint8_t atom)
{
    uint64_t right = pop(state), left = pop(state);
    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)((int64_t)left >> (right < 64 ? right : 63));
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    case DW_OP_le:
        return (int64_t)left <= (int64_t)right;
    case DW_OP_gt:
        return (int64_t)left > (int64_t)right;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    default:
        return fail(state);
    }
}

/* For the operations that push one value. */
static uint64_t compute(struct evaluation *state, const Dwarf_Op *operation)
{
    switch (operation->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return operation->atom - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_consts:
        return operation->number;
    case DW_OP_breg0 ... DW_OP_breg31:
        return read_register(state, operation->atom - DW_OP_breg0) + operation->number;
    case DW_OP_bregx:
        return read_register(state, operation->number) + operation->number2;
    case DW_OP_call_frame_cfa:
        return state->input->cfa;
    case DW_OP_dup:
        return peek(state, 0);
    case DW_OP_over:
        return peek(state, 1);
    case DW_OP_pick:
        return peek(state, operation->number);
    case DW_OP_deref:
        return read_memory(state, pop(state), sizeof(uint64_t));
    case DW_OP_deref_size:
        return read_memory(state, pop(state), operation->number);
    case DW_OP_plus_uconst:
        return pop(state) + operation->number;
    case DW_OP_neg:
        return -pop(state);
    case DW_OP_not:
        return ~pop(state);
    default:
        return combine(state, operation->atom);
    }
}

static void execute(struct evaluation *state, const Dwarf_Op *operation)
{
    switch (operation->atom) {
    case DW_OP_nop:
        break;
    case DW_OP_drop:
        pop(state);
        break;
    case DW_OP_swap: {
        uint64_t top = pop(state), below = pop(state);
        push(state, top);
        push(state, below);
        break;
    }
    case DW_OP_skip:
    case DW_OP_bra:
        if (operation->atom == DW_OP_skip || pop(state))
            jump(state, operation);
        break;
    default:
        push(state, compute(state, operation));
    }
}

enum expression_result expression_evaluate(const struct expression *expression,
                                           const struct expression_input *input, uint64_t *value)
{
    struct evaluation state = {.expression = expression, .input = input};
    for (size_t steps = 0; state.next < expression->count && state.result == EXPRESSION_OK;
         steps++) {
        if (steps == STEP_LIMIT)
            return EXPRESSION_FAILED;
        execute(&state, &expression->operations[state.next++]);
    }
    *value = state.result == EXPRESSION_OUTSIDE_DUMP ? state.unreadable : pop(&state);
    return state.result;
}
