/* An ELF file that was found and proved to be the one a process mapped. Thread-safe once open. */
#pragma once

#include "base/arch.h"
#include "base/error.h"

#include <libelf.h>
#include <stdint.h>
#include <sys/types.h>

struct build_id {
    uint8_t size; /* 0 if unknown */
    uint8_t bytes[20];
};

/* What a mapping says about its file. Zero means unknown. */
struct file_identity {
    struct build_id build_id;
    uint32_t device_major, device_minor;
    uint64_t inode;
};

struct binary;

void binary_close(struct binary *binary);

enum arch binary_arch(const struct binary *binary);
const struct build_id *binary_build_id(const struct binary *binary);

/* Translates through PT_LOAD to the address that symbols and CFI use. */
bool binary_offset_to_address(const struct binary *binary, uint64_t offset, uint64_t *address);

/* File bytes by that address. Returns how many were read. */
size_t binary_read(const struct binary *binary, uint64_t address, void *bytes, size_t size);

/* libelf and libdw handles are not thread-safe, so each user takes its own and elf_end()s it. */
Elf *binary_new_elf(const struct binary *binary);

/* The separate debug file on this machine, or NULL. Owned by the binary. Never downloads. */
const struct binary *binary_debug_file(struct binary *binary);
