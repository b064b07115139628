#include "cli/completion.h"

#include "base/alloc.h"
#include "base/procfs.h"
#include "base/text.h"
#include "cli/commands.h"
#include "hw/events/event_catalog.h"

#include <stdlib.h>

static void offer(const char *typed, const char *candidate, const char *description)
{
    if (!text_starts_with(candidate, typed))
        return;
    text_print(stdout, candidate);
    putchar('\t');
    text_print(stdout, description);
    putchar('\n');
}

static void offer_processes(const char *typed)
{
    pid_list pids = {0};
    procfs_list_processes(&pids);
    vec_for_each (pid, &pids) {
        struct task_stat stat;
        char number[16];
        snprintf(number, sizeof number, "%d", *pid);
        if (procfs_read_stat(*pid, *pid, &stat))
            offer(typed, number, stat.name);
    }
    vec_free(&pids);
}

static void offer_events(const char *typed)
{
    struct event_catalog *catalog = event_catalog_new(kernel_real(), NULL);
    size_t count;
    const struct event_entry *entries = event_catalog_entries(catalog, &count);
    for (size_t i = 0; i < count; i++)
        offer(typed, entries[i].name, event_kind_name(entries[i].kind));
    event_catalog_free(catalog);
}

static void offer_values(const struct option_spec *spec, const char *typed)
{
    static const struct {
        const char *option, *values[8];
    } choices[] = {
        {"call-graph", {"dwarf", "fp", "lbr", "none"}},
        {"format", {"folded", "svg", "html", "pprof", "speedscope", "json"}},
        {"weight", {"period", "samples"}},
    };
    if (spec->letter == 'p' && text_starts_with(spec->value_name, "PID"))
        offer_processes(typed);
    if (spec->letter == 'e' && text_starts_with(spec->value_name, "EVENT"))
        offer_events(typed);
    for (size_t i = 0; spec->name && i < ARRAY_COUNT(choices); i++)
        for (const char *const *value = choices[i].values;
             text_equals(spec->name, choices[i].option) && *value; value++)
            offer(typed, *value, "");
}

static void offer_flags(const struct command *command, const char *typed)
{
    for (const struct option_group *group = command->groups; group && group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->set; spec++) {
            char *flag =
                spec->name ? xasprintf("--%s", spec->name) : xasprintf("-%c", spec->letter);
            if (spec->help && options_find(command, flag) == spec)
                offer(typed, flag, spec->help);
            free(flag);
        }
    }
    offer(typed, "--help", "options and examples");
}

void completion_print(char *const *words, size_t count)
{
    const char *typed = count ? words[count - 1] : "";
    if (count <= 1 && typed[0] != '-') {
        for (const struct command *const *command = commands; *command; command++)
            offer(typed, (*command)->name, (*command)->summary);
        return;
    }
    for (size_t i = 0; i + 1 < count; i++)
        if (text_equals(words[i], "--"))
            return;
    const struct command *command = commands_find(words[0]);
    command = command ? command : &top_command;
    const struct option_spec *before = count > 1 ? options_find(command, words[count - 2]) : NULL;
    if (before && before->value_name)
        offer_values(before, typed);
    else if (typed[0] == '-')
        offer_flags(command, typed);
}
