/*
 * Processes, their threads and their executable mappings, as they change over time. Only the
 * source's thread changes them, under the profile's lock; it alone may read them without it.
 */
#pragma once

#include "base/vec.h"
#include "core/module.h"
#include "core/stack_store.h"

struct mapping {
    uint64_t start, end;
    uint64_t file_offset; /* the module offset of `start` */
    uint64_t time;        /* when it appeared */
    struct module *module;
};

/* One program image of one pid: an exec or a reused pid is a new process. Never moves. */
struct process {
    uint32_t id; /* dense */
    pid_t pid;
    pid_t forked_from; /* the parent whose program it still runs, if the fork was seen; else 0 */
    const char *name;
    struct ancestry ancestry;
    bool has_samples;
    bool has_exited;
    uint32_t live_threads;
    VEC(struct mapping) current; /* sorted and disjoint; released some time after the exit */
    VEC(struct mapping) history; /* every mapping, in order of time */
    uint64_t forgotten;          /* how much shorter trimming has made the history */
};

/* One thread under one name: renaming it makes another, so samples keep the name they had. */
struct thread {
    pid_t pid, tid;
    const char *name;        /* untrusted */
    struct process *process; /* NULL for text input, and for a pool of ended threads */
    bool has_ended;          /* no more samples will come under this name */
};

void process_map(struct process *process, struct mapping mapping);
void process_inherit(struct process *child, const struct process *parent, uint64_t time);

/* Once the history is long, forgets the old mappings that others have replaced. */
void process_trim_history(struct process *process);
void process_free(struct process *process);

/* NULL if nothing is mapped there now. The result lasts until the next process_map(). */
const struct mapping *process_find(const struct process *process, uint64_t address);

/* The mapping through which the process reached this frame at that time, or NULL. */
const struct mapping *process_mapping_of(const struct process *process, struct frame frame,
                                         uint64_t time);
