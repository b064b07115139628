/* Lists of CPUs, in the kernel's notation: "0-3,8". */
#pragma once

#include "base/vec.h"
#include "hw/kernel.h"

#include <stdbool.h>

typedef VEC(int) cpu_list;

/* Replaces `cpus` with a sorted list without repeats. False if the text is malformed or empty. */
bool cpu_list_parse(const char *text, cpu_list *cpus);
void cpu_list_online(const struct kernel *kernel, cpu_list *cpus);
bool cpu_list_has(const cpu_list *cpus, int cpu);
