#include "core/runtimes/jit/jit_home.h"

#include "base/clock.h"
#include "base/file.h"
#include "core/naming/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PROC_FILE_LIMIT = 1 << 20, FLAG_FORKED_WITHOUT_EXEC = 0x40 };

/* The columns of /proc/PID/stat, counted as in its manual page. */
enum { STAT_PARENT = 4, STAT_FLAGS = 9, STAT_START_TIME = 22, STAT_STACK = 28, STAT_COUNT };

/* The result can be examined but not read. Absolute links start at `directory`. */
static int look_up(int directory, const char *path, int flags)
{
    flags |= O_PATH | O_CLOEXEC;
    struct open_how how = {.flags = (unsigned)flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        fd = openat(directory, path + strspn(path, "/"), flags | O_NOFOLLOW);
    return fd;
}

void jit_home_open_under(struct jit_home *home, pid_t pid, const char *root)
{
    *home =
        (struct jit_home){.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), .inner_pid = pid};
    home->tmp = look_up(home->root, "/tmp", O_DIRECTORY);
}

static bool read_stat(pid_t pid, uint64_t columns[STAT_COUNT])
{
    char path[48], line[2048];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char *rest = file_read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    for (size_t column = 2; rest && column < STAT_COUNT; column++)
        columns[column] = strtoull(strsep(&rest, " "), NULL, 10);
    return rest;
}

static void read_birth(struct jit_home *home, pid_t pid)
{
    uint64_t own[STAT_COUNT], parent[STAT_COUNT];
    if (!read_stat(pid, own))
        return;
    home->start_time = own[STAT_START_TIME] * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    /* An orphan's new parent has its stack elsewhere. */
    if ((own[STAT_FLAGS] & FLAG_FORKED_WITHOUT_EXEC) && own[STAT_STACK] &&
        read_stat((pid_t)own[STAT_PARENT], parent) && parent[STAT_STACK] == own[STAT_STACK])
        home->forked_from = (pid_t)own[STAT_PARENT];
}

/* The first and the last number on a line of /proc/PID/status. */
static bool find_numbers(const char *status, const char *label, uint32_t *first, uint32_t *last)
{
    const char *line = strstr(status, label);
    if (!line)
        return false;
    char *rest;
    *first = *last = (uint32_t)strtoul(line + strlen(label), &rest, 10);
    while (*rest == '\t')
        *last = (uint32_t)strtoul(rest + 1, &rest, 10);
    return true;
}

void jit_home_open(struct jit_home *home, pid_t pid)
{
    struct proc_directory process = machine_proc_directory(pid);
    char path[sizeof process.path + 16];
    snprintf(path, sizeof path, "%s/root", process.path);
    jit_home_open_under(home, pid, path);
    bool is_alive = home->root >= 0;
    if (!is_alive)
        jit_home_open_under(home, pid, "/");

    struct buffer status = {0};
    uint32_t outer_pid, inner_pid;
    snprintf(path, sizeof path, "%s/status", process.path);
    if (file_read(path, PROC_FILE_LIMIT, &status)) {
        const char *text = buffer_text(&status);
        home->has_user = find_numbers(text, "\nUid:", &home->real_user, &home->file_user);
        if (is_alive && find_numbers(text, "\nNStgid:", &outer_pid, &inner_pid))
            home->inner_pid = (pid_t)inner_pid;
        read_birth(home, pid);
    }
    buffer_free(&status);
}

void jit_home_close(struct jit_home *home)
{
    if (home->root >= 0)
        close(home->root);
    if (home->tmp >= 0)
        close(home->tmp);
    home->root = home->tmp = -1;
}

struct perf_map_name jit_home_map_name(const struct jit_home *home)
{
    struct perf_map_name name;
    snprintf(name.text, sizeof name.text, "perf-%d.map", home->inner_pid);
    return name;
}

static bool is_trusted(const struct jit_home *home, uid_t owner)
{
    return owner == 0 || owner == geteuid() ||
           (home->has_user && (owner == home->real_user || owner == home->file_user));
}

static int open_found(const struct jit_home *home, int found, const char *path, struct error *error)
{
    struct stat status;
    if (found < 0 || fstat(found, &status) != 0) {
        error_format(error, errno == EBADF ? ENOENT : errno, false, "cannot open %s", path);
        return -1;
    }
    if (!S_ISREG(status.st_mode)) {
        error_format(error, 0, false, "%s is ignored, as it is not a regular file", path);
        return -1;
    }
    if (!is_trusted(home, status.st_uid)) {
        error_format(error, 0, false,
                     "%s is ignored, as it belongs to user %u, who is not known to have run the "
                     "process; if you trust it, chown it to root",
                     path, status.st_uid);
        return -1;
    }
    char link[48];
    snprintf(link, sizeof link, "/proc/self/fd/%d", found);
    int fd = file_open_regular(link);
    if (fd < 0)
        error_format(error, errno, false, "cannot read %s", path);
    return fd;
}

static int open_in(const struct jit_home *home, int directory, const char *name, const char *path,
                   struct error *error)
{
    int found = look_up(directory, name, O_NOFOLLOW);
    int fd = open_found(home, found, path, error);
    if (found >= 0)
        close(found);
    return fd;
}

int jit_home_open_map(const struct jit_home *home, struct error *error)
{
    struct perf_map_name name = jit_home_map_name(home);
    char path[sizeof name.text + 8];
    snprintf(path, sizeof path, "/tmp/%s", name.text);
    return open_in(home, home->tmp, name.text, path, error);
}

int jit_home_open_path(const struct jit_home *home, const char *path, struct error *error)
{
    return open_in(home, home->root, path, path, error);
}
