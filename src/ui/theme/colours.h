/* Fits a theme to the colours that a terminal has. */
#pragma once

#include "ui/theme/theme.h"

/* Leaves only colours that the terminal can be asked for. `count` is 8 or more. */
void colours_fit(struct theme *theme, int count);

/* One of the 256 colours, or one close to it, as the seed decides. */
int colours_shade(int colour, uint64_t seed);
