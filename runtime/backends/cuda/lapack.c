#include "backends/cuda/lapack.h"

#include <cusolverDn.h>

#include "backends/cuda/allocator.h"

#define BOTH_PRECISIONS(F, prefix, name) F(prefix##S##name) F(prefix##D##name)
#define WITH_WORKSPACE(F, name) \
    BOTH_PRECISIONS(F, cusolverDn, name) BOTH_PRECISIONS(F, cusolverDn, name##_bufferSize)

#define BLAS_FUNCTIONS(F) \
    F(cublasCreate) \
    F(cublasSetStream) \
    BOTH_PRECISIONS(F, cublas, trsm) \
    BOTH_PRECISIONS(F, cublas, trsmBatched) \
    BOTH_PRECISIONS(F, cublas, getrfBatched) \
    BOTH_PRECISIONS(F, cublas, getrsBatched)

#define SOLVER_FUNCTIONS(F) \
    F(cusolverDnCreate) \
    F(cusolverDnSetStream) \
    F(cusolverDnCreateSyevjInfo) \
    F(cusolverDnCreateGesvdjInfo) \
    F(cusolverDnDsyevjBatched) \
    F(cusolverDnDsyevjBatched_bufferSize) \
    F(cusolverDnDgesvdjBatched) \
    F(cusolverDnDgesvdjBatched_bufferSize) \
    BOTH_PRECISIONS(F, cusolverDn, getrs) \
    BOTH_PRECISIONS(F, cusolverDn, potrfBatched) \
    WITH_WORKSPACE(F, getrf) \
    WITH_WORKSPACE(F, potrf) \
    WITH_WORKSPACE(F, geqrf) \
    WITH_WORKSPACE(F, orgqr) \
    WITH_WORKSPACE(F, syevd) \
    WITH_WORKSPACE(F, gesvd)

#define SONAME(name, version) "lib" name ".so." TIDE_CUDA_TEXT(version)

TIDE_CUDA_LIBRARY(blas, "cuBLAS", SONAME("cublas", CUBLAS_VER_MAJOR), BLAS_FUNCTIONS)
TIDE_CUDA_LIBRARY(solver, "cuSOLVER", SONAME("cusolver", CUSOLVER_VER_MAJOR), SOLVER_FUNCTIONS)

static struct handles {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    syevjInfo_t syevj;
    gesvdjInfo_t gesvdj;
} handles[TIDE_CUDA_MAX_DEVICES];

static struct handles *here(void)
{
    return &handles[tide_cuda_here->index];
}

static tide_status status_of(int result, int out_of_memory, const char *function)
{
    if (result == 0)
        return TIDE_OK;
    return TIDE_FAIL(result == out_of_memory ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED,
                     "%s failed with status %d", function, result);
}

#define BLAS(function, ...) status_of((int)blas.function(__VA_ARGS__), CUBLAS_STATUS_ALLOC_FAILED, #function)
#define SOLVER(function, ...) \
    status_of((int)solver.function(__VA_ARGS__), CUSOLVER_STATUS_ALLOC_FAILED, #function)

/* In the precision of `stack`. */
#define BLAS_FOR(stack, name, ...) \
    ((stack).is_double ? BLAS(cublasD##name, here()->blas, __VA_ARGS__) \
                       : BLAS(cublasS##name, here()->blas, __VA_ARGS__))
#define SOLVER_FOR(stack, name, ...) \
    ((stack).is_double ? SOLVER(cusolverDnD##name, here()->solver, __VA_ARGS__) \
                       : SOLVER(cusolverDnS##name, here()->solver, __VA_ARGS__))

/* These libraries may allocate or wait within a call, so work that uses them is never made a graph. */
static tide_status load(tide_library *library)
{
    if (tide_cuda_here->capturer)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "%s cannot be captured", library->name);
    return tide_library_require(library);
}

static tide_status use_blas(void)
{
    TIDE_TRY(load(&blas_library));
    if (!here()->blas)
        TIDE_CUDA_TRY_WITH_ROOM(BLAS(cublasCreate, &here()->blas));
    return BLAS(cublasSetStream, here()->blas, tide_cuda_stream());
}

static tide_status use_solver(void)
{
    TIDE_TRY(load(&solver_library));
    if (!here()->solver)
        TIDE_CUDA_TRY_WITH_ROOM(SOLVER(cusolverDnCreate, &here()->solver));
    return SOLVER(cusolverDnSetStream, here()->solver, tide_cuda_stream());
}

/* Batches -------------------------------------------------------------------------------------- */

static size_t item_size(tide_cuda_stack stack)
{
    return stack.is_double ? sizeof(double) : sizeof(float);
}

static void *at(tide_cuda_stack stack, int64_t index)
{
    return stack.data ? (char *)stack.data + (size_t)(index * stack.rows * stack.columns) * item_size(stack)
                      : NULL;
}

/* The batched routines give each matrix little of the device, which a large one could fill alone. */
static bool suits_batching(tide_cuda_stack a)
{
    return a.count > 1 && a.rows < 512;
}

/* The most matrices in one call, since some routines count them in a grid's y or z. */
enum { RUN = 65535 };

static int run_from(tide_cuda_stack stack, int64_t first)
{
    return (int)tide_min(stack.count - first, RUN);
}

static tide_status scratch(void **out, tide_pool *pool, int64_t count, size_t size)
{
    *out = tide_cuda_scratch(pool, tide_max(count, 1), size);
    return *out ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

/* An array of each matrix's address, as a stack of one pointer for each. */
static tide_status list_addresses(tide_cuda_stack *out, tide_cuda_stack stack, tide_pool *pool)
{
    _Static_assert(sizeof(void *) == sizeof(double), "a pointer takes a double's place");
    *out = (tide_cuda_stack){NULL, stack.count, 1, 1, true};
    TIDE_TRY(scratch(&out->data, pool, stack.count, sizeof(void *)));
    tide_cuda_address_list arguments = {stack, (void **)out->data};
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(stack.count), &arguments, "matrices", "list_addresses<%t>",
                            tide_cuda_stack_dtype(stack));
}

static cublasFillMode_t triangle(bool is_upper)
{
    return is_upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

/* Systems -------------------------------------------------------------------------------------- */

tide_status tide_cuda_getrf(tide_cuda_stack a, int *swaps, tide_pool *pool)
{
    int n = a.rows, size;
    void *codes, *work;
    TIDE_TRY(scratch(&codes, pool, run_from(a, 0), sizeof(int)));
    if (suits_batching(a)) {
        tide_cuda_stack list;
        TIDE_TRY(use_blas());
        TIDE_TRY(list_addresses(&list, a, pool));
        for (int64_t i = 0; i < a.count; i += RUN)
            TIDE_TRY(BLAS_FOR(a, getrfBatched, n, at(list, i), n, swaps + i * n, codes, run_from(a, i)));
        return TIDE_OK;
    }
    TIDE_TRY(use_solver());
    TIDE_TRY(SOLVER_FOR(a, getrf_bufferSize, n, n, a.data, n, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(a)));
    for (int64_t i = 0; i < a.count; i++)
        TIDE_TRY(SOLVER_FOR(a, getrf, n, n, at(a, i), n, work, swaps + i * n, codes));
    return TIDE_OK;
}

tide_status tide_cuda_getrs(tide_cuda_stack x, tide_cuda_stack lu, const int *swaps, tide_pool *pool)
{
    int n = lu.rows;
    if (suits_batching(lu)) {
        tide_cuda_stack factors, solutions;
        int code_on_host;
        TIDE_TRY(use_blas());
        TIDE_TRY(list_addresses(&factors, lu, pool));
        TIDE_TRY(list_addresses(&solutions, x, pool));
        for (int64_t i = 0; i < x.count; i += RUN)
            TIDE_TRY(BLAS_FOR(x, getrsBatched, CUBLAS_OP_N, n, x.columns, at(factors, i), n, swaps + i * n,
                              at(solutions, i), n, &code_on_host, run_from(x, i)));
        return TIDE_OK;
    }
    void *code;
    TIDE_TRY(use_solver());
    TIDE_TRY(scratch(&code, pool, 1, sizeof(int)));
    for (int64_t i = 0; i < x.count; i++)
        TIDE_TRY(
            SOLVER_FOR(x, getrs, CUBLAS_OP_N, n, x.columns, at(lu, i), n, swaps + i * n, at(x, i), n, code));
    return TIDE_OK;
}

tide_status tide_cuda_trsm(tide_cuda_stack x, tide_cuda_stack a, bool is_upper, bool is_unit, tide_pool *pool)
{
    int n = a.rows;
    const void *one = a.is_double ? (const void *)&(double){1} : &(float){1};
    cublasDiagType_t diagonal = is_unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    TIDE_TRY(use_blas());
    if (suits_batching(a)) {
        tide_cuda_stack triangles, solutions;
        TIDE_TRY(list_addresses(&triangles, a, pool));
        TIDE_TRY(list_addresses(&solutions, x, pool));
        for (int64_t i = 0; i < x.count; i += RUN)
            TIDE_TRY(BLAS_FOR(x, trsmBatched, CUBLAS_SIDE_LEFT, triangle(is_upper), CUBLAS_OP_N, diagonal, n,
                              x.columns, one, at(triangles, i), n, at(solutions, i), n, run_from(x, i)));
        return TIDE_OK;
    }
    for (int64_t i = 0; i < x.count; i++)
        TIDE_TRY(BLAS_FOR(x, trsm, CUBLAS_SIDE_LEFT, triangle(is_upper), CUBLAS_OP_N, diagonal, n, x.columns,
                          one, at(a, i), n, at(x, i), n));
    return TIDE_OK;
}

/* Cholesky and QR ------------------------------------------------------------------------------ */

tide_status tide_cuda_potrf(tide_cuda_stack a, int *codes, bool is_upper, tide_pool *pool)
{
    int n = a.rows, size;
    TIDE_TRY(use_solver());
    if (suits_batching(a)) {
        tide_cuda_stack list;
        TIDE_TRY(list_addresses(&list, a, pool));
        for (int64_t i = 0; i < a.count; i += RUN)
            TIDE_TRY(SOLVER_FOR(a, potrfBatched, triangle(is_upper), n, at(list, i), n, codes + i,
                                run_from(a, i)));
        return TIDE_OK;
    }
    void *work;
    TIDE_TRY(SOLVER_FOR(a, potrf_bufferSize, triangle(is_upper), n, a.data, n, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(a)));
    for (int64_t i = 0; i < a.count; i++)
        TIDE_TRY(SOLVER_FOR(a, potrf, triangle(is_upper), n, at(a, i), n, work, size, codes + i));
    return TIDE_OK;
}

tide_status tide_cuda_geqrf(tide_cuda_stack a, tide_cuda_stack scales, tide_pool *pool)
{
    int size;
    void *work, *code;
    TIDE_TRY(use_solver());
    TIDE_TRY(SOLVER_FOR(a, geqrf_bufferSize, a.rows, a.columns, a.data, a.rows, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(a)));
    TIDE_TRY(scratch(&code, pool, 1, sizeof(int)));
    for (int64_t i = 0; i < a.count; i++)
        TIDE_TRY(SOLVER_FOR(a, geqrf, a.rows, a.columns, at(a, i), a.rows, at(scales, i), work, size, code));
    return TIDE_OK;
}

tide_status tide_cuda_orgqr(tide_cuda_stack q, tide_cuda_stack scales, tide_pool *pool)
{
    int size;
    void *work, *code;
    TIDE_TRY(use_solver());
    TIDE_TRY(
        SOLVER_FOR(q, orgqr_bufferSize, q.rows, q.columns, scales.rows, q.data, q.rows, scales.data, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(q)));
    TIDE_TRY(scratch(&code, pool, 1, sizeof(int)));
    for (int64_t i = 0; i < q.count; i++)
        TIDE_TRY(SOLVER_FOR(q, orgqr, q.rows, q.columns, scales.rows, at(q, i), q.rows, at(scales, i), work,
                            size, code));
    return TIDE_OK;
}

/* Eigenvalues and singular values -------------------------------------------------------------- */

tide_status tide_cuda_syevd(tide_cuda_stack a, tide_cuda_stack values, int *codes, bool is_upper,
                            bool wants_vectors, tide_pool *pool)
{
    int n = a.rows, size;
    void *work;
    cusolverEigMode_t job = wants_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    TIDE_TRY(use_solver());
    TIDE_TRY(SOLVER_FOR(a, syevd_bufferSize, job, triangle(is_upper), n, a.data, n, values.data, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(a)));
    for (int64_t i = 0; i < a.count; i++)
        TIDE_TRY(SOLVER_FOR(a, syevd, job, triangle(is_upper), n, at(a, i), n, at(values, i), work, size,
                            codes + i));
    return TIDE_OK;
}

tide_status tide_cuda_gesvd(tide_cuda_stack a, tide_cuda_stack values, tide_cuda_stack u, tide_cuda_stack vh,
                            int *codes, tide_pool *pool)
{
    int m = a.rows, n = a.columns, size;
    void *work, *unconverged;
    signed char job = (signed char)(!u.data ? 'N' : u.columns == m ? 'A' : 'S');
    TIDE_TRY(use_solver());
    TIDE_TRY(SOLVER_FOR(a, gesvd_bufferSize, m, n, &size));
    TIDE_TRY(scratch(&work, pool, size, item_size(a)));
    TIDE_TRY(scratch(&unconverged, pool, n, item_size(a)));
    for (int64_t i = 0; i < a.count; i++)
        TIDE_TRY(SOLVER_FOR(a, gesvd, job, job, m, n, at(a, i), m, at(values, i), at(u, i), m, at(vh, i), n,
                            work, size, unconverged, codes + i));
    return TIDE_OK;
}

tide_status tide_cuda_syevj(tide_cuda_stack a, tide_cuda_stack values, int *codes, bool is_upper,
                            tide_pool *pool)
{
    int n = a.rows, size;
    void *work;
    TIDE_TRY(use_solver());
    if (!here()->syevj)
        TIDE_TRY(SOLVER(cusolverDnCreateSyevjInfo, &here()->syevj));
    TIDE_TRY(SOLVER(cusolverDnDsyevjBatched_bufferSize, here()->solver, CUSOLVER_EIG_MODE_VECTOR,
                    triangle(is_upper), n, a.data, n, values.data, &size, here()->syevj, run_from(a, 0)));
    TIDE_TRY(scratch(&work, pool, size, sizeof(double)));
    for (int64_t i = 0; i < a.count; i += RUN)
        TIDE_TRY(SOLVER(cusolverDnDsyevjBatched, here()->solver, CUSOLVER_EIG_MODE_VECTOR, triangle(is_upper),
                        n, at(a, i), n, at(values, i), work, size, codes + i, here()->syevj, run_from(a, i)));
    return TIDE_OK;
}

tide_status tide_cuda_gesvdj(tide_cuda_stack a, tide_cuda_stack values, tide_cuda_stack u, tide_cuda_stack v,
                             int *codes, tide_pool *pool)
{
    int m = a.rows, n = a.columns, size;
    void *work;
    TIDE_TRY(use_solver());
    if (!here()->gesvdj)
        TIDE_TRY(SOLVER(cusolverDnCreateGesvdjInfo, &here()->gesvdj));
    TIDE_TRY(SOLVER(cusolverDnDgesvdjBatched_bufferSize, here()->solver, CUSOLVER_EIG_MODE_VECTOR, m, n,
                    a.data, m, values.data, u.data, m, v.data, n, &size, here()->gesvdj, run_from(a, 0)));
    TIDE_TRY(scratch(&work, pool, size, sizeof(double)));
    for (int64_t i = 0; i < a.count; i += RUN)
        TIDE_TRY(SOLVER(cusolverDnDgesvdjBatched, here()->solver, CUSOLVER_EIG_MODE_VECTOR, m, n, at(a, i), m,
                        at(values, i), at(u, i), m, at(v, i), n, work, size, codes + i, here()->gesvdj,
                        run_from(a, i)));
    return TIDE_OK;
}
