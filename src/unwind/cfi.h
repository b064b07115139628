/* Rules from a binary's call frame information, through libdw. Not thread-safe. */
#pragma once

#include "symbols/binary.h"
#include "unwind/rule.h"

struct cfi;

struct cfi *cfi_open(struct binary *binary, const struct machine *machine);
void cfi_close(struct cfi *cfi);

/*
 * Each fills a zeroed rule, or gives false and leaves it so. The rule's expressions last as long as
 * `cfi`. The second reads .debug_frame, in the binary or its debug file, and is slow at first.
 */
bool cfi_find_rule(struct cfi *cfi, uint64_t address, struct rule *rule);
bool cfi_find_debug_rule(struct cfi *cfi, uint64_t address, struct rule *rule);
