/* Follows the paths through a function, and what each does to the stack. */
#pragma once

#include "unwind/code.h"

enum { SEARCH_FORK_LIMIT = 256, SEARCH_TARGET_LIMIT = 1024 };

/* An address in terms of the registers at the start of the search. */
struct place {
    uint8_t base; /* sp or fp; NO_REGISTER for none */
    int32_t offset;
};

/* One way through a function. The frame pointer and the link register are the two it follows. */
enum { TRACKED_FP, TRACKED_LINK, TRACKED_COUNT };

struct path {
    uint64_t address;
    struct place sp, fp;
    struct place loaded_from[TRACKED_COUNT];
    struct place stored_at[TRACKED_COUNT]; /* where the path itself saved the first value */
    bool has_called, has_lost_link, has_pushed;
    bool is_lost; /* it loaded one of them from an unknown place */
};

/* Visits each instruction that can run after a given one, without entering calls. */
struct search {
    const struct code *code;
    struct path path; /* as it is before `instruction` */
    struct instruction instruction;
    size_t steps, fork_count, target_count;
    struct path forks[SEARCH_FORK_LIMIT];
    uint64_t targets[SEARCH_TARGET_LIMIT];
};

void search_begin(struct search *search, const struct code *code, uint64_t address);

/* Moves to another instruction. False when there is none, or the search has gone on too long. */
bool search_next(struct search *search);

struct place place_plus(struct place place, int64_t distance);
