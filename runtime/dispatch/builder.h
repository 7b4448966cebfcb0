/* Writing composites and gradients as expressions of other ops:
 *
 *     TIDE_CALL(b, mul, grad, TIDE_CALL(b, sigmoid, x))
 *
 * The builder owns every result and keeps the first error. After one, calls do nothing and give a
 * placeholder, a float32 scalar, so straight-line code needs no checks. Code that indexes by a
 * result's shape should first TIDE_TRY(b->status). */
#pragma once

#include "core/macros.h"
#include "core/pool.h"
#include "dispatch/op.h"

/* All zeros is a new builder. */
struct tide_builder {
    tide_status status;
    tide_pool owned;
    tide_tensor *spare; /* NULL, or a gradient that only this builder's caller can see, and is done with */
    char *message;      /* of the first error, which later failures must not replace */
};

/* Releases what the builder owns. Returns its first error, or else `status`. */
tide_status tide_builder_finish(tide_builder *b, tide_status status);

/* Keeps `status` and the current message if this is the first error. */
void tide_builder_fail(tide_builder *b, tide_status status);

/* The same for a status that may be TIDE_OK. Returns whether all is well. */
static inline bool tide_builder_check(tide_builder *b, tide_status status)
{
    if (status != TIDE_OK)
        tide_builder_fail(b, status);
    return status == TIDE_OK && b->status == TIDE_OK;
}

/* The results are borrowed from the builder. */
tide_results tide_build(tide_builder *b, const tide_op *op, const tide_value *args, int count);
/* Returns the first argument. */
tide_tensor *tide_build_in_place(tide_builder *b, const tide_op *op, const tide_value *args, int count);

/* An array for `count` tensors that lasts as long as the builder; empty after an error. */
tide_tensors tide_builder_list(tide_builder *b, size_t count);

/* How `compose` hands its results over; set any but the first with tide_return_at beforehand. */
tide_status tide_return(tide_call *call, tide_tensor *result);
void tide_return_at(tide_call *call, int index, tide_tensor *result);
tide_status tide_return_list(tide_call *call, tide_tensors results);
/* The list, or as many of the tensors as the signature has. */
tide_status tide_return_all(tide_call *call, tide_results results);

/* Arguments follow the op's signature, and those left out take their defaults. Each is a tensor
 * (NULL is None), a number, an enum, a tide_ints, tide_tensors, tide_device or tide_value, or the
 * address of a shape. Dims and positions count from 0. */
#define TIDE_CALL(b, op, ...) (TIDE_CALL_ALL(b, op, __VA_ARGS__).tensors[0])
#define TIDE_CALL_ALL(b, op, ...) tide_build(b, TIDE_OP_REF(op), TIDE_VALUES(__VA_ARGS__))
#define TIDE_UPDATE(b, op, ...) tide_build_in_place(b, TIDE_OP_REF(op), TIDE_VALUES(__VA_ARGS__))
/* TIDE_CALL, for the last use of `grad`, in a pointwise op that gives its shape and dtype. It spares the
 * caches a new tensor if it can. */
#define TIDE_SPEND(b, op, grad, ...) \
    ((grad) == (b)->spare ? TIDE_UPDATE(b, op, grad, __VA_ARGS__) : TIDE_CALL(b, op, grad, __VA_ARGS__))

#define TIDE_NONE ((tide_value){0})
/* A list to pass: TIDE_INTS(0, 2). */
#define TIDE_INTS(...) \
    ((tide_ints){(const int64_t[]){__VA_ARGS__}, TIDE_COUNT_OF(((int64_t[]){__VA_ARGS__}))})
#define TIDE_TENSORS(...) \
    ((tide_tensors){(tide_tensor *[]){__VA_ARGS__}, \
                    sizeof((tide_tensor *[]){__VA_ARGS__}) / sizeof(tide_tensor *)})

/* Turning C values into tide_values ------------------------------------------------------- */

static inline tide_value tide_value_same(tide_value value)
{
    return value;
}

static inline tide_value tide_value_of_bool(bool flag)
{
    return (tide_value){TIDE_VALUE_BOOL, .integer = flag};
}

static inline tide_value tide_value_of_int(int64_t integer)
{
    return (tide_value){TIDE_VALUE_INT, .integer = integer};
}

static inline tide_value tide_value_of_real(double real)
{
    return (tide_value){TIDE_VALUE_FLOAT, .real = real};
}

static inline tide_value tide_value_of_ints(tide_ints ints)
{
    return (tide_value){TIDE_VALUE_INTS, .ints = ints};
}

static inline tide_value tide_value_of_shape(const tide_shape *shape)
{
    return tide_value_of_ints((tide_ints){shape->dims, (size_t)shape->rank});
}

static inline tide_value tide_value_of_tensor(tide_tensor *tensor)
{
    return (tide_value){tensor ? TIDE_VALUE_TENSOR : TIDE_VALUE_NONE, .tensor = tensor};
}

static inline tide_value tide_value_of_tensors(tide_tensors tensors)
{
    return (tide_value){TIDE_VALUE_TENSORS, .tensors = tensors};
}

static inline tide_value tide_value_of_device(tide_device device)
{
    return (tide_value){TIDE_VALUE_DEVICE, .device = device};
}

static inline tide_value tide_value_of_string(const char *string)
{
    return (tide_value){TIDE_VALUE_STRING, .string = string};
}

/* clang-format off */
#define TIDE_VALUE(x) _Generic((x), \
    tide_value: tide_value_same, \
    bool: tide_value_of_bool, \
    float: tide_value_of_real, \
    double: tide_value_of_real, \
    tide_ints: tide_value_of_ints, \
    tide_shape *: tide_value_of_shape, \
    const tide_shape *: tide_value_of_shape, \
    tide_tensor *: tide_value_of_tensor, \
    tide_tensors: tide_value_of_tensors, \
    tide_device: tide_value_of_device, \
    char *: tide_value_of_string, \
    default: tide_value_of_int)(x)
/* clang-format on */

/* Expands to an array of values and its length. Each argument is expanded more than once, so
 * nest calls no more than two or three deep: name the intermediate results. */
#define TIDE_VALUES(...) (const tide_value[]){TIDE_MAP(TIDE_VALUE, __VA_ARGS__)}, TIDE_ARITY(__VA_ARGS__)
