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
    constexpr int turns = TIDE_CUDA_TILE / TIDE_CUDA_TILE_WARPS;
    int lane = threadIdx.x;
    auto line = [](int turn) { return (int)threadIdx.y + turn * TIDE_CUDA_TILE_WARPS; };
    for (int64_t number = blockIdx.x; number < a.tiles.numel; number += gridDim.x) {
        auto [target, source, row, column] = locate<4>(a.tiles, number).of;
        From loaded[turns] = {}; /* all before any is used, so that the loads overlap */
#pragma unroll
        for (int turn = 0; turn < turns; turn++)
            if (row + lane < a.rows && column + line(turn) < a.columns)
                loaded[turn] = ((const From *)a.source)[source + line(turn) * a.source_stride + lane];
#pragma unroll
        for (int turn = 0; turn < turns; turn++)
            tile[line(turn)][lane] = convert<To>(loaded[turn]);
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < turns; turn++)
            if (row + line(turn) < a.rows && column + lane < a.columns)
                ((To *)a.target)[target + line(turn) * a.target_stride + lane] = tile[lane][line(turn)];
        __syncthreads();
    }
}

#endif
