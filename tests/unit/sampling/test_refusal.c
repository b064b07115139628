/* Each way that the kernel says no must give its own cause and fix. */
#include "hw/target/refusal.h"

#include "support/scripted_kernel.h"
#include "support/unit.h"

#include <errno.h>
#include <stdio.h>

enum { FOREIGN_PID = 1 };

struct policy {
    int level;
    int code_for_all; /* as a seccomp filter would answer */
};

static int judge(struct scripted_kernel *scripted, struct scripted_event *event)
{
    const struct policy *policy = scripted->context;
    if (policy->code_for_all)
        return policy->code_for_all;
    if (policy->level > 2 || (policy->level > 1 && !event->attr.exclude_kernel) ||
        (policy->level > 0 && event->pid < 0) || event->pid == FOREIGN_PID)
        return EACCES;
    if (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
        return EOPNOTSUPP;
    return event->attr.type == PERF_TYPE_HARDWARE ? ENOENT : 0;
}

static struct error explain(struct policy policy, struct perf_event_attr attr, pid_t pid, int code)
{
    struct scripted_kernel *scripted = scripted_kernel_new();
    scripted->judge = judge;
    scripted->context = &policy;
    char level[16];
    snprintf(level, sizeof level, "%d", policy.level);
    scripted_kernel_write(scripted, "proc/sys/kernel/perf_event_paranoid", level);
    scripted_kernel_write(scripted, "proc/sys/kernel/perf_event_max_sample_rate", "1000");
    struct error error;
    struct refused_open refused = {"the-event", &attr, pid, 0, code};
    assert_false(refusal_explain(&scripted->kernel, &refused, &error));
    assert_int_equal(error.code, code);
    scripted_kernel_free(scripted);
    return error;
}

static const struct perf_event_attr user_clock = {.type = PERF_TYPE_SOFTWARE, .exclude_kernel = 1};

static void expect(struct error error, const char *part)
{
    assert_contains(error.text, "the-event");
    assert_contains(error.text, part);
}

static void advises_the_highest_level_that_works(void **state)
{
    struct perf_event_attr kernel_only = {.type = PERF_TYPE_SOFTWARE, .exclude_user = 1};
    struct perf_event_attr fields = {.type = PERF_TYPE_TRACEPOINT, .sample_type = PERF_SAMPLE_RAW};
    expect(explain((struct policy){4}, user_clock, 42, EACCES), "perf_event_paranoid=2");
    expect(explain((struct policy){3}, kernel_only, 0, EACCES), "perf_event_paranoid=1");
    expect(explain((struct policy){2}, kernel_only, 0, EACCES), "perf_event_paranoid=1");
    expect(explain((struct policy){3}, user_clock, -1, EACCES), "perf_event_paranoid=0");
    expect(explain((struct policy){1}, fields, 0, EPERM), "perf_event_paranoid=-1");
}

static void does_not_blame_the_level_for_other_denials(void **state)
{
    struct error foreign = explain((struct policy){2}, user_clock, FOREIGN_PID, EACCES);
    struct error filtered = explain((struct policy){4, EPERM}, user_clock, 42, EPERM);
    expect(foreign, "ptrace rules");
    expect(filtered, "seccomp");
    assert_null(strstr(foreign.text, "sysctl"));
    assert_null(strstr(filtered.text, "sysctl"));
    expect(explain((struct policy){2, ENOSYS}, user_clock, 42, ENOSYS), "seccomp");
}

static void finds_the_demand_that_is_not_supported(void **state)
{
    struct policy open = {-1};
    struct perf_event_attr attr = user_clock;
    attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
    expect(explain(open, attr, 0, EOPNOTSUPP), "Leave out -b");
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK;
    expect(explain(open, attr, 0, EOPNOTSUPP), "LBR call stacks");
    attr = user_clock;
    attr.freq = 1;
    attr.sample_freq = 5000;
    expect(explain(open, attr, 0, EINVAL), "1000 Hz at most");
    attr = (struct perf_event_attr){.type = PERF_TYPE_HARDWARE};
    expect(explain(open, attr, 0, ENOENT), "-e cpu-clock");
}

static void names_the_resource_that_ran_out(void **state)
{
    expect(explain((struct policy){2}, user_clock, 42, EMFILE), "ulimit -n");
    expect(explain((struct policy){2}, user_clock, 42, EBUSY), "PMU to itself");
    expect(explain((struct policy){2}, user_clock, 42, ENOSPC), "fewer events");
    expect(explain((struct policy){2}, user_clock, 42, ESRCH), "has exited");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(advises_the_highest_level_that_works),
        cmocka_unit_test(does_not_blame_the_level_for_other_denials),
        cmocka_unit_test(finds_the_demand_that_is_not_supported),
        cmocka_unit_test(names_the_resource_that_ran_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
