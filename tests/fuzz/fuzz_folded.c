/* Folded stacks. The comment in front keeps the fuzzer from wandering into other formats. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_profile(fuzz_text("# folded\n"), cursor_over(data, size));
    return 0;
}
