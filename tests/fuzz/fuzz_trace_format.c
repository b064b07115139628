/* A tracepoint's format file, then a NUL and the raw data of one event. */
#include "fuzz.h"

#include "base/alloc.h"
#include "core/trace_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor raw = cursor_over(data, size);
    const char *text = cursor_string(&raw);
    struct trace_format *format = text ? trace_format_parse(text) : NULL;
    if (!format)
        return 0;
    struct buffer out = {0};
    trace_format_print(format, raw.next, raw.left, &out);
    for (size_t field = 0; field < trace_format_field_count(format); field++)
        trace_format_print_field(format, field, raw.next, raw.left, &out);
    fuzz_require_printable(out.data, out.size);
    buffer_free(&out);
    trace_format_free(format);
    return 0;
}
