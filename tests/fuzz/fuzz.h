/* What the libFuzzer targets share. Each fuzz_*.c is a program. */
#pragma once

#include "base/cursor.h"
#include "symbols/binary.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reports a finding unless the condition holds. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *claim);

/* A file in memory that holds `head` and then `data`. */
struct fuzz_file {
    int fd;
    char path[32];
};

struct fuzz_file fuzz_file_open(struct cursor head, struct cursor data);
void fuzz_file_close(struct fuzz_file *file);

/* Requires that a terminal would only show the text, and not obey it. */
void fuzz_require_printable(const char *text, size_t size);

/* Gives that file to one of the commands that read profiles. The data decides which. */
void fuzz_profile(struct cursor head, struct cursor data);

/* NULL if it is no ELF file. */
struct binary *fuzz_binary(struct cursor data);

static inline struct cursor fuzz_text(const char *text)
{
    return cursor_over(text, strlen(text));
}
