/* Branch records (-b), from and to. Needs DETAIL_BRANCHES. Hold the profile's lock. */
#pragma once

#include "core/view.h"

struct branch {
    uint64_t from, to; /* addresses; both are 0 in a slot that the hardware did not fill */
    bool is_mispredicted, is_predicted; /* neither, if the hardware does not say */
    bool is_in_transaction, is_abort;
    unsigned cycles; /* since the branch before; 0 if unknown */
    unsigned type;   /* PERF_BR_* */
};

/* 0 for NULL, and for an LBR call stack. */
size_t branch_count(const struct sample_record *record);
struct branch branch_at(const struct sample_record *record, size_t index);

/* The location of an address in the sample's process, at the sample's time. */
location_id branch_location(struct profile *profile, const struct sample *sample, uint64_t address);

/* Makes the locations of a new sample's branches, so that they get names. `record` may be NULL. */
void branches_locate(struct profile *profile, const struct sample *sample,
                     const struct sample_record *record);

/* Whether it records branches, or some event of the profile does. */
bool event_has_branches(const struct profile_event *event);
bool profile_has_branches(const struct profile *profile);

struct branch_row {
    function_id from, to;
    uint64_t count;
    uint64_t judged, mispredicted; /* with none judged, the rate is unknown */
    uint64_t timed, cycles;        /* those that carry cycles, and their sum */
};

/* A zeroed table is empty. */
struct branch_table {
    VEC(struct branch_row) rows; /* one for each pair of functions, most frequent first */
    uint64_t total;
};

/* Replaces the table with the branches of the view's samples. It costs a pass over them. */
void branch_table_build(struct branch_table *table, struct view *view);
void branch_table_free(struct branch_table *table);
