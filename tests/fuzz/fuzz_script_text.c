/* The text of perf script, after enough sound samples to have it taken for that. */
#include "fuzz.h"

#define SAMPLE "app 1 1.0: 1 cycles:\n\t1000 main (/app)\n\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_profile(fuzz_text(size % 2 ? SAMPLE SAMPLE SAMPLE : ""), cursor_over(data, size));
    return 0;
}
