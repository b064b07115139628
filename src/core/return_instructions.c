#include "core/return_instructions.h"

#include "unwind/code.h"

void return_instructions_find(const struct binary *binary, const struct symbol *function,
                              offset_list *offsets)
{
    struct code code = {machine_of(binary_arch(binary)), binary};
    struct instruction instruction;
    uint64_t done = 0, offset;
    offsets->count = 0;
    while (code.machine && done < function->size &&
           code_decode(&code, function->address + done, &instruction)) {
        if (instruction.kind == INSTRUCTION_RETURN &&
            binary_address_to_offset(binary, function->address + done, &offset))
            vec_push(offsets, offset);
        done += instruction.size;
    }
    /* A probe inside an instruction would break the program, so the decoding has to come out even.
     */
    if (done != function->size)
        offsets->count = 0;
}
