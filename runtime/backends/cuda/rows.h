/* Sharing rows among the teams of kernels/rows.cuh. */
#pragma once

#include "backends/cuda/cuda.h"
#include "backends/cuda/kernels/rows.cuh"

/* The rows along `dim` of a row-major tensor. A thread holds 64 bytes of one, or else `most_held` elements,
 * which is 16 or 32. */
tide_cuda_rows tide_cuda_rows_of(const tide_shape *shape, int dim, tide_dtype dtype, int most_held);

tide_cuda_grid tide_cuda_rows_grid(const tide_cuda_rows *rows);
