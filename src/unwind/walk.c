#include "unwind/walk.h"

#include "base/cursor.h"
#include "unwind/expression.h"

static const struct rule NO_RULE = {.kind = RULE_NONE};

void walk_begin(struct walk *walk, const struct machine *machine, struct code_map map,
                const struct registers *registers, const void *stack, size_t stack_size)
{
    uint64_t sp = registers->values[machine->sp];
    walk->machine = machine;
    walk->map = map;
    walk->stack = (struct stack_dump){sp, stack, stack_size, machine->word_size};
    walk->address_mask = machine->address_mask(sp);
    walk->registers = *registers;
    walk->region = (struct code_region){0};
    memset(&walk->frame_pointer_rule, 0, offsetof(struct rule, saved));
    rule_use_frame_pointer(&walk->frame_pointer_rule, machine);
    walk_enter(walk, registers->values[REGISTER_PC], false);
}

static const struct rule *generated_rule(const struct walk *walk)
{
    const struct code_map *map = &walk->map;
    const struct rule *rule =
        map->find_generated_rule ? map->find_generated_rule(map->context, walk) : NULL;
    return rule ? rule : &walk->frame_pointer_rule;
}

void walk_enter(struct walk *walk, uint64_t pc, bool is_return)
{
    struct code_region *region = &walk->region;
    pc &= walk->address_mask;
    if (pc - is_return - region->start >= region->end - region->start) {
        *region = walk->map.find(walk->map.context, pc - is_return);
        if (region->kind == REGION_BINARY && rule_table_machine(region->rules) != walk->machine)
            region->kind = REGION_NO_BINARY;
    }
    registers_set(&walk->registers, REGISTER_PC, pc);
    walk->is_return = is_return;
    if (region->kind == REGION_BINARY)
        walk->rule = rule_table_find(region->rules, walk_offset(walk), is_return);
    else if (region->kind == REGION_GENERATED)
        walk->rule = generated_rule(walk);
    else if (region->kind == REGION_UNSEEN_VDSO)
        walk->rule = &walk->frame_pointer_rule;
    else
        walk->rule = &NO_RULE;
}

bool walk_is_plausible(const struct walk *walk)
{
    if (walk->region.kind != REGION_BINARY)
        return walk->region.kind != REGION_UNMAPPED && !walk->rule->is_impossible;
    return !walk->is_return || walk->rule->follows_call || walk->rule->kind == RULE_SIGNAL ||
           walk->rule->kind == RULE_OUTERMOST;
}

static enum step evaluate(struct walk *walk, const struct expression *expression, uint64_t cfa,
                          uint64_t *value)
{
    /* On x86 the program counter's number follows the general registers. */
    struct expression_input input = {&walk->registers, &walk->stack, cfa,
                                     (uint8_t)__builtin_popcountll(walk->machine->general)};
    enum expression_result result = expression_evaluate(expression, &input, value);
    if (result == EXPRESSION_OUTSIDE_DUMP) {
        walk->unreadable = *value;
        return STEP_OUTSIDE_DUMP;
    }
    return result == EXPRESSION_OK ? STEP_TAKEN : STEP_NO_RULE;
}

static inline enum step recover(struct walk *walk, const struct recovery *recovery, uint64_t cfa,
                                uint64_t *value)
{
    uint64_t result = cfa;
    if (recovery->base == BASE_EXPRESSION) {
        uint64_t computed;
        enum step step = evaluate(walk, recovery->expression, cfa, &computed);
        if (step != STEP_TAKEN)
            return step;
        result = computed;
    } else if (recovery->base != BASE_CFA) {
        if (!registers_have(&walk->registers, recovery->base))
            return STEP_NO_RULE;
        result = walk->registers.values[recovery->base];
    }
    *value = result += (uint64_t)(int64_t)recovery->offset;
    if (!recovery->is_in_memory || stack_dump_read(&walk->stack, result, value))
        return STEP_TAKEN;
    walk->unreadable = result;
    return STEP_OUTSIDE_DUMP;
}

static enum step find_cfa(struct walk *walk, uint64_t *cfa)
{
    const struct rule *rule = walk->rule;
    const struct machine *machine = walk->machine;
    enum step step = recover(walk, &rule->cfa, 0, cfa);
    if (step != STEP_NO_RULE || !rule->has_frame_record || rule->cfa.base != machine->sp ||
        !registers_have(&walk->registers, machine->fp))
        return step;
    /* The step before lost the stack pointer, but the rule says where the frame record lies. */
    *cfa =
        walk->registers.values[machine->fp] - (uint64_t)rule_recovery_of(rule, machine->fp)->offset;
    return STEP_TAKEN;
}

/* A caller lies further up the same stack, which also ends any loop. */
static bool is_progress(const struct walk *walk, uint64_t cfa)
{
    const struct machine *machine = walk->machine;
    if (walk->rule->kind == RULE_SIGNAL || walk->rule->switches_stack)
        return true;
    uint64_t sp = walk->registers.values[machine->sp]; /* a lower bound if it is not known */
    if (walk->rule->kind == RULE_FRAME_POINTER)
        return cfa % machine->word_size == 0 && cfa >= sp + 2 * (uint64_t)machine->word_size;
    return cfa > sp || (cfa == sp && !walk->is_return);
}

static bool is_exact(const struct rule *rule)
{
    return rule->kind == RULE_EXACT || rule->kind == RULE_SIGNAL;
}

/* The values that a step changes. */
struct restored {
    uint64_t known, sp;
    uint64_t values[REGISTER_COUNT]; /* in the order of the rule's `saved` */
};

static void restore_registers(struct walk *walk, uint64_t cfa, struct restored *restored)
{
    const struct machine *machine = walk->machine;
    const struct rule *rule = walk->rule;
    const struct registers *registers = &walk->registers;
    uint64_t known =
        registers->known & (is_exact(rule) ? machine->callee_saved : REGISTER_BIT(machine->fp));

    for (size_t i = 0; i < rule->saved_count; i++) {
        unsigned target = rule->saved[i].target;
        enum step step = recover(walk, &rule->saved[i], cfa, &restored->values[i]);
        if (step == STEP_TAKEN) {
            known |= REGISTER_BIT(target);
            continue;
        }
        restored->values[i] = registers->values[target];
        /* CFI goes on naming a slot after an epilogue has popped it into its register. */
        if (step != STEP_OUTSIDE_DUMP || walk->is_return || walk->unreadable >= walk->stack.start)
            known &= ~REGISTER_BIT(target);
    }
    if (!rule->loses_sp)
        known |= REGISTER_BIT(machine->sp);
    restored->known = known | REGISTER_BIT(REGISTER_PC);
    restored->sp = cfa;
    for (size_t i = 0; i < rule->saved_count; i++)
        if (rule->saved[i].target == machine->sp)
            restored->sp = restored->values[i];
}

static inline void exchange(uint64_t *a, uint64_t *b)
{
    uint64_t first = *a;
    *a = *b;
    *b = first;
}

/* Doing it again undoes it. */
static void exchange_registers(struct walk *walk, const struct rule *rule,
                               struct restored *restored)
{
    struct registers *registers = &walk->registers;
    exchange(&registers->known, &restored->known);
    exchange(&registers->values[walk->machine->sp], &restored->sp);
    for (size_t i = 0; i < rule->saved_count; i++)
        if (rule->saved[i].target != walk->machine->sp)
            exchange(&registers->values[rule->saved[i].target], &restored->values[i]);
}

/* A throw ends by putting the catcher's return address and registers in place of its caller's. */
static bool is_untouched_by_throw(const struct walk *caller)
{
    return caller->region.kind != REGION_BINARY ||
           (caller->rule->cfa.base == caller->machine->sp &&
            rule_table_may_call_thrower(caller->region.rules, walk_offset(caller)));
}

static enum step enter_caller(struct walk *walk, uint64_t cfa, uint64_t return_address)
{
    const struct rule *rule = walk->rule;
    struct restored restored;
    restore_registers(walk, cfa, &restored);

    uint64_t pc = walk_pc(walk);
    bool was_return = walk->is_return;
    /* The registers go first, since a rule for generated code can depend on them. */
    exchange_registers(walk, rule, &restored);
    walk_enter(walk, return_address, rule->kind != RULE_SIGNAL);
    if (walk_is_plausible(walk) && (!rule->is_throwing || is_untouched_by_throw(walk)))
        return STEP_TAKEN;
    enum step step = is_exact(rule) ? STEP_BAD_ADDRESS : STEP_NO_RULE;
    exchange_registers(walk, rule, &restored);
    walk_enter(walk, pc, was_return);
    return step;
}

static enum step step_without_rule(const struct walk *walk)
{
    if (walk->rule->kind == RULE_OUTERMOST)
        return STEP_OUTERMOST;
    if (walk->region.kind == REGION_UNMAPPED)
        return STEP_BAD_ADDRESS;
    return walk->region.kind == REGION_NO_BINARY ? STEP_NO_BINARY : STEP_NO_RULE;
}

static enum step apply_rule(struct walk *walk)
{
    const struct rule *rule = walk->rule;
    uint64_t cfa, return_address;
    enum step step = find_cfa(walk, &cfa);
    if (step != STEP_TAKEN)
        return step;
    if (!is_progress(walk, cfa))
        return STEP_NO_RULE;
    step = recover(walk, &rule->return_address, cfa, &return_address);
    return step == STEP_TAKEN ? enter_caller(walk, cfa, return_address) : step;
}

static bool try_rule(struct walk *walk, const struct rule *rule)
{
    const struct rule *usual = walk->rule;
    walk->rule = rule;
    if (apply_rule(walk) == STEP_TAKEN)
        return true;
    walk->rule = usual;
    return false;
}

static bool try_vdso_frame(struct walk *walk)
{
    const struct machine *machine = walk->machine;
    struct rule rule = {0};
    return machine->recognise_vdso_frame &&
           machine->recognise_vdso_frame(&walk->stack, walk->registers.values[machine->sp],
                                         walk->is_return, &rule) &&
           try_rule(walk, &rule);
}

/* CFI that was written by hand is sometimes wrong. */
static bool try_reading_code(struct walk *walk)
{
    if (walk->rule->kind != RULE_EXACT || walk->rule->is_throwing)
        return false;
    const struct rule *rule =
        rule_table_find_scanned(walk->region.rules, walk_offset(walk), walk->is_return);
    return rule->kind == RULE_SCANNED && try_rule(walk, rule);
}

/* A shortcut for the usual step, to a caller in the same file. It changes nothing if it fails. */
static inline bool take_plain_step(struct walk *walk)
{
    const struct rule *rule = walk->rule;
    const struct code_region *region = &walk->region;
    struct registers *registers = &walk->registers;
    unsigned sp = walk->machine->sp;
    if (!rule->plain_span || !registers_have(registers, rule->cfa.base))
        return false;
    uint64_t cfa = registers->values[rule->cfa.base] + (uint64_t)(int64_t)rule->cfa.offset;
    uint64_t depth = cfa - walk->stack.start;
    if (cfa <= registers->values[sp] || depth > walk->stack.size || depth < rule->plain_span)
        return false;
    const uint8_t *at_cfa = walk->stack.bytes + depth;
    uint64_t pc = load_u64(at_cfa + rule->return_address.offset, 0) & walk->address_mask;
    if (region->kind != REGION_BINARY || pc - 1 - region->start >= region->end - region->start)
        return false;
    const struct rule *next = rule_table_find(region->rules, code_region_offset(region, pc), true);
    if (!next->follows_call)
        return false;

    uint64_t known = registers->known & walk->machine->callee_saved;
    for (const struct recovery *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++) {
        registers->values[saved->target] = load_u64(at_cfa + saved->offset, 0);
        known |= REGISTER_BIT(saved->target);
    }
    registers->known = known | REGISTER_BIT(sp) | REGISTER_BIT(REGISTER_PC);
    registers->values[sp] = cfa;
    registers->values[REGISTER_PC] = pc;
    walk->is_return = true;
    walk->rule = next;
    return true;
}

/* /proc tells only a sleeper's stack pointer and program counter. */
static void recover_frame_pointer(struct walk *walk)
{
    const struct machine *machine = walk->machine;
    struct registers *registers = &walk->registers;
    uint64_t distance;
    if (walk->region.kind == REGION_BINARY && walk->rule->cfa.base == machine->fp &&
        !registers_have(registers, machine->fp) && registers_have(registers, machine->sp) &&
        rule_table_locate_frame_pointer(walk->region.rules, walk_offset(walk), walk->is_return,
                                        &distance))
        registers_set(registers, machine->fp, registers->values[machine->sp] + distance);
}

static __attribute__((noinline)) enum step take_any_step(struct walk *walk)
{
    if (walk->rule->kind == RULE_NONE || walk->rule->kind == RULE_OUTERMOST)
        return step_without_rule(walk);
    if (walk->region.kind == REGION_UNSEEN_VDSO && try_vdso_frame(walk))
        return STEP_TAKEN;
    recover_frame_pointer(walk);
    enum step step = apply_rule(walk);
    return step == STEP_BAD_ADDRESS && try_reading_code(walk) ? STEP_TAKEN : step;
}

enum step walk_step(struct walk *walk)
{
    return take_plain_step(walk) ? STEP_TAKEN : take_any_step(walk);
}
