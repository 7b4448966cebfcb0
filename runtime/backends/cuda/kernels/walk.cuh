/* A tide_walk as a kernel takes it: from an element's number to its offset in each of several arrays. */
#pragma once

#include <stdint.h>

enum { TIDE_CUDA_WALK_DIMS = 12, TIDE_CUDA_WALK_ARRAYS = 6 };

/* A GPU has no instruction for division. Below 2^31 a multiplication and a shift do it (Granlund and
 * Montgomery, 1994). */
typedef struct tide_cuda_divisor {
    int64_t value;
    uint32_t multiplier, shift;
} tide_cuda_divisor;

typedef struct tide_cuda_dim {
    tide_cuda_divisor size;
    int64_t strides[TIDE_CUDA_WALK_ARRAYS];
} tide_cuda_dim;

typedef struct tide_cuda_walk {
    int64_t numel;
    int rank;
    tide_cuda_dim dims[TIDE_CUDA_WALK_DIMS]; /* from the innermost */
} tide_cuda_walk;

#ifdef __CUDACC__

/* For n >= 0. */
template <class Index> inline Index divide(Index n, const tide_cuda_divisor &by)
{
    if (sizeof(Index) == 8 && (n | by.value) > INT32_MAX)
        return n / by.value;
    return (__umulhi(n, by.multiplier) + (uint32_t)n) >> by.shift;
}

/* The start of a tide_cuda_walk of at most Rank dims. A launch copies only what its kernel declares. */
template <int Rank> struct short_walk {
    int64_t numel;
    int rank;
    tide_cuda_dim dims[Rank];
};

template <class Index, int Arrays> struct offsets {
    Index of[Arrays];
};

/* Adds to `at` where element number `index` is, in the first arrays of the walk. */
template <int Arrays, class Index, class Walk>
inline offsets<Index, Arrays> locate(const Walk &walk, Index index, offsets<Index, Arrays> at = {})
{
    constexpr int rank = sizeof walk.dims / sizeof *walk.dims;
#pragma unroll(rank <= 4 ? rank : 1)
    for (int d = 0; d < rank; d++) {
        const tide_cuda_dim &dim = walk.dims[d];
        bool is_last = d == rank - 1 || d == walk.rank - 1;
        Index outer = is_last ? 0 : divide(index, dim.size), position = index - outer * (Index)dim.size.value;
#pragma unroll
        for (int array = 0; array < Arrays; array++)
            at.of[array] += position * (Index)dim.strides[array];
        if (is_last)
            break;
        index = outer;
    }
    return at;
}

#endif
