#include "hw/sampling/blind_spots.h"

enum { MANY_EXITS = 20 };

/* Each new task starts a whole period from its first sample, and may not live that long. */
void blind_spots_check_short_lives(const struct channel_set *set, struct sampled_span span)
{
    if (target_is_cpu_wide(set->target) || span.exits < MANY_EXITS)
        return;
    vec_for_each (item, &set->channels) {
        const struct channel *channel = *item;
        if (!channel->current || !channel->specs || !channel->specs[0].counts_time)
            continue;
        if (channel->recent.weight < span.user_ns / 2)
            notices_add(set->notices,
                        "many processes or threads end before their first sample, so the profile "
                        "lacks much of their time: raise -F, or sample whole CPUs with -a");
    }
}

void blind_spots_check_cpus(const struct channel_set *set, const cpu_list *online)
{
    bool is_cpu_wide = target_is_cpu_wide(set->target);
    bool wants_all = set->target->cpus.count == online->count;
    cpu_list now = {0};
    cpu_list_online(set->rings->kernel, &now);
    vec_for_each (cpu, &set->target->cpus)
        if (is_cpu_wide && !cpu_list_has(&now, *cpu))
            notices_add(set->notices,
                        "CPU %d went offline; if it returns, start ptop again to "
                        "sample it",
                        *cpu);
    vec_for_each (cpu, &now)
        if (wants_all && !cpu_list_has(online, *cpu))
            notices_add(set->notices, "CPU %d came online and is not sampled: start ptop again",
                        *cpu);
    vec_free(&now);
}
