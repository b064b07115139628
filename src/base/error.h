/*
 * Why something failed, in words for the user: the cause, then the next step on further lines.
 * A function that can fail returns false or NULL and fills the caller's error, which may be NULL.
 */
#pragma once

#include <stdbool.h>

struct error {
    int code;      /* errno, or 0 */
    bool is_usage; /* the command line was wrong: exit status 2 */
    char text[2048];
};

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void error_format(struct error *error, int code, bool is_usage, const char *format, ...)
    PRINTF_LIKE(4);

/* These evaluate to false, for `return error_set(...)`. The errno form appends strerror(code). */
#define error_set(error, ...) (error_format(error, 0, false, __VA_ARGS__), error_result())
#define error_set_errno(error, code, ...) \
    (error_format(error, code, false, __VA_ARGS__), error_result())
#define error_set_usage(error, ...) (error_format(error, 0, true, __VA_ARGS__), error_result())

static inline bool error_result(void)
{
    return false;
}

/* Adds a line that says what to do next. */
void error_add_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "CONTEXT: " before the cause. */
void error_add_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);
