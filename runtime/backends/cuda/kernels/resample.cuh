/* Applying a banded matrix along one dim. The device makes the matrix too, so nothing is sent to it. */
#pragma once

#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"
#include "ops/spans.h"

/* The tensors are [outer, dim, inner], and `inner` counts packs. */
typedef struct tide_cuda_resampling {
    void *out;
    const void *in;
    int64_t count, in_size;
    tide_cuda_divisor out_size, inner;

    tide_sampling sampling;
    int64_t inputs, outputs, widest; /* of the matrix, whether or not it is its transpose that is applied */
    double *weights;
    tide_span *rows, *columns; /* the second only for the transpose */
} tide_cuda_resampling;

#ifdef __CUDACC__

__global__ void make_rows(ARGUMENTS tide_cuda_resampling a)
{
    EACH_INDEX (int64_t, i, a.outputs) {
        tide_span span = {0, 0, i * a.widest};
        tide_fill_span(&span, a.weights + span.offset, &a.sampling, i, a.inputs);
        a.rows[i] = span;
    }
}

/* Neither end of a span ever moves back, so the rows that hold a column are a run too. */
__global__ void make_columns(ARGUMENTS tide_cuda_resampling a)
{
    EACH_INDEX (int64_t, i, a.inputs) {
        int64_t first =
            bisect(0L, a.outputs, [&](int64_t k) { return a.rows[k].first + a.rows[k].count <= i; });
        int64_t end = bisect(first, a.outputs, [&](int64_t k) { return a.rows[k].first <= i; });
        a.columns[i] = {first, end - first};
    }
}

/* The transpose gathers as the matrix does, so gradients need no atomics. */
template <class T, int Width> __global__ void resample(ARGUMENTS tide_cuda_resampling a)
{
    typedef math_type<T> Real;
    EACH_INDEX (int64_t, i, a.count) {
        int64_t row = divide(i, a.inner), plane = divide(row, a.out_size),
                own = row - plane * a.out_size.value;
        tide_span span = (a.columns ? a.columns : a.rows)[own];
        auto *in = (const pack<T, Width> *)a.in + i + (plane * a.in_size + span.first - row) * a.inner.value;
        pack<Real, Width> sums = {};
        for (int64_t k = 0; k < span.count; k++) {
            int64_t other = span.first + k;
            Real weight =
                a.weights[a.columns ? other * a.widest + own - a.rows[other].first : span.offset + k];
            pack<T, Width> values = in[k * a.inner.value];
#pragma unroll
            for (int lane = 0; lane < Width; lane++)
                sums[lane] += weight * convert<Real>(values[lane]);
        }
        ((pack<T, Width> *)a.out)[i] = convert<T>(sums);
    }
}

#endif
