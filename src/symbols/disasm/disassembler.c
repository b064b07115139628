#include "symbols/disasm/backend.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "symbols/disasm/control_flow.h"

#include <string.h>
#include <strings.h>

static const struct backend *const backends[] = {&capstone_backend, &llvm_backend,
                                                 &objdump_backend};

struct slot {
    const struct backend *backend;
    bool was_tried;
    void *state;
    struct error problem;
};

struct disassembler {
    VEC(struct slot) slots;
};

/* perf spells the first two libcapstone and libllvm in places. */
static const struct backend *backend_named(const char *name)
{
    name += strncasecmp(name, "lib", 3) == 0 ? 3 : 0;
    for (size_t i = 0; i < ARRAY_COUNT(backends); i++)
        if (strcasecmp(backends[i]->name, name) == 0)
            return backends[i];
    return NULL;
}

struct disassembler *disassembler_new(const char *order, struct error *error)
{
    struct disassembler *disassembler = xcalloc(1, sizeof *disassembler);
    char *names = xstrdup(order ? order : "capstone,llvm,objdump"), *rest = names;
    const char *name;
    while ((name = strtok_r(rest, ", ", &rest)) && backend_named(name))
        vec_push(&disassembler->slots, (struct slot){backend_named(name)});
    if (name || !disassembler->slots.count) {
        error_format(error, 0, true, "'%s' is not capstone, llvm or objdump", name ? name : "");
        disassembler_free(disassembler);
        disassembler = NULL;
    }
    free(names);
    return disassembler;
}

void disassembler_free(struct disassembler *disassembler)
{
    if (!disassembler)
        return;
    vec_for_each (slot, &disassembler->slots)
        if (slot->state)
            slot->backend->close(slot->state);
    vec_free(&disassembler->slots);
    free(disassembler);
}

static bool list_with(struct slot *slot, const struct machine_code *code, struct listing *listing)
{
    if (!slot->was_tried)
        slot->state = slot->backend->open(&slot->problem);
    slot->was_tried = true;
    listing->backend = slot->backend->name;
    return slot->state && slot->backend->list(slot->state, code, listing, &slot->problem);
}

bool disassembler_list(struct disassembler *disassembler, const struct machine_code *code,
                       struct listing *listing, struct error *error)
{
    listing_free(listing);
    if (code->arch == ARCH_UNKNOWN)
        return error_set(error, "ptop disassembles only x86 and aarch64 code");
    vec_for_each (slot, &disassembler->slots) {
        struct listing attempt = {0};
        if (!list_with(slot, code, &attempt) ||
            (listing->backend && attempt.undecoded >= listing->undecoded)) {
            listing_free(&attempt);
            continue;
        }
        listing_free(listing);
        *listing = attempt;
        if (!listing->undecoded)
            break;
    }
    if (code->arch == ARCH_AARCH64)
        aarch64_find_references(code, listing);
    if (listing->backend)
        return true;
    error_format(error, 0, false, "no disassembler is at hand");
    vec_for_each (slot, &disassembler->slots)
        error_add_hint(error, "%s", slot->problem.text);
    return false;
}

bool disassembler_check(const char *backend, struct error *error)
{
    static const uint8_t zeros[4];
    struct machine_code code = {ARCH_HOST, 0, zeros, sizeof zeros};
    struct slot slot = {backend_named(backend)};
    struct listing listing = {0};
    bool works = slot.backend && list_with(&slot, &code, &listing);
    if (slot.state)
        slot.backend->close(slot.state);
    listing_free(&listing);
    return works || error_set(error, "%s", slot.problem.text);
}

void *backend_left_out(const char *library, struct error *error)
{
    error_format(error, 0, false, "this ptop was built without %s", library);
    return NULL;
}
