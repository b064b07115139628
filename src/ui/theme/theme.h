/* How each kind of thing on screen looks. docs/themes.md describes the files. */
#pragma once

#include "base/error.h"
#include "base/string_pool.h"

enum role {
    ROLE_TEXT,
    ROLE_MUTED,
    ROLE_STRONG,
    ROLE_ACCENT,
    ROLE_RULE,
    ROLE_TAB,
    ROLE_HEADING,
    ROLE_SELECTION,
    ROLE_MATCH,
    ROLE_GOOD,
    ROLE_WARNING,
    ROLE_BAD,
    ROLE_COOL,
    ROLE_WARM,
    ROLE_HOT,
    ROLE_GREW,
    ROLE_SHRANK,
    ROLE_PROGRAM,
    ROLE_LIBRARY,
    ROLE_KERNEL,
    ROLE_JIT,
    ROLE_INLINED,
    ROLE_BLOCKED,
    ROLE_LABEL,
    ROLE_FLAME,
    ROLE_COUNT,
};

/* A colour is one of these, one of the terminal's 256, or COLOUR_RGB | 0xrrggbb. */
enum { COLOUR_INHERIT = -2, COLOUR_DEFAULT = -1, COLOUR_RGB = 1 << 24 };

enum { STYLE_BOLD = 1, STYLE_DIM = 2, STYLE_ITALIC = 4, STYLE_UNDERLINE = 8, STYLE_REVERSE = 16 };

struct style {
    int foreground, background;
    unsigned attributes;
};

struct theme {
    char name[64];
    struct style styles[ROLE_COUNT];
};

/*
 * `name` is a path, a file in the user's themes folder or a built-in theme. On failure the error
 * has the file and line, and `theme` is the default one.
 */
bool theme_load(const char *name, struct theme *theme, struct error *error);

/* Adds the names of the built-in themes and the user's. */
void theme_list(struct string_pool *names);
