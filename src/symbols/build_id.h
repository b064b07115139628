/* The GNU build id, which tells one build of a program from another. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct build_id {
    uint8_t size; /* 0 if unknown */
    uint8_t bytes[20];
};

struct build_id_text {
    char text[41];
};

/* Keeps the first 20 bytes of a longer one, as perf does. */
struct build_id build_id_from_bytes(const void *bytes, size_t size);

/* Looks through ELF notes. Gives where in them the id lies, or NULL. */
const void *build_id_from_notes(const void *notes, size_t size, struct build_id *id);

/* False if either is unknown. Older recordings pad a short id with zeros; that is allowed for. */
bool build_id_equals(const struct build_id *a, const struct build_id *b);

struct build_id_text build_id_format(const struct build_id *id);

/* DIRECTORY/.build-id/ab/cdef…SUFFIX, malloc'd. The id must be known. */
char *build_id_path(const struct build_id *id, const char *directory, const char *suffix);

/* The file NAME ("elf", "vdso", "kallsyms") in perf's cache, malloc'd. NULL if there is none. */
char *build_id_cache_path(const struct build_id *id, const char *name);
