/* Folded stacks or `perf script` text as a source. */
#pragma once

#include "core/source.h"
#include "formats/byte_stream.h"

/* Takes over the stream, even on failure. Fails if the text is neither. */
struct source *text_source_open(struct byte_stream *stream, struct error *error);
