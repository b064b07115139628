/*
 * The bounds-checked reader for untrusted bytes, in this machine's byte order. A read past the end
 * gives zero or NULL and sets `failed` for good, so a parser can check once at its end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.next = bytes, .left = size};
}

static inline const void *cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->left = 0;
    return NULL;
}

/* The result may be unaligned. */
static inline const void *cursor_bytes(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left)
        return cursor_fail(cursor);
    const uint8_t *bytes = cursor->next;
    if (size) {
        cursor->next += size;
        cursor->left -= size;
    }
    return bytes;
}

static inline const void *cursor_array(struct cursor *cursor, uint64_t count, size_t item_size)
{
    uint64_t size;
    return __builtin_mul_overflow(count, item_size, &size) ? cursor_fail(cursor)
                                                           : cursor_bytes(cursor, size);
}

static inline void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    const void *bytes = cursor_bytes(cursor, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

/* A cursor over the next `size` bytes. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
    const void *bytes = cursor_bytes(cursor, size);
    return cursor->failed ? (struct cursor){.failed = true} : cursor_over(bytes, size);
}

/* Text that ends with a NUL inside the bounds. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->next, 0, cursor->left) : NULL;
    return end ? cursor_bytes(cursor, (size_t)(end - cursor->next) + 1) : cursor_fail(cursor);
}

#define DEFINE_CURSOR_READ(name, type) \
    static inline type name(struct cursor *cursor) \
    { \
        type value; \
        cursor_copy(cursor, &value, sizeof value); \
        return value; \
    }
DEFINE_CURSOR_READ(cursor_u8, uint8_t)
DEFINE_CURSOR_READ(cursor_u16, uint16_t)
DEFINE_CURSOR_READ(cursor_u32, uint32_t)
DEFINE_CURSOR_READ(cursor_u64, uint64_t)
#undef DEFINE_CURSOR_READ

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb128(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* One item of an array from cursor_array(). */
static inline uint64_t load_u64(const void *items, size_t index)
{
    uint64_t value;
    memcpy(&value, (const uint8_t *)items + index * sizeof value, sizeof value);
    return value;
}
