/* What a function's instructions say about its frame, for code that no table describes. */
#pragma once

#include "unwind/rule.h"
#include "unwind/search.h"

/* Follows the function to a return, and fills a zeroed rule from what it undoes on the way. */
bool code_scan_rule(const struct code *code, uint64_t address, bool is_return, struct rule *rule);

/* The same for a path of the caller's own search that has reached a return or a tail call. */
void code_scan_rule_at_exit(const struct path *path, const struct machine *machine,
                            struct rule *rule);

/*
 * How far above the stack pointer the frame pointer lies at `address`, in the function that begins
 * at `start`. False if that varies, as with alloca.
 */
bool code_scan_frame_pointer(const struct code *code, uint64_t start, uint64_t address,
                             uint64_t *distance);

/* Whether main or a thread's function returns here. */
bool code_is_glibc_thread_start(const struct code *code, uint64_t return_address);
