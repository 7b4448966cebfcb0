#include <stdlib.h>

#include "core/tensor.h"
#include "graph/store.h"

#define LEAF(leaf_kind) [leaf_kind] = {.kind = leaf_kind, .depth = 1, .parts = 1}

/* With no references to count. */
static const tide_ir_type leaves[] = {
    LEAF(TIDE_IR_TENSOR), LEAF(TIDE_IR_UNDEFINED_TENSOR),
    LEAF(TIDE_IR_NUMBER), LEAF(TIDE_IR_INT),
    LEAF(TIDE_IR_FLOAT),  LEAF(TIDE_IR_BOOL),
    LEAF(TIDE_IR_STRING), LEAF(TIDE_IR_NONE),
    LEAF(TIDE_IR_DEVICE), LEAF(TIDE_IR_GENERATOR),
};

static bool is_leaf(tide_ir_type_kind kind)
{
    return (size_t)kind < TIDE_COUNT_OF(leaves);
}

const tide_ir_type *tide_ir_type_leaf(tide_ir_type_kind kind)
{
    return is_leaf(kind) ? &leaves[kind] : NULL;
}

const tide_ir_type *tide_ir_type_retain(const tide_ir_type *type)
{
    if (type && !is_leaf(type->kind))
        __atomic_fetch_add(&((tide_ir_type *)type)->references, 1, __ATOMIC_RELAXED);
    return type;
}

void tide_ir_type_release(const tide_ir_type *type)
{
    if (!type || is_leaf(type->kind) ||
        __atomic_sub_fetch(&((tide_ir_type *)type)->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (size_t i = 0; i < type->count; i++)
        tide_ir_type_release(type->contained[i]);
    free((void *)type);
}

/* Making --------------------------------------------------------------------------------------- */

/* With `extra` bytes after it, for whatever it points to. */
static tide_ir_type *new_type(tide_ir_type_kind kind, size_t extra)
{
    tide_ir_type *type = tide_calloc(sizeof *type + extra, 1);
    if (type)
        *type = (tide_ir_type){.kind = kind, .references = 1, .depth = 1, .parts = 1};
    return type;
}

tide_status tide_ir_type_tensor(const tide_ir_type **out, tide_ir_type_kind kind,
                                const tide_ir_tensor_detail *detail)
{
    bool is_complete = kind == TIDE_IR_COMPLETE_TENSOR;
    int rank = detail->shape.rank;
    TIDE_REQUIRE(is_complete || kind == TIDE_IR_DIMENSIONED_TENSOR, "that kind of type has no detail");
    TIDE_REQUIRE(rank >= 0 && rank <= TIDE_MAX_DIMS, "a tensor has 0 to %d dims, not %d", TIDE_MAX_DIMS,
                 rank);
    tide_ir_tensor_detail kept = {
        .dtype = detail->dtype,
        .device = detail->device,
        .requires_grad = detail->requires_grad && tide_dtype_is_floating(detail->dtype),
        .shape.rank = rank,
    };
    for (int i = 0; is_complete && i < rank; i++) {
        kept.shape.dims[i] = detail->shape.dims[i];
        kept.strides[i] = detail->strides[i];
        TIDE_REQUIRE(kept.shape.dims[i] >= 0 && kept.strides[i] >= 0,
                     "dim %d has size " TIDE_I64 " and stride " TIDE_I64 ", but neither can be negative",
                     i + 1, kept.shape.dims[i], kept.strides[i]);
    }
    tide_ir_type *type = new_type(kind, sizeof kept);
    if (!type)
        return TIDE_OUT_OF_MEMORY;
    type->tensor = memcpy(type + 1, &kept, sizeof kept);
    *out = type;
    return TIDE_OK;
}

tide_status tide_ir_type_of(const tide_ir_type **out, const tide_tensor *tensor)
{
    if (tensor->sparsity.is_sparse) {
        *out = tide_ir_type_leaf(TIDE_IR_TENSOR);
        return TIDE_OK;
    }
    tide_ir_tensor_detail detail = {.dtype = tensor->dtype,
                                    .device = tensor->device,
                                    .requires_grad = tensor->history.node != NULL,
                                    .shape = tensor->shape};
    if (tensor->has_provisional_layout)
        tide_strides_for(detail.strides, &tensor->shape, TIDE_ROW_MAJOR);
    else
        memcpy(detail.strides, tensor->strides, (size_t)tensor->shape.rank * sizeof *detail.strides);
    return tide_ir_type_tensor(out, TIDE_IR_COMPLETE_TENSOR, &detail);
}

/* Adds the bytes that copy_names needs to `size`. */
static tide_status measure_names(size_t *size, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        TIDE_REQUIRE(tide_ir_is_identifier(names[i], false),
                     "\"%.80s\" cannot name a type or a field\n"
                     "  a name is a letter, then letters, digits and underscores",
                     names[i]);
        *size += sizeof *names + strlen(names[i]) + 1;
    }
    return TIDE_OK;
}

static const char *const *copy_names(void *room, const char *const *names, size_t count)
{
    const char **copies = room;
    char *end = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = end;
        end = stpcpy(end, names[i]) + 1;
    }
    return copies;
}

tide_status tide_ir_type_variable(const tide_ir_type **out, const char *name)
{
    size_t size = 0;
    TIDE_TRY(measure_names(&size, &name, 1));
    tide_ir_type *type = new_type(TIDE_IR_VARIABLE, size);
    if (!type)
        return TIDE_OUT_OF_MEMORY;
    type->names = copy_names(type + 1, &name, 1);
    *out = type;
    return TIDE_OK;
}

static tide_status check_contents(tide_ir_type_kind kind, const tide_ir_type *const *contained, size_t count)
{
    TIDE_REQUIRE(kind >= TIDE_IR_OPTIONAL && kind <= TIDE_IR_DICT, "that kind of type contains no others");
    size_t expected = kind == TIDE_IR_TUPLE ? count : kind == TIDE_IR_DICT ? 2 : 1;
    TIDE_REQUIRE(count == expected, "that kind of type contains %zu, not %zu", expected, count);
    if (kind != TIDE_IR_DICT)
        return TIDE_OK;
    tide_ir_type_kind key = contained[0]->kind;
    TIDE_REQUIRE(key == TIDE_IR_INT || key == TIDE_IR_FLOAT || key == TIDE_IR_STRING ||
                     key == TIDE_IR_VARIABLE,
                 "the keys of a Dict must be int, float or string");
    return TIDE_OK;
}

tide_status tide_ir_type_container(const tide_ir_type **out, tide_ir_type_kind kind,
                                   const tide_ir_type *const *contained, const char *const *names,
                                   size_t count)
{
    TIDE_TRY(check_contents(kind, contained, count));
    TIDE_REQUIRE(!names || kind == TIDE_IR_TUPLE, "only a tuple has named fields");
    int depth = 1, parts = 1;
    for (size_t i = 0; i < count; i++) {
        depth = (int)tide_max(depth, contained[i]->depth + 1);
        parts += contained[i]->parts;
        TIDE_REQUIRE(depth <= TIDE_IR_MAX_TYPE_DEPTH && parts <= TIDE_IR_MAX_TYPE_PARTS,
                     "a type cannot nest more than %d deep or have more than %d parts",
                     TIDE_IR_MAX_TYPE_DEPTH, TIDE_IR_MAX_TYPE_PARTS);
    }
    size_t size = count * sizeof *contained, name_count = names ? count : 0;
    TIDE_TRY(measure_names(&size, names, name_count));
    tide_ir_type *type = new_type(kind, size);
    if (!type)
        return TIDE_OUT_OF_MEMORY;

    const tide_ir_type **items = (const tide_ir_type **)(type + 1);
    for (size_t i = 0; i < count; i++)
        items[i] = tide_ir_type_retain(contained[i]);
    type->contained = items;
    type->count = count;
    type->names = name_count ? copy_names(items + count, names, count) : NULL;
    type->depth = depth;
    type->parts = parts;
    *out = type;
    return TIDE_OK;
}

/* Comparing ------------------------------------------------------------------------------------ */

static bool same_rank_and_place(const tide_ir_tensor_detail *a, const tide_ir_tensor_detail *b)
{
    return a->dtype == b->dtype && a->device.type == b->device.type && a->device.index == b->device.index &&
           a->shape.rank == b->shape.rank;
}

static bool same_fields(const tide_ir_type *a, const tide_ir_type *b)
{
    if (!a->names || !b->names)
        return a->names == b->names;
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    return true;
}

static bool all_contained(const tide_ir_type *a, const tide_ir_type *b,
                          bool (*relation)(const tide_ir_type *, const tide_ir_type *))
{
    bool holds = a->count == b->count;
    for (size_t i = 0; holds && i < a->count; i++)
        holds = relation(a->contained[i], b->contained[i]);
    return holds;
}

bool tide_ir_type_equal(const tide_ir_type *a, const tide_ir_type *b)
{
    if (a->kind != b->kind)
        return false;
    if (!a->tensor)
        return all_contained(a, b, tide_ir_type_equal) && same_fields(a, b);
    return same_rank_and_place(a->tensor, b->tensor) &&
           memcmp(a->tensor->shape.dims, b->tensor->shape.dims, sizeof a->tensor->shape.dims) == 0 &&
           memcmp(a->tensor->strides, b->tensor->strides, sizeof a->tensor->strides) == 0;
}

bool tide_ir_type_is_subtype(const tide_ir_type *type, const tide_ir_type *of)
{
    switch (of->kind) {
    case TIDE_IR_OPTIONAL:
        if (type->kind == TIDE_IR_NONE || type->kind == TIDE_IR_DICT)
            return false;
        return tide_ir_type_is_subtype(type->kind == TIDE_IR_OPTIONAL ? type->contained[0] : type,
                                       of->contained[0]);
    case TIDE_IR_TENSOR:
        return type->tensor || type->kind == TIDE_IR_TENSOR || type->kind == TIDE_IR_UNDEFINED_TENSOR;
    case TIDE_IR_DIMENSIONED_TENSOR:
        return type->tensor && same_rank_and_place(type->tensor, of->tensor);
    case TIDE_IR_NUMBER:
        return type->kind == TIDE_IR_NUMBER || type->kind == TIDE_IR_INT || type->kind == TIDE_IR_FLOAT;
    case TIDE_IR_TUPLE:
    case TIDE_IR_DICT:
        return type->kind == of->kind && all_contained(type, of, tide_ir_type_is_subtype) &&
               (!of->names || same_fields(type, of));
    default:
        return tide_ir_type_equal(type, of);
    }
}
