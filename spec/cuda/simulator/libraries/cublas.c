/* A stand-in for cuBLAS's triangular and batched solvers. */
#include <cublas_v2.h>

#include "routines.h"

static cublasStatus_t submit(cublasHandle_t h, job j)
{
    return enqueue(h, j) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    return open_handle((void *)handle) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    ((session *)handle)->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

static void run_trsm(const job *j)
{
    const matrix *a = &j->operands[0], *b = &j->operands[1];
    const void *one = j->is_double ? (const void *)&(double){1} : &(float){1};
    LAPACK(j, trsm, "L", &j->options[0], &j->options[1], &j->options[2], &b->rows, &b->columns, one, a->data,
           &a->pitch, b->data, &b->pitch, 1, 1, 1, 1);
}

/* Only from the left, and unscaled. */
#define SOLVE_TRIANGLES(T, KIND, batch) \
    side != CUBLAS_SIDE_LEFT || *alpha != 1 \
        ? CUBLAS_STATUS_NOT_SUPPORTED \
        : submit(h, \
                 JOB(run_trsm, T, batch, .operands = {KIND(a, m, m, lda), KIND(b, m, n, ldb)}, \
                     .options = {TRIANGLE(uplo), TRANSPOSE(trans), diag == CUBLAS_DIAG_UNIT ? 'U' : 'N'}))

#define FUNCTIONS(P, T) \
    cublasStatus_t cublas##P##trsm(cublasHandle_t h, cublasSideMode_t side, cublasFillMode_t uplo, \
                                   cublasOperation_t trans, cublasDiagType_t diag, int m, int n, \
                                   const T *alpha, const T *a, int lda, T *b, int ldb) \
    { \
        return SOLVE_TRIANGLES(T, MATRIX, 1); \
    } \
    cublasStatus_t cublas##P##trsmBatched(cublasHandle_t h, cublasSideMode_t side, cublasFillMode_t uplo, \
                                          cublasOperation_t trans, cublasDiagType_t diag, int m, int n, \
                                          const T *alpha, const T *const a[], int lda, T *const b[], \
                                          int ldb, int batch) \
    { \
        return SOLVE_TRIANGLES(T, LISTED, batch); \
    } \
    cublasStatus_t cublas##P##getrfBatched(cublasHandle_t h, int n, T *const a[], int lda, int *p, \
                                           int *info, int batch) \
    { \
        return submit( \
            h, JOB(run_getrf, T, batch, .operands = {LISTED(a, n, n, lda)}, .pivots = p, .info = info)); \
    } \
    cublasStatus_t cublas##P##getrsBatched(cublasHandle_t h, cublasOperation_t trans, int n, int nrhs, \
                                           const T *const a[], int lda, const int *ipiv, T *const b[], \
                                           int ldb, int *info_on_host, int batch) \
    { \
        *info_on_host = 0; \
        return submit(h, \
                      JOB(run_getrs, T, batch, .operands = {LISTED(a, n, n, lda), LISTED(b, n, nrhs, ldb)}, \
                          .pivots = (int *)ipiv, .options = {TRANSPOSE(trans)})); \
    }

IN_BOTH_PRECISIONS(FUNCTIONS)
