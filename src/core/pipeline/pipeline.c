#include "core/pipeline.h"

#include "base/alloc.h"
#include "base/number.h"
#include "core/branches.h"
#include "core/pipeline/chain_cache.h"
#include "core/pipeline/deferred.h"
#include "core/pipeline/mapper.h"
#include "core/pipeline/record_queue.h"
#include "core/pipeline/task_table.h"

/* Old recordings have no rounds, and would otherwise be held whole. */
enum { QUEUE_BYTES_LIMIT = 96 << 20 };

/* On a LOST_SAMPLES record: a BPF filter rejected them on purpose. */
enum { MISC_LOST_SAMPLES_FILTERED = 1 << 15 };

struct layout {
    struct perf_event_attr attr;
    event_id event;
};

struct pipeline {
    struct profile *profile;
    VEC(struct layout) layouts;
    struct u64_map layout_by_id;
    struct u64_map counter_values; /* the last value that a sample read, by counter */

    struct record_queue queue;
    uint64_t newest_time, round_time;

    struct process *kernel;
    struct task_table *tasks;
    struct mapper mapper;
    struct stack_builder *builder;
    struct deferred_samples deferred;
    struct chain_cache chains;

    struct pipeline_observer observer;
    struct dump_usage dump_usage;
    uint64_t lost_in_rings, lost_in_summary;
    uint64_t lost_at_last_sample;
};

struct pipeline *pipeline_new(struct profile *profile)
{
    struct pipeline *pipeline = xcalloc(1, sizeof *pipeline);
    pipeline->profile = pipeline->mapper.profile = profile;
    profile_lock(profile);
    pipeline->kernel = profile_add_process(profile, -1, "[kernel]");
    profile_unlock(profile);
    pipeline->builder = stack_builder_new(profile, pipeline->kernel);
    pipeline->tasks = task_table_new(profile, pipeline->builder);
    return pipeline;
}

static void discard_sample(void *context, const struct sample_record *sample, uint32_t layout)
{
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    deferred_finish(&pipeline->deferred, discard_sample, NULL);
    record_queue_free(&pipeline->queue);
    task_table_free(pipeline->tasks);
    stack_builder_free(pipeline->builder);
    mapper_free(&pipeline->mapper);
    u64_map_free(&pipeline->layout_by_id);
    u64_map_free(&pipeline->counter_values);
    vec_free(&pipeline->layouts);
    free(pipeline);
}

struct profile *pipeline_profile(struct pipeline *pipeline)
{
    return pipeline->profile;
}

struct dump_usage pipeline_dump_usage(const struct pipeline *pipeline)
{
    return pipeline->dump_usage;
}

bool pipeline_wants_haste(const struct pipeline *pipeline)
{
    return stack_builder_wants_haste(pipeline->builder);
}

void pipeline_observe(struct pipeline *pipeline, struct pipeline_observer observer)
{
    pipeline->observer = observer;
}

layout_id pipeline_add_layout(struct pipeline *pipeline, const struct perf_event_attr *attr,
                              event_id event)
{
    vec_push(&pipeline->layouts, (struct layout){*attr, event});
    return (layout_id)pipeline->layouts.count - 1;
}

void pipeline_bind_id(struct pipeline *pipeline, uint64_t id, layout_id layout)
{
    *u64_map_insert(&pipeline->layout_by_id, id) = layout;
}

void pipeline_unbind_id(struct pipeline *pipeline, uint64_t id)
{
    u64_map_remove(&pipeline->layout_by_id, id);
    u64_map_remove(&pipeline->counter_values, id);
}

static layout_id layout_of(const struct pipeline *pipeline, const void *record)
{
    if (pipeline->layouts.count == 1)
        return 0;
    uint64_t id = record_id(record, &pipeline->layouts.items[0].attr);
    const uint64_t *layout = u64_map_find(&pipeline->layout_by_id, id);
    return layout ? (layout_id)*layout : 0;
}

const struct perf_event_attr *pipeline_attr_of(struct pipeline *pipeline, const void *record)
{
    return pipeline->layouts.count ? &pipeline->layouts.items[layout_of(pipeline, record)].attr
                                   : NULL;
}

void pipeline_expect_build_id(struct pipeline *pipeline, const char *path,
                              const struct build_id *build_id)
{
    profile_lock(pipeline->profile);
    mapper_expect_build_id(&pipeline->mapper, path, build_id);
    profile_unlock(pipeline->profile);
}

static struct process *process_of(struct pipeline *pipeline, pid_t pid)
{
    return pid == -1 ? pipeline->kernel : task_table_process(pipeline->tasks, pid);
}

struct process *pipeline_process(struct pipeline *pipeline, pid_t pid)
{
    profile_lock(pipeline->profile);
    struct process *process = process_of(pipeline, pid);
    profile_unlock(pipeline->profile);
    return process;
}

static void map_locked(struct pipeline *pipeline, const struct mmap_record *mmap, uint64_t time)
{
    bool is_kernel = mmap->is_kernel || mmap->pid == -1;
    if (!is_kernel && !mmap->is_executable)
        return;
    struct process *process = is_kernel ? pipeline->kernel : process_of(pipeline, mmap->pid);
    (is_kernel ? mapper_map_kernel : mapper_map_user)(&pipeline->mapper, process, mmap, time);
    if (pipeline->profile->options.stack_limit)
        process_trim_history(process);
}

void pipeline_apply_mmap(struct pipeline *pipeline, const struct mmap_record *mmap, uint64_t time)
{
    profile_lock(pipeline->profile);
    map_locked(pipeline, mmap, time);
    profile_unlock(pipeline->profile);
}

void pipeline_apply_comm(struct pipeline *pipeline, const struct comm_record *comm)
{
    profile_lock(pipeline->profile);
    task_table_rename(pipeline->tasks, comm);
    profile_unlock(pipeline->profile);
}

void pipeline_apply_mapping(struct pipeline *pipeline, pid_t pid, struct mapping mapping)
{
    profile_lock(pipeline->profile);
    process_map(process_of(pipeline, pid), mapping);
    profile_unlock(pipeline->profile);
}

static bucket_id add_locked(struct pipeline *pipeline, struct task *task,
                            const struct known_sample *sample)
{
    struct profile *profile = pipeline->profile;
    enum stack_end end = sample->frame_count > STACK_DEPTH_LIMIT ? STACK_TOO_DEEP : sample->end;
    stack_id root = stack_end_is_truncated(end) ? profile->truncated : STACK_EMPTY;
    stack_id stack = stack_store_intern(&profile->stacks, root, sample->frames,
                                        MIN(sample->frame_count, STACK_DEPTH_LIMIT));
    thread_id thread = task_table_thread(pipeline->tasks, task);
    bucket_id bucket = profile_bucket(profile, sample->event, thread, stack, end);
    struct sample logged = {sample->time, sample->weight, bucket, sample->cpu};
    if (profile->options.details)
        branches_locate(profile, &logged, sample->record);
    profile_add_sample(profile, logged, sample->record);
    return bucket;
}

void pipeline_add_known_sample(struct pipeline *pipeline, const struct known_sample *sample)
{
    profile_lock(pipeline->profile);
    add_locked(pipeline, task_table_task(pipeline->tasks, sample->pid, sample->tid), sample);
    profile_unlock(pipeline->profile);
}

/* Each counter that a sample read is a sample of its own event, weighing what it has gained. */
static void add_counter_gains(struct pipeline *pipeline, struct task *task,
                              struct known_sample sample, bool is_per_thread)
{
    for (size_t i = 0; i < sample.record->read_count; i++) {
        struct read_value read = sample_read_value(sample.record, i);
        const uint64_t *layout = u64_map_find(&pipeline->layout_by_id, read.id);
        if (!layout)
            continue;
        uint64_t counter = is_per_thread ? hash_pair(read.id, (uint32_t)sample.tid) : read.id;
        uint64_t *last = u64_map_insert(&pipeline->counter_values, counter);
        sample.weight = read.value >= *last ? read.value - *last : read.value;
        sample.event = pipeline->layouts.items[*layout].event;
        *last = read.value;
        if (sample.weight && sample.event != NO_ID)
            add_locked(pipeline, task, &sample);
    }
}

static struct task *task_of(struct pipeline *pipeline, const struct sample_record *sample)
{
    struct task *task = task_table_find(pipeline->tasks, sample->pid, sample->tid);
    if (!task) {
        profile_lock(pipeline->profile);
        task = task_table_task(pipeline->tasks, sample->pid, sample->tid);
        profile_unlock(pipeline->profile);
    }
    return task;
}

static void complete_thread_name(struct pipeline *pipeline, struct task *task)
{
    struct buffer name = {0};
    if (stack_builder_name_thread(pipeline->builder, task->process, task->tid, task->name, &name)) {
        profile_lock(pipeline->profile);
        task->name = profile_intern(pipeline->profile, name.data);
        profile_unlock(pipeline->profile);
    }
    buffer_free(&name);
}

/* 0 where a source watches each stack, or buckets can be renumbered. */
static uint64_t chain_key(const struct pipeline *pipeline, const struct task *task,
                          const struct sample_record *record, layout_id layout)
{
    if (pipeline->observer.saw_sample || pipeline->profile->options.stack_limit ||
        task->thread == NO_ID)
        return 0;
    uint64_t maps = hash_pair(task->process->history.count, pipeline->kernel->history.count);
    return chain_cache_key(record, hash_pair(maps, (uint64_t)layout << 32 | task->thread));
}

static void add_repeat(struct profile *profile, const struct sample_record *record,
                       bucket_id bucket)
{
    profile_lock(profile);
    profile->counts.records[PERF_RECORD_SAMPLE]++;
    profile_add_sample(profile, (struct sample){record->time, record->period, bucket, record->cpu},
                       record);
    profile_unlock(profile);
}

/* Unwinding may open files, so it runs outside the lock. */
static void take_sample(void *context, const struct sample_record *record, layout_id layout_index)
{
    struct pipeline *pipeline = context;
    const struct layout *layout = &pipeline->layouts.items[layout_index];
    struct task *task = task_of(pipeline, record);
    if (task->thread == NO_ID)
        complete_thread_name(pipeline, task);
    uint64_t key = chain_key(pipeline, task, record, layout_index);
    bucket_id repeated = chain_cache_find(&pipeline->chains, key);
    if (repeated != NO_ID) {
        add_repeat(pipeline->profile, record, repeated);
        return;
    }
    struct built_stack stack =
        stack_builder_build(pipeline->builder, task->process, record, &layout->attr);
    pipeline->dump_usage.samples++;
    pipeline->dump_usage.too_small += stack.dump_was_too_small;

    struct known_sample sample = {
        .event = layout->event,
        .pid = record->pid,
        .tid = record->tid,
        .cpu = record->cpu,
        .time = record->time,
        .weight = record->period,
        .frames = stack.frames,
        .frame_count = stack.count,
        .end = stack.end,
        .record = record,
    };
    const struct pipeline_observer *observer = &pipeline->observer;
    if (observer->saw_sample && !observer->saw_sample(observer->context, &sample))
        return;
    profile_lock(pipeline->profile);
    pipeline->profile->counts.records[PERF_RECORD_SAMPLE]++;
    if (record->read_count && pipeline->layout_by_id.count)
        add_counter_gains(pipeline, task, sample, layout->attr.inherit);
    else if (sample.event != NO_ID)
        chain_cache_store(&pipeline->chains, key, pipeline->profile,
                          add_locked(pipeline, task, &sample));
    profile_unlock(pipeline->profile);
}

/*
 * perf ends a recording with timeless LOST_SAMPLES records that sum up the LOST records before
 * them, so only their excess is news.
 */
static bool count_lost(struct pipeline *pipeline, const struct queued_record *record)
{
    struct perf_event_header header = record_header(record->bytes);
    struct cursor body = record_body(record->bytes);
    if (header.type == PERF_RECORD_LOST)
        cursor_u64(&body);
    uint64_t lost = cursor_u64(&body);
    if (header.type == PERF_RECORD_LOST_SAMPLES && (header.misc & MISC_LOST_SAMPLES_FILTERED))
        return !body.failed;
    uint64_t before = MAX(pipeline->lost_in_rings, pipeline->lost_in_summary);
    bool is_summary = header.type == PERF_RECORD_LOST_SAMPLES && !record->time;
    *(is_summary ? &pipeline->lost_in_summary : &pipeline->lost_in_rings) += lost;
    if (header.type != PERF_RECORD_LOST || !pipeline->observer.counts_losses)
        pipeline->profile->counts.lost +=
            MAX(pipeline->lost_in_rings, pipeline->lost_in_summary) - before;
    return !body.failed;
}

static bool map_kernel_symbol(struct pipeline *pipeline, const struct queued_record *record)
{
    struct cursor body = record_body(record->bytes);
    struct mmap_record mmap = {.is_kernel = true};
    mmap.start = cursor_u64(&body);
    mmap.size = cursor_u32(&body);
    cursor_u16(&body);
    bool is_gone = cursor_u16(&body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    mmap.path = cursor_string(&body);
    if (is_gone)
        mmap.path = pipeline->profile->kernel->path;
    if (!body.failed)
        map_locked(pipeline, &mmap, record->time);
    return !body.failed;
}

static bool follow_mmap(struct pipeline *pipeline, const struct queued_record *record)
{
    struct mmap_record mmap;
    if (!record_decode_mmap(record->bytes, &mmap))
        return false;
    unsigned mode = record_header(record->bytes).misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode != PERF_RECORD_MISC_GUEST_KERNEL && mode != PERF_RECORD_MISC_GUEST_USER)
        map_locked(pipeline, &mmap, record->time);
    return true;
}

static bool follow_task(struct pipeline *pipeline, const struct queued_record *record)
{
    struct perf_event_header header = record_header(record->bytes);
    struct comm_record comm;
    struct task_record task;
    if (header.type == PERF_RECORD_COMM) {
        if (!record_decode_comm(record->bytes, &comm))
            return false;
        task_table_rename(pipeline->tasks, &comm);
    } else if (!record_decode_task(record->bytes, &task)) {
        return false;
    } else if (header.type == PERF_RECORD_EXIT) {
        task_table_exit(pipeline->tasks, &task, record->time);
    } else {
        bool is_described = (header.misc & PERF_RECORD_MISC_FORK_EXEC) ||
                            (!record->time && pipeline->layouts.items[0].attr.sample_id_all);
        task_table_fork(pipeline->tasks, &task, record->time, !is_described);
    }
    return true;
}

static bool follow_side_band(struct pipeline *pipeline, const struct queued_record *record)
{
    uint32_t type = record_header(record->bytes).type;
    switch (type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return follow_mmap(pipeline, record);
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return follow_task(pipeline, record);
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        return count_lost(pipeline, record);
    case PERF_RECORD_KSYMBOL:
        return map_kernel_symbol(pipeline, record);
    case PERF_RECORD_THROTTLE:
        pipeline->profile->counts.throttled++;
        return true;
    default:
        pipeline->profile->counts.unknown_records += !record_type_name(type);
        return true;
    }
}

static void process_record(void *context, const struct queued_record *record)
{
    struct pipeline *pipeline = context;
    const struct perf_event_attr *attr = &pipeline->layouts.items[record->layout].attr;
    uint32_t type = record_header(record->bytes).type;
    bool is_sound = type != PERF_RECORD_SAMPLE;
    struct sample_record sample;
    struct record_trailer trailer;
    if (type == PERF_RECORD_SAMPLE && record_decode_sample(record->bytes, attr, &sample)) {
        sample.follows_loss = pipeline->lost_in_rings != pipeline->lost_at_last_sample;
        pipeline->lost_at_last_sample = pipeline->lost_in_rings;
        if (sample_is_deferred(&sample))
            deferred_hold(&pipeline->deferred, &sample, record->layout, take_sample, pipeline);
        else
            take_sample(pipeline, &sample, record->layout);
        return;
    }
    if (type == RECORD_CALLCHAIN_DEFERRED)
        is_sound = record_decode_trailer(record->bytes, attr, &trailer) &&
                   deferred_complete(&pipeline->deferred, record->bytes, trailer.tid, take_sample,
                                     pipeline);

    if (is_sound && pipeline->observer.saw_record)
        pipeline->observer.saw_record(pipeline->observer.context, record->bytes);

    struct profile_counts *counts = &pipeline->profile->counts;
    profile_lock(pipeline->profile);
    if (!is_sound || !follow_side_band(pipeline, record))
        counts->malformed_records++;
    else if (type < ARRAY_COUNT(counts->records))
        counts->records[type]++;
    profile_unlock(pipeline->profile);
}

void pipeline_push(struct pipeline *pipeline, struct chunk *chunk, const void *record)
{
    if (!pipeline->layouts.count) {
        profile_lock(pipeline->profile);
        pipeline->profile->counts.malformed_records++;
        profile_unlock(pipeline->profile);
        return;
    }
    struct queued_record queued = {.bytes = record,
                                   .chunk = chunk,
                                   .layout = layout_of(pipeline, record),
                                   .size = record_header(record).size};
    const struct perf_event_attr *attr = &pipeline->layouts.items[queued.layout].attr;
    queued.time = record_time(record, attr);
    if (queued.time == UINT64_MAX)
        queued.time = 0;
    /* What a tool made up has no time. If mappings have none, the file's order is all there is. */
    if (!queued.time || !attr->sample_id_all) {
        process_record(pipeline, &queued);
        return;
    }
    pipeline->newest_time = MAX(pipeline->newest_time, queued.time);
    record_queue_push(&pipeline->queue, queued);
    if (pipeline->queue.bytes > QUEUE_BYTES_LIMIT)
        pipeline_flush(pipeline, record_queue_median_time(&pipeline->queue));
}

void pipeline_flush(struct pipeline *pipeline, uint64_t time)
{
    record_queue_flush(&pipeline->queue, time, process_record, pipeline);
    if (time == UINT64_MAX) {
        deferred_finish(&pipeline->deferred, take_sample, pipeline);
    } else if (pipeline->profile->origin.is_live) {
        profile_lock(pipeline->profile);
        pipeline->profile->horizon = MAX(pipeline->profile->horizon, time);
        profile_unlock(pipeline->profile);
    }
    stack_builder_catch_up(pipeline->builder, time);
}

void pipeline_end_round(struct pipeline *pipeline)
{
    pipeline_flush(pipeline, pipeline->round_time);
    pipeline->round_time = pipeline->newest_time;
}
