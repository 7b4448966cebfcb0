/* Whether a kernel may move 16 bytes at a time. */
#pragma once

#include "backends/cuda/cuda.h"

/* The elements in 16 bytes, if each of the arrays, which may be NULL, is made of such packs when it is cut
 * into rows of `length`. Otherwise 1. */
#define TIDE_CUDA_PACK_WIDTH(dtype, length, ...) \
    tide_cuda_pack_width(dtype, length, (const void *[]){__VA_ARGS__}, TIDE_ARITY(__VA_ARGS__))

static inline int tide_cuda_pack_width(tide_dtype dtype, int64_t length, const void *const *arrays, int count)
{
    int width = 16 / (int)tide_dtype_size(dtype);
    bool fits = length % width == 0;
    for (int i = 0; i < count; i++)
        fits &= (uintptr_t)arrays[i] % 16 == 0;
    return fits ? width : 1;
}
