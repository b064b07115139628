/* The part of resolving a pattern that reads ELF files. */
#pragma once

#include "hw/probes/probe_site.h"

/* `file` is what stands before the colon of a pattern, and `glob` what follows. */
bool user_sites_resolve(const char *file, const char *glob, const struct probe_scope *scope,
                        probe_site_list *sites, struct error *error);
