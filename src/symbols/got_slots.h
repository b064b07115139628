/* The slots of a binary's global offset table that the loader fills with a function's address. */
#pragma once

#include "base/vec.h"
#include "symbols/binary.h"

struct got_slot {
    uint64_t address;
    const char *name;  /* of the symbol, in the Elf handle; NULL for an IFUNC of the binary's own */
    uint64_t resolver; /* that IFUNC's address */
};

struct got_slots {
    VEC(struct got_slot) sorted;
};

void got_slots_read(struct got_slots *slots, const struct binary *binary, Elf *elf);
