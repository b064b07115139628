/* Copies of the code that the kernel maps into every process. The caller closes them. */
#pragma once

#include "symbols/binary.h"

/* The running kernel's, for ptop's own architecture. NULL if there is none. */
struct binary *vdso_open_own(void);

/* The one mapped at this range of a running process. Needs leave to trace it. */
struct binary *vdso_open_in_process(pid_t pid, uint64_t start, uint64_t end);

/* The one with this build id in perf's cache. */
struct binary *vdso_open_cached(const struct build_id *id);

/* Whether a binary came from one of the above. */
bool vdso_is(const struct binary *binary);
