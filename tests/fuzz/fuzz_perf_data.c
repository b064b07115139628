/* perf.data in file and pipe mode, plain or packed, from its bytes to each output. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_profile(fuzz_text(""), cursor_over(data, size));
    return 0;
}
