#include "hw/target/children.h"

#include <unistd.h>

static size_t count_left_out(const struct target *target, pid_t parent)
{
    pid_list tids = {0}, children = {0};
    procfs_list_threads(parent, &tids);
    vec_for_each (tid, &tids)
        procfs_list_children(*tid, &children);
    size_t count = 0;
    vec_for_each (child, &children)
        count += *child != getpid() && !pid_list_has(&target->ids, *child) &&
                 procfs_thread_is_alive(*child);
    vec_free(&tids);
    vec_free(&children);
    return count;
}

static void append_pid(struct buffer *list, pid_t pid)
{
    buffer_printf(list, "%s%d", list->size ? "," : "", pid);
}

void children_tell_left_out(const struct target *target, struct notices *notices)
{
    if (target->kind != TARGET_PROCESSES)
        return;
    struct buffer pids = {0}, parents = {0};
    size_t total = 0;
    vec_for_each (pid, &target->ids) {
        size_t count = count_left_out(target, *pid);
        append_pid(&pids, *pid);
        if (count)
            append_pid(&parents, *pid);
        total += count;
    }
    /* The shell lists them, as some will have come and gone by then. */
    if (total)
        notices_add(notices,
                    "-p leaves out %zu child %s already running\nTo include %s: "
                    "-p %s,$(pgrep -d, -P %s)",
                    total, total == 1 ? "process that was" : "processes that were",
                    total == 1 ? "it" : "them", buffer_text(&pids), buffer_text(&parents));
    buffer_free(&pids);
    buffer_free(&parents);
}
