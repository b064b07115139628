#include "formats/text/line_reader.h"

#include "base/text.h"

enum { READ_SIZE = 256 << 10, REPLACEMENT_CHARACTER = 0xfffd };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static enum text_encoding guess_encoding(const uint8_t *bytes, size_t size)
{
    if (size < 2)
        return ENCODING_UTF8;
    if (bytes[0] == 0xff && bytes[1] == 0xfe)
        return ENCODING_UTF16_LITTLE;
    if (bytes[0] == 0xfe && bytes[1] == 0xff)
        return ENCODING_UTF16_BIG;
    if (size >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
        return ENCODING_UTF16_LITTLE;
    if (size >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3])
        return ENCODING_UTF16_BIG;
    return ENCODING_UTF8;
}

void line_reader_init(struct line_reader *reader, struct byte_stream *stream)
{
    size_t size;
    const uint8_t *bytes = byte_stream_peek(stream, 4, &size);
    *reader = (struct line_reader){.stream = stream, .encoding = guess_encoding(bytes, size)};
}

void line_reader_free(struct line_reader *reader)
{
    buffer_free(&reader->undecoded);
    buffer_free(&reader->text);
    buffer_free(&reader->line);
}

static void append_utf8(struct buffer *out, uint32_t code_point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int trailing = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_append_char(out, (char)(leads[trailing] | code_point >> 6 * trailing));
    while (trailing--)
        buffer_append_char(out, (char)(0x80 | (code_point >> 6 * trailing & 0x3f)));
}

static uint32_t utf16_unit(const struct line_reader *reader, size_t offset)
{
    const uint8_t *bytes = (const uint8_t *)reader->undecoded.data + offset;
    bool is_big = reader->encoding == ENCODING_UTF16_BIG;
    return (uint32_t)bytes[!is_big] << 8 | bytes[is_big];
}

static void drop_start(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_truncate(buffer, buffer->size - size);
}

static void decode_utf16(struct line_reader *reader)
{
    size_t offset = 0;
    for (; offset + 2 <= reader->undecoded.size; offset += 2) {
        uint32_t unit = utf16_unit(reader, offset);
        bool starts_pair = (unit & 0xfc00) == 0xd800;
        if (starts_pair && offset + 4 > reader->undecoded.size)
            break;
        if (starts_pair && (utf16_unit(reader, offset + 2) & 0xfc00) == 0xdc00) {
            offset += 2;
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (utf16_unit(reader, offset) & 0x3ff));
        } else if ((unit & 0xf800) == 0xd800) {
            unit = REPLACEMENT_CHARACTER;
        }
        append_utf8(&reader->text, unit);
    }
    drop_start(&reader->undecoded, offset);
}

/* Any run of CRs, with the LF that may follow it, becomes one LF. */
static void unify_line_ends(struct line_reader *reader, size_t start)
{
    struct buffer *text = &reader->text;
    if (start == text->size ||
        (!reader->follows_cr && !memchr(text->data + start, '\r', text->size - start)))
        return;
    size_t kept = start;
    for (size_t i = start; i < text->size; i++) {
        char byte = text->data[i];
        if (byte != '\r' && byte != '\n')
            text->data[kept++] = byte;
        else if (!reader->follows_cr)
            text->data[kept++] = '\n';
        reader->follows_cr = byte == '\r';
    }
    buffer_truncate(text, kept);
}

bool line_reader_fill(struct line_reader *reader, struct error *error)
{
    if (reader->searched > LINE_LENGTH_LIMIT) {
        reader->is_overlong = true;
        reader->position += reader->searched;
        reader->searched = 0;
    }
    if (reader->was_rewound) {
        drop_start(&reader->text, reader->position);
        reader->position = 0;
    }

    size_t start = reader->text.size;
    struct buffer *raw = reader->encoding == ENCODING_UTF8 ? &reader->text : &reader->undecoded;
    size_t raw_start = raw->size;
    ssize_t got = byte_stream_read(reader->stream, buffer_extend(raw, READ_SIZE), READ_SIZE, error);
    buffer_truncate(raw, raw_start + (got > 0 ? (size_t)got : 0));
    decode_utf16(reader);
    unify_line_ends(reader, start);
    /* After a failure the last line is cut off, and its count could pass for a smaller one. */
    reader->has_ended = got == 0;
    return got >= 0;
}

static void take_line(struct line_reader *reader, const char *start, size_t length,
                      struct line *line)
{
    *line = (struct line){.number = ++reader->number};
    if (reader->is_overlong || length > LINE_LENGTH_LIMIT)
        line->defect = "is longer than 16 MiB";
    else if (memchr(start, '\0', length))
        line->defect = "is not text";
    reader->is_overlong = false;
    if (text_starts_with(start, BYTE_ORDER_MARK)) {
        start += strlen(BYTE_ORDER_MARK);
        length -= strlen(BYTE_ORDER_MARK);
    }
    while (length && (start[length - 1] == ' ' || start[length - 1] == '\t'))
        length--;
    line->length = line->defect ? 0 : length;
    buffer_truncate(&reader->line, 0);
    line->text = memcpy(buffer_extend(&reader->line, line->length), start, line->length);
}

bool line_reader_next(struct line_reader *reader, struct line *line)
{
    const char *start = buffer_text(&reader->text) + reader->position;
    size_t left = reader->text.size - reader->position;
    const char *end = memchr(start + reader->searched, '\n', left - reader->searched);
    if (!end && !(reader->has_ended && (left || reader->is_overlong))) {
        reader->searched = left;
        return false;
    }
    size_t length = end ? (size_t)(end - start) : left;
    reader->position += length + (end != NULL);
    reader->searched = 0;
    take_line(reader, start, length, line);
    line->is_unterminated = !end;
    return true;
}

void line_reader_rewind(struct line_reader *reader)
{
    reader->position = reader->searched = 0;
    reader->number = 0;
    reader->was_rewound = true;
}
