/* A stand-in for cuSOLVER's dense routines. Where the real one is free to differ from LAPACK, this one does:
 * in the signs of vectors, and in what Cholesky leaves in the other triangle. */
#include <cusolverDn.h>

#include "routines.h"

enum { JACOBI_SIDE = 32 };

/* Enough for any of LAPACK's routines here. */
static int room_for(int m, int n)
{
    int side = m < n ? m : n;
    return 8 * side * side + 64 * (m + n);
}

static cusolverStatus_t submit(cusolverDnHandle_t h, job j)
{
    bool has_room = !j.work || j.work_size >= room_for(j.operands[0].rows, j.operands[0].columns);
    return has_room && j.info && enqueue(h, j) ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_INVALID_VALUE;
}

static cusolverStatus_t ask_for(int *size, int m, int n)
{
    *size = room_for(m, n);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle)
{
    return open_handle((void *)handle) ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_NOT_INITIALIZED;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t streamId)
{
    ((session *)handle)->stream = streamId;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateSyevjInfo(syevjInfo_t *info)
{
    return cusolverDnCreate((cusolverDnHandle_t *)info);
}

cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t *info)
{
    return cusolverDnCreate((cusolverDnHandle_t *)info);
}

/* Routines ------------------------------------------------------------------------------------- */

static double get(const job *j, const matrix *m, int row, int column)
{
    int at = row + column * m->pitch;
    return j->is_double ? ((double *)m->data)[at] : (double)((float *)m->data)[at];
}

static void put(const job *j, const matrix *m, int row, int column, double x)
{
    int at = row + column * m->pitch;
    if (j->is_double)
        ((double *)m->data)[at] = x;
    else
        ((float *)m->data)[at] = (float)x;
}

static void negate(const job *j, const matrix *m)
{
    for (int column = 0; m->data && column < m->columns; column++)
        for (int row = 0; row < m->rows; row++)
            put(j, m, row, column, -get(j, m, row, column));
}

static void run_potrf(const job *j)
{
    const matrix *a = j->operands;
    LAPACK(j, potrf, j->options, &a->rows, a->data, &a->pitch, j->info, 1);
    if (a->rows > 1)
        put(j, a, j->options[0] == 'U', j->options[0] != 'U', 99);
}

static void run_geqrf(const job *j)
{
    const matrix *a = j->operands;
    LAPACK(j, geqrf, &a->rows, &a->columns, a->data, &a->pitch, j->operands[1].data, j->work, &j->work_size,
           j->info);
}

static void run_orgqr(const job *j)
{
    const matrix *a = &j->operands[0], *tau = &j->operands[1];
    LAPACK(j, orgqr, &a->rows, &a->columns, &tau->rows, a->data, &a->pitch, tau->data, j->work, &j->work_size,
           j->info);
}

static void run_syevd(const job *j)
{
    const matrix *a = j->operands;
    int count = 8 * a->rows, *integers = calloc((size_t)count, sizeof *integers);
    LAPACK(j, syevd, &j->options[0], &j->options[1], &a->rows, a->data, &a->pitch, j->operands[1].data,
           j->work, &j->work_size, integers, &count, j->info, 1, 1);
    free(integers);
    negate(j, a);
}

static void run_gesvd(const job *j)
{
    const matrix *a = &j->operands[0], *u = &j->operands[2], *vt = &j->operands[3];
    int *integers = calloc(8 * (size_t)a->columns, sizeof *integers);
    LAPACK(j, gesdd, j->options, &a->rows, &a->columns, a->data, &a->pitch, j->operands[1].data, u->data,
           &u->pitch, vt->data, &vt->pitch, j->work, &j->work_size, integers, j->info, 1);
    free(integers);
    negate(j, u);
    negate(j, vt);
}

/* It gives V, and not its transpose. */
static void run_gesvdj(const job *j)
{
    const matrix *v = &j->operands[3];
    run_gesvd(j);
    for (int i = 0; i < v->columns; i++) {
        for (int k = 0; k < i; k++) {
            double held = get(j, v, i, k);
            put(j, v, i, k, get(j, v, k, i));
            put(j, v, k, i, held);
        }
    }
}

/* Entry points --------------------------------------------------------------------------------- */

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define FUNCTION(name, ...) cusolverStatus_t cusolverDn##name(cusolverDnHandle_t h, __VA_ARGS__)
#define WORKING(room) .info = info, .work = work, .work_size = room
#define EIGEN_OPTIONS .options = {jobz == CUSOLVER_EIG_MODE_VECTOR ? 'V' : 'N', TRIANGLE(uplo)}

#define FACTORIZATIONS(P, T) \
    FUNCTION(P##getrf_bufferSize, int m, int n, T *a, int lda, int *lwork) \
    { \
        return ask_for(lwork, m, n); \
    } \
    FUNCTION(P##getrf, int m, int n, T *a, int lda, T *work, int *ipiv, int *info) \
    { \
        return submit(h, JOB(run_getrf, T, 1, .operands = {MATRIX(a, m, n, lda)}, .pivots = ipiv, \
                             WORKING(room_for(m, n)))); \
    } \
    FUNCTION(P##getrs, cublasOperation_t trans, int n, int nrhs, const T *a, int lda, const int *ipiv, T *b, \
             int ldb, int *info) \
    { \
        return submit(h, JOB(run_getrs, T, 1, .operands = {MATRIX(a, n, n, lda), MATRIX(b, n, nrhs, ldb)}, \
                             .pivots = (int *)ipiv, .info = info, .options = {TRANSPOSE(trans)})); \
    } \
    FUNCTION(P##potrf_bufferSize, cublasFillMode_t uplo, int n, T *a, int lda, int *lwork) \
    { \
        return ask_for(lwork, n, n); \
    } \
    FUNCTION(P##potrf, cublasFillMode_t uplo, int n, T *a, int lda, T *work, int lwork, int *info) \
    { \
        return submit(h, JOB(run_potrf, T, 1, .operands = {MATRIX(a, n, n, lda)}, WORKING(lwork), \
                             .options = {TRIANGLE(uplo)})); \
    } \
    FUNCTION(P##potrfBatched, cublasFillMode_t uplo, int n, T *a[], int lda, int *info, int batch) \
    { \
        return submit(h, JOB(run_potrf, T, batch, .operands = {LISTED(a, n, n, lda)}, .info = info, \
                             .options = {TRIANGLE(uplo)})); \
    } \
    FUNCTION(P##geqrf_bufferSize, int m, int n, T *a, int lda, int *lwork) \
    { \
        return ask_for(lwork, m, n); \
    } \
    FUNCTION(P##geqrf, int m, int n, T *a, int lda, T *tau, T *work, int lwork, int *info) \
    { \
        return submit(h, \
                      JOB(run_geqrf, T, 1, .operands = {MATRIX(a, m, n, lda), VECTOR(tau, m < n ? m : n)}, \
                          WORKING(lwork))); \
    } \
    FUNCTION(P##orgqr_bufferSize, int m, int n, int k, const T *a, int lda, const T *tau, int *lwork) \
    { \
        return ask_for(lwork, m, n); \
    } \
    FUNCTION(P##orgqr, int m, int n, int k, T *a, int lda, const T *tau, T *work, int lwork, int *info) \
    { \
        if (n > m || k > n) \
            return CUSOLVER_STATUS_INVALID_VALUE; \
        return submit( \
            h, JOB(run_orgqr, T, 1, .operands = {MATRIX(a, m, n, lda), VECTOR(tau, k)}, WORKING(lwork))); \
    }

#define SPECTRA(P, T) \
    FUNCTION(P##syevd_bufferSize, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, const T *a, int lda, \
             const T *w, int *lwork) \
    { \
        return ask_for(lwork, n, n); \
    } \
    FUNCTION(P##syevd, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, T *a, int lda, T *w, T *work, \
             int lwork, int *info) \
    { \
        return submit(h, JOB(run_syevd, T, 1, .operands = {MATRIX(a, n, n, lda), VECTOR(w, n)}, \
                             WORKING(lwork), EIGEN_OPTIONS)); \
    } \
    FUNCTION(P##gesvd_bufferSize, int m, int n, int *lwork) \
    { \
        return ask_for(lwork, m, n); \
    } \
    FUNCTION(P##gesvd, signed char jobu, signed char jobvt, int m, int n, T *a, int lda, T *s, T *u, \
             int ldu, T *vt, int ldvt, T *work, int lwork, T *rwork, int *info) \
    { \
        if (m < n || ldu < m || ldvt < n || jobu != jobvt || (jobu != 'N' && !(u && vt))) \
            return CUSOLVER_STATUS_INVALID_VALUE; \
        return submit(h, JOB(run_gesvd, T, 1, \
                             .operands = {MATRIX(a, m, n, lda), VECTOR(s, n), \
                                          MATRIX(u, m, jobu == 'A' ? m : n, ldu), MATRIX(vt, n, n, ldvt)}, \
                             WORKING(lwork), .options = {(char)jobu})); \
    }

IN_BOTH_PRECISIONS(FACTORIZATIONS)
IN_BOTH_PRECISIONS(SPECTRA)

FUNCTION(DsyevjBatched_bufferSize, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, const double *a,
         int lda, const double *w, int *lwork, syevjInfo_t params, int batch)
{
    return ask_for(lwork, n, n);
}

FUNCTION(DsyevjBatched, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, double *a, int lda, double *w,
         double *work, int lwork, int *info, syevjInfo_t params, int batch)
{
    if (!params)
        return CUSOLVER_STATUS_INVALID_VALUE;
    return submit(h, JOB(run_syevd, double, batch, .operands = {MATRIX(a, n, n, lda), VECTOR(w, n)},
                         WORKING(lwork), EIGEN_OPTIONS));
}

FUNCTION(DgesvdjBatched_bufferSize, cusolverEigMode_t jobz, int m, int n, const double *a, int lda,
         const double *s, const double *u, int ldu, const double *v, int ldv, int *lwork, gesvdjInfo_t params,
         int batch)
{
    return ask_for(lwork, m, n);
}

FUNCTION(DgesvdjBatched, cusolverEigMode_t jobz, int m, int n, double *a, int lda, double *s, double *u,
         int ldu, double *v, int ldv, double *work, int lwork, int *info, gesvdjInfo_t params, int batch)
{
    if (m > JACOBI_SIDE || n > JACOBI_SIDE || !params || !u || !v)
        return CUSOLVER_STATUS_INVALID_VALUE;
    return submit(h, JOB(run_gesvdj, double, batch,
                         .operands = {MATRIX(a, m, n, lda), VECTOR(s, m < n ? m : n), MATRIX(u, m, m, ldu),
                                      MATRIX(v, n, n, ldv)},
                         WORKING(lwork), .options = {'A'}));
}

/* NOLINTEND(misc-unused-parameters) */
