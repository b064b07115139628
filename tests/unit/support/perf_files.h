/* Reads perf.data without a session, and makes random profiles to write. */
#pragma once

#include "base/buffer.h"
#include "core/profile.h"

/* In the working directory. The function is a teardown for cmocka. */
#define TEST_RECORDING "test-recording.data"
int remove_test_recording(void **state);

struct read_recording {
    struct profile *profile; /* NULL if the file was refused */
    bool is_sound;
    struct error error;
};

/* Keeps every sample whole. Nothing is named but by the file itself. */
struct read_recording read_recording(const char *path);

void write_bytes(const char *path, const void *bytes, size_t size);

/* The next number below `limit` of the sequence that `state` seeds. */
uint64_t random_below(uint64_t *state, uint64_t limit);

/* Published samples of two events, in all kinds of module, with execs, renames and payloads. */
struct profile *random_profile(uint64_t seed, size_t sample_count);

/* Everything about the profile's samples that a recording must keep, as text. */
void describe_profile(struct profile *profile, struct buffer *out);
