/* The running kernel's memory, as /proc/kcore shows it. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define KCORE_PATH "/proc/kcore"

bool kcore_read(uint64_t address, void *bytes, size_t size, struct error *error);
