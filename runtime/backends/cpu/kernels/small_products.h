/* Products with too few results to a matrix to pay for packing: one dot product, or many tiny matrices. */
#pragma once

#include "backends/cpu/contraction.h"
#include "backends/cpu/kernels/simd.h"

/* Returns false, having done nothing, for a product of any other shape. */
#define tide_multiply_small PER_BUILD(tide_multiply_small)
bool tide_multiply_small(real *out, const real *left, const real *right, const tide_contraction *c);
