/* DWARF expressions, as libdw hands them over: an operation and two operands each. */
#include "fuzz.h"

#include "base/alloc.h"
#include "unwind/expression.h"

enum { STACK_START = 0x1000, PC_IN_CFI = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor bytes = cursor_over(data, size);
    struct expression *expression = xmalloc(sizeof *expression + size * sizeof(Dwarf_Op));
    for (expression->count = 0; bytes.left; expression->count++) {
        Dwarf_Op *operation = &expression->operations[expression->count];
        operation->offset = size - bytes.left;
        operation->atom = cursor_u8(&bytes);
        operation->number = (uint64_t)cursor_sleb128(&bytes);
        operation->number2 = (uint64_t)cursor_sleb128(&bytes);
    }
    expression =
        xreallocarray(expression, 1, sizeof *expression + expression->count * sizeof(Dwarf_Op));

    struct registers registers = {0};
    for (unsigned number = 0; number < REGISTER_COUNT; number += 1 + number % 3)
        registers_set(&registers, number, STACK_START + number);
    for (size_t word_size = 4; word_size <= 8; word_size *= 2) {
        struct stack_dump stack = {STACK_START, data, size, word_size};
        struct expression_input input = {&registers, &stack, STACK_START, PC_IN_CFI};
        uint64_t value;
        expression_evaluate(expression, &input, &value);
    }
    free(expression);
    return 0;
}
