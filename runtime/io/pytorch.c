#include "io/pytorch.h"

#include <stdlib.h>
#include <string.h>

#include "core/half.h"
#include "core/tensor.h"
#include "io/pickle.h"
#include "tide/autograd.h"

/* The classes and functions that a file may name -------------------------------------------------- */

/* One way to call a name. The letters give the kinds of the arguments, and `?` is any. */
typedef struct global {
    const char *name, *parameters;
    tide_status (*call)(tide_object **out, tide_pickle *pickle, tide_object *const *args);
} global;

static const char kind_letters[] = {
    [TIDE_OBJECT_NONE] = 'n',   [TIDE_OBJECT_BOOL] = 'b',   [TIDE_OBJECT_INT] = 'i',
    [TIDE_OBJECT_FLOAT] = 'f',  [TIDE_OBJECT_STRING] = 's', [TIDE_OBJECT_LATIN1] = 'y',
    [TIDE_OBJECT_LIST] = 'l',   [TIDE_OBJECT_DICT] = 'd',   [TIDE_OBJECT_TENSOR] = 't',
    [TIDE_OBJECT_GLOBAL] = 'g', [TIDE_OBJECT_DEVICE] = 'v', [TIDE_OBJECT_NUMPY_DTYPE] = 'e',
};

static bool matches(const tide_objects *args, const char *parameters)
{
    bool is_match = args->count == strlen(parameters);
    for (size_t i = 0; is_match && i < args->count; i++)
        is_match = parameters[i] == '?' || parameters[i] == kind_letters[args->items[i]->kind];
    return is_match;
}

static tide_status read_sizes(tide_shape *out, const tide_objects *sizes)
{
    TIDE_EXPECT(sizes->count <= TIDE_MAX_DIMS, "a tensor has %zu dims, but the limit is %d", sizes->count,
                TIDE_MAX_DIMS);
    out->rank = (int)sizes->count;
    for (int dim = 0; dim < out->rank; dim++) {
        TIDE_EXPECT(sizes->items[dim]->kind == TIDE_OBJECT_INT, "a size or a stride is not an integer");
        out->dims[dim] = sizes->items[dim]->integer;
    }
    return TIDE_OK;
}

/* (storage, offset, sizes, strides, requires_grad, hooks) */
static tide_status rebuild_tensor(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    tide_shape strides;
    tide_geometry geometry = {args[0]->tensor->dtype, .strides = strides.dims, .offset = args[1]->integer};
    TIDE_TRY(read_sizes(&geometry.shape, &args[2]->list));
    TIDE_TRY(read_sizes(&strides, &args[3]->list));
    TIDE_EXPECT(strides.rank == geometry.shape.rank, "a tensor has %d sizes but %d strides",
                geometry.shape.rank, strides.rank);
    tide_tensor *tensor;
    TIDE_TRY(tide_tensor_from_storage(&tensor, args[0]->tensor->storage, &geometry));
    TIDE_TRY(tide_pickle_add(out, pickle, (tide_object){TIDE_OBJECT_TENSOR, .tensor = tensor}));
    return tide_tensor_set_requires_grad(tensor, args[4]->integer);
}

/* The same and a dictionary of flags, which say that the values are to be negated or conjugated. */
static tide_status rebuild_flagged_tensor(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    if (args[6]->list.count > 0)
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "a tensor is a lazily negated view\n  hint: save its resolve_neg()");
    return rebuild_tensor(out, pickle, args);
}

/* (data, requires_grad, hooks), and perhaps attributes, which are dropped. */
static tide_status rebuild_parameter(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    tide_tensor *parameter;
    TIDE_TRY(tide_parameter_new(&parameter, args[0]->tensor, args[1]->integer));
    return tide_pickle_add(out, pickle, (tide_object){TIDE_OBJECT_TENSOR, .tensor = parameter});
}

/* (function, class, its arguments, attributes): a tensor that has attributes, which are dropped. */
static tide_status rebuild_from_type(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    TIDE_EXPECT(matches(&args[2]->list, "tillb?"), "a tensor with attributes is not a plain one");
    return rebuild_tensor(out, pickle, args[2]->list.items);
}

static tide_status new_dict(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    (void)args;
    return tide_pickle_add(out, pickle, (tide_object){.kind = TIDE_OBJECT_DICT});
}

static tide_status new_bytes(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    (void)args;
    return tide_pickle_add(out, pickle, (tide_object){TIDE_OBJECT_STRING, .bytes = ""});
}

static tide_status encode(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    TIDE_EXPECT(tide_object_is(args[1], "latin1"), "bytes are spelled in an encoding other than latin1");
    tide_object bytes = *args[0];
    bytes.kind = TIDE_OBJECT_LATIN1;
    return tide_pickle_add(out, pickle, bytes);
}

static tide_status numbered_device(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    tide_object name = *args[0];
    name.kind = TIDE_OBJECT_DEVICE;
    name.number = args[1]->integer;
    return tide_pickle_add(out, pickle, name);
}

/* For classes that only wrap plain data. */
static tide_status unwrap(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    (void)pickle;
    *out = args[0];
    return TIDE_OK;
}

/* (code, align, copy). A dtype is its code, such as "f4". */
static tide_status numpy_dtype(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    static const char *const codes[] = {"b1", "u1", "u2", "u4", "i1", "i2", "i4", "i8", "f2", "f4", "f8"};
    for (size_t i = 0; i < TIDE_COUNT_OF(codes); i++)
        if (tide_object_is(args[0], codes[i]))
            return tide_pickle_add(out, pickle,
                                   (tide_object){TIDE_OBJECT_NUMPY_DTYPE, .bytes = codes[i], .length = 2});
    return TIDE_FAIL(TIDE_UNSUPPORTED, "it holds a NumPy value of the type \"%.*s\"\n  only numbers are read",
                     (int)tide_min((int64_t)args[0]->length, 40), args[0]->bytes);
}

static tide_object number_from(const char *bytes, char kind, size_t size)
{
    union {
        uint64_t bits;
        uint16_t half;
        float single;
        double real;
    } value = {0};
    memcpy(&value, bytes, size);
    if (kind == 'b')
        return (tide_object){TIDE_OBJECT_BOOL, .integer = value.bits != 0};
    if (kind == 'f') {
        float narrow = size == 2 ? tide_float16_to_float(value.half) : value.single;
        return (tide_object){TIDE_OBJECT_FLOAT, .real = size == 8 ? value.real : (double)narrow};
    }
    uint64_t sign = (uint64_t)(kind == 'i') << (8 * size - 1);
    return (tide_object){TIDE_OBJECT_INT, .integer = (int64_t)((value.bits ^ sign) - sign)};
}

/* (dtype, bytes) */
static tide_status numpy_scalar(tide_object **out, tide_pickle *pickle, tide_object *const *args)
{
    char bytes[2 * sizeof(double) + 1] = "", kind = args[0]->bytes[0];
    size_t size = (size_t)(args[0]->bytes[1] - '0'), length = args[1]->length;
    TIDE_EXPECT(length < sizeof bytes, "a NumPy number has too many bytes");
    memcpy(bytes, args[1]->bytes, length);
    length = args[1]->kind == TIDE_OBJECT_LATIN1 ? tide_decode_latin1(bytes, length) : length;
    TIDE_EXPECT(length == size, "a NumPy number of %zu bytes is given %zu", size, length);
    return tide_pickle_add(out, pickle, number_from(bytes, kind, size));
}

/* Protocol 2 has Python 2's name for builtins. A name without a function can be mentioned but not called. */
static const global globals[] = {
    {"torch._utils._rebuild_tensor_v2", "tillb?", rebuild_tensor},
    {"torch._utils._rebuild_tensor_v2", "tillb?d", rebuild_flagged_tensor},
    {"torch._utils._rebuild_parameter", "tb?", rebuild_parameter},
    {"torch._utils._rebuild_parameter_with_state", "tb??", rebuild_parameter},
    {"torch._tensor._rebuild_from_type_v2", "ggl?", rebuild_from_type},
    {"torch.Tensor", NULL, NULL},
    {"torch.Size", "l", unwrap},
    {"torch.device", "s", unwrap},
    {"torch.device", "si", numbered_device},
    {"collections.OrderedDict", "", new_dict},
    {"collections.Counter", "d", unwrap},
    {"_codecs.encode", "ss", encode},
    {"__builtin__.bytes", "", new_bytes},
    {"__builtin__.bytearray", "", new_bytes},
    {"__builtin__.bytearray", "y", unwrap},
    {"__builtin__.set", "l", unwrap},
    {"builtins.bytearray", "", new_bytes},
    {"builtins.bytearray", "s", unwrap},
    {"builtins.set", "l", unwrap},
    {"numpy.dtype", "sbb", numpy_dtype},
    {"numpy._core.multiarray.scalar", "ey", numpy_scalar},
    {"numpy._core.multiarray.scalar", "es", numpy_scalar},
    {"numpy.core.multiarray.scalar", "ey", numpy_scalar}, /* before NumPy 2 */
    {"numpy.core.multiarray.scalar", "es", numpy_scalar},
    {"torch._utils._rebuild_tensor_v3", NULL, NULL}, /* so that the refusal names the dtype that follows */
    {"torch.storage.UntypedStorage", NULL, NULL},
};

static const char *const storage_classes[TIDE_DTYPE_COUNT] = {
    [TIDE_BOOL] = "torch.BoolStorage",     [TIDE_UINT8] = "torch.ByteStorage",
    [TIDE_INT8] = "torch.CharStorage",     [TIDE_INT16] = "torch.ShortStorage",
    [TIDE_INT32] = "torch.IntStorage",     [TIDE_INT64] = "torch.LongStorage",
    [TIDE_FLOAT16] = "torch.HalfStorage",  [TIDE_BFLOAT16] = "torch.BFloat16Storage",
    [TIDE_FLOAT32] = "torch.FloatStorage", [TIDE_FLOAT64] = "torch.DoubleStorage",
};

/* A GLOBAL's bytes are a static string here, so they do end in a zero. */
static tide_status name_global(tide_object *out, const char *name)
{
    *out = (tide_object){TIDE_OBJECT_GLOBAL, .bytes = name, .length = strlen(name)};
    return TIDE_OK;
}

static tide_status find(tide_object *out, const char *name)
{
    for (const global *g = globals; g < globals + TIDE_COUNT_OF(globals); g++)
        if (strcmp(name, g->name) == 0)
            return name_global(out, g->name);
    bool is_in_torch = strncmp(name, "torch.", strlen("torch.")) == 0;
    for (int dtype = 0; is_in_torch && dtype < TIDE_DTYPE_COUNT; dtype++) {
        if (strcmp(name, storage_classes[dtype]) == 0)
            return name_global(out, storage_classes[dtype]);
        if (strcmp(name + strlen("torch."), tide_dtype_name((tide_dtype)dtype)) == 0)
            return name_global(out, tide_dtype_name((tide_dtype)dtype));
    }
    return TIDE_FAIL(TIDE_UNSUPPORTED,
                     "it needs Python's %s\n  only dense tensors of tide's dtypes and plain data are read%s",
                     name, strstr(name, ".nn.") ? "\n  hint: save a module's state_dict()" : "");
}

static tide_status call(tide_object **out, tide_pickle *pickle, const tide_object *callee,
                        const tide_objects *args)
{
    TIDE_EXPECT(callee->kind == TIDE_OBJECT_GLOBAL, "a value is called as if it were a function");
    for (const global *g = globals; g < globals + TIDE_COUNT_OF(globals); g++)
        if (g->call && strcmp(callee->bytes, g->name) == 0 && matches(args, g->parameters))
            return g->call(out, pickle, args->items);
    return TIDE_FAIL(TIDE_BAD_FILE, "%s is called in a way that tide does not know", callee->bytes);
}

/* A dictionary's attributes, such as a state dict's _metadata, have no place in a table. A NumPy dtype's
 * state is a version, its byte order, and what only compound types use. */
static tide_status build(tide_object *owner, const tide_object *state)
{
    if (owner->kind == TIDE_OBJECT_DICT)
        return TIDE_OK;
    TIDE_EXPECT(owner->kind == TIDE_OBJECT_NUMPY_DTYPE,
                "a state is given to something other than a dictionary");
    TIDE_EXPECT(state->kind == TIDE_OBJECT_LIST && state->list.count > 1, "a NumPy dtype has no byte order");
    if (tide_object_is(state->list.items[1], ">"))
        return TIDE_FAIL(TIDE_UNSUPPORTED, "it holds a big-endian NumPy value");
    return TIDE_OK;
}

/* The archive ----------------------------------------------------------------------------------- */

typedef struct reader {
    const tide_archive *archive;
    bool is_big_endian;
    tide_device device;
    tide_object **storages; /* by member: each is read once, as a vector that its tensors then share */
} reader;

/* The member at a path inside the archive's one folder, or -1. */
static int64_t find_member(const tide_archive *archive, const char *prefix, const char *name, size_t length)
{
    const char *first = archive->count > 0 ? tide_archive_name(archive, 0) : "";
    char path[1024];
    int folder_length = (int)strcspn(first, "/");
    int written = snprintf(path, sizeof path, "%.*s/%s%.*s", folder_length, first, prefix,
                           (int)tide_min((int64_t)length, sizeof path), name);
    return written < (int)sizeof path ? tide_archive_find(archive, path) : -1;
}

typedef struct storage_request {
    tide_block block;
    tide_tensor *vector;
} storage_request;

static tide_status read_elements(void *context, tide_stream *stream)
{
    storage_request *request = context;
    return tide_stream_read_tensor(&request->vector, stream, &request->block);
}

static tide_status read_storage(reader *r, tide_pickle *pickle, int64_t member, tide_dtype dtype,
                                int64_t count)
{
    storage_request request = {.block = {dtype, {1, {count}}, r->is_big_endian, r->device}};
    tide_status status = tide_archive_read(r->archive, member, read_elements, &request);
    if (status != TIDE_OK) {
        tide_tensor_release(request.vector);
        return status;
    }
    return tide_pickle_add(&r->storages[member], pickle,
                           (tide_object){TIDE_OBJECT_TENSOR, .tensor = request.vector});
}

/* The id is ("storage", class, key, device, number of elements). */
static tide_status fetch(tide_object **out, tide_pickle *pickle, const tide_object *id, void *context)
{
    reader *r = context;
    TIDE_EXPECT(id->kind == TIDE_OBJECT_LIST && matches(&id->list, "sgssi") &&
                    tide_object_is(id->list.items[0], "storage"),
                "it refers to something other than a storage");
    const tide_object *class = id->list.items[1], *key = id->list.items[2];
    tide_dtype dtype = TIDE_UINT8; /* as an untyped one counts */
    for (int typed = 0; typed < TIDE_DTYPE_COUNT; typed++)
        dtype = class->bytes == storage_classes[typed] ? (tide_dtype)typed : dtype;

    int shown = (int)tide_min((int64_t)key->length, 40);
    int64_t member = find_member(r->archive, "data/", key->bytes, key->length);
    TIDE_EXPECT(member >= 0, "the archive lacks the storage \"%.*s\"", shown, key->bytes);
    if (!r->storages[member])
        TIDE_TRY(read_storage(r, pickle, member, dtype, id->list.items[4]->integer));
    *out = r->storages[member];
    TIDE_EXPECT((*out)->tensor->dtype == dtype, "the storage \"%.*s\" is given two dtypes", shown,
                key->bytes);
    return TIDE_OK;
}

static tide_status read_byte_order(void *context, tide_stream *stream)
{
    char word[sizeof "little"] = "";
    TIDE_TRY(tide_stream_read(word, stream, tide_min(stream->size, sizeof word - 1)));
    bool *is_big_endian = context;
    *is_big_endian = strcmp(word, "big") == 0;
    TIDE_EXPECT(*is_big_endian || strcmp(word, "little") == 0, "it is neither little nor big");
    return TIDE_OK;
}

typedef struct program {
    char *bytes;
    size_t length;
} program;

static tide_status read_program(void *context, tide_stream *stream)
{
    program *pickle = context;
    TIDE_EXPECT(stream->size <= TIDE_MAX_HEADER_BYTES, "it has " TIDE_I64 " bytes, but the limit is %d",
                stream->size, TIDE_MAX_HEADER_BYTES);
    pickle->length = (size_t)stream->size;
    return tide_stream_read_text(&pickle->bytes, stream, stream->size);
}

bool tide_pytorch_recognises(const tide_archive *archive)
{
    return find_member(archive, "data.pkl", "", 0) >= 0;
}

tide_status tide_pytorch_read(tide_datum *datum, const tide_archive *archive, tide_device device)
{
    reader r = {.archive = archive, .device = device};
    int64_t byte_order = find_member(archive, "byteorder", "", 0);
    if (byte_order >= 0)
        TIDE_TRY(tide_archive_read(archive, byte_order, read_byte_order, &r.is_big_endian));
    r.storages = tide_calloc((size_t)archive->count, sizeof(tide_object *));
    if (!r.storages)
        return TIDE_OUT_OF_MEMORY;

    program pickle = {0};
    tide_status status =
        tide_archive_read(archive, find_member(archive, "data.pkl", "", 0), read_program, &pickle);
    if (status == TIDE_OK)
        status = tide_pickle_read(datum, pickle.bytes, pickle.length,
                                  &(tide_dialect){find, call, build, fetch, &r});
    free(pickle.bytes);
    free(r.storages);
    return status == TIDE_INVALID ? TIDE_BAD_FILE : status; /* the arguments were the file's */
}
