/* What a recording is and holds, as `--header` and `--stats` print it. Hold the profile's lock. */
#pragma once

#include "core/profile.h"

#include <stdio.h>

void summary_print_header(const struct profile *profile, FILE *out);

/* The file's records by type. */
void summary_print_records(const struct profile_counts *counts, FILE *out);

/* The count and the summed period of some of an event's samples. */
void summary_print_event(const struct profile_event *event, struct tally tally, FILE *out);
