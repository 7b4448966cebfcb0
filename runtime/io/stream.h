/* Bytes that are read in order and whose number is known: the rest of a file, or a member of an archive. */
#pragma once

#include "io/file.h"
#include "tide/tensor.h"

typedef struct tide_stream {
    /* Reads the next `count` bytes, which are there. */
    tide_status (*read)(void *out, struct tide_stream *stream, int64_t count);
    void *source;
    int64_t position, size;
} tide_stream;

/* Borrows `input`. */
tide_stream tide_stream_of_file(const tide_input *input, int64_t offset);

/* Reads all `count` bytes, or fails. */
tide_status tide_stream_read(void *out, tide_stream *stream, int64_t count);

/* The same into new memory, with a zero after them; release it with free(). */
tide_status tide_stream_read_text(char **out, tide_stream *stream, int64_t count);

/* Elements that lie back to back in a stream, and where they are to go. */
typedef struct tide_block {
    tide_dtype dtype;
    tide_shape shape;
    bool is_big_endian;
    tide_device device;
} tide_block;

/* Reads straight into a row-major tensor, which is allocated only if the stream is long enough. */
tide_status tide_stream_read_tensor(tide_tensor **out, tide_stream *stream, const tide_block *block);
