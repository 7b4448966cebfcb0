#include "core/shape.h"

#include <stdio.h>

/* Leaves room for the widest element, and for sums of a few sizes. */
static const int64_t max_elements = INT64_MAX / 64;

tide_text tide_shape_describe(const tide_shape *shape)
{
    tide_text out = {"["};
    size_t length = 1;
    for (int dim = 0; dim < shape->rank; dim++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s" TIDE_I64,
                                   dim ? ", " : "", shape->dims[dim]);
    out.text[length] = ']';
    return out;
}

tide_status tide_shape_count(int64_t *out, const tide_shape *shape)
{
    TIDE_REQUIRE(shape->rank >= 0 && shape->rank <= TIDE_MAX_DIMS,
                 "a tensor cannot have %d dims; the limit is %d", shape->rank, TIDE_MAX_DIMS);
    int64_t count = 1;
    bool empty = false;
    for (int dim = 0; dim < shape->rank; dim++) {
        int64_t size = shape->dims[dim];
        TIDE_REQUIRE(size >= 0, "the shape %s has a negative size", tide_shape_describe(shape).text);
        empty |= size == 0;
        TIDE_REQUIRE(!__builtin_mul_overflow(count, tide_max(size, 1), &count) && count <= max_elements,
                     "the shape %s is too large: its size in bytes overflows",
                     tide_shape_describe(shape).text);
    }
    *out = empty ? 0 : count;
    return TIDE_OK;
}

int64_t tide_shape_product(const tide_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int dim = first; dim < end; dim++)
        product *= shape->dims[dim];
    return product;
}

tide_status tide_shape_insert(tide_shape *shape, int dim, int64_t size)
{
    TIDE_REQUIRE(shape->rank < TIDE_MAX_DIMS, "a tensor cannot have more than %d dims", TIDE_MAX_DIMS);
    for (int d = shape->rank++; d > dim; d--)
        shape->dims[d] = shape->dims[d - 1];
    shape->dims[dim] = size;
    return TIDE_OK;
}

void tide_shape_remove(tide_shape *shape, int dim)
{
    shape->rank--;
    for (int d = dim; d < shape->rank; d++)
        shape->dims[d] = shape->dims[d + 1];
}

bool tide_shape_broadcast(tide_shape *shape, const tide_shape *other)
{
    int rank = (int)tide_max(shape->rank, other->rank);
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        shape->dims[rank - back] = a == 1 ? b : a;
    }
    shape->rank = rank;
    return true;
}

bool tide_shape_broadcasts_to(const tide_shape *from, const tide_shape *to)
{
    tide_shape joint = *to;
    return tide_shape_broadcast(&joint, from) && tide_shape_equal(&joint, to);
}

/* Unsigned, so that a shape that tide_shape_count goes on to refuse does no harm here. */
static void pack_in_order(int64_t *strides, const tide_shape *shape, const int *order)
{
    uint64_t stride = 1;
    for (int i = shape->rank; i-- > 0;) {
        strides[order[i]] = (int64_t)stride;
        stride *= (uint64_t)tide_max(shape->dims[order[i]], 1);
    }
}

void tide_strides_for(int64_t *strides, const tide_shape *shape, tide_memory_format format)
{
    int order[TIDE_MAX_DIMS];
    bool rotate = format == TIDE_CHANNELS_LAST && shape->rank > 2;
    for (int i = 0; i < shape->rank; i++)
        order[i] = !rotate || i == 0 ? i : i % (shape->rank - 1) + 1;
    pack_in_order(strides, shape, order);
}

void tide_order_by_stride(int *order, const tide_shape *shape, const int64_t *strides)
{
    int slots[TIDE_MAX_DIMS], slot_count = 0;
    for (int dim = 0; dim < shape->rank; dim++) {
        order[dim] = dim;
        if (shape->dims[dim] <= 1 || strides[dim] == 0)
            continue;
        int i = slot_count++;
        slots[i] = dim;
        for (; i > 0 && strides[order[slots[i - 1]]] < strides[dim]; i--)
            order[slots[i]] = order[slots[i - 1]];
        order[slots[i]] = dim;
    }
}

void tide_strides_like(int64_t *strides, const tide_shape *shape, const int64_t *model)
{
    int order[TIDE_MAX_DIMS];
    tide_order_by_stride(order, shape, model);
    pack_in_order(strides, shape, order);
}
