/* Finds the cgroup that -G names. */
#pragma once

#include "base/error.h"
#include "hw/kernel.h"

/* Opens its directory, given a path or a name below the hierarchy's root. -1 on failure. */
int cgroup_open(const struct kernel *kernel, const char *name, struct error *error);

/* For ENOENT from opening an event that the machine has. Returns false. */
bool cgroup_explain_no_controller(struct error *error);
