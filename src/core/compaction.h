/* Keeps a run of any length within a budget, by merging its old, rare stacks. */
#pragma once

#include "core/profile.h"

/* The budget of the dashboard and of `record`, as profile_options.stack_limit. */
enum { LIVE_STACK_LIMIT = 1 << 20 };

/*
 * Does nothing until the profile outgrows options.stack_limit. Then a rare stack keeps its leaf and
 * the callers that it shares with common ones, with [merged] between, and ended threads that have
 * only such stacks are pooled by name. Totals and self weights stay.
 *
 * Returns true if it did so. That renumbers stacks and buckets and changes each view's generation,
 * so call it from the thread that reads the profile, with the lock held.
 */
bool profile_compact(struct profile *profile);

/*
 * Whether its reader has fallen so far behind, as when a terminal or a pipe takes no output, that
 * more samples would break the budget. Hold the lock.
 */
bool profile_is_full(const struct profile *profile);
