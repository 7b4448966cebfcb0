#include "io/structure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/builder.h"
#include "io/ties.h"

static const char version_key[] = "tide.version", version[] = "1";
static const char value_key[] = "tide.value", ties_key[] = "tide.ties";
static const char hex_digits[] = "0123456789abcdef";

/* Encoding ------------------------------------------------------------------------------------- */

/* Whether a string can name a tensor: jansson takes only UTF-8, and no zero in a key. */
static bool is_text(const tide_datum *datum)
{
    bool is_c_string = datum->kind == TIDE_DATUM_STRING && strlen(datum->string) == datum->count;
    json_error_t problem = {0};
    if (is_c_string)
        json_decref(json_pack_ex(&problem, 0, "s", datum->string));
    return is_c_string && json_error_code(&problem) != json_error_invalid_utf8;
}

static bool is_dense(const tide_datum *datum)
{
    return datum->kind == TIDE_DATUM_TENSOR && !tide_tensor_is_sparse(datum->tensor);
}

static bool is_flat(const tide_datum *datum)
{
    if (datum->kind != TIDE_DATUM_TABLE)
        return false;
    for (const tide_entry *e = datum->entries; e < datum->entries + datum->count; e++)
        if (!is_dense(&e->value) || !is_text(&e->key) || strcmp(e->key.string, TIDE_METADATA_KEY) == 0)
            return false;
    return true;
}

static bool is_list(const tide_datum *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i].key.kind != TIDE_DATUM_INT || table->entries[i].key.integer != (int64_t)i + 1)
            return false;
    return true;
}

static json_t *encode_float(double real)
{
    if (isfinite(real))
        return json_real(real);
    return json_pack("{s:s}", "float", isnan(real) ? "nan" : real > 0 ? "inf" : "-inf");
}

static json_t *encode_string(const tide_datum *string)
{
    if (is_text(string))
        return json_string(string->string);
    char *hex = tide_malloc(string->count, 2);
    if (!hex)
        return NULL;
    for (size_t i = 0; i < string->count; i++) {
        hex[2 * i] = hex_digits[(uint8_t)string->string[i] >> 4];
        hex[2 * i + 1] = hex_digits[string->string[i] & 15];
    }
    json_t *json = json_pack("{s:s%}", "bytes", hex, 2 * string->count);
    free(hex);
    return json;
}

/* The keys that lead to a value, the innermost first; NULL at the top. */
typedef struct trail {
    const struct trail *outer;
    const tide_datum *key;
} trail;

/* "model.layers.1" */
static char *dotted_name(const trail *at)
{
    char *outer = at->outer ? dotted_name(at->outer) : tide_format("%s", ""), *name = NULL;
    const char *dot = at->outer ? "." : "";
    if (outer && at->key->kind == TIDE_DATUM_INT)
        name = tide_format("%s%s" TIDE_I64, outer, dot, at->key->integer);
    else if (outer)
        name = tide_format("%s%s%s", outer, dot, is_text(at->key) ? at->key->string : "?");
    free(outer);
    return name;
}

/* The name is for people and other programs. Ours goes by the description, so any free one serves. */
static json_t *encode_tensor(tide_safetensors *content, tide_tensor *tensor, const trail *at)
{
    char *name = at ? dotted_name(at) : tide_format("tensor");
    while (name && tide_safetensors_has(content, name)) {
        char *taken = name;
        name = tide_format("%s#%zu", taken, content->count + 1);
        free(taken);
    }
    bool is_added = name && tide_safetensors_add(content, name, tensor) == TIDE_OK;
    json_t *json = is_added ? json_pack("{s:s}", "tensor", name) : NULL;
    free(name);
    return json;
}

static json_t *encode_part(tide_safetensors *content, tide_tensor *part, char *name, const trail *at)
{
    return encode_tensor(content, part,
                         &(trail){at, &(tide_datum){TIDE_DATUM_STRING, strlen(name), .string = name}});
}

static json_t *encode_sparse(tide_safetensors *content, tide_tensor *tensor, const trail *at)
{
    json_t *size = json_array();
    for (int dim = 0; dim < tensor->shape.rank; dim++)
        json_array_append_new(size, json_integer(tensor->shape.dims[dim]));
    tide_builder b = {0};
    tide_tensor *whole = TIDE_CALL(&b, detach, tensor);
    json_t *indices = encode_part(content, TIDE_CALL(&b, sparse_indices, whole), "indices", at);
    json_t *values = encode_part(content, TIDE_CALL(&b, sparse_values, whole), "values", at);
    bool is_whole = json_array_size(size) == (size_t)tensor->shape.rank;
    json_t *json = json_pack("{s:[ooob]}", "sparse", indices, values, size, tensor->sparsity.is_coalesced);
    if (tide_builder_finish(&b, TIDE_OK) == TIDE_OK && is_whole)
        return json;
    json_decref(json);
    return NULL;
}

static json_t *encode(tide_safetensors *content, const tide_datum *datum, const trail *at);

static json_t *encode_table(tide_safetensors *content, const tide_datum *table, const trail *at)
{
    bool has_keys = !is_list(table);
    json_t *items = json_array();
    for (const tide_entry *e = table->entries; e < table->entries + table->count; e++) {
        json_t *item = encode(content, &e->value, &(trail){at, &e->key});
        if (has_keys)
            item = json_pack("[oo]", encode(content, &e->key, at), item);
        if (json_array_append_new(items, item) != 0) {
            json_decref(items);
            return NULL;
        }
    }
    return has_keys ? json_pack("{s:o}", "table", items) : items;
}

/* For a datum that has been checked. NULL if memory runs out. */
static json_t *encode(tide_safetensors *content, const tide_datum *datum, const trail *at)
{
    switch (datum->kind) {
    case TIDE_DATUM_BOOL:
        return json_boolean(datum->integer);
    case TIDE_DATUM_INT:
        return json_integer(datum->integer);
    case TIDE_DATUM_FLOAT:
        return encode_float(datum->real);
    case TIDE_DATUM_STRING:
        return encode_string(datum);
    case TIDE_DATUM_TENSOR:
        return (is_dense(datum) ? encode_tensor : encode_sparse)(content, datum->tensor, at);
    default:
        return encode_table(content, datum, at);
    }
}

static bool is_key(const tide_datum *datum)
{
    return datum->kind == TIDE_DATUM_STRING || datum->kind == TIDE_DATUM_INT;
}

static tide_status check_savable(const tide_datum *datum, int depth)
{
    TIDE_REQUIRE(datum->kind != TIDE_DATUM_NONE, "a value is missing");
    TIDE_REQUIRE(datum->kind != TIDE_DATUM_TENSOR || is_dense(datum) || depth + 1 < TIDE_MAX_NESTING,
                 "a sparse tensor counts as two levels of tables, and the limit is %d", TIDE_MAX_NESTING);
    if (datum->kind != TIDE_DATUM_TABLE)
        return TIDE_OK;
    TIDE_REQUIRE(depth < TIDE_MAX_NESTING, "tables nest more than %d deep, which is the limit",
                 TIDE_MAX_NESTING);
    for (const tide_entry *e = datum->entries; e < datum->entries + datum->count; e++) {
        TIDE_REQUIRE(is_key(&e->key), "a key is neither a string nor an integer");
        TIDE_TRY(check_savable(&e->value, depth + 1));
    }
    return TIDE_OK;
}

static tide_status encode_flat(tide_safetensors *content, const tide_datum *table)
{
    for (const tide_entry *e = table->entries; e < table->entries + table->count; e++) {
        TIDE_REQUIRE(!tide_safetensors_has(content, e->key.string), "the key \"%.200s\" comes twice",
                     e->key.string);
        TIDE_TRY(tide_safetensors_add(content, e->key.string, e->value.tensor));
    }
    return TIDE_OK;
}

/* Takes over `json`, which is NULL if memory ran out. */
static tide_status add_metadata(tide_safetensors *content, const char *key, json_t *json)
{
    char *text = tide_json_text(json);
    json_decref(json);
    if (!content->metadata)
        content->metadata = json_pack("{s:s}", version_key, version);
    bool is_added = text && json_object_set_new(content->metadata, key, json_string(text)) == 0;
    free(text);
    return tide_json_check(is_added);
}

tide_status tide_structure_encode(tide_safetensors *content, const tide_datum *datum)
{
    TIDE_TRY(check_savable(datum, 0));
    TIDE_TRY(is_flat(datum) ? encode_flat(content, datum)
                            : add_metadata(content, value_key, encode(content, datum, NULL)));
    json_t *ties = tide_ties_find(content);
    if (!ties || json_object_size(ties) > 0)
        return add_metadata(content, ties_key, ties);
    json_decref(ties);
    return TIDE_OK;
}

/* Decoding ------------------------------------------------------------------------------------- */

static tide_status decode_float(tide_datum *out, const char *word)
{
    bool is_nan = strcmp(word, "nan") == 0, is_negative = strcmp(word, "-inf") == 0;
    TIDE_EXPECT(is_nan || is_negative || strcmp(word, "inf") == 0, "\"%.40s\" is not a float", word);
    *out = (tide_datum){TIDE_DATUM_FLOAT, .real = (double)(is_nan        ? NAN
                                                           : is_negative ? -INFINITY
                                                                         : INFINITY)};
    return TIDE_OK;
}

static tide_status decode_bytes(tide_datum *out, const char *hex)
{
    size_t count = strlen(hex) / 2;
    TIDE_EXPECT(strspn(hex, hex_digits) == 2 * count && !hex[2 * count], "\"%.40s\" is not hexadecimal", hex);
    TIDE_TRY(tide_datum_string(out, hex, count));
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t high = strchr(hex_digits, hex[2 * i]) - hex_digits;
        ptrdiff_t low = strchr(hex_digits, hex[2 * i + 1]) - hex_digits;
        out->string[i] = (char)(high << 4 | low);
    }
    return TIDE_OK;
}

static tide_status take_tensor(tide_datum *out, tide_safetensors *content, const char *name)
{
    const json_t *place = json_object_get(content->places, name);
    tide_tensor **slot = place ? &content->tensors[json_integer_value(place)] : NULL;
    TIDE_EXPECT(slot && *slot, "tensor \"%.200s\" is %s", name, slot ? "used twice" : "not in the file");
    *out = (tide_datum){TIDE_DATUM_TENSOR, .tensor = *slot};
    *slot = NULL;
    return TIDE_OK;
}

static tide_status decode(tide_datum *out, tide_safetensors *content, json_t *json, int depth);

static tide_status decode_table(tide_datum *out, tide_safetensors *content, const json_t *items,
                                bool has_keys, int depth)
{
    TIDE_EXPECT(depth < TIDE_MAX_NESTING, "tables nest more than %d deep, which is the limit",
                TIDE_MAX_NESTING);
    TIDE_TRY(tide_datum_table(out, json_array_size(items)));
    for (size_t i = 0; i < out->count; i++) {
        tide_entry *entry = &out->entries[i];
        json_t *item = json_array_get(items, i);
        if (has_keys) {
            TIDE_EXPECT(json_array_size(item) == 2, "an entry of a table is not a key and a value");
            TIDE_TRY(decode(&entry->key, content, json_array_get(item, 0), depth + 1));
            TIDE_EXPECT(is_key(&entry->key), "a key is neither a string nor an integer");
            item = json_array_get(item, 1);
        } else {
            entry->key = (tide_datum){TIDE_DATUM_INT, .integer = (int64_t)i + 1};
        }
        TIDE_TRY(decode(&entry->value, content, item, depth + 1));
    }
    return TIDE_OK;
}

/* A file's word that the positions are in order is not trusted: they are sorted again. */
static tide_status assemble_sparse(tide_datum *out, const tide_datum *list)
{
    enum { INDICES, VALUES, SIZE, IS_COALESCED, COUNT };
    const tide_entry *parts = list->entries;
    TIDE_EXPECT(list->count == COUNT && is_dense(&parts[INDICES].value) && is_dense(&parts[VALUES].value) &&
                    parts[SIZE].value.kind == TIDE_DATUM_TABLE && parts[SIZE].value.count <= TIDE_MAX_DIMS &&
                    parts[IS_COALESCED].value.kind == TIDE_DATUM_BOOL,
                "a sparse tensor is not its indices, values, size and a flag");
    tide_shape shape = {.rank = (int)parts[SIZE].value.count};
    for (int dim = 0; dim < shape.rank; dim++) {
        const tide_datum *size = &parts[SIZE].value.entries[dim].value;
        TIDE_EXPECT(size->kind == TIDE_DATUM_INT, "a sparse tensor's size is not made of integers");
        shape.dims[dim] = size->integer;
    }
    tide_builder b = {0};
    tide_tensor *x =
        TIDE_CALL(&b, make_sparse, parts[INDICES].value.tensor, parts[VALUES].value.tensor, &shape, false);
    x = parts[IS_COALESCED].value.integer ? TIDE_CALL(&b, coalesce, x) : x;
    if (b.status == TIDE_OK)
        *out = (tide_datum){TIDE_DATUM_TENSOR, .tensor = tide_tensor_retain(x)};
    tide_status status = tide_builder_finish(&b, TIDE_OK);
    return status == TIDE_INVALID ? TIDE_BAD_FILE : status;
}

static tide_status decode_sparse(tide_datum *out, tide_safetensors *content, const json_t *parts, int depth)
{
    tide_datum list = {0};
    tide_status status = decode_table(&list, content, parts, false, depth);
    if (status == TIDE_OK)
        status = assemble_sparse(out, &list);
    tide_datum_release(&list);
    return status;
}

/* What JSON has no spelling for is an object with one key, which says what it is. */
static tide_status decode_tagged(tide_datum *out, tide_safetensors *content, json_t *json, int depth)
{
    TIDE_EXPECT(json_object_size(json) == 1, "a value is null, or an object without exactly one key");
    const char *tag = json_object_iter_key(json_object_iter(json));
    const json_t *body = json_object_get(json, tag);
    const char *text = json_string_value(body);
    if (strcmp(tag, "table") == 0 && json_is_array(body))
        return decode_table(out, content, body, true, depth);
    if (strcmp(tag, "sparse") == 0 && json_is_array(body))
        return decode_sparse(out, content, body, depth);
    if (strcmp(tag, "tensor") == 0 && text)
        return take_tensor(out, content, text);
    if (strcmp(tag, "float") == 0 && text)
        return decode_float(out, text);
    if (strcmp(tag, "bytes") == 0 && text)
        return decode_bytes(out, text);
    return TIDE_FAIL(TIDE_BAD_FILE, "a value marked \"%.40s\" is not understood", tag);
}

static tide_status decode(tide_datum *out, tide_safetensors *content, json_t *json, int depth)
{
    if (json_is_boolean(json))
        *out = (tide_datum){TIDE_DATUM_BOOL, .integer = json_is_true(json)};
    else if (json_is_integer(json))
        *out = (tide_datum){TIDE_DATUM_INT, .integer = json_integer_value(json)};
    else if (json_is_real(json))
        *out = (tide_datum){TIDE_DATUM_FLOAT, .real = json_real_value(json)};
    else if (json_is_string(json))
        return tide_datum_string(out, json_string_value(json), json_string_length(json));
    else if (json_is_array(json))
        return decode_table(out, content, json, false, depth);
    else
        return decode_tagged(out, content, json, depth);
    return TIDE_OK;
}

static tide_status decode_flat(tide_datum *out, tide_safetensors *content)
{
    TIDE_TRY(tide_datum_table(out, content->count));
    const char *name;
    json_t *place;
    json_object_foreach (content->places, name, place) {
        tide_entry *entry = &out->entries[json_integer_value(place)];
        TIDE_TRY(tide_datum_string(&entry->key, name, strlen(name)));
        TIDE_TRY(take_tensor(&entry->value, content, name));
    }
    return TIDE_OK;
}

static tide_status decode_described(tide_datum *out, tide_safetensors *content, const char *text)
{
    json_error_t problem;
    json_t *description = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    TIDE_EXPECT(description, "it is not valid JSON: %s", problem.text);
    tide_status status = decode(out, content, description, 0);
    json_decref(description);
    TIDE_TRY(status);

    const char *name;
    json_t *place;
    json_object_foreach (content->places, name, place)
        TIDE_EXPECT(!content->tensors[json_integer_value(place)], "it has no place for tensor \"%.200s\"",
                    name);
    return TIDE_OK;
}

static const char *metadata_text(const tide_safetensors *content, const char *key)
{
    return json_string_value(json_object_get(content->metadata, key));
}

static tide_status blame_metadata(tide_status status, const char *key)
{
    return status == TIDE_OK ? status
                             : TIDE_FAIL(status, "in the metadata %s: %s", key, tide_error_message());
}

tide_status tide_structure_decode(tide_datum *datum, tide_safetensors *content)
{
    const char *found = metadata_text(content, version_key);
    if (!found)
        return decode_flat(datum, content);
    if (strcmp(found, version) != 0)
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "its %s is %.40s, but tide " TIDE_VERSION " reads only version %s\n"
                         "  hint: load it with a newer tide",
                         version_key, found, version);
    const char *ties = metadata_text(content, ties_key), *description = metadata_text(content, value_key);
    if (ties)
        TIDE_TRY(blame_metadata(tide_ties_restore(content, ties), ties_key));
    if (!description)
        return decode_flat(datum, content);
    return blame_metadata(decode_described(datum, content, description), value_key);
}
