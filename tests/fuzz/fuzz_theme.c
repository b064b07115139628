/* A theme file, and fitting it to terminals. */
#include "fuzz.h"

#include "ui/theme/colours.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_file file = fuzz_file_open(fuzz_text(""), cursor_over(data, size));
    struct theme theme;
    struct error error = {0};
    require(theme_load(file.path, &theme, &error) || error.text[0]);
    for (int count = 256; count >= 8; count /= 32) {
        colours_fit(&theme, count);
        for (size_t role = 0; role < ROLE_COUNT; role++)
            require(theme.styles[role].foreground < count && theme.styles[role].background < count);
    }
    fuzz_file_close(&file);
    return 0;
}
