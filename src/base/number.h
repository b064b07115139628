/* Small arithmetic, and strict parsing of numbers that people type. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

/* For sort callbacks: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The whole text must be the number: decimal, or hexadecimal after 0x. No sign or spaces. */
bool number_parse_u64(const char *text, uint64_t *value);

/* A finite decimal number that is not negative. */
bool number_parse_double(const char *text, double *value);

static inline double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0.0;
}
