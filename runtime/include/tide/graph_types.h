/* The types of a graph's values. A type never changes, and any thread may share it. */
#pragma once

#include "tide/tensor.h"

TIDE_BEGIN_API

enum {
    TIDE_IR_MAX_TYPE_DEPTH = 32,
    TIDE_IR_MAX_TYPE_PARTS = 65536, /* the types within one, counted as often as they occur */
};

typedef enum tide_ir_type_kind {
    /* The leaves, for tide_ir_type_leaf. */
    TIDE_IR_TENSOR,
    TIDE_IR_UNDEFINED_TENSOR,
    TIDE_IR_NUMBER,
    TIDE_IR_INT,
    TIDE_IR_FLOAT,
    TIDE_IR_BOOL,
    TIDE_IR_STRING,
    TIDE_IR_NONE,
    TIDE_IR_GENERATOR,
    TIDE_IR_DEVICE,

    TIDE_IR_DIMENSIONED_TENSOR, /* knows its dtype, device and rank */
    TIDE_IR_COMPLETE_TENSOR,    /* and its sizes and strides */
    TIDE_IR_VARIABLE,

    /* The containers, for tide_ir_type_container. */
    TIDE_IR_OPTIONAL,
    TIDE_IR_LIST,
    TIDE_IR_FUTURE,
    TIDE_IR_TUPLE,
    TIDE_IR_DICT,
} tide_ir_type_kind;

typedef struct tide_ir_tensor_detail {
    tide_dtype dtype;
    tide_device device;
    bool requires_grad;
    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS];
} tide_ir_tensor_detail;

typedef struct tide_ir_type {
    tide_ir_type_kind kind;
    const tide_ir_tensor_detail *tensor; /* of the two detailed kinds, or NULL */
    size_t count;
    const struct tide_ir_type *const *contained; /* the elements, or the key and the value */
    const char *const *names;                    /* a variable's one, a named tuple's fields, or NULL */
    int references, depth, parts;
} tide_ir_type;

/* Needs no release. */
const tide_ir_type *tide_ir_type_leaf(tide_ir_type_kind kind);
/* `kind` is one of the two detailed kinds, and says how much of `detail` counts. */
tide_status tide_ir_type_tensor(const tide_ir_type **out, tide_ir_type_kind kind,
                                const tide_ir_tensor_detail *detail);
/* The complete type of a tensor as users see it; plain Tensor for a sparse one. Reads no element. */
tide_status tide_ir_type_of(const tide_ir_type **out, const tide_tensor *tensor);
tide_status tide_ir_type_variable(const tide_ir_type **out, const char *name);
/* `names` is NULL, or names a tuple's fields. */
tide_status tide_ir_type_container(const tide_ir_type **out, tide_ir_type_kind kind,
                                   const tide_ir_type *const *contained, const char *const *names,
                                   size_t count);

/* Returns `type`. Both accept NULL. */
const tide_ir_type *tide_ir_type_retain(const tide_ir_type *type);
void tide_ir_type_release(const tide_ir_type *type);

/* Structural, ignoring requires_grad and the names of variables. */
bool tide_ir_type_equal(const tide_ir_type *a, const tide_ir_type *b);
bool tide_ir_type_is_subtype(const tide_ir_type *type, const tide_ir_type *of);

TIDE_END_API
