/* Matrix products by cuBLASLt. */
#pragma once

#include "backends/cuda/cuda.h"

enum { TIDE_CUDA_GEMM_BATCH = 65535 }; /* some of the library's kernels count a batch in a grid's z */

/* Row-major matrices, or column-major ones if `is_transposed`. Steps are in elements. */
typedef struct tide_cuda_matrices {
    char *data;
    int64_t pitch, batch_step;
    bool is_transposed;
} tide_cuda_matrices;

/* out = left * right + bias, in floats of at least 32 bits. No size is 0, and each fits an int. */
typedef struct tide_cuda_gemm {
    tide_dtype dtype;
    int64_t batch, rows, depth, columns;
    tide_cuda_matrices left, right, out; /* `out` is not transposed */
    const void *bias;                    /* a gapless row, or NULL */
    bool accumulates;                    /* onto what `out` holds */
    bool wants_relu;
} tide_cuda_gemm;

typedef enum tide_cuda_gemm_outcome {
    TIDE_CUDA_GEMM_DECLINED, /* the library has no kernel for it, and nothing was queued */
    TIDE_CUDA_GEMM_DONE,
    TIDE_CUDA_GEMM_RECTIFIED, /* with the ReLU, which is taken only if it gives what a separate one would */
} tide_cuda_gemm_outcome;

tide_status tide_cuda_run_gemm(tide_cuda_gemm_outcome *out, const tide_cuda_gemm *gemm);
