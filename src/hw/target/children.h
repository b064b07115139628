/* The workers of a server such as PostgreSQL or nginx are older than ptop, so -p misses them. */
#pragma once

#include "hw/target/target.h"

/* If attached processes have children outside the target, says so, with the -p that has them. */
void children_tell_left_out(const struct target *target, struct notices *notices);
