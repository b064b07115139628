#include "core/runtimes/hotspot/scopes.h"

#include "base/number.h"

enum { NO_SCOPE = 0, LOOK_BACK_BYTES = 1024 };

/* In instructions: how far to follow the code, and how long the way out to a trap can be. */
enum { FOLLOW_LIMIT = 400, TRAP_LENGTH_LIMIT = 16 };

struct note {
    int64_t code_offset;
    uint32_t scope;
};

static struct note note_at_index(const struct jvm *jvm, const struct blob *blob, size_t index)
{
    size_t size = jvm_place(jvm, SIZE_OF_PC_DESC);
    const char *pc_desc = blob->pc_descs.data + index * size;
    return (struct note){(int64_t)jvm_member_in(jvm, pc_desc, size, PC_DESC_OFFSET),
                         (uint32_t)jvm_member_in(jvm, pc_desc, size, PC_DESC_SCOPE)};
}

/* The notes are sorted, between two that have no scope. */
static struct note first_note_from(const struct jvm *jvm, const struct blob *blob, uint64_t address)
{
    size_t count = blob->pc_descs.size / jvm_place(jvm, SIZE_OF_PC_DESC), low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (note_at_index(jvm, blob, middle).code_offset < (int64_t)(address - blob->code_start))
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? note_at_index(jvm, blob, low) : (struct note){0};
}

static uint32_t scope_at(const struct jvm *jvm, const struct blob *blob, uint64_t address)
{
    struct note note = first_note_from(jvm, blob, address);
    return note.code_offset == (int64_t)(address - blob->code_start) ? note.scope : NO_SCOPE;
}

bool scopes_exist_at(const struct jvm *jvm, const struct blob *blob, uint64_t address)
{
    return scope_at(jvm, blob, address) != NO_SCOPE;
}

/* A check that fails goes straight to a call, whose note tells where the check stood. */
static uint32_t scope_of_trap(const struct jvm *jvm, const struct blob *blob, uint64_t address)
{
    struct code code = blob_code(jvm, blob);
    struct instruction instruction;
    for (int i = 0; i < TRAP_LENGTH_LIMIT && code_decode(&code, address, &instruction); i++) {
        if (instruction_is_call(&instruction))
            return scope_at(jvm, blob, address + instruction.size);
        if (instruction.kind == INSTRUCTION_JUMP)
            address += (uint64_t)instruction.distance;
        else if (instruction.kind == INSTRUCTION_BRANCH || instruction_leaves(&instruction))
            break;
        else
            address += instruction.size;
    }
    return NO_SCOPE;
}

/* The checks that a compiler hoists out of a loop stand just before it. */
static uint32_t scope_of_last_check(const struct jvm *jvm, const struct blob *blob, uint64_t end)
{
    struct code code = blob_code(jvm, blob);
    struct instruction instruction;
    uint32_t scope = NO_SCOPE;
    for (uint64_t address = MAX(end - LOOK_BACK_BYTES, blob->code_start); address < end;) {
        if (!code_decode(&code, address, &instruction))
            instruction = (struct instruction){.size = jvm->machine->instruction_alignment};
        if (instruction.kind == INSTRUCTION_BRANCH)
            scope = scope_of_trap(jvm, blob, address + (uint64_t)instruction.distance) ?: scope;
        address += instruction.size;
        if (scopes_exist_at(jvm, blob, address))
            scope = NO_SCOPE; /* that check belonged to something else */
    }
    return scope;
}

/* What a walk along the code from some address has met. */
struct way_ahead {
    uint32_t scope;
    uint64_t bare_loop; /* the start of a loop around the address that has no note, or 0 */
};

/* The next note by address is often in an unrelated block, so this follows the code instead. */
static struct way_ahead look_ahead(const struct jvm *jvm, const struct blob *blob, uint64_t start)
{
    struct code code = blob_code(jvm, blob);
    struct instruction instruction;
    struct way_ahead way = {0};
    uint64_t address = start;
    for (int i = 0; !way.scope && i < FOLLOW_LIMIT && code_decode(&code, address, &instruction);
         i++) {
        uint64_t target = address + (uint64_t)instruction.distance;
        if (instruction.kind == INSTRUCTION_JUMP) {
            address = target;
            continue;
        }
        if (instruction_leaves(&instruction))
            break;
        if (instruction.kind == INSTRUCTION_BRANCH && target > address)
            way.scope = scope_of_trap(jvm, blob, target);
        else if (instruction.kind == INSTRUCTION_BRANCH && target <= start && !way.bare_loop)
            way.bare_loop = target;
        address += instruction.size;
        way.scope = way.scope ?: scope_at(jvm, blob, address);
    }
    return way;
}

static uint32_t nearest_scope(const struct jvm *jvm, const struct blob *blob, uint64_t address)
{
    struct way_ahead way = look_ahead(jvm, blob, address);
    return (way.bare_loop ? scope_of_last_check(jvm, blob, way.bare_loop) : NO_SCOPE) ?: way.scope;
}

size_t scopes_find(const struct jvm *jvm, const struct blob *blob, uint64_t address, bool is_return,
                   struct scope scopes[SCOPE_DEPTH_LIMIT])
{
    uint32_t offset = is_return ? scope_at(jvm, blob, address) : NO_SCOPE;
    if (!offset)
        offset = nearest_scope(jvm, blob, address);
    size_t count = 0;
    while (offset) {
        struct cursor stream = cursor_over(blob->scopes.data, blob->scopes.size);
        cursor_bytes(&stream, offset);
        offset = jvm_compressed_number(jvm, &stream);
        uint32_t method_index = jvm_compressed_number(jvm, &stream) - 1;
        int64_t bytecode_index = (int32_t)(jvm_compressed_number(jvm, &stream) - 1);
        if (stream.failed || method_index >= blob->metadata.size / JVM_WORD ||
            count == SCOPE_DEPTH_LIMIT)
            return 0;
        scopes[count++] =
            (struct scope){load_u64(blob->metadata.data, method_index), bytecode_index};
    }
    return count && scopes[count - 1].method == blob->method ? count : 0;
}
