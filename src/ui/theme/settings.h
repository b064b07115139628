/* The user's preferences, from the file `config` in ptop's folder under XDG_CONFIG_HOME. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct settings {
    char theme[256]; /* "" if the user has not chosen */
    const struct pane_type *pane;
    uint64_t refresh, window; /* nanoseconds */
    bool starts_windowed, uses_mouse, uses_unicode;
};

/* Having no file is no mistake. After a mistake, `settings` has the defaults. */
bool settings_load(struct settings *settings, struct error *error);
