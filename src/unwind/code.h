/* Reads a binary's instructions, and recognises the places where stacks end or turn. */
#pragma once

#include "symbols/binary.h"
#include "unwind/machine.h"

/* Addresses here are the binary's own. Without a binary, it is a copy of the code at `start`. */
struct code {
    const struct machine *machine;
    const struct binary *binary;
    const void *bytes;
    uint64_t start;
    size_t size;
};

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction);

/* These look for a call-sized instruction of that kind that ends at the address. */
bool code_decode_before(const struct code *code, uint64_t address, enum instruction_kind kind,
                        struct instruction *instruction);
bool code_ends_with(const struct code *code, uint64_t address, enum instruction_kind kind);
bool code_follows_call(const struct code *code, uint64_t address);

/* The layout of the signal frame if this is a handler's way back to the kernel, else NULL. */
const struct signal_return *code_signal_return(const struct code *code, uint64_t address);

/* Whether the address lies in the straight run of instructions from the binary's entry point. */
bool code_is_entry(const struct code *code, uint64_t entry, uint64_t address);

/* Whether this is the return address that makecontext() plants below a coroutine. */
bool code_starts_context(const struct code *code, uint64_t address);

/* Whether the code shortly before the address sets a frame pointer up. */
bool code_sets_frame_pointer(const struct code *code, uint64_t address);

/* For a function with no way to return: whether main or a thread's function returns here. */
bool code_is_musl_thread_start(const struct code *code, uint64_t return_address);

/* Whether the code from here on sets the stack pointer afresh before it calls anything or returns.
 */
bool code_is_about_to_leave_stack(const struct code *code, uint64_t address);
