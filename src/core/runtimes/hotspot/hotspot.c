#include "core/runtimes/hotspot/hotspot.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/uio.h>
#include <unistd.h>

static const struct mapping *find_libjvm(const struct process *process)
{
    vec_for_each (mapping, &process->current)
        if (text_equals(mapping->module->name, "libjvm.so"))
            return mapping;
    return NULL;
}

bool hotspot_is_in(const struct process *process)
{
    return find_libjvm(process) != NULL;
}

bool hotspot_can_read_children(void)
{
    enum { YAMA_ONLY_ADMIN = 2, YAMA_NOBODY = 3 };
    int64_t scope = 0, copy;
    file_read_integer("/proc/sys/kernel/yama/ptrace_scope", &scope);
    if (scope >= YAMA_NOBODY || (scope == YAMA_ONLY_ADMIN && geteuid() != 0))
        return false;
    /* A seccomp filter can forbid the call altogether. */
    return process_vm_readv(getpid(), &(struct iovec){&copy, sizeof copy}, 1,
                            &(struct iovec){&scope, sizeof scope}, 1, 0) > 0;
}
