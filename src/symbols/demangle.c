#include "symbols/demangle.h"

#include <string.h>

bool demangle_is_needed(const char *name)
{
    return name[0] == '_' &&
           (name[1] == 'Z' || (name[1] == 'R' && name[2] >= 'A' && name[2] <= 'Z'));
}

#ifdef HAVE_DEMANGLE

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
    /* libiberty keeps its tables on the stack, and by itself refuses C++ names over 1,024 bytes. */
    MANGLED_LIMIT = 8192,
    /* Back references let a short name stand for an exponentially long one. */
    DEMANGLED_LIMIT = 256 * 1024,
};

struct output {
    struct buffer *text;
    jmp_buf too_long;
};

static void append_piece(const char *piece, size_t size, void *opaque)
{
    struct output *output = opaque;
    if (output->text->size + size > DEMANGLED_LIMIT)
        longjmp(output->too_long, 1);
    buffer_append(output->text, piece, size);
}

static bool demangle_into(struct buffer *text, const char *name, bool with_parameters)
{
    struct output output = {.text = text};
    if (setjmp(output.too_long))
        return false;
    /* Rust's older scheme is a subset of that of C++, so it goes first. */
    buffer_truncate(text, 0);
    if (rust_demangle_callback(name, 0, append_piece, &output))
        return true;
    buffer_truncate(text, 0);
    return cplus_demangle_v3_callback(name,
                                      DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT |
                                          (with_parameters ? DMGL_PARAMS : 0),
                                      append_piece, &output);
}

static const char *demangle_as(const char *name, struct buffer *scratch, bool with_parameters)
{
    if (!demangle_is_needed(name) || strlen(name) > MANGLED_LIMIT)
        return name;
    /* Whatever follows an @, as in name@plt, is no part of the mangling. */
    const char *suffix = strchrnul(name, '@');
    char mangled[MANGLED_LIMIT + 1];
    *(char *)mempcpy(mangled, name, (size_t)(suffix - name)) = '\0';
    if (!demangle_into(scratch, mangled, with_parameters) || !scratch->size)
        return name;
    buffer_append_text(scratch, suffix);
    return buffer_text(scratch);
}

bool demangle_is_available(void)
{
    return true;
}

#else

static const char *demangle_as(const char *name, struct buffer *scratch, bool with_parameters)
{
    return name;
}

bool demangle_is_available(void)
{
    return false;
}

#endif

const char *demangle(const char *name, struct buffer *scratch)
{
    return demangle_as(name, scratch, true);
}

const char *demangle_without_parameters(const char *name, struct buffer *scratch)
{
    return demangle_as(name, scratch, false);
}
