#include "unwind/machine.h"

#include "base/cursor.h"

#include <linux/perf_event.h>

const struct machine *machine_of(enum arch arch)
{
    switch (arch) {
    case ARCH_X86_64:
        return &machine_x86_64;
    case ARCH_I386:
        return &machine_i386;
    case ARCH_AARCH64:
        return &machine_aarch64;
    default:
        return NULL;
    }
}

const struct machine *machine_of_thread(enum arch arch, uint64_t abi)
{
    if (abi != PERF_SAMPLE_REGS_ABI_32)
        return machine_of(arch);
    return arch == ARCH_X86_64 || arch == ARCH_I386 ? &machine_i386 : NULL;
}

bool machine_load_registers(const struct machine *machine, uint64_t mask, const void *words,
                            struct registers *registers)
{
    uint64_t word_mask = UINT64_MAX >> (64 - 8 * machine->word_size);
    registers->known = 0;
    for (size_t index = 0; mask; index++, mask &= mask - 1) {
        size_t bit = (size_t)__builtin_ctzll(mask);
        if (bit < machine->perf_count && machine->perf_order[bit] != NO_REGISTER)
            registers_set(registers, machine->perf_order[bit], load_u64(words, index) & word_mask);
    }
    return registers_have(registers, REGISTER_PC) && registers_have(registers, machine->sp);
}
