/* Messages on standard error, and the signals that end a batch command. */
#pragma once

#include "base/notices.h"

/* Prints "ptop: " and the text, made printable line by line. */
void console_say(const char *format, ...) PRINTF_LIKE(1);

/* Prints the error and returns its exit status. */
int console_fail(const struct error *error);

/* Prints the notices from `*printed` on, and advances it. */
void console_say_notices(struct notices *notices, size_t *printed);

/*
 * From now on SIGINT, SIGTERM and SIGHUP make the returned descriptor readable instead of killing
 * ptop. They are caught, not blocked, so a launched command starts with the defaults.
 */
int console_catch_interrupts(void);

/* How many came since the last call. Clears the descriptor. */
int console_take_interrupts(void);
