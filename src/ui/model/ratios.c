#include "ui/model/ratios.h"

#include "base/text.h"

struct counted_event {
    uint64_t config;
    const char *names; /* for input without attributes */
};

static const struct counted_event parts[RATIO_COUNT][2] = {
    [RATIO_IPC] = {{PERF_COUNT_HW_INSTRUCTIONS, "instructions"},
                   {PERF_COUNT_HW_CPU_CYCLES, "cycles,cpu-cycles"}},
    [RATIO_CACHE_MISSES] = {{PERF_COUNT_HW_CACHE_MISSES, "cache-misses"},
                            {PERF_COUNT_HW_CACHE_REFERENCES, "cache-references"}},
    [RATIO_BRANCH_MISSES] = {{PERF_COUNT_HW_BRANCH_MISSES, "branch-misses"},
                             {PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches,branch-instructions"}},
};

/* A hybrid CPU puts the core type in the upper half of `config`. */
static bool is_event(const struct profile_event *event, const struct counted_event *wanted)
{
    if (event->attr.sample_type)
        return event->attr.type == PERF_TYPE_HARDWARE &&
               (uint32_t)event->attr.config == wanted->config;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(event->name, ":"), event->name);
    return text_list_has(wanted->names, name);
}

/* Both must count on the same core type, and in the same privilege levels. */
static bool find_events(const struct profile *profile, enum ratio ratio, event_id found[2])
{
    const struct profile_event *events = profile->events.items;
    for (found[1] = 0; found[1] < profile->events.count; found[1]++) {
        const struct perf_event_attr *base = &events[found[1]].attr;
        if (!is_event(&events[found[1]], &parts[ratio][1]))
            continue;
        for (found[0] = 0; found[0] < profile->events.count; found[0]++) {
            const struct perf_event_attr *amount = &events[found[0]].attr;
            if (is_event(&events[found[0]], &parts[ratio][0]) && events[found[0]].total.samples &&
                amount->config >> 32 == base->config >> 32 &&
                amount->exclude_kernel == base->exclude_kernel &&
                amount->exclude_user == base->exclude_user)
                return true;
        }
    }
    return false;
}

void ratios_free(struct ratios *ratios)
{
    for (enum ratio ratio = 0; ratio < RATIO_COUNT; ratio++)
        for (int part = 0; part < 2 && ratios->views[ratio][part]; part++)
            view_free(ratios->views[ratio][part]);
    *ratios = (struct ratios){0};
}

void ratios_update(struct ratios *ratios, const struct browser *browser)
{
    if (ratios->options_revision != browser->options_revision)
        ratios_free(ratios);
    ratios->options_revision = browser->options_revision;
    for (enum ratio ratio = 0; ratio < RATIO_COUNT && !view_has_baseline(browser->view); ratio++) {
        struct view **views = ratios->views[ratio];
        event_id events[2];
        if (!views[0] && find_events(browser->profile, ratio, events)) {
            for (int part = 0; part < 2; part++) {
                struct view_options options = *view_options(browser->view);
                options.event = events[part];
                views[part] = view_clone(browser->view);
                view_configure(views[part], &options, NULL);
            }
        }
        for (int part = 0; part < 2 && views[part] && !browser->is_frozen; part++)
            view_update(views[part]);
    }
}

double ratios_of(const struct ratios *ratios, enum ratio ratio, function_id function)
{
    enum { FEWEST_SAMPLES = 5 };
    if (!ratios_have(ratios, ratio))
        return -1;
    struct tally amount = view_function(ratios->views[ratio][0], function).self;
    struct tally base = view_function(ratios->views[ratio][1], function).self;
    if (base.samples < FEWEST_SAMPLES || !base.weight || !amount.samples)
        return -1;
    return (ratio == RATIO_IPC ? 1.0 : 100.0) * (double)amount.weight / (double)base.weight;
}
