/* What the instructions themselves say about a frame, for code that no table describes. */
#pragma once

#include "symbols/binary.h"
#include "unwind/rule.h"

/* Addresses here are the binary's own. */
struct code {
    const struct machine *machine;
    const struct binary *binary;
};

/* Whether a call instruction ends at the address. */
bool code_follows_call(const struct code *code, uint64_t address);

/* The layout of the signal frame if this is a handler's way back to the kernel, else NULL. */
const struct signal_return *code_signal_return(const struct code *code, uint64_t address);

/* Whether the address lies in the straight run of instructions from the binary's entry point. */
bool code_is_entry(const struct code *code, uint64_t entry, uint64_t address);

/* Whether this is the return address that makecontext() plants below a coroutine. */
bool code_starts_context(const struct code *code, uint64_t address);

/* Follows the function to a return, and fills a zeroed rule from what it undoes on the way. */
bool code_scan_rule(const struct code *code, uint64_t address, bool is_return, struct rule *rule);

/* Whether the code before the address sets a frame pointer up. */
bool code_sets_frame_pointer(const struct code *code, uint64_t address);

/* Whether main or a thread's function returns here: in glibc, and in musl if no rule was found. */
bool code_is_glibc_thread_start(const struct code *code, uint64_t return_address);
bool code_is_musl_thread_start(const struct code *code, uint64_t return_address);
