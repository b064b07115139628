/* What a recording is and holds, as `--header` and `--stats` print it. Hold the profile's lock. */
#pragma once

#include "core/profile.h"

#include <stdio.h>

void summary_print_header(const struct profile *profile, FILE *out);

/* The records by type, then each event's samples and summed period. */
void summary_print_stats(const struct profile *profile, FILE *out);
