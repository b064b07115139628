#include "core/process.h"

#include "base/number.h"
#include "symbols/address_search.h"

#include <string.h>

enum { RECENT_MAPPINGS = 1024 };

const struct mapping *process_find(const struct process *process, uint64_t address)
{
    size_t index = first_ending_after(&process->current, address);
    if (index == process->current.count || process->current.items[index].start > address)
        return NULL;
    return &process->current.items[index];
}

/* JIT compilers protect the same pages again and again, and maps are reread after a loss. */
static bool is_already_mapped(const struct process *process, struct mapping mapping)
{
    const struct mapping *known = process_find(process, mapping.start);
    return known && known->module == mapping.module && known->end >= mapping.end &&
           known->file_offset - known->start == mapping.file_offset - mapping.start;
}

void process_map(struct process *process, struct mapping mapping)
{
    if (mapping.start >= mapping.end || is_already_mapped(process, mapping))
        return;
    vec_push(&process->history, mapping);
    vec_reserve(&process->current, process->current.count + 2);

    struct mapping *all = process->current.items;
    size_t first = first_ending_after(&process->current, mapping.start), last = first;
    while (last < process->current.count && all[last].start < mapping.end)
        last++;

    /* The overlapped run gives way to the new mapping and whatever sticks out on either side. */
    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && all[first].start < mapping.start) {
        pieces[count] = all[first];
        pieces[count++].end = mapping.start;
    }
    pieces[count++] = mapping;
    if (first < last && all[last - 1].end > mapping.end) {
        pieces[count] = all[last - 1];
        pieces[count].file_offset += mapping.end - pieces[count].start;
        pieces[count++].start = mapping.end;
    }
    memmove(all + first + count, all + last, (process->current.count - last) * sizeof *all);
    memcpy(all + first, pieces, count * sizeof *all);
    process->current.count += count - (last - first);
}

void process_inherit(struct process *child, const struct process *parent, uint64_t time)
{
    child->forked_from = parent->pid;
    vec_for_each (inherited, &parent->current) {
        struct mapping mapping = *inherited;
        mapping.time = time;
        process_map(child, mapping);
    }
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct mapping *)a)->time, ((const struct mapping *)b)->time);
}

void process_trim_history(struct process *process)
{
    size_t count = process->history.count;
    if (count <= 2 * (RECENT_MAPPINGS + process->current.count))
        return;
    struct mapping *all = process->history.items, *recent = all + count - RECENT_MAPPINGS;
    size_t old = 0;
    vec_for_each (mapping, &process->current)
        if (mapping->time <= recent->time)
            all[old++] = *mapping;
    qsort(all, old, sizeof *all, compare_times);
    memmove(all + old, recent, RECENT_MAPPINGS * sizeof *all);
    process->history.count = old + RECENT_MAPPINGS;
    process->forgotten += count - process->history.count;
}

void process_free(struct process *process)
{
    if (!process)
        return;
    vec_free(&process->current);
    vec_free(&process->history);
    free(process);
}

static bool leads_to(const struct mapping *mapping, struct frame frame)
{
    /* A return address may lie just past the end of its caller's mapping. */
    return mapping->module->id == frame.module &&
           frame.offset - mapping->file_offset < mapping->end - mapping->start + frame.is_return;
}

const struct mapping *process_mapping_of(const struct process *process, struct frame frame,
                                         uint64_t time)
{
    /* Most frames are in the oldest mappings, which a long history would reach last. */
    if (process->history.count > 2 * process->current.count)
        vec_for_each (mapping, &process->current)
            if (mapping->time <= time && leads_to(mapping, frame))
                return mapping;
    const struct mapping *found = NULL;
    for (size_t i = process->history.count; i--;) {
        if (!leads_to(&process->history.items[i], frame))
            continue;
        found = &process->history.items[i];
        if (found->time <= time)
            break;
    }
    return found;
}
