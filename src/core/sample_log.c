#include "core/sample_log.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 4096, DETAIL_BYTES_LIMIT = 64 << 20 };

void sample_log_init(struct sample_log *log, size_t limit)
{
    /* A limited log is allocated whole. Its pages cost nothing until they are used. */
    *log = (struct sample_log){.capacity = limit ? 1 : FIRST_CAPACITY};
    while (log->capacity < limit)
        log->capacity *= 2;
    log->limit = limit ? log->capacity : 0;
    log->samples = xreallocarray(NULL, log->capacity, sizeof *log->samples);
}

static void release_oldest(struct sample_log *log)
{
    if (log->details) {
        struct sample_detail *detail = &log->details[log->begin & (log->capacity - 1)];
        log->detail_bytes -= detail->size;
        free(detail->record);
        *detail = (struct sample_detail){0};
    }
    log->begin++;
}

void sample_log_free(struct sample_log *log)
{
    while (log->details && log->begin < log->end)
        release_oldest(log);
    free(log->samples);
    free(log->details);
}

void sample_log_release_before(struct sample_log *log, uint64_t position)
{
    while (log->begin < position && log->begin < log->published)
        release_oldest(log);
}

/* Doubles a full ring: each position with the new bit set moves to the upper half. */
static void *grow_ring(const struct sample_log *log, void *items, size_t item_size)
{
    char *bytes = xreallocarray(items, log->capacity * 2, item_size);
    size_t split = log->begin & (log->capacity - 1);
    size_t first = log->begin & log->capacity ? split : 0;
    size_t count = log->begin & log->capacity ? log->capacity - split : split;
    memcpy(bytes + (first + log->capacity) * item_size, bytes + first * item_size,
           count * item_size);
    return bytes;
}

static bool is_over_budget(const struct sample_log *log)
{
    return log->limit &&
           (log->end - log->begin >= log->limit || log->detail_bytes > DETAIL_BYTES_LIMIT);
}

void sample_log_append(struct sample_log *log, struct sample sample, struct sample_detail detail)
{
    while (is_over_budget(log) && log->begin < log->published)
        release_oldest(log);
    if (log->end - log->begin == log->capacity) {
        log->samples = grow_ring(log, log->samples, sizeof *log->samples);
        if (log->details)
            log->details = grow_ring(log, log->details, sizeof *log->details);
        log->capacity *= 2;
    }
    if (detail.record && !log->details)
        log->details = xcalloc(log->capacity, sizeof *log->details);

    size_t slot = log->end++ & (log->capacity - 1);
    log->samples[slot] = sample;
    if (log->details) {
        log->details[slot] = detail;
        log->detail_bytes += detail.size;
    }
}

uint64_t sample_log_find_time(const struct sample_log *log, uint64_t time)
{
    uint64_t low = log->begin, high = log->published;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (sample_log_at(log, middle)->time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
