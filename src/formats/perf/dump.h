/* Describes records one by one, for `report -D`. */
#pragma once

#include "core/record.h"

#include <stdio.h>

/* `attr` may be NULL. A record from inside a compressed one has that one's offset. */
void dump_record(FILE *out, uint64_t offset, const void *record,
                 const struct perf_event_attr *attr);
