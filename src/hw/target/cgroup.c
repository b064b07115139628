#include "hw/target/cgroup.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int open_if_cgroup(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || faccessat(fd, "cgroup.procs", F_OK, 0) == 0)
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}

int cgroup_open(const struct kernel *kernel, const char *name, struct error *error)
{
    /* A version 1 perf_event hierarchy takes the controller away from the unified one. */
    static const char *const hierarchies[] = {"/perf_event", "/unified", ""};
    int fd = -1;
    for (size_t i = 0; i < ARRAY_COUNT(hierarchies) && fd < 0; i++) {
        char *path = xasprintf("%s/fs/cgroup%s/%s", kernel->sysfs, hierarchies[i], name);
        fd = open_if_cgroup(path);
        free(path);
    }
    if (fd < 0 && name[0] == '/')
        fd = open_if_cgroup(name);
    if (fd < 0) {
        error_format(error, errno, false, "cannot open the cgroup %s", name);
        error_add_hint(error,
                       "Give its path below %s/fs/cgroup; `cat /proc/PID/cgroup` shows a "
                       "process's.",
                       kernel->sysfs);
    }
    return fd;
}

bool cgroup_explain_no_controller(struct error *error)
{
    error_format(error, 0, false, "the cgroup has no perf_event controller");
    error_add_hint(error, "It gets one once any controller is on: "
                          "echo +pids > /sys/fs/cgroup/cgroup.subtree_control");
    return false;
}
