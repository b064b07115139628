/* Where an instruction goes, read from its bytes, since backends print that in different ways. */
#pragma once

#include "symbols/disasm/disassembler.h"

/* Sets `flow` and the target of an instruction whose address and size are set. */
void control_flow_decode(enum arch arch, const uint8_t *bytes,
                         struct listed_instruction *instruction);

/* aarch64 code forms an address in two steps, of which adrp is the first. Sets the references. */
void aarch64_find_references(const struct machine_code *code, struct listing *listing);

/* How many of the bytes are x86 prefixes, before the opcode. */
size_t x86_prefix_length(enum arch arch, const uint8_t *bytes, size_t size);
