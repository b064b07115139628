/* Names worked out away from the profile's lock, and then stored under it in one go. */
#pragma once

#include "base/buffer.h"
#include "core/profile.h"

/* A location to name. */
struct question {
    location_id location;
    struct module *module;
    uint64_t offset; /* of the instruction itself: for a return address, inside the call */
};

struct questions {
    VEC(struct question) list;
};

struct answer_frame {
    struct function function;
    const char *file;
    uint32_t line;
};

/* Zeroed is empty. */
struct answers {
    VEC(struct answer {
        location_id location;
        size_t first_frame;
        struct location_names names; /* without frames */
    }) list;
    VEC(struct answer_frame) frames;
    VEC(struct module_problem {
        struct module *module;
        const char *text;
    }) problems;
    struct string_pool strings;
    struct u64_map demangled; /* by the address of the mangled name */
    struct buffer scratch;
};

/* Starts a location's answer. Its frames follow, innermost first. */
void answers_begin(struct answers *answers, location_id location, uint64_t symbol_start,
                   uint32_t symbol_size);

/* The strings must last until the answers are stored. */
void answers_add_frame(struct answers *answers, struct answer_frame frame);

/* These give such strings. A mangled name must not move or change until then either. */
const char *answers_printf(struct answers *answers, const char *format, ...) PRINTF_LIKE(2);
const char *answers_demangle(struct answers *answers, const char *name);

/* Says why a module lacks names, or with NULL that it no longer does. */
void answers_set_problem(struct answers *answers, struct module *module, const char *text);

/* Hold the profile's lock. Leaves the answers empty. Returns whether any name changed. */
bool answers_store(struct answers *answers, struct profile *profile);
void answers_free(struct answers *answers);
