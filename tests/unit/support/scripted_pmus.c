#include "support/scripted_pmus.h"

#include "base/alloc.h"

#include <stdio.h>

void scripted_pmu_write(struct scripted_kernel *scripted, const char *path, const char *text)
{
    char *whole = xasprintf("sys/bus/event_source/devices/%s", path);
    scripted_kernel_write(scripted, whole, text);
    free(whole);
}

static void add_pmu(struct scripted_kernel *scripted, const char *name, int type,
                    const char *const (*files)[2])
{
    char path[128], number[16];
    snprintf(path, sizeof path, "%s/type", name);
    snprintf(number, sizeof number, "%d", type);
    scripted_pmu_write(scripted, path, number);
    for (; (*files)[0]; files++) {
        snprintf(path, sizeof path, "%s/%s", name, (*files)[0]);
        scripted_pmu_write(scripted, path, (*files)[1]);
    }
}

static const char *const x86_files[][2] = {
    {"format/event", "config:0-7,32-35"},
    {"format/umask", "config:8-15"},
    {"format/edge", "config:18"},
    {"format/ldlat", "config1:0-15"},
    {"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
    {0},
};

void scripted_pmus_add_cpu(struct scripted_kernel *scripted)
{
    add_pmu(scripted, "cpu", PERF_TYPE_RAW, x86_files);
}

void scripted_pmus_add_intel_hybrid(struct scripted_kernel *scripted)
{
    add_pmu(scripted, "cpu_core", PERF_TYPE_RAW, x86_files);
    add_pmu(scripted, "cpu_atom", ATOM_TYPE, x86_files);
    scripted_pmu_write(scripted, "cpu_core/cpus", "0");
    scripted_pmu_write(scripted, "cpu_atom/cpus", "1,4-7");
}

void scripted_pmus_add_arm_hybrid(struct scripted_kernel *scripted)
{
    static const char *const files[][2] = {
        {"format/event", "config:0-15"}, {"events/cpu_cycles", "event=0x0011"}, {0}};
    add_pmu(scripted, "armv8_cortex_a72", BIG_ARM_TYPE, files);
    add_pmu(scripted, "armv8_cortex_a53", LITTLE_ARM_TYPE, files);
    scripted_pmu_write(scripted, "armv8_cortex_a72/cpus", "0");
    scripted_pmu_write(scripted, "armv8_cortex_a53/cpus", "1");
}

void scripted_pmus_add_uncore(struct scripted_kernel *scripted)
{
    static const char *const files[][2] = {
        {"cpumask", "0"},
        {"format/event", "config:0-7"},
        {"events/cas_count_read", "event=0x04"},
        {"events/cas_count_read.scale", "6.103515625e-5"},
        {"events/cas_count_read.unit", "MiB"},
        {0},
    };
    add_pmu(scripted, "uncore_imc_0", FIRST_IMC_TYPE, files);
    add_pmu(scripted, "uncore_imc_1", FIRST_IMC_TYPE + 1, files);
}

int scripted_pmus_set_up(void **state)
{
    *state = scripted_kernel_new();
    return 0;
}

int scripted_pmus_tear_down(void **state)
{
    scripted_kernel_free(*state);
    return 0;
}
