#include "unwind/code_scan.h"

enum {
    CALL_SIZE_LIMIT = 8,
    ENTRY_SIZE_LIMIT = 256,
    PROLOGUE_REACH = 4096,
    STEP_LIMIT = 8192, /* instructions in one search */
    FORK_LIMIT = 256,  /* branches not yet followed */
    TARGET_LIMIT = 1024,
    FRAME_SIZE_LIMIT = 1 << 24,
};

static bool decode_at(const struct code *code, uint64_t address, struct instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_SIZE_LIMIT];
    return code->machine->decode(bytes, binary_read(code->binary, address, bytes, sizeof bytes),
                                 instruction);
}

static bool decode_before(const struct code *code, uint64_t address, enum instruction_kind kind,
                          struct instruction *instruction)
{
    uint8_t bytes[CALL_SIZE_LIMIT];
    if (binary_read(code->binary, address - sizeof bytes, bytes, sizeof bytes) != sizeof bytes)
        return false;
    size_t stride = code->machine->instruction_alignment;
    for (size_t size = stride; size <= sizeof bytes; size += stride)
        if (code->machine->decode(bytes + sizeof bytes - size, size, instruction) &&
            instruction->size == size && instruction->kind == kind)
            return true;
    return false;
}

static bool ends_at(const struct code *code, uint64_t address, enum instruction_kind kind)
{
    struct instruction instruction;
    return decode_before(code, address, kind, &instruction);
}

bool code_follows_call(const struct code *code, uint64_t address)
{
    uint8_t byte;
    if (!binary_read(code->binary, address - 1, &byte, sizeof byte))
        return true; /* a debug file stands in for the binary, and has no code to object */
    return ends_at(code, address, INSTRUCTION_CALL) ||
           ends_at(code, address, INSTRUCTION_CALL_INDIRECT);
}

const struct signal_return *code_signal_return(const struct code *code, uint64_t address)
{
    uint8_t bytes[INSTRUCTION_SIZE_LIMIT];
    size_t size = binary_read(code->binary, address, bytes, sizeof bytes);
    for (size_t i = 0; i < code->machine->signal_return_count; i++) {
        const struct signal_return *layout = &code->machine->signal_returns[i];
        if (size >= layout->code_size && memcmp(bytes, layout->code, layout->code_size) == 0)
            return layout;
    }
    return NULL;
}

static bool is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_CALL_INDIRECT;
}

static bool leaves_straight_run(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_RETURN || instruction->kind == INSTRUCTION_JUMP ||
           instruction->kind == INSTRUCTION_JUMP_INDIRECT ||
           instruction->kind == INSTRUCTION_JUMP_IMPORTED;
}

bool code_is_entry(const struct code *code, uint64_t entry, uint64_t address)
{
    if (!entry || address - entry >= ENTRY_SIZE_LIMIT)
        return false;
    struct instruction instruction;
    for (uint64_t next = entry; decode_at(code, next, &instruction);) {
        next += instruction.size;
        if (next > address)
            return true;
        if (leaves_straight_run(&instruction))
            break;
    }
    return false;
}

bool code_starts_context(const struct code *code, uint64_t address)
{
    struct instruction first;
    return !code_follows_call(code, address) && decode_at(code, address, &first) &&
           first.kind == INSTRUCTION_LOSE_SP;
}

bool code_sets_frame_pointer(const struct code *code, uint64_t address)
{
    size_t stride = code->machine->instruction_alignment;
    /* Shorter matches on x86-64 would be the tails of other instructions. */
    size_t least_size = code->machine->word_size == 8 ? 3 : 2;
    for (uint64_t back = stride; back <= PROLOGUE_REACH; back += stride) {
        struct instruction instruction;
        if (decode_at(code, address - back, &instruction) &&
            instruction.kind == INSTRUCTION_FP_FROM_SP && instruction.size >= least_size &&
            (!instruction.distance || machine_has_link(code->machine)))
            return true;
    }
    return false;
}

/* An address in terms of the registers at the start of the search. */
struct place {
    uint8_t base; /* sp or fp; NO_REGISTER for none */
    int32_t offset;
};

/* One way through a function. The frame pointer and the link register are the two it follows. */
enum { TRACKED_FP, TRACKED_LINK, TRACKED_COUNT };

struct path {
    uint64_t address;
    struct place sp, fp;
    struct place loaded_from[TRACKED_COUNT];
    struct place stored_at[TRACKED_COUNT]; /* where the path itself saved the first value */
    bool has_called, has_lost_link, has_pushed;
    bool is_lost; /* it loaded one of them from an unknown place */
};

/* Visits each instruction that can run after a given one, without entering calls. */
struct search {
    const struct code *code;
    struct path path; /* as it is before `instruction` */
    struct instruction instruction;
    size_t steps, fork_count, target_count;
    struct path forks[FORK_LIMIT];
    uint64_t targets[TARGET_LIMIT];
};

static const struct place NOWHERE = {.base = NO_REGISTER};

static void search_begin(struct search *search, const struct code *code, uint64_t address)
{
    search->code = code;
    search->instruction = (struct instruction){.kind = INSTRUCTION_TRAP};
    search->steps = search->target_count = 0;
    search->fork_count = 1;
    search->path = search->forks[0] = (struct path){.address = address,
                                                    .sp = {code->machine->sp},
                                                    .fp = {code->machine->fp},
                                                    .loaded_from = {NOWHERE, NOWHERE},
                                                    .stored_at = {NOWHERE, NOWHERE}};
}

static void search_fork(struct search *search, uint64_t target)
{
    for (size_t i = 0; i < search->target_count; i++)
        if (search->targets[i] == target)
            return;
    if (search->target_count == TARGET_LIMIT || search->fork_count == FORK_LIMIT)
        return;
    search->targets[search->target_count++] = target;
    search->forks[search->fork_count] = search->path;
    search->forks[search->fork_count++].address = target;
}

static struct place place_plus(struct place place, int64_t distance)
{
    int64_t offset = place.offset + distance;
    if (place.base == NO_REGISTER || offset < -FRAME_SIZE_LIMIT || offset > FRAME_SIZE_LIMIT)
        return NOWHERE;
    return (struct place){place.base, (int32_t)offset};
}

static void move_registers(struct path *path, const struct machine *machine,
                           const struct instruction *instruction, struct place slot)
{
    for (size_t i = 0; i < instruction->moved_count; i++) {
        uint8_t moved = instruction->moved[i];
        if (moved != machine->fp && moved != machine->link)
            continue;
        size_t which = moved == machine->fp ? TRACKED_FP : TRACKED_LINK;
        struct place place = place_plus(slot, (int64_t)i * machine->word_size);
        struct place *stored = &path->stored_at[which];
        if (instruction->kind == INSTRUCTION_SAVE) {
            if (stored->base == NO_REGISTER && !path->has_called)
                *stored = place;
            continue;
        }
        if (place.base == NO_REGISTER) {
            path->is_lost = true;
            continue;
        }
        bool is_own = stored->base == place.base && stored->offset == place.offset;
        path->loaded_from[which] = is_own ? NOWHERE : place;
        if (which == TRACKED_FP)
            path->fp = is_own ? (struct place){machine->fp} : NOWHERE;
        else
            path->has_lost_link = false;
    }
}

/* Moves the path past the instruction. False if it ends there. */
static bool search_execute(struct search *search)
{
    const struct instruction *instruction = &search->instruction;
    const struct machine *machine = search->code->machine;
    struct path *path = &search->path;

    if (instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH)
        search_fork(search, path->address + (uint64_t)instruction->distance);
    if (instruction->kind == INSTRUCTION_TRAP || leaves_straight_run(instruction))
        return false;

    if (is_call(instruction)) {
        path->has_called = path->has_lost_link = true;
        /* i386 code finds its own address by calling the next instruction. */
        if (instruction->kind == INSTRUCTION_CALL && instruction->distance == instruction->size &&
            machine->word_size == 4)
            path->sp = place_plus(path->sp, -machine->word_size);
    } else if (instruction->kind == INSTRUCTION_LOSE_SP) {
        path->sp = NOWHERE;
    } else if (instruction->kind == INSTRUCTION_FP_FROM_SP) {
        path->fp = place_plus(path->sp, instruction->distance);
    } else if (instruction->kind == INSTRUCTION_SP_FROM_FP) {
        path->sp = place_plus(path->fp, instruction->distance);
        move_registers(path, machine, instruction, path->sp);
    } else {
        move_registers(path, machine, instruction, place_plus(path->sp, instruction->distance));
    }
    path->sp = place_plus(path->sp, instruction->sp_change);
    path->has_pushed |= path->sp.offset < 0;
    path->address += instruction->size;
    return true;
}

static bool search_next(struct search *search)
{
    bool goes_on = search_execute(search);
    while (search->steps++ < STEP_LIMIT) {
        if (goes_on && decode_at(search->code, search->path.address, &search->instruction))
            return true;
        if (!search->fork_count)
            break;
        search->path = search->forks[--search->fork_count];
        goes_on = true;
    }
    return false;
}

static bool follows_call_to_leaf(const struct code *code, uint64_t return_address)
{
    struct instruction call;
    if (!decode_before(code, return_address, INSTRUCTION_CALL, &call))
        return false;
    struct search search;
    search_begin(&search, code, return_address - call.size + (uint64_t)call.distance);
    while (search_next(&search))
        if (search.instruction.kind == INSTRUCTION_RETURN && !search.path.has_called)
            return true;
    return false;
}

/* The frame's size if the path leaves the function here; negative if that makes no sense. */
static int64_t frame_size_at_exit(const struct search *search, uint64_t start, bool is_return)
{
    const struct machine *machine = search->code->machine;
    const struct path *path = &search->path;
    int64_t pushed = machine_has_link(machine) ? 0 : machine->word_size;
    int64_t size = path->sp.offset + pushed;

    if (path->sp.offset < 0)
        return -1;
    if (machine_has_link(machine)) {
        bool reloads_link = path->loaded_from[TRACKED_LINK].base != NO_REGISTER;
        return path->has_lost_link || (is_return && !reloads_link) ? -1 : size;
    }
    /*
     * After a call that never returns, the path runs on into the next function and finds a return
     * with nothing to undo. A caller truly has no frame only if the compiler knew its callees.
     */
    if (is_return && path->sp.base == machine->sp && !path->sp.offset &&
        (path->has_pushed || !follows_call_to_leaf(search->code, start)))
        return -1;
    return size;
}

static void rule_from_path(const struct path *path, const struct machine *machine, int64_t size,
                           struct rule *rule)
{
    struct place fp = path->loaded_from[TRACKED_FP], link = path->loaded_from[TRACKED_LINK];
    rule->kind = RULE_SCANNED;
    rule->cfa = recovery_value(path->sp.base, size);
    if (!machine_has_link(machine))
        rule->return_address = recovery_stored(BASE_CFA, -machine->word_size);
    else if (link.base == NO_REGISTER)
        rule->return_address = recovery_value(machine->link, 0);
    else
        rule->return_address = link.base == path->sp.base
                                   ? recovery_stored(BASE_CFA, link.offset - size)
                                   : recovery_stored(link.base, link.offset);
    if (fp.base != NO_REGISTER)
        rule_save(rule, machine->fp,
                  fp.base == path->sp.base ? recovery_stored(BASE_CFA, fp.offset - size)
                                           : recovery_stored(fp.base, fp.offset));
    rule_detect_frame_record(rule, machine);
}

static bool search_is_at_exit(const struct search *search)
{
    switch (search->instruction.kind) {
    case INSTRUCTION_RETURN:
    case INSTRUCTION_JUMP_IMPORTED:
        return true;
    case INSTRUCTION_JUMP_INDIRECT: /* a tail call, if it comes after an epilogue */
        return search->path.loaded_from[TRACKED_FP].base != NO_REGISTER &&
               search->path.sp.offset > search->path.loaded_from[TRACKED_FP].offset;
    default:
        return false;
    }
}

/*
 * In a lazy PLT the stubs push a number, and the first entry pushes again and jumps to the loader,
 * which drops both words.
 */
static bool drop_lazy_binding_words(struct search *search)
{
    const struct machine *machine = search->code->machine;
    struct place *sp = &search->path.sp;
    if (search->instruction.kind != INSTRUCTION_JUMP_IMPORTED || machine_has_link(machine) ||
        sp->offset >= 0 || search->steps > 5)
        return false;
    *sp = place_plus(*sp, 2 * machine->word_size);
    return true;
}

bool code_scan_rule(const struct code *code, uint64_t address, bool is_return, struct rule *rule)
{
    struct search search;
    struct path best = {0};
    int64_t best_size = -1;
    bool is_realigned = false;
    for (search_begin(&search, code, address); search_next(&search);) {
        if (!search_is_at_exit(&search) || search.path.is_lost)
            continue;
        if (search.path.sp.base == NO_REGISTER) {
            is_realigned |= search.path.loaded_from[TRACKED_FP].base == code->machine->fp;
            continue;
        }
        bool is_stub = !is_return && drop_lazy_binding_words(&search);
        int64_t size = frame_size_at_exit(&search, address, is_return);
        if (size <= best_size)
            continue;
        best = search.path;
        best_size = size;
        /* Only a path through a call can have strayed from the function. */
        if (is_stub || !best.has_called || best.sp.offset > 0)
            break;
    }
    if (best_size >= 0) {
        rule_from_path(&best, code->machine, best_size, rule);
    } else if (is_realigned) {
        rule_use_frame_pointer(rule, code->machine);
        rule->loses_sp = true;
    }
    return rule->kind != RULE_NONE;
}

/* Both of glibc's starters end in a tight loop around the exit system call. */
bool code_is_glibc_thread_start(const struct code *code, uint64_t return_address)
{
    enum { LOOP_SIZE_LIMIT = 24 };
    if (!ends_at(code, return_address, INSTRUCTION_CALL_INDIRECT))
        return false;
    struct search search;
    enum instruction_kind previous = INSTRUCTION_PLAIN;
    for (search_begin(&search, code, return_address); search_next(&search);) {
        const struct instruction *instruction = &search.instruction;
        bool enters_kernel =
            previous == INSTRUCTION_SYSTEM_CALL ||
            (previous == INSTRUCTION_CALL_INDIRECT && code->machine->word_size == 4);
        if (enters_kernel && instruction->kind == INSTRUCTION_JUMP && instruction->distance < 0 &&
            instruction->distance >= -LOOP_SIZE_LIMIT)
            return true;
        previous = instruction->kind;
    }
    return false;
}

/* Both of musl's hand the result of an indirect call straight to exit() or pthread_exit(). */
bool code_is_musl_thread_start(const struct code *code, uint64_t return_address)
{
    enum { MOVE_SIZE_LIMIT = 4 };
    struct instruction next;
    if (!ends_at(code, return_address, INSTRUCTION_CALL_INDIRECT) ||
        !decode_at(code, return_address, &next))
        return false;
    if (next.kind == INSTRUCTION_CALL)
        return machine_has_link(code->machine); /* the result is in place already */
    return next.size <= MOVE_SIZE_LIMIT && !leaves_straight_run(&next) &&
           decode_at(code, return_address + next.size, &next) && next.kind == INSTRUCTION_CALL;
}
