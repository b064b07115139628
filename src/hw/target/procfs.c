#include "hw/target/procfs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PROC_FILE_LIMIT = 4 << 20, KERNEL_THREAD_FLAG = 0x00200000 };

/* Numbered as in proc(5). */
enum {
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_USER = 14,
    FIELD_SYSTEM,
    FIELD_CHILDREN_USER,
    FIELD_CHILDREN_SYSTEM,
    FIELD_END
};

static bool parse_stat(const char *text, struct task_stat *stat)
{
    /* The name may hold anything, parentheses included. */
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strlen(close) < sizeof ") R")
        return false;
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(close - open - 1), open + 1);
    stat->state = close[2];

    uint64_t fields[FIELD_END];
    char *next = (char *)close + 3;
    for (size_t field = FIELD_PARENT; field < FIELD_END; field++)
        fields[field] = strtoull(next, &next, 10);
    uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    stat->parent = (pid_t)fields[FIELD_PARENT];
    stat->is_kernel_thread = fields[FIELD_FLAGS] & KERNEL_THREAD_FLAG;
    stat->user_ns = fields[FIELD_USER] * tick;
    stat->system_ns = fields[FIELD_SYSTEM] * tick;
    stat->children_user_ns = fields[FIELD_CHILDREN_USER] * tick;
    stat->children_system_ns = fields[FIELD_CHILDREN_SYSTEM] * tick;
    return true;
}

bool procfs_read_stat(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char path[64];
    if (tid)
        snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    else
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
    struct buffer text = {0};
    bool is_read = file_read(path, PROC_FILE_LIMIT, &text) && parse_stat(buffer_text(&text), stat);
    buffer_free(&text);
    return is_read;
}

bool procfs_read_status(pid_t tid, const char *name, int base, uint64_t *value)
{
    char path[64], label[64];
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    snprintf(label, sizeof label, "\n%s:", name);
    struct buffer text = {0};
    const char *line =
        file_read(path, PROC_FILE_LIMIT, &text) ? strstr(buffer_text(&text), label) : NULL;
    bool is_found = line;
    if (is_found)
        *value = strtoull(line + strlen(label), NULL, base);
    buffer_free(&text);
    return is_found;
}

bool procfs_read_run_delay(pid_t pid, pid_t tid, uint64_t *ns)
{
    char path[64], line[128];
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", pid, tid);
    const char *second = file_read_line(path, line, sizeof line) ? strchr(line, ' ') : NULL;
    if (second)
        *ns = strtoull(second, NULL, 10);
    return second;
}

pid_t procfs_process_of(pid_t tid)
{
    uint64_t pid;
    return procfs_read_status(tid, "Tgid", 10, &pid) ? (pid_t)pid : 0;
}

bool procfs_thread_is_alive(pid_t tid)
{
    struct task_stat stat;
    return procfs_read_stat(tid, tid, &stat) && stat.state != 'Z' && stat.state != 'X';
}

static void list_numbered_entries(const char *path, pid_list *ids)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint64_t id;
        if (number_parse_u64(entry->d_name, &id))
            vec_push(ids, (pid_t)id);
    }
    closedir(directory);
}

void procfs_list_processes(pid_list *pids)
{
    list_numbered_entries("/proc", pids);
}

void procfs_list_threads(pid_t pid, pid_list *tids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    list_numbered_entries(path, tids);
}

void procfs_list_children(pid_t tid, pid_list *pids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", tid, tid);
    struct buffer text = {0};
    if (file_read(path, PROC_FILE_LIMIT, &text)) {
        char *next = (char *)buffer_text(&text);
        for (long child; (child = strtol(next, &next, 10)) > 0;)
            vec_push(pids, (pid_t)child);
    }
    buffer_free(&text);
}

bool pid_list_has(const pid_list *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->count; i++)
        if (pids->items[i] == pid)
            return true;
    return false;
}
