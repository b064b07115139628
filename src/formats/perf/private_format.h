/*
 * What ptop adds to perf.data, in places that perf ignores. docs/recordings.md has the fields of
 * each entry. Numbers are never reused, and fields are added only at an entry's end.
 */
#pragma once

#include "core/stack_end.h"
#include "formats/perf/layout.h"

#include <string.h>

#define PRIVATE_MAGIC "PTOP"

enum { PRIVATE_VERSION = 1, PRIVATE_OLDEST_READER = 1 };

/* Starts a FINISHED_ROUND record that has more than its header. Entries follow. */
struct private_header {
    struct perf_event_header record;
    char magic[4];
    uint16_t version;
    uint16_t oldest_reader; /* a reader of an older version must ignore all entries */
};

enum private_entry {
    ENTRY_PADDING,
    ENTRY_STRING,
    ENTRY_STRING_START, /* the first part of a string too long for one record */
    ENTRY_ORIGIN,
    ENTRY_FACT,
    ENTRY_EVENT,
    ENTRY_MODULE,
    ENTRY_FUNCTION,
    ENTRY_LOCATION,
    ENTRY_STACK,
    ENTRY_COUNTS,
    ENTRY_END,
    ENTRY_KIND_COUNT,
};

/* A sample's reserved word, after its CPU, is its stack's number above these bits of stack_end. */
enum { STACK_END_BITS = 4 };
_Static_assert(STACK_END_COUNT <= 1 << STACK_END_BITS, "more ends need a new format version");

/* The kernel id of a recording's first event. The others count up from it. */
enum { FIRST_EVENT_ID = 1 };

static inline bool private_header_read(const void *record, struct private_header *header)
{
    struct perf_event_header start = record_header(record);
    if (start.type != RECORD_FINISHED_ROUND || start.size < sizeof *header)
        return false;
    memcpy(header, record, sizeof *header);
    return memcmp(header->magic, PRIVATE_MAGIC, sizeof header->magic) == 0;
}
