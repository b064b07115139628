#include "ui/pane.h"

const struct pane_type *const pane_types[] = {
    &top_pane,    &tree_pane, &flame_pane,   &threads_pane, &timeline_pane, &branches_pane,
    &picker_pane, &help_page, &details_page, &output_page,  NULL,
};
