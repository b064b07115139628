/* What the scheduler counts for each thread. It needs no privilege and no perf event. */
#pragma once

#include "hw/target/target.h"

struct task_switches {
    uint64_t switches, migrations;
    bool has_migrations; /* some kernels do not publish them */
};

/* False once the thread is gone. */
bool task_read_switches(pid_t tid, struct task_switches *counts);

/* Like target_list_threads(), but also a cgroup's threads, and for CPUs all threads. Sorted. */
void task_list_watched(const struct target *target, pid_list *tids);
bool task_list_has(const pid_list *sorted, pid_t tid);
