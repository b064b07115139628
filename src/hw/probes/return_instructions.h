/*
 * Finds where a function returns. Plain probes there leave its return address alone, so that
 * exceptions can still pass through it, which a return probe would turn into an abort.
 */
#pragma once

#include "hw/probes/probe_site.h"

typedef VEC(uint64_t) offset_list;

/* Replaces `offsets` with file offsets. Fails, with the reason, if it finds none or is not sure. */
bool return_instructions_find(const struct probe_site *site, offset_list *offsets,
                              struct error *error);
