/*
 * Everything that was sampled. A source adds to it, the namer names and publishes, and views and
 * writers read what is published. Hold the lock for every access but to `notices`, `options` and
 * the fixed parts of `origin`. Pointers into the vectors last only while it is held.
 */
#pragma once

#include "base/notices.h"
#include "core/names.h"
#include "core/origin.h"
#include "core/process.h"
#include "core/sample_log.h"
#include "core/stack_end.h"
#include "core/stack_store.h"
#include "symbols/bpf_programs.h"

/* For readers of files. A report has a view of each event, so its cost grows with their square. */
enum { EVENT_LIMIT = 8192 };

struct profile_event {
    const char *name;
    struct perf_event_attr attr; /* zeroed for text input */
    bool weighs_time;            /* weights are nanoseconds */
    bool lacks_sample_counts;    /* the input gave weights alone */
    unsigned decimals;           /* fractional input: weights are in units of 10^-decimals */
    const char *trace_format;    /* a tracepoint's format file, or NULL */
    struct tally total;          /* published so far */
    uint64_t logged_weight;      /* with the samples that wait to be */
};

/* The samples of one stack in one thread for one event. */
struct bucket {
    stack_id stack;
    thread_id thread;
    event_id event;
    enum stack_end end;
    struct tally total; /* published so far */
};

struct profile_counts {
    uint64_t lost;       /* by the kernel, for want of ring space */
    uint64_t dropped;    /* by ptop, under pressure */
    uint64_t late_ticks; /* of a clock, which gave their time to the next sample */
    uint64_t throttled;  /* times the kernel slowed sampling down */
    uint64_t unknown_records, malformed_records;
    uint64_t records[128]; /* by type */
    /* CPU time of the target since the start, where the source can tell. */
    bool has_cpu_time, kernel_is_excluded;
    uint64_t user_ns, system_ns;
};

enum detail_level {
    DETAIL_NONE,
    DETAIL_BRANCHES,    /* samples with branch records */
    DETAIL_PAYLOADS,    /* and those with tracepoint data or data addresses */
    DETAIL_STACK_DUMPS, /* every sample whole */
};

struct profile_options {
    const char *symfs;
    bool no_inline; /* never read DWARF for inline frames and lines */
    bool no_lines;  /* inline frames without files and lines, which cost as much again */
    enum detail_level details;
    size_t sample_limit; /* 0 keeps every sample; totals outlive the samples that go */
    size_t stack_limit;  /* 0 keeps every stack; else see compaction.h */
};

/* Told when buckets get new ids. `new_ids` is by old id, and several may now be one. */
struct bucket_observer {
    void (*renumbered)(void *context, const bucket_id *new_ids);
    void *context;
};

struct profile {
    pthread_mutex_t lock;
    struct profile_options options;
    struct origin origin;
    struct notices *notices;
    struct profile_counts counts;

    VEC(struct profile_event) events;
    VEC(struct module *) modules;
    VEC(struct process *) processes;
    VEC(struct thread) threads;
    VEC(struct bucket) buckets;
    struct stack_store stacks;
    struct names names;
    struct sample_log log;
    struct bpf_programs bpf; /* for annotation */

    struct module *kernel, *unmapped, *labels; /* modules that every profile has */
    stack_id truncated;                        /* the stack that is only [truncated] */
    function_id truncated_function;
    event_id baseline_event; /* a two-column or merged input: the "before" side, else NO_ID */
    uint64_t first_time, last_time; /* of the published samples */
    uint64_t horizon;               /* a live source has nothing more to add before this time */
    uint64_t totals_epoch;          /* changes when totals change other than through the log */

    uint64_t compactions; /* after each, ids of stacks, buckets and ended threads mean others */
    size_t size_after_compaction;
    VEC(struct bucket_observer) observers;
    VEC(thread_id) spare_threads;
    VEC(struct process *) spare_processes;

    struct id_index module_index, bucket_index;
    VEC(location_id) label_locations; /* by function */
    struct code_copy *code_copies;    /* see runtimes/generated_code.h; in the arena of the names */
};

struct profile *profile_new(const struct profile_options *options);
void profile_free(struct profile *profile);

static inline void profile_lock(struct profile *profile)
{
    pthread_mutex_lock(&profile->lock);
}

static inline void profile_unlock(struct profile *profile)
{
    pthread_mutex_unlock(&profile->lock);
}

/* A copy that lasts as long as the profile. */
const char *profile_intern(struct profile *profile, const char *text);
void profile_add_fact(struct profile *profile, const char *name, const char *value);

/* Copies the strings. */
event_id profile_add_event(struct profile *profile, struct profile_event event);
thread_id profile_add_thread(struct profile *profile, struct thread thread);
struct process *profile_add_process(struct profile *profile, pid_t pid, const char *name);

/* For an ended process that no thread refers to. Its id will be used again. */
void profile_release_process(struct profile *profile, struct process *process);

/* The module with this kind, path and identity (NULL: unknown), made if it is new. */
struct module *profile_module(struct profile *profile, enum module_kind kind, const char *path,
                              const struct file_identity *identity);

/* A second module for the same file, whose search for it starts afresh. */
struct module *profile_add_successor(struct profile *profile, struct module *module);

/* A named location that is just this function, for text input and for labels. */
location_id profile_location_of(struct profile *profile, struct function function);

/* A truncated stack must already hang under `profile->truncated`. */
bucket_id profile_bucket(struct profile *profile, event_id event, thread_id thread, stack_id stack,
                         enum stack_end end);

/* `record` may be NULL. It is copied if the options keep it. */
void profile_add_sample(struct profile *profile, struct sample sample,
                        const struct sample_record *record);

/* The same in two steps, of which the first needs no lock. */
struct sample_detail profile_copy_detail(const struct profile *profile,
                                         const struct sample_record *record);
void profile_add_copied_sample(struct profile *profile, struct sample sample,
                               struct sample_detail detail);

/* Counts weight that has no time, and whose locations are named already. */
void profile_add_total(struct profile *profile, bucket_id bucket, struct tally tally);

/* Declares that every sample before `position` has its locations named. */
void profile_publish(struct profile *profile, uint64_t position);

/* Forgets the published samples and the counts of trouble. */
void profile_zero(struct profile *profile);

/* The first event with samples, else the first event, else NO_ID. */
event_id profile_default_event(const struct profile *profile);

static inline const struct function *profile_function(const struct profile *profile,
                                                      function_id function)
{
    return &profile->names.functions.items[function];
}
