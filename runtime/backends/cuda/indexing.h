/* Writing at positions, for kernels that build on it. */
#pragma once

#include "backends/cuda/cuda.h"

/* Adds to `target` as _put does. If there are `weights`, which are row-major with the dtype of `values` and
 * the shape that the indices broadcast to, each multiplies the values of its address. */
tide_status tide_cuda_add_at(tide_tensor *target, tide_tensors indices, const tide_tensor *values,
                             const tide_tensor *weights, tide_pool *pool);

/* The positions of a dim of size `count`, as an int64 vector in `pool`. */
tide_status tide_cuda_positions(tide_tensor **out, tide_pool *pool, int64_t count);
