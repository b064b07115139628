/* What each disassembler supplies: sizes and text. What they mean is worked out in one place. */
#pragma once

#include "symbols/disasm/disassembler.h"

struct backend {
    const char *name;
    /* Called once. Gives its state, or NULL with an error that names the package to install. */
    void *(*open)(struct error *error);
    /* Calls listing_add() for each instruction in turn, until the code is covered. */
    bool (*list)(void *state, const struct machine_code *code, struct listing *listing,
                 struct error *error);
    void (*close)(void *state);
};

extern const struct backend capstone_backend, llvm_backend, objdump_backend;

/* How many of the code's bytes the listing covers so far. */
size_t listing_offset(const struct listing *listing, const struct machine_code *code);

/* A size of 0 skips the least that can be an instruction, as undecoded. */
void listing_add(struct listing *listing, const struct machine_code *code, size_t size,
                 const char *text);

/* The error of a backend that this build leaves out. */
void *backend_left_out(const char *library, struct error *error);
