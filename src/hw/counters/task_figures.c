#include "hw/counters/task_figures.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/number.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

enum { THREAD_LIST_LIMIT = 1 << 26 };

/* A line "KEY   :   NUMBER". The thread's name heads the file, but is too short to forge one. */
static bool find_scheduler_line(const char *text, const char *key, uint64_t *value)
{
    const char *line = strstr(text, key);
    const char *colon = line ? strchr(line, ':') : NULL;
    if (colon)
        *value = strtoull(colon + 1, NULL, 10);
    return colon != NULL;
}

bool task_read_switches(pid_t tid, struct task_switches *counts)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/sched", tid);
    struct buffer text = {0};
    counts->has_migrations =
        procfs_read(tid, name, &text) && text.size &&
        find_scheduler_line(text.data, "\nse.nr_migrations ", &counts->migrations) &&
        find_scheduler_line(text.data, "\nnr_switches      ", &counts->switches);
    buffer_free(&text);
    if (counts->has_migrations)
        return true;
    uint64_t voluntary, forced;
    if (!procfs_read_status(tid, "voluntary_ctxt_switches", &voluntary) ||
        !procfs_read_status(tid, "nonvoluntary_ctxt_switches", &forced))
        return false;
    *counts = (struct task_switches){.switches = voluntary + forced};
    return true;
}

static void append_listed_threads(const char *folder, const char *name, pid_list *tids)
{
    char *path = xasprintf("%s/%s", folder, name);
    struct buffer text = {0};
    if (file_read(path, THREAD_LIST_LIMIT, &text) && text.size)
        for (char *next = text.data; *next && strtol(next, NULL, 10) > 0;)
            vec_push(tids, (pid_t)strtol(next, &next, 10));
    buffer_free(&text);
    free(path);
}

static void list_cgroup(const char *folder, pid_list *tids)
{
    append_listed_threads(folder, "cgroup.threads", tids);
    append_listed_threads(folder, "tasks", tids); /* its name in the first cgroup hierarchy */
    DIR *directory = opendir(folder);
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;
        char *child = xasprintf("%s/%s", folder, entry->d_name);
        list_cgroup(child, tids);
        free(child);
    }
    closedir(directory);
}

static int compare_tids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

void task_list_watched(const struct target *target, pid_list *tids)
{
    target_list_threads(target, tids);
    if (target->kind == TARGET_CGROUP) {
        char folder[32];
        snprintf(folder, sizeof folder, "/proc/self/fd/%d", target->cgroup_fd);
        list_cgroup(folder, tids);
    } else if (target->kind == TARGET_CPUS) {
        pid_list pids = {0};
        procfs_list_processes(&pids);
        vec_for_each (pid, &pids)
            procfs_list_threads(*pid, tids);
        vec_free(&pids);
    }
    vec_sort(tids, compare_tids);
    size_t distinct = 0;
    vec_for_each (tid, tids)
        if (!distinct || *tid != tids->items[distinct - 1])
            tids->items[distinct++] = *tid;
    tids->count = distinct;
}

bool task_list_has(const pid_list *sorted, pid_t tid)
{
    return sorted->count && bsearch(&tid, sorted->items, sorted->count, sizeof tid, compare_tids);
}
