/* The trace pane's action for every other pane. */
#pragma once

#include "ui/app.h"

/* Probes the selected function and turns to its histograms, or says why not. */
void trace_probe_selection(struct app *app, void *state);
