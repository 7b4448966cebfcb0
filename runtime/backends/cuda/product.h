/* Matrix products for other kernels. */
#pragma once

#include "backends/cuda/cuda.h"

/* Fills the row-major `out` as _product does, or as _affine if `transposes_right`. `bias` is optional. */
tide_status tide_cuda_multiply(tide_tensor *out, tide_tensor *left, tide_tensor *right, bool transposes_right,
                               tide_tensor *bias, tide_pool *pool);
