#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "compile/compiler.h"
#include "core/tensor.h"
#include "io/stream.h"

enum { LENGTH_BYTES = sizeof(uint64_t), WIDEST_ELEMENT = 8 };

static const char *const dtype_codes[TIDE_DTYPE_COUNT] = {
    [TIDE_BOOL] = "BOOL",   [TIDE_UINT8] = "U8",    [TIDE_INT8] = "I8",     [TIDE_INT16] = "I16",
    [TIDE_INT32] = "I32",   [TIDE_INT64] = "I64",   [TIDE_FLOAT16] = "F16", [TIDE_BFLOAT16] = "BF16",
    [TIDE_FLOAT32] = "F32", [TIDE_FLOAT64] = "F64",
};

static int64_t bytes_of(const tide_tensor *tensor)
{
    return tensor->numel * (int64_t)tide_dtype_size(tensor->dtype);
}

bool tide_safetensors_has(const tide_safetensors *content, const char *name)
{
    return strcmp(name, TIDE_METADATA_KEY) == 0 || json_object_get(content->places, name);
}

tide_status tide_safetensors_add(tide_safetensors *content, const char *name, tide_tensor *tensor)
{
    size_t count = content->count;
    if ((count & (count - 1)) == 0) { /* the array is full at each power of two */
        tide_tensor **grown = tide_realloc(content->tensors, count ? 2 * count : 1, sizeof(tide_tensor *));
        if (!grown)
            return TIDE_OUT_OF_MEMORY;
        content->tensors = grown;
    }
    if (!content->places)
        content->places = json_object();
    TIDE_TRY(
        tide_json_check(json_object_set_new(content->places, name, json_integer((json_int_t)count)) == 0));
    content->tensors[content->count++] = tide_tensor_retain(tensor);
    return TIDE_OK;
}

void tide_safetensors_release(tide_safetensors *content)
{
    for (size_t i = 0; i < content->count; i++)
        tide_tensor_release(content->tensors[i]);
    free(content->tensors);
    json_decref(content->places);
    json_decref(content->metadata);
    *content = (tide_safetensors){0};
}

/* Reading -------------------------------------------------------------------------------------- */

/* What the header says of one tensor. */
typedef struct extent {
    const char *name;
    tide_shape shape;
    tide_dtype dtype;
    int64_t begin, end;
} extent;

static tide_status read_header(json_t **out, int64_t *data_start, const tide_input *input)
{
    uint64_t length;
    TIDE_TRY(tide_input_read(&length, input, 0, LENGTH_BYTES));
    TIDE_EXPECT(length <= TIDE_MAX_HEADER_BYTES, "the header has %" PRIu64 " bytes, but the limit is %d",
                length, TIDE_MAX_HEADER_BYTES);
    TIDE_EXPECT((int64_t)length <= input->size - LENGTH_BYTES,
                "the file is cut off: the header has %" PRIu64 " bytes, but only " TIDE_I64 " are there",
                length, input->size - LENGTH_BYTES);
    char *text = tide_malloc(length, 1);
    if (!text)
        return TIDE_OUT_OF_MEMORY;
    json_error_t problem;
    tide_status status = tide_input_read(text, input, LENGTH_BYTES, (int64_t)length);
    json_t *header = status == TIDE_OK ? json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem) : NULL;
    free(text);
    TIDE_TRY(status);
    TIDE_EXPECT(header, "the header is not valid JSON at byte %d: %s", LENGTH_BYTES + problem.position,
                problem.text);
    *out = header;
    *data_start = LENGTH_BYTES + (int64_t)length;
    return TIDE_OK;
}

static tide_status take_metadata(tide_safetensors *content, json_t *header)
{
    json_t *metadata = json_object_get(header, TIDE_METADATA_KEY), *value;
    TIDE_EXPECT(!metadata || json_is_null(metadata) || json_is_object(metadata),
                "the metadata is not an object");
    const char *key;
    json_object_foreach (metadata, key, value)
        TIDE_EXPECT(json_is_string(value), "the metadata \"%.200s\" is not a string", key);
    content->metadata = json_is_object(metadata) ? json_incref(metadata) : NULL;
    json_object_del(header, TIDE_METADATA_KEY);
    return TIDE_OK;
}

static tide_status parse_dtype(tide_dtype *out, const char *code)
{
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        if (strcmp(code, dtype_codes[dtype]) == 0) {
            *out = (tide_dtype)dtype;
            return TIDE_OK;
        }
    }
    return TIDE_FAIL(TIDE_UNSUPPORTED, "tide has no dtype for \"%.40s\"", code);
}

static tide_status parse_shape(tide_shape *out, const json_t *sizes)
{
    TIDE_EXPECT(json_is_array(sizes), "the shape is not a list");
    TIDE_EXPECT(json_array_size(sizes) <= TIDE_MAX_DIMS, "it has %zu dims, but the limit is %d",
                json_array_size(sizes), TIDE_MAX_DIMS);
    out->rank = (int)json_array_size(sizes);
    for (int dim = 0; dim < out->rank; dim++) {
        const json_t *size = json_array_get(sizes, (size_t)dim);
        TIDE_EXPECT(json_is_integer(size), "the size of dim %d is not an integer", dim + 1);
        out->dims[dim] = json_integer_value(size);
    }
    return TIDE_OK;
}

static tide_status parse_extent(extent *out, json_t *entry)
{
    const char *code;
    json_t *sizes;
    json_int_t begin, end;
    json_error_t problem;
    TIDE_EXPECT(json_unpack_ex(entry, &problem, 0, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape", &sizes,
                               "data_offsets", &begin, &end) == 0,
                "it needs a dtype, a shape and two data_offsets (%s)", problem.text);
    TIDE_TRY(parse_dtype(&out->dtype, code));
    TIDE_TRY(parse_shape(&out->shape, sizes));
    int64_t numel;
    if (tide_shape_count(&numel, &out->shape) != TIDE_OK)
        return TIDE_BAD_FILE;

    out->begin = begin;
    out->end = end;
    int64_t bytes = numel * (int64_t)tide_dtype_size(out->dtype);
    TIDE_EXPECT(begin >= 0 && end >= begin && end - begin == bytes,
                "%s%s takes " TIDE_I64 " bytes, but its offsets are " TIDE_I64 " and " TIDE_I64,
                tide_dtype_short_name(out->dtype), TIDE_SHOW_SHAPE(&out->shape), bytes, out->begin, out->end);
    return TIDE_OK;
}

static int by_position(const void *left, const void *right)
{
    const extent *a = *(extent *const *)left, *b = *(extent *const *)right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The tensors must cover the data exactly, which also bounds the memory that they take. */
static tide_status check_coverage(extent **extents, size_t count, int64_t data_bytes)
{
    qsort(extents, count, sizeof(extent *), by_position);
    int64_t covered = 0;
    for (size_t i = 0; i < count; covered = extents[i++]->end)
        TIDE_EXPECT(extents[i]->begin == covered,
                    "tensor \"%.200s\" starts at offset " TIDE_I64 ", not " TIDE_I64
                    ": tensors may neither overlap nor leave gaps",
                    extents[i]->name, extents[i]->begin, covered);
    TIDE_EXPECT(covered == data_bytes,
                "%sthe tensors take " TIDE_I64 " bytes, but " TIDE_I64 " follow the header",
                covered > data_bytes ? "the file is cut off: " : "", covered, data_bytes);
    return TIDE_OK;
}

static tide_status blame_tensor(tide_status status, const char *name)
{
    return status == TIDE_OK ? status
                             : TIDE_FAIL(status, "tensor \"%.200s\": %s", name, tide_error_message());
}

static tide_status parse_extents(extent *extents, json_t *header, int64_t data_bytes)
{
    extent **sorted = tide_malloc(json_object_size(header), sizeof(extent *));
    if (!sorted)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = TIDE_OK;
    size_t count = 0;
    for (void *at = json_object_iter(header); at && status == TIDE_OK;
         at = json_object_iter_next(header, at)) {
        extent *next = sorted[count] = &extents[count];
        next->name = json_object_iter_key(at);
        status = blame_tensor(parse_extent(next, json_object_iter_value(at)), next->name);
        count++;
    }
    if (status == TIDE_OK)
        status = check_coverage(sorted, count, data_bytes);
    free(sorted);
    return status;
}

static tide_status read_tensor(tide_safetensors *content, const extent *e, const tide_input *input,
                               int64_t data_start, tide_device device)
{
    tide_stream stream = tide_stream_of_file(input, data_start + e->begin);
    tide_tensor *tensor;
    TIDE_TRY(tide_stream_read_tensor(&tensor, &stream, &(tide_block){e->dtype, e->shape, .device = device}));
    tide_status status = tide_safetensors_add(content, e->name, tensor);
    tide_tensor_release(tensor);
    return status;
}

static tide_status read_content(tide_safetensors *content, json_t *header, const tide_input *input,
                                int64_t data_start, tide_device device)
{
    TIDE_EXPECT(json_is_object(header), "the header is not an object");
    TIDE_TRY(take_metadata(content, header));
    size_t count = json_object_size(header);
    extent *extents = tide_calloc(count, sizeof *extents);
    if (!extents)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = parse_extents(extents, header, input->size - data_start);
    for (size_t i = 0; i < count && status == TIDE_OK; i++)
        status = blame_tensor(read_tensor(content, &extents[i], input, data_start, device), extents[i].name);
    free(extents);
    return status;
}

tide_status tide_safetensors_read(tide_safetensors *content, const tide_input *input, tide_device device)
{
    json_t *header;
    int64_t data_start;
    TIDE_TRY(read_header(&header, &data_start, input));
    tide_status status = read_content(content, header, input, data_start, device);
    json_decref(header);
    return status;
}

/* Writing. The data goes from the widest dtypes to the narrowest, which aligns every tensor without
 * gaps; the header keeps the caller's order. ---------------------------------------------------- */

static json_t *describe_tensor(const tide_tensor *tensor, json_int_t begin)
{
    json_t *sizes = json_array();
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        if (json_array_append_new(sizes, json_integer(tensor->shape.dims[dim])) != 0) {
            json_decref(sizes);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_codes[tensor->dtype], "shape", sizes,
                     "data_offsets", begin, begin + bytes_of(tensor));
}

static tide_status describe_content(json_t *header, const tide_safetensors *content)
{
    int64_t next_offset[WIDEST_ELEMENT + 1] = {0}; /* by the size of an element */
    for (size_t i = 0; i < content->count; i++)
        for (size_t narrower = tide_dtype_size(content->tensors[i]->dtype) / 2; narrower > 0; narrower /= 2)
            next_offset[narrower] += bytes_of(content->tensors[i]);

    if (content->metadata)
        TIDE_TRY(tide_json_check(json_object_set(header, TIDE_METADATA_KEY, content->metadata) == 0));
    const char *name;
    json_t *place;
    json_object_foreach (content->places, name, place) {
        const tide_tensor *tensor = content->tensors[json_integer_value(place)];
        int64_t *offset = &next_offset[tide_dtype_size(tensor->dtype)];
        TIDE_TRY(tide_json_check(json_object_set_new(header, name, describe_tensor(tensor, *offset)) == 0));
        *offset += bytes_of(tensor);
    }
    return TIDE_OK;
}

/* json_dumps overlooks a failure to grow its buffer for a key, and goes on to give damaged text. */
char *tide_json_text(const json_t *json)
{
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY;
    size_t length = json_dumpb(json, NULL, 0, flags);
    char *text = length > 0 ? tide_calloc(length + 1, 1) : NULL;
    if (text && json_dumpb(json, text, length, flags) == length)
        return text;
    free(text);
    return NULL;
}

static tide_status write_padded(tide_output *output, const char *text)
{
    size_t length = strlen(text);
    uint64_t padded = (length + WIDEST_ELEMENT - 1) / WIDEST_ELEMENT * WIDEST_ELEMENT;
    TIDE_REQUIRE(padded <= TIDE_MAX_HEADER_BYTES,
                 "cannot write %s: its names and plain data take %zu bytes, but the limit is %d\n"
                 "  hint: tensors do not count towards it",
                 output->path, length, TIDE_MAX_HEADER_BYTES);
    TIDE_TRY(tide_output_write(output, &padded, LENGTH_BYTES));
    TIDE_TRY(tide_output_write(output, text, length));
    return tide_output_write(output, "        ", padded - length);
}

static tide_status write_header(tide_output *output, const tide_safetensors *content)
{
    json_t *header = json_object();
    tide_status status = describe_content(header, content);
    char *text = status == TIDE_OK ? tide_json_text(header) : NULL;
    json_decref(header);
    TIDE_TRY(status);
    TIDE_TRY(tide_json_check(text));
    status = write_padded(output, text);
    free(text);
    return status;
}

static tide_status write_tensor(tide_output *output, tide_tensor *tensor)
{
    TIDE_TRY(tide_storage_await(tensor->storage));
    if (tide_device_equal(tensor->device, TIDE_CPU) && tide_tensor_is_contiguous(tensor, TIDE_ROW_MAJOR))
        return output ? tide_output_write(output, tide_tensor_data(tensor), (size_t)bytes_of(tensor))
                      : TIDE_OK;

    tide_tensor *copy;
    TIDE_TRY(tide_tensor_empty(&copy, &tensor->shape, tensor->dtype, TIDE_CPU));
    tide_status status = tide_tensor_to_host(tide_tensor_data(copy), tensor, tensor->dtype);
    if (status == TIDE_OK)
        status = write_tensor(output, copy);
    tide_tensor_release(copy);
    return status;
}

tide_status tide_safetensors_write(tide_output *output, const tide_safetensors *content)
{
    if (output)
        TIDE_TRY(write_header(output, content));
    for (size_t size = WIDEST_ELEMENT; size > 0; size /= 2)
        for (size_t i = 0; i < content->count; i++)
            if (tide_dtype_size(content->tensors[i]->dtype) == size)
                TIDE_TRY(write_tensor(output, content->tensors[i]));
    return TIDE_OK;
}
