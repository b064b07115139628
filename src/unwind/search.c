#include "unwind/search.h"

enum { STEP_LIMIT = 8192, FRAME_SIZE_LIMIT = 1 << 24 };

static const struct place NOWHERE = {.base = NO_REGISTER};

void search_begin(struct search *search, const struct code *code, uint64_t address)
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
    if (search->target_count == SEARCH_TARGET_LIMIT || search->fork_count == SEARCH_FORK_LIMIT)
        return;
    search->targets[search->target_count++] = target;
    search->forks[search->fork_count] = search->path;
    search->forks[search->fork_count++].address = target;
}

struct place place_plus(struct place place, int64_t distance)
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
    if (instruction->kind == INSTRUCTION_TRAP || instruction_leaves(instruction))
        return false;

    if (instruction_is_call(instruction)) {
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
        /* Code that saves every register reloads its own frame pointer among them. */
        bool was_reloaded = path->fp.base == NO_REGISTER && !search->code->binary;
        path->sp = place_plus(was_reloaded ? (struct place){machine->fp} : path->fp,
                              instruction->distance);
        move_registers(path, machine, instruction, path->sp);
    } else {
        move_registers(path, machine, instruction, place_plus(path->sp, instruction->distance));
    }
    path->sp = place_plus(path->sp, instruction->sp_change);
    path->has_pushed |= path->sp.offset < 0;
    path->address += instruction->size;
    return true;
}

bool search_next(struct search *search)
{
    bool goes_on = search_execute(search);
    while (search->steps++ < STEP_LIMIT) {
        if (goes_on && code_decode(search->code, search->path.address, &search->instruction))
            return true;
        if (!search->fork_count)
            break;
        search->path = search->forks[--search->fork_count];
        goes_on = true;
    }
    return false;
}
