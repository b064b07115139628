/* Machine code to text, through capstone, LLVM or objdump, each loaded when first needed. */
#pragma once

#include "base/arch.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

#include <stdatomic.h>
#include <stdint.h>

struct machine_code {
    enum arch arch;
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
    bool wants_intel_syntax;   /* x86 only; else AT&T */
    const atomic_bool *cancel; /* NULL, or a flag that ends the wait for objdump */
};

enum flow {
    FLOW_ONWARD,
    FLOW_BRANCH, /* a conditional jump */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_UNDECODED, /* bytes that are no instruction to this backend */
};

struct listed_instruction {
    uint64_t address;
    uint32_t size;
    enum flow flow;
    bool has_target, has_reference;
    uint64_t target;      /* of a direct jump or call; it is then left out of `operands` */
    uint64_t reference;   /* the address of an operand that is relative to the instruction */
    const char *mnemonic; /* with its prefixes */
    const char *operands;
};

/* The instructions cover the code's bytes without gaps. A zeroed listing is empty. */
struct listing {
    VEC(struct listed_instruction) instructions;
    const char *backend;
    size_t undecoded;
    struct arena texts;
};

void listing_free(struct listing *listing);

/* Not thread-safe. */
struct disassembler;

/* `order` lists some of "capstone,llvm,objdump"; NULL means those three. It loads nothing yet. */
struct disassembler *disassembler_new(const char *order, struct error *error);
void disassembler_free(struct disassembler *disassembler);

/*
 * Replaces the listing with that of the first backend that can decode every byte, else of the one
 * that does best. With no backend at hand, the error names the package to install. It can block.
 */
bool disassembler_list(struct disassembler *disassembler, const struct machine_code *code,
                       struct listing *listing, struct error *error);

/* Whether this one backend works here. */
bool disassembler_check(const char *backend, struct error *error);
