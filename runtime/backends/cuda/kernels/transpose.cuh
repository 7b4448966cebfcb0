/* A copy between arrays that are contiguous along different dims. Going through a tile of shared memory lets
 * a warp both read and write whole lines. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_TILE = 32, TIDE_CUDA_TILE_WARPS = 8 };

typedef struct tide_cuda_transposition {
    void *target;
    const void *source;
    int64_t rows, columns; /* of the target, whose rows are contiguous */
    int64_t target_stride, source_stride;
    /* Over the tiles. The arrays are the target, the source, and the tile's first row and column. */
    tide_cuda_walk tiles;
} tide_cuda_transposition;

#ifdef __CUDACC__

template <class To, class From> __global__ void transpose(ARGUMENTS tide_cuda_transposition a)
{
    __shared__ To tile[TIDE_CUDA_TILE][TIDE_CUDA_TILE + 1]; /* so that a column lies in distinct banks */
    int lane = threadIdx.x;
    for (int64_t number = blockIdx.x; number < a.tiles.numel; number += gridDim.x) {
        auto [target, source, row, column] = locate<4>(a.tiles, number).of;
#pragma unroll
        for (int i = threadIdx.y; i < TIDE_CUDA_TILE; i += TIDE_CUDA_TILE_WARPS)
            if (row + lane < a.rows && column + i < a.columns)
                tile[i][lane] = convert<To>(((const From *)a.source)[source + i * a.source_stride + lane]);
        __syncthreads();
#pragma unroll
        for (int i = threadIdx.y; i < TIDE_CUDA_TILE; i += TIDE_CUDA_TILE_WARPS)
            if (row + i < a.rows && column + lane < a.columns)
                ((To *)a.target)[target + i * a.target_stride + lane] = tile[lane][i];
        __syncthreads();
    }
}

#endif
