/* The three ops that every convolution and every derivative of one is made of.
 *
 * Along each spatial dim, tap t of a weight joins position o of the output to position
 *
 *     o * stride - padding + t * dilation
 *
 * of the input, if there is one. Each op sums these links to make one of the three tensors from the
 * other two. It is told its result's spatial size, so padding at the far end needs no argument. */
#pragma once

#include "dispatch/op.h"

enum { TIDE_MAX_SPATIAL_DIMS = 3 };

/* Where the ops have their arguments. The weight's gradient has a flag in place of the bias. */
enum {
    TIDE_CONV_BIAS = 2,
    TIDE_CONV_SIZE,
    TIDE_CONV_STRIDE,
    TIDE_CONV_PADDING,
    TIDE_CONV_DILATION,
    TIDE_CONV_GROUPS,
};

typedef struct tide_convolution {
    int spatial_dims;
    tide_ints stride, padding, dilation; /* read with tide_ints_at */
    int64_t groups;
} tide_convolution;

static inline tide_convolution tide_convolution_of(const tide_value *args)
{
    return (tide_convolution){args[0].tensor->shape.rank - 2, args[TIDE_CONV_STRIDE].ints,
                              args[TIDE_CONV_PADDING].ints, args[TIDE_CONV_DILATION].ints,
                              args[TIDE_CONV_GROUPS].integer};
}

/* Checks the settings, and that no position overflows with these spatial sizes. */
tide_status tide_convolution_check(const tide_convolution *c, const int64_t *output_size,
                                   const int64_t *kernel_size);
