/* The one parser of perf's event syntax, and opening what it parsed. */
#pragma once

#include "base/notices.h"
#include "base/vec.h"
#include "hw/kernel.h"

#include <stdint.h>

/* An event on one PMU. */
struct event_variant {
    struct perf_event_attr attr; /* type, config, modifiers, and a period if the text gave one */
    char *cpus;                  /* the CPUs that this PMU covers, such as "0-7"; NULL: all */
};

struct event_spec {
    char *name;                         /* as perf would print it */
    VEC(struct event_variant) variants; /* one, or one for each core type of a hybrid CPU */
    size_t leader;                      /* the index of its group's first event; its own if alone */
    char *filter;                       /* a tracepoint's kernel filter, or NULL */
    char *trace_format;                 /* a tracepoint's format file, or NULL */
    bool chose_privilege;               /* :u, :k or :h was given, so never fall back */
    bool wants_best_precision;          /* :P */
    bool reads_group;                   /* :S */
    bool counts_every_hit;              /* a tracepoint, probe or breakpoint */
    bool counts_time;                   /* cpu-clock or task-clock: nanoseconds */
};
typedef VEC(struct event_spec) event_list;

/* Appends the events of one -e argument. An unknown name is a usage error with the nearest one. */
bool event_list_parse(const struct kernel *kernel, const char *text, event_list *events,
                      struct error *error);
void event_list_free(event_list *events);

/* The variant that counts on this CPU, or NULL. */
const struct event_variant *event_spec_variant_on(const struct event_spec *spec, int cpu);

/*
 * Opens `attr`, a variant's attributes completed by the caller, and applies the filter. It steps
 * precision down and excludes the kernel where it must, and leaves what worked in `attr`. On
 * failure gives -1 with errno, for refusal_explain().
 */
int event_spec_open(const struct kernel *kernel, const struct event_spec *spec,
                    struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
                    unsigned long flags);
