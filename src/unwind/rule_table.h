/* The rules of one binary, worked out when first needed and kept. Not thread-safe. */
#pragma once

#include "symbols/binary.h"
#include "unwind/rule.h"

struct rule_table;

/* NULL if ptop cannot unwind that kind of code. The binary must outlive the table. */
struct rule_table *rule_table_new(struct binary *binary);
void rule_table_free(struct rule_table *table);

const struct machine *rule_table_machine(const struct rule_table *table);
const struct binary *rule_table_binary(const struct rule_table *table);

/* The rule at a file offset. Never NULL; it lasts as long as the table. */
const struct rule *rule_table_find(struct rule_table *table, uint64_t offset, bool is_return);

/* The same from the instructions alone, whatever the tables say. */
const struct rule *rule_table_find_scanned(struct rule_table *table, uint64_t offset,
                                           bool is_return);

/* For a sample that lacks the frame pointer: its distance above the stack pointer, if fixed. */
bool rule_table_locate_frame_pointer(struct rule_table *table, uint64_t offset, bool is_return,
                                     uint64_t *distance);

/* Whether this return address is in the C library's caller of main or of a thread's function. */
bool rule_table_starts_thread(struct rule_table *table, uint64_t offset);

/* False if the call before this return address is plainly not to a function that `may_throw`. */
bool rule_table_may_call_thrower(struct rule_table *table, uint64_t offset);
