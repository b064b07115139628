/* What a file's language and links mean for the probes in it. */
#pragma once

#include "hw/probes/probed_file.h"

struct file_traits {
    bool is_program; /* else a shared library */
    bool is_go;
    /* False only if no process that is probed can send an exception through its functions. */
    bool may_meet_exceptions;
};

struct file_traits file_traits_of(const struct probed_file *file);
