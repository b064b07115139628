#include "symbols/dwarf_scopes.h"

#include "base/alloc.h"
#include "symbols/range_index.h"

#include <dwarf.h>

enum { DEPTH_LIMIT = 512 };

struct function_body {
    Dwarf_Die die;
    uint32_t scope;           /* NO_ID until it is flattened */
    struct range_index calls; /* of scopes, which are numbered after their callers */
};

struct dwarf_scopes {
    Dwarf_Die unit;
    bool has_searched_everywhere;
    VEC(struct function_body) functions;
    struct range_index function_index;
    VEC(struct scope) scopes;
};

/* Says whether to visit the DIE's children too, and may change what is handed down to them. */
typedef bool die_visitor(struct dwarf_scopes *scopes, void *context, Dwarf_Die *die,
                         uint32_t *inherited);

static void walk_children(struct dwarf_scopes *scopes, Dwarf_Die *parent, die_visitor *visit,
                          void *context, uint32_t inherited, unsigned depth)
{
    Dwarf_Die die;
    if (depth > DEPTH_LIMIT || dwarf_child(parent, &die) != 0)
        return;
    do {
        uint32_t handed_down = inherited;
        if (visit(scopes, context, &die, &handed_down))
            walk_children(scopes, &die, visit, context, handed_down, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

/*
 * Nearly all functions lie directly in namespaces. Types and other functions, where gcc puts
 * lambdas, make up most of a unit, so they are searched only once an address is not found.
 */
static bool note_function(struct dwarf_scopes *scopes, void *context, Dwarf_Die *die,
                          uint32_t *is_nested)
{
    int tag = dwarf_tag(die);
    bool is_new = scopes->has_searched_everywhere == (*is_nested != 0);
    if (tag == DW_TAG_subprogram && is_new &&
        (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)) &&
        range_index_add(&scopes->function_index, die, (uint32_t)scopes->functions.count))
        vec_push(&scopes->functions, (struct function_body){.die = *die, .scope = NO_ID});
    if (tag == DW_TAG_namespace || tag == DW_TAG_module)
        return true;
    *is_nested = true;
    return scopes->has_searched_everywhere;
}

static void index_functions(struct dwarf_scopes *scopes)
{
    walk_children(scopes, &scopes->unit, note_function, NULL, false, 0);
    range_index_sort(&scopes->function_index);
}

struct dwarf_scopes *dwarf_scopes_new(const Dwarf_Die *unit)
{
    struct dwarf_scopes *scopes = xcalloc(1, sizeof *scopes);
    scopes->unit = *unit;
    index_functions(scopes);
    return scopes;
}

void dwarf_scopes_free(struct dwarf_scopes *scopes)
{
    if (!scopes)
        return;
    vec_for_each (function, &scopes->functions)
        vec_free(&function->calls.ranges);
    vec_free(&scopes->functions);
    vec_free(&scopes->function_index.ranges);
    vec_free(&scopes->scopes);
    free(scopes);
}

static bool note_call(struct dwarf_scopes *scopes, void *calls, Dwarf_Die *die, uint32_t *caller)
{
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_inlined_subroutine)
        return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
    uint32_t scope = (uint32_t)scopes->scopes.count;
    vec_push(&scopes->scopes, (struct scope){*die, *caller});
    range_index_add(calls, die, scope);
    *caller = scope;
    return true;
}

static void flatten(struct dwarf_scopes *scopes, struct function_body *function)
{
    function->scope = (uint32_t)scopes->scopes.count;
    vec_push(&scopes->scopes, (struct scope){function->die, NO_ID});
    walk_children(scopes, &function->die, note_call, &function->calls, function->scope, 0);
    range_index_sort(&function->calls);
}

struct scope *dwarf_scopes_find(struct dwarf_scopes *scopes, uint64_t address)
{
    uint32_t found = range_index_find(&scopes->function_index, address, false);
    if (found == NO_ID && !scopes->has_searched_everywhere) {
        scopes->has_searched_everywhere = true;
        index_functions(scopes);
        found = range_index_find(&scopes->function_index, address, false);
    }
    if (found == NO_ID)
        return NULL;
    struct function_body *function = &scopes->functions.items[found];
    if (function->scope == NO_ID)
        flatten(scopes, function);
    uint32_t call = range_index_find(&function->calls, address, true);
    return &scopes->scopes.items[call == NO_ID ? function->scope : call];
}

struct scope *dwarf_scopes_caller(struct dwarf_scopes *scopes, const struct scope *scope)
{
    return scope->caller == NO_ID ? NULL : &scopes->scopes.items[scope->caller];
}
