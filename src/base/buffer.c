#include "base/buffer.h"

#include "base/alloc.h"
#include "base/vec.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (size > SIZE_MAX / 2)
        out_of_memory();
    if (buffer->size + size >= buffer->capacity)
        buffer->data = vec_grow(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_char(struct buffer *buffer, char byte)
{
    *(char *)buffer_extend(buffer, 1) = byte;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char first_try[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(first_try, sizeof first_try, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    if ((size_t)length < sizeof first_try) {
        buffer_append(buffer, first_try, (size_t)length);
        return;
    }
    va_start(arguments, format);
    vsnprintf(buffer_extend(buffer, (size_t)length), (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
