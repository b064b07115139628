/* Finds the files on this machine that hold a binary's debug info. The caller closes them. */
#pragma once

#include "symbols/binary.h"

/* By build id, then by .gnu_debuglink, in the binary's own root and then in ours. */
struct binary *debug_file_find(const struct binary *binary);

/* In ROOT/usr/lib/debug/.build-id, and then in ours. */
struct binary *debug_file_find_by_id(const struct build_id *id, const char *root);

/* The file at this path, if it has this build id. Frees the path, which may be NULL. */
struct binary *debug_file_open_if(char *path, const struct build_id *id, const char *root);
