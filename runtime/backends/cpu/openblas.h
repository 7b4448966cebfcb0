/* OpenBLAS, which has LAPACK in it, loaded when it is first needed.
 *
 * It starts no threads here: tide's workers each give it a piece. So it follows tide's thread count,
 * works after a fork, and shares out batches of small matrices too. */
#pragma once

#include <cblas.h>
#include <stddef.h>

#include "tide/status.h"

/* Fortran's interface, with `void` for a matrix or number of either precision. The length of each
 * string follows the other arguments. */
typedef void tide_trsm(const char *side, const char *triangle, const char *transpose, const char *diagonal,
                       const int *rows, const int *columns, const void *alpha, const void *a,
                       const int *a_pitch, void *b, const int *b_pitch, size_t, size_t, size_t, size_t);
typedef void tide_getrf(const int *rows, const int *columns, void *a, const int *pitch, int *pivots,
                        int *info);
typedef void tide_getrs(const char *transpose, const int *size, const int *columns, const void *a,
                        const int *a_pitch, const int *pivots, void *b, const int *b_pitch, int *info,
                        size_t);
typedef void tide_potrf(const char *triangle, const int *size, void *a, const int *pitch, int *info, size_t);
typedef void tide_geqrf(const int *rows, const int *columns, void *a, const int *pitch, void *scales,
                        void *work, const int *work_size, int *info);
typedef void tide_orgqr(const int *rows, const int *columns, const int *reflectors, void *a, const int *pitch,
                        const void *scales, void *work, const int *work_size, int *info);
typedef void tide_syevd(const char *job, const char *triangle, const int *size, void *a, const int *pitch,
                        void *values, void *work, const int *work_size, int *integers,
                        const int *integer_count, int *info, size_t, size_t);
typedef void tide_gesdd(const char *job, const int *rows, const int *columns, void *a, const int *a_pitch,
                        void *values, void *u, const int *u_pitch, void *vh, const int *vh_pitch, void *work,
                        const int *work_size, int *integers, int *info, size_t);

#define TIDE_BOTH_PRECISIONS(M, name) M(tide_##name, s##name##_) M(tide_##name, d##name##_)
#define TIDE_AS_DECLARED(M, name) M(__typeof__(name), name)

/* M(type, name) */
/* clang-format off */
#define TIDE_OPENBLAS_FUNCTIONS(M) \
    TIDE_AS_DECLARED(M, cblas_sgemv) TIDE_AS_DECLARED(M, cblas_dgemv) \
    TIDE_AS_DECLARED(M, cblas_sgemm) TIDE_AS_DECLARED(M, cblas_dgemm) \
    TIDE_AS_DECLARED(M, openblas_set_num_threads) \
    TIDE_BOTH_PRECISIONS(M, trsm) TIDE_BOTH_PRECISIONS(M, getrf) TIDE_BOTH_PRECISIONS(M, getrs) \
    TIDE_BOTH_PRECISIONS(M, potrf) TIDE_BOTH_PRECISIONS(M, geqrf) TIDE_BOTH_PRECISIONS(M, orgqr) \
    TIDE_BOTH_PRECISIONS(M, syevd) TIDE_BOTH_PRECISIONS(M, gesdd)
/* clang-format on */

#define TIDE_DECLARE_POINTER(type, name) type *(name);

/* Filled in once tide_openblas_load has succeeded. */
extern struct tide_openblas {
    TIDE_OPENBLAS_FUNCTIONS(TIDE_DECLARE_POINTER)
} tide_openblas;

tide_status tide_openblas_load(void);

/* OpenBLAS reads and writes the calling thread's OpenMP thread count, which is the host's. Calls to
 * it go between these two, and the second takes what the first returned. */
int tide_openblas_enter(void);
void tide_openblas_leave(int host_threads);
