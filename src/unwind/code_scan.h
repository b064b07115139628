/* What a function's instructions say about its frame, for code that no table describes. */
#pragma once

#include "unwind/code.h"
#include "unwind/rule.h"

/* Follows the function to a return, and fills a zeroed rule from what it undoes on the way. */
bool code_scan_rule(const struct code *code, uint64_t address, bool is_return, struct rule *rule);

/* Whether main or a thread's function returns here. */
bool code_is_glibc_thread_start(const struct code *code, uint64_t return_address);
