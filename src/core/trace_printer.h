/* Follows a tracepoint's print format with libtraceevent, where that is safe. Not thread-safe. */
#pragma once

#include "base/buffer.h"

struct trace_printer;

/* NULL if the library is not built in, cannot parse the format, or cannot be trusted with it. */
struct trace_printer *trace_printer_new(const char *format_text);
void trace_printer_free(struct trace_printer *printer);

/* Appends printable text, or gives false and appends nothing. */
bool trace_printer_print(struct trace_printer *printer, const void *raw, size_t size,
                         struct buffer *out);
