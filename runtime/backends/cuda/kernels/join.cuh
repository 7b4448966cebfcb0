/* Many small copies in one launch, with a row of blocks for each. */
#pragma once

#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_MOST_PIECES = 64 };

/* Rows of neighbouring bytes. */
typedef struct tide_cuda_piece {
    char *target;
    const char *source;
    int64_t target_stride, source_stride;
    int64_t bytes;
    tide_cuda_divisor row_bytes;
} tide_cuda_piece;

typedef struct tide_cuda_pieces {
    tide_cuda_piece items[TIDE_CUDA_MOST_PIECES];
} tide_cuda_pieces;

#ifdef __CUDACC__

template <int Bytes> __global__ void copy_pieces(ARGUMENTS tide_cuda_pieces pieces)
{
    const tide_cuda_piece &piece = pieces.items[blockIdx.y];
    EACH_INDEX (int, i, (int)piece.bytes / Bytes) {
        int row = divide(i * Bytes, piece.row_bytes), at = i * Bytes - row * (int)piece.row_bytes.value;
        *(unit<Bytes> *)(piece.target + row * piece.target_stride + at) =
            *(const unit<Bytes> *)(piece.source + row * piece.source_stride + at);
    }
}

#endif
