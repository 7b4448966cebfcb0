/* Types in a graph's text. */
#include <stdlib.h>

#include "graph/scanner.h"

static tide_status scan_type(const tide_ir_type **out, tide_ir_scanner *s, int depth);

/* Tensor types --------------------------------------------------------------------------------- */

typedef struct tensor_type {
    tide_ir_tensor_detail detail;
    bool lacks_sizes, has_gaps;
} tensor_type;

static tide_status scan_dim(tensor_type *type, tide_ir_scanner *s)
{
    tide_shape *shape = &type->detail.shape;
    if (tide_ir_accept(s, "device")) {
        const char *name;
        TIDE_TRY(tide_ir_expect(s, "="));
        TIDE_TRY(tide_ir_scan_word(&name, s));
        return s->device ? TIDE_OK : tide_device_parse(&type->detail.device, name);
    }
    if (shape->rank == 0 && tide_ir_accept(s, "rank=0")) {
        type->lacks_sizes = true;
        return TIDE_OK;
    }
    TIDE_REQUIRE(shape->rank < TIDE_MAX_DIMS, "a tensor has at most %d dims", TIDE_MAX_DIMS);
    int64_t *size = &shape->dims[shape->rank++];
    if (tide_ir_accept(s, "*"))
        type->lacks_sizes = true;
    else
        TIDE_TRY(tide_ir_scan_count(size, s));
    type->has_gaps |= tide_ir_accept(s, "!");
    return TIDE_OK;
}

static tide_status scan_strides(tensor_type *type, tide_ir_scanner *s)
{
    tide_ir_tensor_detail *detail = &type->detail;
    if (tide_ir_accept(s, "<")) {
        for (int i = 0; i < detail->shape.rank; i++) {
            TIDE_TRY(i ? tide_ir_expect(s, ",") : TIDE_OK);
            TIDE_TRY(tide_ir_scan_count(&detail->strides[i], s));
        }
        return tide_ir_expect(s, ">");
    }
    type->lacks_sizes |= type->has_gaps;
    int64_t stride = 1;
    for (int i = detail->shape.rank - 1; i >= 0; i--) {
        detail->strides[i] = stride;
        TIDE_REQUIRE(i == 0 || !__builtin_mul_overflow(stride, tide_max(detail->shape.dims[i], 1), &stride),
                     "the sizes are too large for a tensor");
    }
    return TIDE_OK;
}

static tide_status scan_tensor_type(const tide_ir_type **out, tide_ir_scanner *s, tide_dtype dtype)
{
    tensor_type type = {.detail = {.dtype = dtype, .device = s->device ? *s->device : TIDE_CPU}};
    TIDE_TRY(tide_ir_expect(s, "("));
    for (size_t count = 0;; count++) {
        bool more;
        TIDE_TRY(tide_ir_scan_separator(&more, s, count, ")"));
        if (!more)
            break;
        TIDE_TRY(scan_dim(&type, s));
    }
    TIDE_TRY(scan_strides(&type, s));
    return tide_ir_type_tensor(out, type.lacks_sizes ? TIDE_IR_DIMENSIONED_TENSOR : TIDE_IR_COMPLETE_TENSOR,
                               &type.detail);
}

/* Containers ----------------------------------------------------------------------------------- */

typedef struct contents {
    TIDE_IR_ARRAY(const tide_ir_type *) types;
    TIDE_IR_ARRAY(const char *) names;
} contents;

static tide_status scan_contents(contents *c, tide_ir_scanner *s, const char *closer, int depth)
{
    for (;; c->types.count++) {
        bool more;
        TIDE_TRY(tide_ir_scan_separator(&more, s, c->types.count, closer));
        if (!more)
            break;
        TIDE_TRY(TIDE_IR_RESERVE(c->types, 1));
        TIDE_TRY(TIDE_IR_RESERVE(c->names, 1));
        tide_ir_peek(s);
        const char *after_name = s->at + tide_ir_identifier_length(s->at, false);
        if (after_name[strspn(after_name, " ")] == ':') {
            TIDE_TRY(tide_ir_scan_identifier(&c->names.items[c->names.count++], s, "a field's name"));
            TIDE_TRY(tide_ir_expect(s, ":"));
        }
        TIDE_TRY(scan_type(&c->types.items[c->types.count], s, depth + 1));
    }
    TIDE_REQUIRE(c->names.count == 0 || c->names.count == c->types.count, "name every field or none");
    return TIDE_OK;
}

static tide_status scan_container(const tide_ir_type **out, tide_ir_scanner *s, tide_ir_type_kind kind,
                                  int depth)
{
    bool is_round = tide_ir_accept(s, "(");
    TIDE_TRY(is_round ? TIDE_OK : tide_ir_expect(s, "["));
    contents c = {0};
    tide_status status = scan_contents(&c, s, is_round ? ")" : "]", depth);
    if (status == TIDE_OK)
        status = tide_ir_type_container(out, kind, c.types.items, c.names.count ? c.names.items : NULL,
                                        c.types.count);
    for (size_t i = 0; i < c.types.count; i++)
        tide_ir_type_release(c.types.items[i]);
    free(c.types.items);
    free(c.names.items);
    return status;
}

/* Any type ------------------------------------------------------------------------------------- */

static tide_status scan_base_type(const tide_ir_type **out, tide_ir_scanner *s, int depth)
{
    static const struct {
        const char *name;
        tide_ir_type_kind kind;
    } others[] = {
        {"number", TIDE_IR_NUMBER}, {"str", TIDE_IR_STRING},  {"Optional", TIDE_IR_OPTIONAL},
        {"List", TIDE_IR_LIST},     {"Tuple", TIDE_IR_TUPLE}, {"Future", TIDE_IR_FUTURE},
        {"Dict", TIDE_IR_DICT},
    };
    if (tide_ir_peek(s) == '(')
        return scan_container(out, s, TIDE_IR_TUPLE, depth);
    for (size_t kind = 0; kind < TIDE_COUNT_OF(tide_ir_leaf_names); kind++) {
        if (tide_ir_accept(s, tide_ir_leaf_names[kind])) {
            *out = tide_ir_type_leaf((tide_ir_type_kind)kind);
            return TIDE_OK;
        }
    }
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++)
        if (tide_ir_accept(s, tide_ir_dtype_names[dtype]))
            return scan_tensor_type(out, s, (tide_dtype)dtype);
    for (size_t i = 0; i < TIDE_COUNT_OF(others); i++) {
        if (tide_ir_accept(s, others[i].name)) {
            *out = tide_ir_type_leaf(others[i].kind);
            return *out ? TIDE_OK : scan_container(out, s, others[i].kind, depth);
        }
    }
    if (!tide_ir_accept(s, "'") && !tide_ir_is_short_variable(s->at, tide_ir_identifier_length(s->at, false)))
        return tide_ir_unexpected(s, "a type");
    const char *name;
    TIDE_TRY(tide_ir_scan_identifier(&name, s, "a type variable's name"));
    return tide_ir_type_variable(out, name);
}

static tide_status scan_type(const tide_ir_type **out, tide_ir_scanner *s, int depth)
{
    const tide_ir_type *type = NULL;
    TIDE_REQUIRE(depth < TIDE_IR_MAX_TYPE_DEPTH, "a type cannot nest more than %d deep",
                 TIDE_IR_MAX_TYPE_DEPTH);
    TIDE_TRY(scan_base_type(&type, s, depth));
    for (bool is_list; (is_list = tide_ir_accept(s, "[]")) || tide_ir_accept(s, "?");) {
        const tide_ir_type *item = type;
        tide_status status =
            tide_ir_type_container(&type, is_list ? TIDE_IR_LIST : TIDE_IR_OPTIONAL, &item, NULL, 1);
        tide_ir_type_release(item);
        TIDE_TRY(status);
    }
    *out = type;
    return TIDE_OK;
}

tide_status tide_ir_scan_type(const tide_ir_type **out, tide_ir_scanner *s)
{
    return scan_type(out, s, 0);
}

tide_status tide_ir_type_parse(const tide_ir_type **out, const char *text, size_t length)
{
    tide_ir_scanner s;
    const tide_ir_type *type = NULL;
    TIDE_TRY(tide_ir_scanner_open(&s, text, length));
    tide_status status = tide_ir_scan_type(&type, &s);
    if (status == TIDE_OK && (tide_ir_peek(&s) || s.at != s.end))
        status = tide_ir_unexpected(&s, "the end of the type");
    if (status == TIDE_OK)
        *out = type;
    else
        tide_ir_type_release(type);
    return tide_ir_scanner_close(&s, status);
}
