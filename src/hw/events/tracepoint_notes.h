/* The kernel does not describe its tracepoints, so ptop does for those that are most used. */
#pragma once

/* Empty if nothing is known of it. The caller frees the text. */
char *tracepoint_describe(const char *name);
