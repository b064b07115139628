/* What the scheduler counts for each thread. It needs no privilege and no perf event. */
#pragma once

#include "hw/target/target.h"

struct task_switches {
    uint64_t switches, migrations;
    bool has_migrations; /* some kernels do not publish them */
};

/* Each is false once the thread is gone. */
bool task_read_switches(pid_t tid, struct task_switches *counts);
bool task_read_faults(pid_t tid, uint64_t *faults, int *last_cpu);

/* The cheapest way to learn whether a thread has run. Also false if the kernel does not say. */
bool task_read_run_time(pid_t tid, uint64_t *ns);

/* Like target_list_threads(), but also a cgroup's threads, and for CPUs all threads. Sorted. */
void task_list_watched(const struct target *target, pid_list *tids);
bool task_list_has(const pid_list *sorted, pid_t tid);
