#include "core/runtimes/hotspot/hotspot.h"

const struct runtime_kind *const runtime_kinds[] = {
    &hotspot_kind,
    NULL,
};
