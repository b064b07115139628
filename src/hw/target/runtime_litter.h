/*
 * Follows a launched command's processes, to remove the perf maps and V8 logs that they write only
 * because ptop asked. A file that the user asked for too, or that was there before, stays.
 */
#pragma once

#include "core/runtimes/advice.h"

struct runtime_litter;

/* Call it before the launch, with the command's environment as the user gave it. */
struct runtime_litter *runtime_litter_new(const bool was_asked[RUNTIME_COUNT], char *const *command,
                                          char *const *environment);

/* Removes the files that remain. */
void runtime_litter_free(struct runtime_litter *litter);

void runtime_litter_see_record(struct runtime_litter *litter, const void *record);

/* Removes V8's logs, and the maps of processes that ended long enough ago to have been read. */
void runtime_litter_keep_up(struct runtime_litter *litter);

/* Whether any of the processes was of this kind. */
bool runtime_litter_has_seen(const struct runtime_litter *litter, enum known_runtime runtime);
