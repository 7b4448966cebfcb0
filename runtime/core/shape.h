/* Arithmetic on shapes and strides. */
#pragma once

#include "core/base.h"
#include "tide/tensor.h"

TIDE_BEGIN_API

/* The address of a shape with these sizes: TIDE_SHAPE(rows, columns). */
#define TIDE_SHAPE(...) (&(tide_shape){(int)TIDE_COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TIDE_SCALAR_SHAPE (&(tide_shape){0})

/* Counts the elements. Fails if a size is negative or the bytes could overflow; the sizes beside
 * a zero count too, so that any product of a valid shape's sizes is safe. */
tide_status tide_shape_count(int64_t *out, const tide_shape *shape);

/* The product of the sizes of dims [first, end). */
int64_t tide_shape_product(const tide_shape *shape, int first, int end);

/* The size of a dim. A shape without dims has one of size 1, as far as `Dim` arguments go. */
static inline int64_t tide_shape_length(const tide_shape *shape, int64_t dim)
{
    return dim < shape->rank ? shape->dims[dim] : 1;
}

static inline bool tide_shape_equal(const tide_shape *a, const tide_shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int dim = 0; dim < a->rank; dim++)
        if (a->dims[dim] != b->dims[dim])
            return false;
    return true;
}

tide_status tide_shape_insert(tide_shape *shape, int dim, int64_t size);
void tide_shape_remove(tide_shape *shape, int dim);

/* Widens `shape` so that `other` broadcasts to it; false, with no message, if it cannot. */
bool tide_shape_broadcast(tide_shape *shape, const tide_shape *other);
bool tide_shape_broadcasts_to(const tide_shape *from, const tide_shape *to);

/* The strides of a gapless layout. */
void tide_strides_for(int64_t *strides, const tide_shape *shape, tide_memory_format format);

/* Lists dims from the largest stride to the smallest. Ties keep their order, and so do dims with
 * size 1 or stride 0, whose stride says nothing. */
void tide_order_by_stride(int *order, const tide_shape *shape, const int64_t *strides);

/* The strides of a gapless layout whose dims lie in the order that `model` has them. */
void tide_strides_like(int64_t *strides, const tide_shape *shape, const int64_t *model);

TIDE_END_API
