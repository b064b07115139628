/*
 * Which frame each frame of a thread was seen to return to, for stacks that outgrow their dump.
 * docs/stacks.md says when that counts as proof. A zeroed memory is empty.
 */
#pragma once

#include "core/stacks/frames.h"

/* A frame at one place on the stack. */
struct placed_frame {
    struct frame frame;
    uint64_t sp;
};

struct stack_memory {
    struct u64_map threads; /* by tid; only those whose stacks have lately outgrown the dump */
    size_t link_count;
};

struct walked_stack {
    pid_t tid;
    const struct process *process;
    const struct placed_frame *frames; /* leaf first */
    size_t count;
    bool is_whole, left_dump;
};

void stack_memory_free(struct stack_memory *memory);

/* Give it only what was read from a dump, never what was joined on. */
void stack_memory_learn(struct stack_memory *memory, const struct walked_stack *stack);

/* Adds every caller of the stack's last frame, or adds nothing and returns false. */
bool stack_memory_complete(const struct stack_memory *memory, const struct walked_stack *stack,
                           struct frames *frames);

void stack_memory_forget_thread(struct stack_memory *memory, pid_t tid);
void stack_memory_forget_process(struct stack_memory *memory, const struct process *process);
