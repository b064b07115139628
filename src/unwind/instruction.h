/* A machine instruction, reduced to what it does to the flow of control and to the stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { INSTRUCTION_SIZE_LIMIT = 15 };

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_TRAP,
    INSTRUCTION_LOSE_SP, /* sets it to something that cannot be followed */
    INSTRUCTION_RETURN,
    INSTRUCTION_CALL, /* to `distance` from its own start, as are jumps and branches */
    INSTRUCTION_CALL_INDIRECT,
    INSTRUCTION_JUMP,
    INSTRUCTION_BRANCH,
    INSTRUCTION_JUMP_INDIRECT, /* a switch or a tail call */
    INSTRUCTION_JUMP_IMPORTED, /* through the GOT, so to another function */
    INSTRUCTION_SYSTEM_CALL,
    INSTRUCTION_SAVE,       /* stores `moved` at sp + `distance`, then adds `sp_change` to sp */
    INSTRUCTION_RESTORE,    /* loads `moved` from there, likewise */
    INSTRUCTION_SP_FROM_FP, /* sp = fp + `distance`, then loads `moved` and adds `sp_change` */
    INSTRUCTION_FP_FROM_SP, /* fp = sp + `distance` */
};

struct instruction {
    enum instruction_kind kind;
    uint8_t size;
    uint8_t moved_count, moved[2]; /* registers, in consecutive words */
    int64_t distance, sp_change;
};

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_CALL_INDIRECT;
}

/* Whether it never goes on to the next one. */
static inline bool instruction_leaves(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_RETURN || instruction->kind == INSTRUCTION_JUMP ||
           instruction->kind == INSTRUCTION_JUMP_INDIRECT ||
           instruction->kind == INSTRUCTION_JUMP_IMPORTED;
}
