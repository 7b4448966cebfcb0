/* What the fused attention ops and their kernels share. */
#pragma once

#include "core/tensor.h"

/* The arguments of _attention and _attention_backward, whose results follow the first three. */
enum { ARG_QUERY, ARG_KEY, ARG_VALUE, ARG_MASK, ARG_CAUSAL, ARG_SCALE, ARG_GRAD };

static inline int64_t row_count(const tide_tensor *x)
{
    return x->shape.dims[x->shape.rank - 2];
}

static inline int64_t column_count(const tide_tensor *x)
{
    return x->shape.dims[x->shape.rank - 1];
}

static inline tide_shape stack_of(const tide_tensor *x)
{
    tide_shape stack = x->shape;
    stack.rank -= 2;
    return stack;
}
