/* LAPACK's routines on stacks of matrices, by cuSOLVER and cuBLAS.
 *
 * No matrix is empty, and each has at most 2^31 elements. `codes` gets LAPACK's `info` for each. */
#pragma once

#include "backends/cuda/cuda.h"
#include "backends/cuda/kernels/matrices.cuh"

static inline tide_dtype tide_cuda_stack_dtype(tide_cuda_stack stack)
{
    return stack.is_double ? TIDE_FLOAT64 : TIDE_FLOAT32;
}

tide_status tide_cuda_getrf(tide_cuda_stack a, int *swaps, tide_pool *pool);
tide_status tide_cuda_getrs(tide_cuda_stack x, tide_cuda_stack lu, const int *swaps, tide_pool *pool);
tide_status tide_cuda_trsm(tide_cuda_stack x, tide_cuda_stack a, bool is_upper, bool is_unit,
                           tide_pool *pool);
/* Leaves anything in the other triangle. */
tide_status tide_cuda_potrf(tide_cuda_stack a, int *codes, bool is_upper, tide_pool *pool);

/* `scales` has a column for each matrix, with a row for each reflector. */
tide_status tide_cuda_geqrf(tide_cuda_stack a, tide_cuda_stack scales, tide_pool *pool);
tide_status tide_cuda_orgqr(tide_cuda_stack q, tide_cuda_stack scales, tide_pool *pool);

/* These two take one matrix at a time, and cuSOLVER may wait for the device within them. */
tide_status tide_cuda_syevd(tide_cuda_stack a, tide_cuda_stack values, int *codes, bool is_upper,
                            bool wants_vectors, tide_pool *pool);
/* `a` is not wide. `u` and `vh` have no data if they are not wanted. */
tide_status tide_cuda_gesvd(tide_cuda_stack a, tide_cuda_stack values, tide_cuda_stack u, tide_cuda_stack vh,
                            int *codes, tide_pool *pool);

/* Jacobi's method takes many small matrices at once. Here they are doubles, and it always finds square sets
 * of vectors. */
enum { TIDE_CUDA_JACOBI_SIDE = 32 };

tide_status tide_cuda_syevj(tide_cuda_stack a, tide_cuda_stack values, int *codes, bool is_upper,
                            tide_pool *pool);
tide_status tide_cuda_gesvdj(tide_cuda_stack a, tide_cuda_stack values, tide_cuda_stack u, tide_cuda_stack v,
                             int *codes, tide_pool *pool);
