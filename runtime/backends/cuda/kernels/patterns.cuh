/* Kernels whose result depends on where an element stands: counting, triangles and margins. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"

typedef struct tide_cuda_counting {
    int64_t *out;
    int64_t first, count;
} tide_cuda_counting;

typedef struct tide_cuda_triangle {
    void *out;
    const void *in;
    int64_t diagonal;
    bool is_upper;
    tide_cuda_walk walk; /* in the result's order: the input, and the column less the row */
} tide_cuda_triangle;

/* As tide_pad_mode. */
typedef enum tide_cuda_margin_kind {
    TIDE_CUDA_CONSTANT,
    TIDE_CUDA_REFLECT,
    TIDE_CUDA_REPLICATE,
    TIDE_CUDA_CIRCULAR
} tide_cuda_margin_kind;

typedef struct tide_cuda_padded_dim {
    tide_cuda_divisor padded_size;
    int64_t before, size, stride; /* of the input */
} tide_cuda_padded_dim;

typedef struct tide_cuda_padding {
    void *out;
    const void *in;
    int64_t count;
    tide_cuda_margin_kind kind;
    bool has_real_constant;
    tide_cuda_word constant;
    int rank;
    tide_cuda_padded_dim dims[TIDE_CUDA_WALK_DIMS]; /* in the result's order, from the innermost */
} tide_cuda_padding;

#ifdef __CUDACC__

__global__ void count_up(ARGUMENTS tide_cuda_counting a)
{
    EACH_INDEX (int64_t, i, a.count)
        a.out[i] = a.first + i;
}

template <int Bytes> __global__ void triangle(ARGUMENTS tide_cuda_triangle a)
{
    EACH_INDEX (int64_t, i, a.walk.numel) {
        auto [at, diagonal] = locate<2>(a.walk, i).of;
        bool is_kept = a.is_upper ? diagonal >= a.diagonal : diagonal <= a.diagonal;
        ((unit<Bytes> *)a.out)[i] = is_kept ? ((const unit<Bytes> *)a.in)[at] : unit<Bytes>{};
    }
}

/* Which position of a dim fills one that lies in its margins. */
inline int64_t source_of(int64_t position, int64_t size, tide_cuda_margin_kind kind)
{
    if (kind == TIDE_CUDA_REFLECT)
        return position < 0 ? -position : 2 * (size - 1) - position;
    if (kind == TIDE_CUDA_REPLICATE)
        return position < 0 ? 0 : size - 1;
    return position < 0 ? position + size : position - size;
}

/* One pass. The innermost dim counts in packs, which have no margin between their elements. */
template <class T, int Width> __global__ void add_margins(ARGUMENTS tide_cuda_padding a)
{
    pack<T, Width> constant;
#pragma unroll
    for (int k = 0; k < Width; k++)
        constant[k] = a.has_real_constant ? convert<T>(a.constant.real) : convert<T>(a.constant.integer);
    EACH_INDEX (int64_t, i, a.count) {
        int64_t at = 0, rest = i;
        bool is_constant = false;
#pragma unroll 1
        for (int d = 0; d < a.rank; d++) {
            const tide_cuda_padded_dim &dim = a.dims[d];
            int64_t outer = divide(rest, dim.padded_size);
            int64_t position = rest - outer * dim.padded_size.value - dim.before;
            if (position < 0 || position >= dim.size) {
                is_constant |= a.kind == TIDE_CUDA_CONSTANT;
                position = source_of(position, dim.size, a.kind);
            }
            at += position * dim.stride;
            rest = outer;
        }
        pack<T, Width> values = constant;
        if (!is_constant)
            values = *(const pack<T, Width> *)((const T *)a.in + at);
        ((pack<T, Width> *)a.out)[i] = values;
    }
}

#endif
