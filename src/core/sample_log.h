/* Samples in order of arrival, which is the order of time but for stragglers. */
#pragma once

#include "core/ids.h"
#include "core/record.h"

struct sample {
    uint64_t time, weight;
    bucket_id bucket;
    int32_t cpu; /* -1 if unknown */
};

/* Positions count from the first sample ever. Those in [begin, end) are held. */
struct sample_log {
    uint64_t begin, end;
    uint64_t published; /* the samples before this have names, and are in the totals */
    size_t capacity;    /* a power of two */
    size_t limit;       /* 0, or the capacity at which the oldest published samples go */
    struct sample *samples;
    struct sample_detail {
        struct sample_record *record;
        size_t size;
    } * details; /* NULL until a sample has one */
    size_t detail_bytes;
};

void sample_log_init(struct sample_log *log, size_t limit);
void sample_log_free(struct sample_log *log);

/* Takes over `detail`, which may be empty. */
void sample_log_append(struct sample_log *log, struct sample sample, struct sample_detail detail);
void sample_log_release_before(struct sample_log *log, uint64_t position);

/* The first published position whose time is not before `time`. */
uint64_t sample_log_find_time(const struct sample_log *log, uint64_t time);

static inline const struct sample *sample_log_at(const struct sample_log *log, uint64_t position)
{
    return &log->samples[position & (log->capacity - 1)];
}

/* The sample's tracepoint data, branches and the like, if the profile keeps them. Else NULL. */
static inline const struct sample_record *sample_log_detail(const struct sample_log *log,
                                                            uint64_t position)
{
    return log->details ? log->details[position & (log->capacity - 1)].record : NULL;
}
