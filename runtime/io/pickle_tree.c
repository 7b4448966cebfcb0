/* From a pickle's objects, which may be shared, to a tree, in which they are repeated. */
#include <string.h>

#include "io/pickle.h"

/* A few bytes of pickle can describe a tree of any size, so it is walked once without allocating. */
typedef struct budget {
    int64_t values, bytes;
} budget;

static bool is_container(const tide_object *object)
{
    return object->kind == TIDE_OBJECT_LIST || object->kind == TIDE_OBJECT_DICT;
}

static bool is_text(const tide_object *object)
{
    return object->kind == TIDE_OBJECT_STRING || object->kind == TIDE_OBJECT_LATIN1 ||
           object->kind == TIDE_OBJECT_DEVICE || object->kind == TIDE_OBJECT_GLOBAL ||
           object->kind == TIDE_OBJECT_NUMPY_DTYPE;
}

static tide_status check(const tide_object *object, budget *left, int depth)
{
    left->bytes -= is_text(object) ? (int64_t)object->length : 0;
    TIDE_EXPECT(--left->values >= 0, "it unfolds to more than %d values, which is the limit",
                TIDE_MAX_VALUES);
    TIDE_EXPECT(left->bytes >= 0, "its strings unfold to more than %d bytes, which is the limit",
                TIDE_MAX_HEADER_BYTES);
    if (!is_container(object))
        return TIDE_OK;
    TIDE_EXPECT(depth < TIDE_MAX_NESTING, "tables contain themselves, or nest deeper than the limit of %d",
                TIDE_MAX_NESTING);
    for (size_t i = 0; i < object->list.count; i++) {
        const tide_object *item = object->list.items[i];
        bool is_key = object->kind == TIDE_OBJECT_DICT && i % 2 == 0;
        TIDE_EXPECT(!is_key || is_text(item) || item->kind == TIDE_OBJECT_INT,
                    "a dictionary has a key that is neither a string nor an integer");
        TIDE_TRY(check(item, left, depth + 1));
    }
    return TIDE_OK;
}

size_t tide_decode_latin1(char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)text[i];
        text[count++] = (char)(byte < 0x80 ? byte : byte << 6 | (text[++i] & 0x3f));
    }
    text[count] = '\0';
    return count;
}

static tide_status convert_device(tide_datum *out, const tide_object *device)
{
    char *name = tide_format("%.*s:" TIDE_I64, (int)device->length, device->bytes, device->number);
    if (!name)
        return TIDE_OUT_OF_MEMORY;
    *out = (tide_datum){TIDE_DATUM_STRING, strlen(name), .string = name};
    return TIDE_OK;
}

static tide_status convert(tide_datum *out, const tide_object *object);

/* A table cannot hold None, so such entries are left out, and a list that loses any gets its length as n. */
static tide_status convert_container(tide_datum *out, const tide_object *container)
{
    bool is_list = container->kind == TIDE_OBJECT_LIST;
    size_t count = is_list ? container->list.count : container->list.count / 2, kept = 0;
    TIDE_TRY(tide_datum_table(out, count));
    for (size_t i = 0; i < count; i++) {
        const tide_object *value = container->list.items[is_list ? i : 2 * i + 1];
        if (value->kind == TIDE_OBJECT_NONE)
            continue;
        tide_entry *entry = &out->entries[kept++];
        if (is_list)
            entry->key = (tide_datum){TIDE_DATUM_INT, .integer = (int64_t)i + 1};
        else
            TIDE_TRY(convert(&entry->key, container->list.items[2 * i]));
        TIDE_TRY(convert(&entry->value, value));
    }
    if (is_list && kept < count) {
        out->entries[kept].value = (tide_datum){TIDE_DATUM_INT, .integer = (int64_t)count};
        TIDE_TRY(tide_datum_string(&out->entries[kept++].key, "n", strlen("n")));
    }
    out->count = kept;
    return TIDE_OK;
}

static tide_status convert(tide_datum *out, const tide_object *object)
{
    if (is_container(object))
        return convert_container(out, object);
    if (object->kind == TIDE_OBJECT_DEVICE)
        return convert_device(out, object);
    if (is_text(object))
        TIDE_TRY(tide_datum_string(out, object->bytes, object->length));

    if (object->kind == TIDE_OBJECT_LATIN1)
        out->count = tide_decode_latin1(out->string, out->count);
    else if (object->kind == TIDE_OBJECT_BOOL)
        *out = (tide_datum){TIDE_DATUM_BOOL, .integer = object->integer};
    else if (object->kind == TIDE_OBJECT_INT)
        *out = (tide_datum){TIDE_DATUM_INT, .integer = object->integer};
    else if (object->kind == TIDE_OBJECT_FLOAT)
        *out = (tide_datum){TIDE_DATUM_FLOAT, .real = object->real};
    else if (object->kind == TIDE_OBJECT_TENSOR)
        *out = (tide_datum){TIDE_DATUM_TENSOR, .tensor = tide_tensor_retain(object->tensor)};
    return TIDE_OK;
}

tide_status tide_object_to_datum(tide_datum *datum, const tide_object *object)
{
    TIDE_TRY(check(object, &(budget){TIDE_MAX_VALUES, TIDE_MAX_HEADER_BYTES}, 0));
    return convert(datum, object);
}
