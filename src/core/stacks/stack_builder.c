#include "core/stack_builder.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "core/stacks/user_chain.h"

enum {
    SMALLEST_DWARF_DUMP = 1024, /* a smaller one only mends the start of a frame-pointer chain */
    LARGEST_DUMP = 65528,
};

struct stack_builder {
    struct frames frames;
    struct walk walk;

    /* Of the sample in hand. */
    const struct sample_record *sample;
    struct user_chain chain;
    bool dump_was_too_small;
};

struct stack_builder *stack_builder_new(struct profile *profile, const struct process *kernel)
{
    struct stack_builder *builder = xcalloc(1, sizeof *builder);
    builder->frames.profile = profile;
    builder->frames.kernel = kernel;
    return builder;
}

void stack_builder_free(struct stack_builder *builder)
{
    if (!builder)
        return;
    frames_free(&builder->frames);
    free(builder);
}

static uint64_t context_of_sample(const struct sample_record *sample)
{
    switch (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
    case PERF_RECORD_MISC_KERNEL:
        return PERF_CONTEXT_KERNEL;
    case PERF_RECORD_MISC_USER:
    case PERF_RECORD_MISC_CPUMODE_UNKNOWN:
        return PERF_CONTEXT_USER;
    default:
        return PERF_CONTEXT_GUEST;
    }
}

static void add_in_context(struct frames *frames, uint64_t context, uint64_t address,
                           bool is_return)
{
    if (context == PERF_CONTEXT_KERNEL)
        frames_add_kernel(frames, address, is_return);
    else if (context == PERF_CONTEXT_USER)
        frames_add_user(frames, address, is_return);
    else
        frames_add_unmapped(frames, address, is_return);
}

/* Adds the part of the call chain that precedes user space, and sets the user part aside. */
static void split_chain(struct stack_builder *builder, const struct perf_event_attr *attr)
{
    const struct sample_record *sample = builder->sample;
    struct user_chain *chain = &builder->chain;
    uint64_t context = context_of_sample(sample);
    bool is_return = false;
    *chain = (struct user_chain){0};

    for (size_t i = 0; i < sample->callchain_count; i++) {
        uint64_t entry = load_u64(sample->callchain, i);
        if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
            if (chain->count || entry == CONTEXT_USER_DEFERRED)
                break;
            context = entry;
            is_return = false;
        } else if (context != PERF_CONTEXT_USER) {
            add_in_context(&builder->frames, context, entry, is_return);
            is_return = true;
        } else if (!chain->count++) {
            chain->addresses = (const uint8_t *)sample->callchain + i * sizeof entry;
        }
    }
    size_t limit = attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH;
    chain->hit_limit = builder->frames.list.count + chain->count >= limit;
}

/* For a sample with no registers. NULL if the code at the address is not at hand. */
static const struct machine *machine_at(struct stack_builder *builder, uint64_t address)
{
    struct code_map map = frames_code_map(&builder->frames);
    struct code_region region = map.find(map.context, address);
    if (region.kind == REGION_BINARY)
        return rule_table_machine(region.rules);
    return region.kind == REGION_GENERATED ? machine_of(builder->frames.profile->origin.arch)
                                           : NULL;
}

static bool begin_walk_at(struct stack_builder *builder, uint64_t address)
{
    const struct machine *machine = machine_at(builder, address);
    if (!machine)
        return false;
    struct registers registers = {0};
    registers_set(&registers, REGISTER_PC, address);
    walk_begin(&builder->walk, machine, frames_code_map(&builder->frames), &registers, NULL, 0);
    return true;
}

static enum stack_end add_from_chain(struct stack_builder *builder)
{
    const struct user_chain *chain = &builder->chain;
    if (!begin_walk_at(builder, load_u64(chain->addresses, 0))) {
        user_chain_add_rest(chain, 0, &builder->frames);
        return STACK_UNJUDGED;
    }
    frames_add_current(&builder->frames, &builder->walk);
    return user_chain_follow(chain, 1, &builder->walk, &builder->frames);
}

/* The LBR holds the calls themselves, newest first, and not return addresses. */
static enum stack_end add_from_branches(struct stack_builder *builder)
{
    enum { WORDS_PER_BRANCH = 3 };
    const struct sample_record *sample = builder->sample;
    struct frames *frames = &builder->frames;
    if (builder->chain.count)
        frames_add_user(frames, load_u64(builder->chain.addresses, 0), false);
    else if (context_of_sample(sample) == PERF_CONTEXT_USER)
        frames_add_user(frames, sample->ip, false);

    uint64_t outermost = 0;
    for (size_t i = 0; i < sample->branch_count; i++) {
        uint64_t from = load_u64(sample->branches, i * WORDS_PER_BRANCH);
        if (from) {
            frames_add_user(frames, from, false);
            outermost = from;
        }
    }
    if (!begin_walk_at(builder, outermost) || builder->walk.region.kind != REGION_BINARY)
        return STACK_UNJUDGED;
    return builder->walk.rule->kind == RULE_OUTERMOST ? STACK_WHOLE : STACK_TOO_DEEP;
}

static bool is_dwarf_mode(const struct sample_record *sample)
{
    return sample->stack_requested >= SMALLEST_DWARF_DUMP;
}

static enum stack_end end_outside_dump(struct stack_builder *builder)
{
    const struct sample_record *sample = builder->sample;
    const struct walk *walk = &builder->walk;
    if (!sample->stack_size)
        return STACK_NO_USER_STATE;
    if (!is_dwarf_mode(sample))
        return STACK_NO_FRAME_POINTER;
    return walk->rule->kind == RULE_FRAME_POINTER && !builder->dump_was_too_small
               ? STACK_NO_UNWIND_INFO
               : STACK_DUMP_TOO_SMALL;
}

/* Goes on where the dump does not. */
static enum stack_end continue_outside_dump(struct stack_builder *builder, uint64_t first_fp)
{
    const struct sample_record *sample = builder->sample;
    struct walk *walk = &builder->walk;
    builder->dump_was_too_small = is_dwarf_mode(sample) &&
                                  sample->stack_size >= sample->stack_requested &&
                                  walk->unreadable - walk->stack.start < LARGEST_DUMP;
    enum stack_end end = end_outside_dump(builder);

    size_t next = user_chain_locate(&builder->chain, walk, first_fp);
    if (!next)
        return end;
    enum stack_end chain_end = user_chain_follow(&builder->chain, next, walk, &builder->frames);
    return is_dwarf_mode(sample) && stack_end_is_truncated(chain_end) ? end : chain_end;
}

/* With a file missing nothing can be checked, so the kernel's chain stands as it was recorded. */
static enum stack_end continue_without_binary(struct stack_builder *builder, size_t first_user)
{
    if (builder->chain.count <= 1)
        return STACK_NO_BINARY;
    builder->frames.list.count = first_user;
    return add_from_chain(builder);
}

static enum stack_end add_from_dump(struct stack_builder *builder, const struct machine *machine,
                                    const struct registers *registers)
{
    const struct sample_record *sample = builder->sample;
    struct frames *frames = &builder->frames;
    struct walk *walk = &builder->walk;
    size_t first_user = frames->list.count;
    walk_begin(walk, machine, frames_code_map(frames), registers, sample->stack,
               sample->stack_size);

    /* During exec the registers are still those of the program that is gone. */
    if (first_user && walk->region.kind == REGION_UNMAPPED && frames->profile->origin.is_live)
        return STACK_NO_USER_STATE;

    enum step step;
    do {
        if (frames_are_full(frames))
            return STACK_TOO_DEEP;
        frames_add_current(frames, walk);
        /* Stop where the longer chains must, so that all of a thread's stacks have one root. */
        if (!is_dwarf_mode(sample) && user_chain_ends_at(walk))
            return STACK_WHOLE;
    } while ((step = walk_step(walk)) == STEP_TAKEN);

    switch (step) {
    case STEP_OUTERMOST:
        return STACK_WHOLE;
    case STEP_OUTSIDE_DUMP:
        return continue_outside_dump(builder, registers->values[machine->fp]);
    case STEP_NO_BINARY:
        return continue_without_binary(builder, first_user);
    case STEP_BAD_ADDRESS:
        return STACK_BAD_ADDRESS;
    default:
        return is_dwarf_mode(sample) ? STACK_NO_UNWIND_INFO : STACK_NO_FRAME_POINTER;
    }
}

static enum stack_end end_without_user_state(const struct stack_builder *builder,
                                             const struct perf_event_attr *attr)
{
    const struct sample_record *sample = builder->sample;
    const struct process *process = builder->frames.process;
    bool wants_chain = (sample->fields & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_user;
    bool wants_dump = (sample->fields & PERF_SAMPLE_STACK_USER) && !sample->regs_abi;
    if ((!wants_chain && !wants_dump) || !sample->callchain_count ||
        context_of_sample(sample) != PERF_CONTEXT_KERNEL)
        return STACK_UNJUDGED;
    if (builder->chain.hit_limit)
        return STACK_TOO_DEEP;
    if (!process || !process->history.count)
        return STACK_WHOLE; /* a kernel thread */
    /* A recording may have left user space out for reasons of its own. */
    return wants_dump || builder->frames.profile->origin.is_live ? STACK_NO_USER_STATE
                                                                 : STACK_UNJUDGED;
}

static enum stack_end add_user_frames(struct stack_builder *builder,
                                      const struct perf_event_attr *attr)
{
    const struct sample_record *sample = builder->sample;
    if (sample->branch_count && (sample->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
        return add_from_branches(builder);

    const struct machine *machine =
        machine_of_thread(builder->frames.profile->origin.arch, sample->regs_abi);
    struct registers registers = {0};
    if (sample->regs_abi && sample->regs && machine &&
        ((sample->fields & PERF_SAMPLE_STACK_USER) || builder->chain.count) &&
        machine_load_registers(machine, sample->regs_mask, sample->regs, &registers))
        return add_from_dump(builder, machine, &registers);

    return builder->chain.count ? add_from_chain(builder) : end_without_user_state(builder, attr);
}

struct built_stack stack_builder_build(struct stack_builder *builder, const struct process *process,
                                       const struct sample_record *sample,
                                       const struct perf_event_attr *attr)
{
    struct frames *frames = &builder->frames;
    frames->list.count = 0;
    frames->process = process;
    builder->sample = sample;
    builder->dump_was_too_small = false;

    split_chain(builder, attr);
    uint64_t context = context_of_sample(sample);
    bool has_ip = sample->fields & PERF_SAMPLE_IP;
    if (!frames->list.count && context != PERF_CONTEXT_USER && has_ip)
        add_in_context(frames, context, sample->ip, false);
    enum stack_end end = frames_are_full(frames) ? STACK_TOO_DEEP : add_user_frames(builder, attr);
    if (!frames->list.count)
        add_in_context(frames, context, sample->ip, false);

    return (struct built_stack){frames->list.items, frames->list.count, end,
                                builder->dump_was_too_small};
}

void stack_builder_forget_thread(struct stack_builder *builder, pid_t tid)
{
}

void stack_builder_forget_process(struct stack_builder *builder, const struct process *process)
{
}
