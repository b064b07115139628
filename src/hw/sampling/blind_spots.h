/* Notices for what sampling misses without any record saying so. */
#pragma once

#include "hw/sampling/channel.h"

/* What happened between two checks. */
struct sampled_span {
    uint64_t exits;   /* of threads and processes */
    uint64_t user_ns; /* the target's CPU time outside the kernel */
};

/* Call it before the channels' recent samples are cleared. */
void blind_spots_check_short_lives(const struct channel_set *set, struct sampled_span span);

/* `online` holds the CPUs that were online at the start. */
void blind_spots_check_cpus(const struct channel_set *set, const cpu_list *online);
