/* Background threads, and the descriptor with which one thread wakes another's poll(). */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* The thread takes no asynchronous signals: those belong to the main thread. */
bool worker_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *error);

/*
 * Since Linux 6.12, lets the calling thread run soon after it wakes on a busy CPU. It gets shorter
 * turns, not more time, so this needs no privilege.
 */
void worker_ask_for_prompt_turns(void);

/* Readable from wakeup_signal() until wakeup_clear(). Gives -1 on failure; close() frees it. */
int wakeup_open(struct error *error);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);
