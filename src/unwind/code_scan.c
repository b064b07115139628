#include "unwind/code_scan.h"

static bool follows_call_to_leaf(const struct code *code, uint64_t return_address)
{
    struct instruction call;
    if (!code_decode_before(code, return_address, INSTRUCTION_CALL, &call))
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

void code_scan_rule_at_exit(const struct path *path, const struct machine *machine,
                            struct rule *rule)
{
    int64_t pushed = machine_has_link(machine) ? 0 : machine->word_size;
    rule_from_path(path, machine, path->sp.offset + pushed, rule);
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

bool code_scan_frame_pointer(const struct code *code, uint64_t start, uint64_t address,
                             uint64_t *distance)
{
    struct search search;
    bool is_found = false;
    for (search_begin(&search, code, start); search_next(&search);) {
        const struct path *path = &search.path;
        if (search.instruction.kind == INSTRUCTION_LOSE_SP)
            return false;
        if (path->address != address)
            continue;
        int64_t here = (int64_t)path->fp.offset - path->sp.offset;
        if (path->sp.base != code->machine->sp || path->fp.base != code->machine->sp || here < 0 ||
            (is_found && (uint64_t)here != *distance))
            return false;
        *distance = (uint64_t)here;
        is_found = true;
    }
    return is_found;
}

/* Both of glibc's starters end in a tight loop around the exit system call. */
bool code_is_glibc_thread_start(const struct code *code, uint64_t return_address)
{
    enum { LOOP_SIZE_LIMIT = 24 };
    if (!code_ends_with(code, return_address, INSTRUCTION_CALL_INDIRECT))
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
