#include "hw/probes/probe_cost.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/number.h"

#include <unistd.h>

enum { ROUNDS = 5, CALLS = 200 };

/* Each of these is passed once by getppid(). */
static const char *const patterns[] = {
    [PROBE_KERNEL] = "__task_pid_nr_ns",
    [PROBE_TRACEPOINT] = "t:syscalls:sys_enter_getppid",
    [PROBE_USER] = "c:getppid",
};

static uint64_t time_one_call(void)
{
    uint64_t least = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        for (int call = 0; call < CALLS; call++)
            getppid();
        uint64_t spent = clock_now() - start;
        least = MIN(least, spent);
    }
    return least / CALLS;
}

bool probe_cost_measure(const struct kernel *kernel, const struct function_probe_request *like,
                        uint64_t *ns, struct error *error)
{
    pid_t self = getpid();
    probe_site_list sites = {0};
    struct function_probe_request request = {.sites = &sites,
                                             .scope = {.ids = &self, .count = 1},
                                             .wants_intervals = like->wants_intervals,
                                             .wants_latencies = like->wants_latencies,
                                             .trusts_no_exceptions =
                                                 !like->sites->items[0].shuns_return_probe ||
                                                 like->trusts_no_exceptions};
    uint64_t plain = time_one_call();
    struct function_probe *probe = NULL;
    if (probe_sites_resolve(patterns[like->sites->items[0].kind],
                            &(struct probe_scope){.pid = self}, &sites, error))
        probe = function_probe_open(kernel, &request, error);
    bool measured = probe != NULL;
    if (measured) {
        uint64_t probed = time_one_call();
        *ns = probed - MIN(plain, probed);
    }
    function_probe_close(probe);
    probe_sites_free(&sites);
    return measured;
}
