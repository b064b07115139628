#include "core/branches.h"

#include "base/cursor.h"
#include "base/number.h"

#include <inttypes.h>
#include <stdio.h>

enum { BRANCH_WORDS = 3 };

static bool is_call_stack(uint64_t branch_sample_type)
{
    return branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
}

size_t branch_count(const struct sample_record *record)
{
    return record && !is_call_stack(record->branch_sample_type) ? record->branch_count : 0;
}

struct branch branch_at(const struct sample_record *record, size_t index)
{
    uint64_t flags = load_u64(record->branches, BRANCH_WORDS * index + 2);
    return (struct branch){
        .from = load_u64(record->branches, BRANCH_WORDS * index),
        .to = load_u64(record->branches, BRANCH_WORDS * index + 1),
        .is_mispredicted = flags & 1,
        .is_predicted = flags & 2,
        .is_in_transaction = flags & 4,
        .is_abort = flags & 8,
        .cycles = flags >> 4 & 0xffff,
        .type = flags >> 20 & 0xf,
    };
}

static const struct mapping *mapping_at(const struct process *process, uint64_t address,
                                        uint64_t time)
{
    if (!process)
        return NULL;
    const struct mapping *mapping = process_find(process, address);
    if (mapping && mapping->time <= time)
        return mapping;
    for (size_t i = process->history.count; i--;) {
        mapping = &process->history.items[i];
        if (mapping->start <= address && address < mapping->end && mapping->time <= time)
            return mapping;
    }
    return NULL;
}

static const struct process *kernel_process(const struct profile *profile)
{
    for (size_t i = 0; i < profile->processes.count; i++)
        if (profile->processes.items[i]->pid == -1)
            return profile->processes.items[i];
    return NULL;
}

location_id branch_location(struct profile *profile, const struct sample *sample, uint64_t address)
{
    thread_id thread = profile->buckets.items[sample->bucket].thread;
    bool is_high = address >> 63;
    const struct mapping *mapping =
        is_high ? NULL : mapping_at(profile->threads.items[thread].process, address, sample->time);
    if (!mapping && address)
        mapping = mapping_at(kernel_process(profile), address, UINT64_MAX);
    struct frame frame = {address, is_high ? profile->kernel->id : profile->unmapped->id};
    if (mapping)
        frame =
            (struct frame){address - mapping->start + mapping->file_offset, mapping->module->id};
    return stack_store_locate(&profile->stacks, frame);
}

void branches_locate(struct profile *profile, const struct sample *sample,
                     const struct sample_record *record)
{
    for (size_t i = 0; i < branch_count(record); i++) {
        struct branch branch = branch_at(record, i);
        branch_location(profile, sample, branch.from);
        branch_location(profile, sample, branch.to);
    }
}

bool event_has_branches(const struct profile_event *event)
{
    return (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK) &&
           !is_call_stack(event->attr.branch_sample_type);
}

bool profile_has_branches(const struct profile *profile)
{
    for (size_t i = 0; i < profile->events.count; i++)
        if (event_has_branches(&profile->events.items[i]))
            return true;
    return false;
}

/* Without a name an end keeps its offset, or a whole library would be a single row. */
static function_id function_at(struct profile *profile, const struct sample *sample,
                               uint64_t address)
{
    location_id location = branch_location(profile, sample, address);
    struct location_names names = names_of(&profile->names, location);
    struct function function = {.object = "", .is_unnamed = true};
    if (names.count) {
        function = *profile_function(profile, names.frames[names.count - 1].function);
        if (!function.is_unnamed)
            return names.frames[names.count - 1].function;
    }
    char name[sizeof "0xffffffffffffffff"];
    snprintf(name, sizeof name, "0x%" PRIx64, profile->stacks.frames.items[location].offset);
    function.name = name;
    return names_intern_function(&profile->names, function);
}

static void count_branch(struct branch_row *row, const struct branch *branch)
{
    row->count++;
    row->judged += branch->is_mispredicted || branch->is_predicted;
    row->mispredicted += branch->is_mispredicted;
    row->timed += branch->cycles > 0;
    row->cycles += branch->cycles;
}

static int compare_rows(const void *left, const void *right)
{
    const struct branch_row *a = left, *b = right;
    if (a->count != b->count)
        return COMPARE(b->count, a->count);
    return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

void branch_table_build(struct branch_table *table, struct view *view)
{
    struct profile *profile = view_profile(view);
    struct u64_map row_numbers = {0}; /* by pair of functions, from 1 */
    table->rows.count = table->total = 0;
    for (uint64_t position = profile->log.begin; position < profile->log.published; position++) {
        const struct sample *sample = sample_log_at(&profile->log, position);
        const struct sample_record *record = sample_log_detail(&profile->log, position);
        size_t count =
            branch_count(record) && view_accepts(view, sample) ? branch_count(record) : 0;
        for (size_t i = 0; i < count; i++) {
            struct branch branch = branch_at(record, i);
            if (!branch.from && !branch.to)
                continue;
            struct branch_row pair = {function_at(profile, sample, branch.from),
                                      function_at(profile, sample, branch.to)};
            uint64_t *number = u64_map_insert(&row_numbers, (uint64_t)pair.from << 32 | pair.to);
            if (!*number) {
                vec_push(&table->rows, pair);
                *number = table->rows.count;
            }
            count_branch(&table->rows.items[*number - 1], &branch);
            table->total++;
        }
    }
    u64_map_free(&row_numbers);
    vec_sort(&table->rows, compare_rows);
}

void branch_table_free(struct branch_table *table)
{
    vec_free(&table->rows);
    table->total = 0;
}
