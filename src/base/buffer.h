/* A growing run of bytes or text, always followed by a NUL. A zeroed buffer is empty. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct buffer {
    char *data;
    size_t size, capacity;
};

/* Adds `size` bytes for the caller to fill. */
void *buffer_extend(struct buffer *buffer, size_t size) __attribute__((returns_nonnull));
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_append_char(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_truncate(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}
