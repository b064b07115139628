/* How the screen steers a live source. Called from the main thread, without the profile's lock. */
#pragma once

#include "base/buffer.h"
#include "core/source.h"

struct steering_ops {
    /* Keeps the target and the counts. On failure the old mode goes on, and the error says why. */
    bool (*set_call_graph)(struct source *source, enum call_graph mode, struct error *error);

    /*
     * Appends what a launched command wrote since the last call, if its output is captured.
     * Returns false if there is no such command.
     */
    bool (*take_output)(struct source *source, struct buffer *output);

    /* True once a launched command has ended, with its status as a shell would give it. */
    bool (*exit_status)(struct source *source, int *status);
};
