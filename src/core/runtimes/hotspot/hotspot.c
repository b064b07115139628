#include "core/runtimes/hotspot/hotspot.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "core/runtimes/hotspot/java_frames.h"

#include <sys/uio.h>
#include <unistd.h>

struct hotspot {
    struct runtime runtime;
    struct java_frames *frames;
};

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

static bool read_layout(struct profile *profile, const struct mapping *mapping, struct jvm *jvm)
{
    const struct binary *libjvm =
        module_binary(mapping->module, &profile->origin, profile->notices);
    uint64_t address;
    if (!libjvm || !binary_mapping_address(libjvm, mapping->file_offset,
                                           mapping->end - mapping->start, &address))
        return false;
    jvm->machine = machine_of(binary_arch(libjvm));
    return jvm->machine && jvm->machine->word_size == JVM_WORD &&
           layout_read(jvm, libjvm, mapping->start - address);
}

static struct runtime *hotspot_open(const struct runtime_host *host, const struct process *process)
{
    const struct mapping *libjvm = host->profile->origin.is_live ? find_libjvm(process) : NULL;
    struct jvm jvm = {.pid = process->pid};
    if (!libjvm || !read_layout(host->profile, libjvm, &jvm))
        return NULL;
    struct hotspot *hotspot = xcalloc(1, sizeof *hotspot);
    hotspot->frames = java_frames_new(&jvm, host->code);
    return &hotspot->runtime;
}

static bool hotspot_name_frame(struct runtime *runtime, const struct runtime_query *query,
                               struct frame *frame)
{
    struct hotspot *hotspot = (struct hotspot *)runtime;
    return hotspot->frames && java_frames_name(hotspot->frames, query, frame);
}

static const struct rule *hotspot_find_rule(struct runtime *runtime,
                                            const struct runtime_query *query)
{
    struct hotspot *hotspot = (struct hotspot *)runtime;
    return java_frames_find_rule(hotspot->frames, query);
}

static void hotspot_close(struct runtime *runtime)
{
    struct hotspot *hotspot = (struct hotspot *)runtime;
    java_frames_free(hotspot->frames);
    free(hotspot);
}

const struct runtime_kind hotspot_kind = {
    .open = hotspot_open,
    .name_frame = hotspot_name_frame,
    .find_rule = hotspot_find_rule,
    .close = hotspot_close,
};
