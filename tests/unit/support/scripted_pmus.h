/* PMUs for a scripted kernel's sysfs, described as real machines describe theirs. */
#pragma once

#include "support/scripted_kernel.h"

enum { ATOM_TYPE = 10, BIG_ARM_TYPE = 8, LITTLE_ARM_TYPE = 9, FIRST_IMC_TYPE = 20 };

/* Writes a file below the folder of PMUs, such as "cpu/type". */
void scripted_pmu_write(struct scripted_kernel *scripted, const char *path, const char *text);

void scripted_pmus_add_cpu(struct scripted_kernel *scripted);

/* CPU 0 is of one type, and CPU 1 of the other. */
void scripted_pmus_add_intel_hybrid(struct scripted_kernel *scripted);
void scripted_pmus_add_arm_hybrid(struct scripted_kernel *scripted);

/* Two memory controllers, read from CPU 0. */
void scripted_pmus_add_uncore(struct scripted_kernel *scripted);

/* For cmocka: the state is a scripted kernel. */
int scripted_pmus_set_up(void **state);
int scripted_pmus_tear_down(void **state);

#define scripted_test(test) \
    cmocka_unit_test_setup_teardown(test, scripted_pmus_set_up, scripted_pmus_tear_down)
