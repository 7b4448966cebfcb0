#include "io/stream.h"

#include <stdlib.h>

#include "core/tensor.h"

static tide_status read_from_file(void *out, tide_stream *stream, int64_t count)
{
    return tide_input_read(out, stream->source, stream->position, count);
}

tide_stream tide_stream_of_file(const tide_input *input, int64_t offset)
{
    return (tide_stream){read_from_file, (void *)input, offset, input->size};
}

static tide_status require_bytes(const tide_stream *stream, int64_t count)
{
    TIDE_EXPECT(count <= stream->size - stream->position,
                "it is cut off: " TIDE_I64 " bytes should follow offset " TIDE_I64 ", but only " TIDE_I64
                " do",
                count, stream->position, stream->size - stream->position);
    return TIDE_OK;
}

tide_status tide_stream_read(void *out, tide_stream *stream, int64_t count)
{
    TIDE_TRY(require_bytes(stream, count));
    TIDE_TRY(stream->read(out, stream, count));
    stream->position += count;
    return TIDE_OK;
}

tide_status tide_stream_read_text(char **out, tide_stream *stream, int64_t count)
{
    TIDE_TRY(require_bytes(stream, count));
    char *text = tide_malloc((size_t)count + 1, 1);
    if (!text)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = tide_stream_read(text, stream, count);
    if (status != TIDE_OK) {
        free(text);
        return status;
    }
    text[count] = '\0';
    *out = text;
    return TIDE_OK;
}

static void swap_bytes(void *data, int64_t count, size_t size)
{
    for (uint16_t *item = data; size == sizeof *item && count-- > 0; item++)
        *item = __builtin_bswap16(*item);
    for (uint32_t *item = data; size == sizeof *item && count-- > 0; item++)
        *item = __builtin_bswap32(*item);
    for (uint64_t *item = data; size == sizeof *item && count-- > 0; item++)
        *item = __builtin_bswap64(*item);
}

static tide_status fill(tide_tensor *host, tide_stream *stream, bool is_big_endian)
{
    uint8_t *bytes = tide_tensor_data(host);
    size_t size = tide_dtype_size(host->dtype);
    TIDE_TRY(tide_stream_read(bytes, stream, host->numel * (int64_t)size));
    if (is_big_endian)
        swap_bytes(bytes, host->numel, size);
    for (int64_t i = 0; host->dtype == TIDE_BOOL && i < host->numel; i++)
        TIDE_EXPECT(bytes[i] <= 1, "element " TIDE_I64 " is %d, but a bool is 0 or 1", i + 1, bytes[i]);
    return TIDE_OK;
}

tide_status tide_stream_read_tensor(tide_tensor **out, tide_stream *stream, const tide_block *block)
{
    int64_t numel;
    if (tide_shape_count(&numel, &block->shape) != TIDE_OK)
        return TIDE_BAD_FILE;
    TIDE_TRY(require_bytes(stream, numel * (int64_t)tide_dtype_size(block->dtype)));

    tide_tensor *host;
    TIDE_TRY(tide_tensor_empty(&host, &block->shape, block->dtype, TIDE_CPU));
    tide_status status = fill(host, stream, block->is_big_endian);
    if (status == TIDE_OK && tide_device_equal(block->device, TIDE_CPU))
        *out = tide_tensor_retain(host);
    else if (status == TIDE_OK)
        status =
            tide_tensor_from_host(out, tide_tensor_data(host), &block->shape, block->dtype, block->device);
    tide_tensor_release(host);
    return status;
}
