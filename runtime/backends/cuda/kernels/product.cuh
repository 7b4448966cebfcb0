/* The products that cuBLASLt does not do: any dtype, strides and sizes. A block shares a tile of each
 * operand, so that an element is fetched once for 16 uses. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_PRODUCT_TILE = 16 };

typedef struct tide_cuda_product {
    const void *left, *right, *bias;
    void *out; /* row-major */
    int64_t rows, depth, columns;
    int64_t left_steps[2], right_steps[2]; /* down and across */
    tide_cuda_walk batch;                  /* over left, right and out */
} tide_cuda_product;

#ifdef __CUDACC__

/* Integers are summed without a sign, so that they wrap. */
template <class T>
using sum_type = choose<is_real<T>, math_type<T>, choose<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T> __global__ void product(ARGUMENTS tide_cuda_product a)
{
    constexpr int side = TIDE_CUDA_PRODUCT_TILE;
    __shared__ sum_type<T> lefts[side][side], rights[side][side];
    int x = threadIdx.x, y = threadIdx.y;
    int64_t across = (a.columns + side - 1) / side, tiles = (a.rows + side - 1) / side * across;
    for (int64_t number = blockIdx.x; number < a.batch.numel * tiles; number += gridDim.x) {
        auto [left_at, right_at, out_at] = locate<3>(a.batch, number / tiles).of;
        int64_t row = number % tiles / across * side + y, column = number % across * side + x;
        const T *left = (const T *)a.left + left_at + row * a.left_steps[0];
        const T *right = (const T *)a.right + right_at + column * a.right_steps[1];
        bool has_row = row < a.rows, has_column = column < a.columns;
        sum_type<T> sum = a.bias && has_column ? convert<sum_type<T>>(((const T *)a.bias)[column]) : 0;
        for (int64_t k = 0; k < a.depth; k += side) {
            lefts[y][x] =
                has_row && k + x < a.depth ? convert<sum_type<T>>(left[(k + x) * a.left_steps[1]]) : 0;
            rights[y][x] =
                has_column && k + y < a.depth ? convert<sum_type<T>>(right[(k + y) * a.right_steps[0]]) : 0;
            __syncthreads();
            if (has_row && has_column)
                for (int i = 0; i < side; i++)
                    sum += lefts[y][i] * rights[i][x];
            __syncthreads();
        }
        if (has_row && has_column)
            ((T *)a.out)[out_at + row * a.columns + column] = convert<T>(sum);
    }
}

#endif
