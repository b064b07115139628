#include "hw/events/generic_events.h"

#include "base/alloc.h"
#include "base/text.h"

#include <linux/perf_event.h>
#include <strings.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct generic_event events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "CPU cycles", "cpu_cycles"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "Instructions retired", "inst_retired"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES),
     "Cache accesses, usually of the last level", "l1d_cache"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "Cache misses, usually of the last level",
     "l1d_cache_refill"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired",
     "br_retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "Mispredicted branches", "br_mis_pred"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "Bus cycles", "bus_cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "Cycles spent waiting for instructions to be fetched or decoded", "stall_frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "Cycles spent waiting for data or execution units", "stall_backend"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "Cycles at a fixed reference frequency"},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "CPU time, by a timer on each CPU"},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), "CPU time, by each thread's own clock"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "Page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for a disk"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Times a thread left its CPU"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS),
     "Times a thread moved to another CPU"},
    {"cgroup-switches", NULL, PERF_TYPE_SOFTWARE, SOFTWARE_CGROUP_SWITCHES,
     "Context switches to a thread of another cgroup"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS),
     "Unaligned accesses that the kernel fixed up"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated"},
    {"dummy", NULL, SOFTWARE(DUMMY), "Counts nothing"},
};

const struct generic_event *generic_event_at(size_t index)
{
    return index < ARRAY_COUNT(events) ? &events[index] : NULL;
}

enum { MAX_SPELLINGS = 6 };
enum { LOADS = 1, STORES = 2, PREFETCHES = 4, ALL_OPERATIONS = LOADS | STORES | PREFETCHES };

struct cache_word {
    const char *spellings[MAX_SPELLINGS]; /* the usual one first */
    const char *description;
    unsigned operations;
};

/* Each table is in the order of the kernel's numbers. */
static const struct cache_word caches[] = {
    {{"L1-dcache", "l1-d", "l1d", "L1-data"}, "the level 1 data cache", ALL_OPERATIONS},
    {{"L1-icache", "l1-i", "l1i", "L1-instruction"},
     "the level 1 instruction cache",
     LOADS | PREFETCHES},
    {{"LLC", "L2"}, "the last-level cache", ALL_OPERATIONS},
    {{"dTLB", "d-tlb", "Data-TLB"}, "the data TLB", ALL_OPERATIONS},
    {{"iTLB", "i-tlb", "Instruction-TLB"}, "the instruction TLB", LOADS},
    {{"branch", "bpu", "btb", "bpc"}, "the branch predictor", LOADS},
    {{"node"}, "the local NUMA node", ALL_OPERATIONS},
};
static const struct cache_word operations[] = {
    {{"load", "loads", "read"}, "Loads"},
    {{"store", "stores", "write"}, "Stores"},
    {{"prefetch", "prefetches", "speculative-read", "speculative-load"}, "Prefetches"},
};
static const struct cache_word results[] = {
    {{"refs", "Reference", "ops", "access"}, "reach"},
    {{"misses", "miss"}, "miss"},
};

/* Takes one word of the table, and the dash after it, off the text. -1 if none starts it. */
static int take_word(const char **text, const struct cache_word *words, size_t count)
{
    for (size_t word = 0; word < count; word++) {
        for (const char *const *spelling = words[word].spellings; *spelling; spelling++) {
            size_t length = strlen(*spelling);
            if (strncasecmp(*text, *spelling, length) != 0)
                continue;
            const char *rest = *text + length;
            if (!*rest || (*rest == '-' && rest[1])) {
                *text = *rest ? rest + 1 : rest;
                return (int)word;
            }
        }
    }
    return -1;
}

static bool find_cache_event(const char *name, struct generic_event *event)
{
    int cache = take_word(&name, caches, ARRAY_COUNT(caches));
    if (cache < 0)
        return false;
    int operation = take_word(&name, operations, ARRAY_COUNT(operations));
    int result = take_word(&name, results, ARRAY_COUNT(results));
    if (*name || (operation < 0 && result < 0))
        return false;
    operation = operation < 0 ? PERF_COUNT_HW_CACHE_OP_READ : operation;
    result = result < 0 ? PERF_COUNT_HW_CACHE_RESULT_ACCESS : result;
    *event = (struct generic_event){.type = PERF_TYPE_HW_CACHE,
                                    .config = (uint64_t)(cache | operation << 8 | result << 16)};
    return caches[cache].operations & (1U << operation);
}

bool generic_event_find(const char *name, struct generic_event *event)
{
    for (size_t i = 0; i < ARRAY_COUNT(events); i++) {
        if (text_equals(name, events[i].name) ||
            (events[i].alias && text_equals(name, events[i].alias))) {
            *event = events[i];
            return true;
        }
    }
    return find_cache_event(name, event);
}

bool cache_event_at(size_t index, struct buffer *name, struct buffer *description)
{
    bool misses = index % 2;
    size_t pairs_before = index / 2;
    for (const struct cache_word *cache = caches; cache < caches + ARRAY_COUNT(caches); cache++) {
        for (size_t operation = 0; operation < ARRAY_COUNT(operations); operation++) {
            if (!(cache->operations & (1U << operation)) || pairs_before--)
                continue;
            buffer_printf(name, "%s-%s%s", cache->spellings[0],
                          operations[operation].spellings[!misses], misses ? "-misses" : "");
            buffer_printf(description, "%s that %s %s", operations[operation].description,
                          results[misses].description, cache->description);
            return true;
        }
    }
    return false;
}
