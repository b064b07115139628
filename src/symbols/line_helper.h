/*
 * Source lines and inlined calls from a long-lived llvm-symbolizer or addr2line, for debug info
 * that libdw cannot read. One that hangs or dies gives way to the next. Not thread-safe.
 */
#pragma once

#include "symbols/debug_info.h"

#include <stdatomic.h>

struct line_helper;

/* NULL if neither is installed. Setting *cancel, which may be NULL, ends a wait at once. */
struct line_helper *line_helper_start(const char *path, const atomic_bool *cancel);
void line_helper_stop(struct line_helper *helper);

/* As debug_info_lookup(). */
size_t line_helper_lookup(struct line_helper *helper, uint64_t address,
                          const struct source_frame **frames);

/* Whether there is no program left to ask. */
bool line_helper_has_failed(const struct line_helper *helper);
