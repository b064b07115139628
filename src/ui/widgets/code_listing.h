/* Draws annotated code: shares, jump arrows, instructions and source. */
#pragma once

#include "ui/model/code_reader.h"
#include "ui/term/pen.h"

/* A row of titles, and then the rows around the cursor. `match` stands out, unless it is "". */
void code_listing_draw(struct code_reader *reader, const struct palette *palette, struct rect area,
                       const char *match);

/* Says where the selected row comes from: its line, and the calls that inlined it. */
void code_listing_draw_context(const struct code_reader *reader, struct pen pen);
