#include "core/pipeline/samples.h"

#include "base/number.h"
#include "core/branches.h"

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

void samples_take(void *context, const struct sample_record *record, layout_id layout_index)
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
    pipeline->dump_usage.deep += stack.dump_depth > SHALLOW_STACK_SIZE;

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
