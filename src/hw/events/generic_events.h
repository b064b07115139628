/* The events that the kernel names alike on every machine: hardware, software and cache. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum { SOFTWARE_CGROUP_SWITCHES = 11 }; /* absent from older kernel headers */

struct generic_event {
    const char *name, *alias; /* the alias may be NULL */
    uint32_t type;
    uint64_t config;
    const char *description;
    const char *arm_name; /* the same event in an Arm PMU's sysfs folder, or NULL */
};

/* The hardware and software events, and NULL past the last. */
const struct generic_event *generic_event_at(size_t index);

/* Also finds cache events, in any of perf's spellings; those get only a type and a config. */
bool generic_event_find(const char *name, struct generic_event *event);

/* Appends a cache event's name and description. False past the last. */
bool cache_event_at(size_t index, struct buffer *name, struct buffer *description);
