#include "io/numpy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/tensor.h"

/* The header: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } ------------------------- */

typedef struct header {
    tide_block block;
    bool is_column_major;
} header;

/* Moves past white space, and past `token` if that comes next. */
static bool accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    bool is_there = strncmp(*at, token, strlen(token)) == 0;
    *at += is_there ? strlen(token) : 0;
    return is_there;
}

static tide_status expect(const char **at, const char *token)
{
    TIDE_EXPECT(accept(at, token), "the header should have \"%s\" before \"%.20s\"", token, *at);
    return TIDE_OK;
}

static tide_status parse_string(tide_text *out, const char **at)
{
    TIDE_EXPECT(accept(at, "'") || accept(at, "\""), "the header should have a string before \"%.20s\"", *at);
    const char *end = strchr(*at, (*at)[-1]);
    TIDE_EXPECT(end, "the header has a string that does not end");
    snprintf(out->text, sizeof out->text, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return TIDE_OK;
}

static tide_status parse_descr(header *out, const char **at)
{
    static const char *const codes[TIDE_DTYPE_COUNT] = {
        [TIDE_BOOL] = "b1",    [TIDE_UINT8] = "u1",   [TIDE_INT8] = "i1",
        [TIDE_INT16] = "i2",   [TIDE_INT32] = "i4",   [TIDE_INT64] = "i8",
        [TIDE_FLOAT16] = "f2", [TIDE_FLOAT32] = "f4", [TIDE_FLOAT64] = "f8",
    };
    if (accept(at, "["))
        return TIDE_FAIL(TIDE_UNSUPPORTED, "tide has no dtype for an array with named fields");
    tide_text descr;
    TIDE_TRY(parse_string(&descr, at));
    const char *code = descr.text + (strspn(descr.text, "<>|=") > 0);
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        if (codes[dtype] && strcmp(code, codes[dtype]) == 0) {
            out->block.dtype = (tide_dtype)dtype;
            out->block.is_big_endian = descr.text[0] == '>';
            return TIDE_OK;
        }
    }
    return TIDE_FAIL(TIDE_UNSUPPORTED,
                     "tide has no dtype for NumPy's \"%.40s\"\n"
                     "  it reads bool, uint8, int8 to int64 and float16 to float64",
                     descr.text);
}

static tide_status parse_order(header *out, const char **at)
{
    out->is_column_major = accept(at, "True");
    return out->is_column_major ? TIDE_OK : expect(at, "False");
}

static tide_status parse_shape(header *out, const char **at)
{
    tide_shape *shape = &out->block.shape;
    TIDE_TRY(expect(at, "("));
    for (shape->rank = 0; !accept(at, ")");) {
        TIDE_EXPECT(isdigit((unsigned char)**at), "the header should have a size before \"%.20s\"", *at);
        TIDE_EXPECT(shape->rank < TIDE_MAX_DIMS, "it has more than %d dims, which is the limit",
                    TIDE_MAX_DIMS);
        char *end;
        shape->dims[shape->rank++] = strtoll(*at, &end, 10); /* one that saturates is refused later */
        *at = end;
        accept(at, "L"); /* as Python 2 wrote them */
        if (!accept(at, ","))
            return expect(at, ")");
    }
    return TIDE_OK;
}

static tide_status parse_header(header *out, const char *at)
{
    static const struct {
        const char *key;
        tide_status (*parse)(header *out, const char **at);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    bool is_given[TIDE_COUNT_OF(fields)] = {false};

    TIDE_TRY(expect(&at, "{"));
    for (size_t count = 0; count < TIDE_COUNT_OF(fields); count++) {
        tide_text key;
        TIDE_TRY(parse_string(&key, &at));
        size_t i = 0;
        while (i < TIDE_COUNT_OF(fields) && strcmp(key.text, fields[i].key) != 0)
            i++;
        TIDE_EXPECT(i < TIDE_COUNT_OF(fields) && !is_given[i],
                    "the header's key \"%.40s\" is unknown or repeated", key.text);
        is_given[i] = true;
        TIDE_TRY(expect(&at, ":"));
        TIDE_TRY(fields[i].parse(out, &at));
        accept(&at, ",");
    }
    return expect(&at, "}");
}

static tide_status read_header(header *out, tide_stream *stream)
{
    struct {
        char magic[6];
        uint8_t major, minor;
    } start;
    TIDE_TRY(tide_stream_read(&start, stream, sizeof start));
    TIDE_EXPECT(memcmp(start.magic, "\x93NUMPY", sizeof start.magic) == 0, "it is not a NumPy array");
    if (start.major < 1 || start.major > 3)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "it has version %d of NumPy's format, but tide reads 1 to 3",
                         start.major);
    uint32_t length = 0;
    TIDE_TRY(tide_stream_read(&length, stream, start.major == 1 ? sizeof(uint16_t) : sizeof length));
    TIDE_EXPECT(length <= TIDE_MAX_HEADER_BYTES, "the header has %" PRIu32 " bytes, but the limit is %d",
                length, TIDE_MAX_HEADER_BYTES);
    char *text;
    TIDE_TRY(tide_stream_read_text(&text, stream, length));
    tide_status status = parse_header(out, text);
    free(text);
    return status;
}

/* Arrays ---------------------------------------------------------------------------------------- */

static void make_column_major(tide_tensor *tensor)
{
    int64_t stride = 1;
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        tensor->strides[dim] = stride;
        stride *= tide_max(tensor->shape.dims[dim], 1);
    }
}

tide_status tide_npy_read(tide_datum *datum, tide_stream *stream, tide_device device)
{
    header array = {.block.device = device};
    TIDE_TRY(read_header(&array, stream));
    tide_tensor *tensor;
    TIDE_TRY(tide_stream_read_tensor(&tensor, stream, &array.block));
    if (array.is_column_major)
        make_column_major(tensor);
    *datum = (tide_datum){TIDE_DATUM_TENSOR, .tensor = tensor};
    TIDE_EXPECT(stream->position == stream->size, TIDE_I64 " more bytes follow the array %s",
                stream->size - stream->position, TIDE_SHOW(tensor));
    return TIDE_OK;
}

typedef struct destination {
    tide_datum *datum;
    tide_device device;
} destination;

static tide_status read_member(void *context, tide_stream *stream)
{
    const destination *to = context;
    return tide_npy_read(to->datum, stream, to->device);
}

tide_status tide_npz_read(tide_datum *datum, const tide_archive *archive, tide_device device)
{
    TIDE_TRY(tide_datum_table(datum, (size_t)archive->count));
    for (int64_t member = 0; member < archive->count; member++) {
        const char *name = tide_archive_name(archive, member), *suffix = strrchr(name, '.');
        TIDE_EXPECT(suffix && strcmp(suffix, ".npy") == 0,
                    "it is a zip archive, but not PyTorch's or NumPy's: it holds \"%.200s\"", name);
        tide_entry *entry = &datum->entries[member];
        TIDE_TRY(tide_datum_string(&entry->key, name, (size_t)(suffix - name)));
        TIDE_TRY(tide_archive_read(archive, member, read_member, &(destination){&entry->value, device}));
    }
    return TIDE_OK;
}
