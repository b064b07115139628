#include "unwind/rule_table.h"

#include "base/alloc.h"
#include "base/text.h"
#include "symbols/cfi_ranges.h"
#include "symbols/stubs.h"
#include "unwind/cfi.h"
#include "unwind/code_scan.h"
#include "unwind/go_rule.h"
#include "unwind/rule_pool.h"

#include <gelf.h>

struct rule_table {
    struct u64_map by_offset; /* twice the offset, plus one for a return address */
    struct u64_map scanned;   /* likewise */
    struct u64_map thread_starts, throw_sites;
    struct u64_map frame_pointers; /* the distance plus two, or 1 if it is not known */
    struct cfi_ranges functions;   /* read when first needed */
    struct code code;
    struct cfi *cfi;
    struct go_table go;
    uint64_t entry;
    struct rule_pool pool;
};

struct rule_table *rule_table_new(struct binary *binary)
{
    const struct machine *machine = machine_of(binary_arch(binary));
    if (!machine)
        return NULL;
    struct rule_table *table = xcalloc(1, sizeof *table);
    table->code = (struct code){machine, binary};
    table->cfi = cfi_open(binary, machine);
    table->go = go_table_of(binary);

    Elf *elf = binary_new_elf(binary);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header))
        table->entry = header.e_entry;
    elf_end(elf);
    return table;
}

void rule_table_free(struct rule_table *table)
{
    if (!table)
        return;
    u64_map_free(&table->by_offset);
    u64_map_free(&table->scanned);
    u64_map_free(&table->thread_starts);
    u64_map_free(&table->throw_sites);
    u64_map_free(&table->frame_pointers);
    vec_free(&table->functions.sorted);
    cfi_close(table->cfi);
    rule_pool_free(&table->pool);
    free(table);
}

const struct machine *rule_table_machine(const struct rule_table *table)
{
    return table->code.machine;
}

const struct binary *rule_table_binary(const struct rule_table *table)
{
    return table->code.binary;
}

static void infer_rule(struct rule_table *table, uint64_t address, bool is_return,
                       struct rule *rule)
{
    const struct code *code = &table->code;
    bool is_entry = code_is_entry(code, table->entry, address - is_return);
    if (!is_entry && code_scan_rule(code, address, is_return, rule))
        return;
    if (is_entry || (is_return && code_is_musl_thread_start(code, address)))
        rule->kind = RULE_OUTERMOST;
    else if (code_sets_frame_pointer(code, address))
        rule_use_frame_pointer(rule, code->machine);
}

static void make_rule(struct rule_table *table, uint64_t address, bool is_return, struct rule *rule)
{
    const struct signal_return *layout = code_signal_return(&table->code, address);
    if (layout) {
        rule_use_signal_context(rule, table->code.machine, layout);
        return;
    }
    if (is_return && code_starts_context(&table->code, address)) {
        rule->kind = RULE_OUTERMOST;
        return;
    }
    /* A call can be a function's last instruction, so its return address can be in the next. */
    uint64_t inside = address - is_return;
    if (!cfi_find_rule(table->cfi, inside, rule) &&
        !go_find_rule(&table->go, table->code.machine, inside, rule) &&
        !cfi_find_debug_rule(table->cfi, inside, rule))
        infer_rule(table, address, is_return, rule);
    rule->is_throwing = rule->may_throw && code_is_about_to_leave_stack(&table->code, address);
    rule_detect_plain(rule, table->code.machine);
    rule->follows_call = is_return && code_follows_call(&table->code, address);
}

static bool offset_to_address(const struct rule_table *table, uint64_t offset, bool is_return,
                              uint64_t *address)
{
    if (!binary_offset_to_address(table->code.binary, offset - is_return, address))
        return false;
    *address += is_return;
    return true;
}

__attribute__((noinline)) static const struct rule *add_rule(struct rule_table *table,
                                                             uint64_t offset, bool is_return)
{
    struct rule rule = {0};
    uint64_t address;
    if (offset_to_address(table, offset, is_return, &address))
        make_rule(table, address, is_return, &rule);
    const struct rule *stored = rule_pool_intern(&table->pool, &rule);
    u64_map_put_pointer(&table->by_offset, 2 * offset + is_return, stored);
    return stored;
}

const struct rule *rule_table_find(struct rule_table *table, uint64_t offset, bool is_return)
{
    const struct rule *rule = u64_map_get_pointer(&table->by_offset, 2 * offset + is_return);
    return rule ? rule : add_rule(table, offset, is_return);
}

const struct rule *rule_table_find_scanned(struct rule_table *table, uint64_t offset,
                                           bool is_return)
{
    uint64_t *stored = u64_map_insert(&table->scanned, 2 * offset + is_return), address;
    if (!*stored) {
        struct rule rule = {0};
        if (offset_to_address(table, offset, is_return, &address))
            code_scan_rule(&table->code, address, is_return, &rule);
        *stored = (uintptr_t)rule_pool_intern(&table->pool, &rule);
    }
    return (const struct rule *)(uintptr_t)*stored;
}

bool rule_table_starts_thread(struct rule_table *table, uint64_t offset)
{
    const uint64_t *known = u64_map_find(&table->thread_starts, offset);
    if (known)
        return *known;
    uint64_t address;
    bool starts = offset_to_address(table, offset, true, &address) &&
                  code_is_glibc_thread_start(&table->code, address);
    *u64_map_insert(&table->thread_starts, offset) = starts;
    return starts;
}

bool rule_table_locate_frame_pointer(struct rule_table *table, uint64_t offset, bool is_return,
                                     uint64_t *distance)
{
    if (!table->frame_pointers.count) {
        Elf *elf = binary_new_elf(table->code.binary);
        cfi_ranges_read(&table->functions, elf);
        elf_end(elf);
    }
    uint64_t *stored = u64_map_insert(&table->frame_pointers, 2 * offset + is_return), address;
    struct code_range function;
    if (!*stored)
        *stored = offset_to_address(table, offset, is_return, &address) &&
                          cfi_ranges_find(&table->functions, address - is_return, &function) &&
                          code_scan_frame_pointer(&table->code, function.start, address, distance)
                      ? *distance + 2
                      : 1;
    *distance = *stored - 2;
    return *stored > 1;
}

static bool is_thrower(struct rule_table *table, uint64_t function)
{
    enum { PROLOGUE_SIZE = 64 };
    Elf *elf = binary_new_elf(table->code.binary);
    struct plt_stubs stubs = {0};
    plt_stubs_read(&stubs, table->code.binary, elf);
    struct rule body = {0};
    bool throws = cfi_find_rule(table->cfi, function + PROLOGUE_SIZE, &body) && body.may_throw;
    vec_for_each (stub, &stubs.list)
        if (function - stub->address < stub->size)
            throws = !stub->slot.name || text_starts_with(stub->slot.name, "_Unwind_");
    vec_free(&stubs.list);
    elf_end(elf);
    return throws;
}

bool rule_table_may_call_thrower(struct rule_table *table, uint64_t offset)
{
    const uint64_t *known = u64_map_find(&table->throw_sites, offset);
    if (known)
        return *known;
    uint64_t address;
    struct instruction call;
    bool may = !offset_to_address(table, offset, true, &address) ||
               !code_decode_before(&table->code, address, INSTRUCTION_CALL, &call) ||
               is_thrower(table, address - call.size + (uint64_t)call.distance);
    *u64_map_insert(&table->throw_sites, offset) = may;
    return may;
}
