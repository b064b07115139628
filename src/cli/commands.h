/* Each command is defined in the file of its name. */
#pragma once

#include "cli/options.h"

#define COMMAND extern __attribute__((weak)) const struct command
COMMAND top_command;
COMMAND record_command;
COMMAND report_command;
COMMAND export_command;
COMMAND script_command;
COMMAND annotate_command;
COMMAND diff_command;
COMMAND stat_command;
COMMAND list_command;
COMMAND trace_command;
COMMAND funcinterval_command;
COMMAND funclatency_command;
COMMAND funccount_command;
COMMAND check_command;

/* Ends with NULL. */
extern const struct command *const commands[];

const struct command *commands_find(const char *name);
