/* Products by OpenBLAS. */
#pragma once

#include "backends/cpu/contraction.h"

/* Whether the sizes fit in its integers. */
bool tide_blas_can_count(const tide_contraction *c);

/* Computes what tide_contraction_of_product describes, plus a contiguous `bias` that may be NULL.
 * The tensors are all float32 or all float64, and none is empty. */
tide_status tide_blas_multiply(tide_tensor *out, tide_pool *pool, tide_tensor *left, tide_tensor *right,
                               bool transposes_right, const tide_tensor *bias);
