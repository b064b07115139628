/* IPC and miss rates for each function, where a profile has both events of a ratio. */
#pragma once

#include "ui/model/browser.h"

enum ratio { RATIO_IPC, RATIO_CACHE_MISSES, RATIO_BRANCH_MISSES, RATIO_COUNT };

/* Zeroed has none. */
struct ratios {
    struct view *views[RATIO_COUNT][2]; /* of the amount's event and the base's, or NULL */
    uint64_t options_revision;
};

void ratios_free(struct ratios *ratios);

/* Follows the browser's view. */
void ratios_update(struct ratios *ratios, const struct browser *browser);

static inline bool ratios_have(const struct ratios *ratios, enum ratio ratio)
{
    return ratios->views[ratio][0] != NULL;
}

/* From the function's own weight; rates are percentages. Negative with too few samples to tell. */
double ratios_of(const struct ratios *ratios, enum ratio ratio, function_id function);
