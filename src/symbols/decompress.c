#include "symbols/decompress.h"

#ifdef HAVE_LZMA
#include <lzma.h>

bool decompress_xz(struct cursor input, size_t limit, struct buffer *out)
{
    enum { STEP = 256 * 1024 };
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, limit, 0);
    stream.next_in = input.next;
    stream.avail_in = input.left;
    while (result == LZMA_OK && out->size < limit) {
        stream.next_out = buffer_extend(out, STEP);
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        buffer_truncate(out, out->size - stream.avail_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}
#else
bool decompress_xz(struct cursor input, size_t limit, struct buffer *out)
{
    return false;
}
#endif

#ifdef HAVE_ZSTD
#include <zstd.h>

bool decompress_zstd(struct cursor input, void *out, size_t size)
{
    return ZSTD_decompress(out, size, input.next, input.left) == size;
}
#else
bool decompress_zstd(struct cursor input, void *out, size_t size)
{
    return false;
}
#endif

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>

bool decompress_zlib(struct cursor input, void *out, size_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool is_done = state && libdeflate_zlib_decompress(state, input.next, input.left, out, size,
                                                       NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return is_done;
}
#else
bool decompress_zlib(struct cursor input, void *out, size_t size)
{
    return false;
}
#endif
