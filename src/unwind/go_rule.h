/* Rules for Go code, from the runtime's own table. */
#pragma once

#include "symbols/go_table.h"
#include "unwind/rule.h"

/* Fills a zeroed rule. False if the address, which lies inside an instruction, is not Go's. */
bool go_find_rule(const struct go_table *table, const struct machine *machine, uint64_t address,
                  struct rule *rule);
