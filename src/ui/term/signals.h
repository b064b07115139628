/* The signals that concern a full-screen program. */
#pragma once

#include "base/error.h"

struct signal_news {
    bool ends, suspends, resizes;
};

/*
 * Notes the terminal's present modes. From now on a crash restores them and writes `farewell`, and
 * the other signals make the returned descriptor readable. Gives -1 on failure.
 */
int signals_catch(const char *farewell, struct error *error);
void signals_release(void);

/* What came since the last call. Clears the descriptor. */
struct signal_news signals_take(void);

/* Stops the process as Ctrl-Z would, and returns once it is continued. */
void signals_suspend(void);

/*
 * In `ssh host ... | ptop -`, ssh polls the same terminal and would take every other key. With a
 * large VMIN the terminal never polls as readable, while SIGIO still announces each key. This opens
 * the terminal in that way and returns a pipe that carries its keys, or -1.
 */
int signals_relay_keyboard(void);
