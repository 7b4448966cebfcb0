/* The kernels of tide.linalg, with the CPU's signs and refusals. */
#include "ops/linalg.h"

#include "backends/cuda/lapack.h"

/* Stacks --------------------------------------------------------------------------------------- */

/* For gapless, column-major matrices. Accepts NULL. */
static tide_cuda_stack stack_of(const tide_tensor *x)
{
    if (!x)
        return (tide_cuda_stack){0};
    return (tide_cuda_stack){tide_tensor_data(x), tide_shape_product(&x->shape, 0, x->shape.rank - 2),
                             (int)tide_rows(x), (int)tide_columns(x), x->dtype == TIDE_FLOAT64};
}

/* For row-major vectors, as columns. */
static tide_cuda_stack columns_of(const tide_tensor *x)
{
    return (tide_cuda_stack){tide_tensor_data(x), x->numel / tide_columns(x), (int)tide_columns(x), 1,
                             x->dtype == TIDE_FLOAT64};
}

static tide_status require_countable(const tide_tensor *x)
{
    if (x && (tide_max(tide_rows(x), 1) > INT32_MAX / tide_max(tide_columns(x), 1)))
        return TIDE_FAIL(TIDE_UNSUPPORTED, "%s is too large for cuSOLVER\n  a matrix may have 2^31 elements",
                         TIDE_SHOW(x));
    return TIDE_OK;
}

static tide_status new_matrices(tide_tensor **out, tide_pool *pool, tide_shape batch, int64_t rows,
                                int64_t columns, tide_dtype dtype)
{
    int64_t strides[TIDE_MAX_DIMS];
    TIDE_TRY(tide_lay_out_matrices(strides, &batch, rows, columns));
    return tide_cuda_temporary(out, pool, &batch, strides, dtype);
}

/* Column-major, and broadcast to `batch`. */
static tide_status copy_matrices(tide_tensor **out, tide_pool *pool, const tide_tensor *x, tide_shape batch,
                                 tide_dtype dtype)
{
    TIDE_TRY(require_countable(x));
    TIDE_TRY(new_matrices(out, pool, batch, tide_rows(x), tide_columns(x), dtype));
    return tide_cuda_copy(*out, x);
}

/* The next two are windows, which hold no reference. */

static tide_tensor corner_of(const tide_tensor *x, int64_t rows, int64_t columns)
{
    tide_tensor window = *x;
    window.shape.dims[x->shape.rank - 2] = rows;
    window.shape.dims[x->shape.rank - 1] = columns;
    window.numel = tide_shape_product(&window.shape, 0, x->shape.rank);
    return window;
}

static tide_tensor transpose_if(const tide_tensor *x, bool transposes)
{
    if (!transposes)
        return *x;
    tide_tensor window = corner_of(x, tide_columns(x), tide_rows(x));
    window.strides[x->shape.rank - 2] = x->strides[x->shape.rank - 1];
    window.strides[x->shape.rank - 1] = x->strides[x->shape.rank - 2];
    return window;
}

/* Fills `target` from the first rows and columns of `source`, or of its transpose. */
static tide_status copy_corner(tide_tensor *target, const tide_tensor *source, bool transposes)
{
    tide_tensor turned = transpose_if(source, transposes);
    tide_tensor corner = corner_of(&turned, tide_rows(target), tide_columns(target));
    return tide_cuda_copy(target, &corner);
}

/* Refusals ------------------------------------------------------------------------------------- */

#define NOT_DEFINITE "is not positive-definite"
#define NOT_FINITE "holds a NaN or an infinity"
#define NOT_CONVERGED "is so ill-conditioned that the iteration did not converge"

static void explain(const tide_cuda_word *details)
{
    const char *problem = details[2].pointer;
    if (details[1].integer == 1)
        tide_set_error("the matrix %s", problem);
    else
        tide_set_error("matrix " TIDE_I64 " of " TIDE_I64 " %s", details[0].integer + 1, details[1].integer,
                       problem);
}

static tide_cuda_complaint complaint(const char *problem)
{
    return (tide_cuda_complaint){tide_cuda_check_for(explain), problem};
}

/* Zeroes all but one part. `problem`, unless it is NULL, is what a NaN or an infinity there means. */
static tide_status trim(tide_tensor *x, tide_cuda_part kept, const char *problem)
{
    tide_cuda_trimming arguments = {stack_of(x), kept, complaint(problem)};
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(x->numel), &arguments, "matrices", "trim<%t>", x->dtype);
}

static tide_cuda_part triangle(bool is_upper)
{
    return is_upper ? TIDE_CUDA_UPPER : TIDE_CUDA_LOWER;
}

static tide_status new_integers(int **out, tide_pool *pool, int64_t count)
{
    *out = tide_cuda_scratch(pool, tide_max(count, 1), sizeof(int));
    return *out ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status refuse_failures(const int *codes, int64_t count, const char *problem)
{
    tide_cuda_outcomes arguments = {codes, count, complaint(problem)};
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(count), &arguments, "matrices", "refuse_failures<%t>",
                            TIDE_INT32);
}

/* Systems and determinants --------------------------------------------------------------------- */

/* Factors `pivots->lu`, sets its `swaps`, and does what it asks. */
static tide_status factor(tide_cuda_pivots *pivots, tide_pool *pool)
{
    tide_cuda_stack lu = pivots->lu;
    int *swaps;
    TIDE_TRY(new_integers(&swaps, pool, lu.count * lu.rows));
    if (lu.rows > 0)
        TIDE_TRY(tide_cuda_getrf(lu, swaps, pool));
    pivots->swaps = swaps;
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(lu.count), pivots, "matrices", "inspect_pivots<%t>",
                            tide_cuda_stack_dtype(lu));
}

/* With only one matrix, the whole batch of right-hand sides is its columns, so it is factored once. */
static tide_status set_up_system(tide_cuda_stack *a, tide_cuda_stack *x, const tide_call *call,
                                 tide_pool *pool)
{
    const tide_tensor *matrices = call->args[0].tensor;
    tide_tensor *solutions = call->results.tensors[0], *copies;
    TIDE_TRY(require_countable(solutions));
    *x = stack_of(solutions);
    tide_shape batch = tide_batch_of(solutions);
    if (matrices->numel == tide_rows(matrices) * tide_rows(matrices) && solutions->numel <= INT32_MAX) {
        batch = tide_batch_of(matrices);
        x->columns *= (int)x->count;
        x->count = 1;
    }
    TIDE_TRY(copy_matrices(&copies, pool, matrices, batch, matrices->dtype));
    *a = stack_of(copies);
    return tide_cuda_copy(solutions, call->args[1].tensor);
}

static tide_status lu_solve(tide_call *call, tide_pool *pool)
{
    tide_cuda_pivots pivots = {.nudges = call->args[2].integer, .if_singular = complaint("is singular")};
    tide_cuda_stack x;
    TIDE_TRY(set_up_system(&pivots.lu, &x, call, pool));
    TIDE_TRY(factor(&pivots, pool));
    return tide_cuda_getrs(x, pivots.lu, pivots.swaps, pool);
}

static tide_status substitute(tide_call *call, tide_pool *pool)
{
    tide_cuda_stack a, x;
    TIDE_TRY(set_up_system(&a, &x, call, pool));
    return tide_cuda_trsm(x, a, call->args[2].integer, call->args[3].integer, pool);
}

static tide_status determinant(tide_call *call, tide_pool *pool)
{
    const tide_tensor *a = call->args[0].tensor;
    tide_tensor *const *results = call->results.tensors, *copies;
    TIDE_TRY(copy_matrices(&copies, pool, a, tide_batch_of(a), a->dtype));
    tide_cuda_pivots pivots = {stack_of(copies), .nudges = call->args[1].integer,
                               .determinants = tide_tensor_data(results[0]),
                               .signs = tide_tensor_data(results[1]), .logs = tide_tensor_data(results[2])};
    return factor(&pivots, pool);
}

TIDE_CUDA_KERNEL(lu_solve, lu_solve);
TIDE_CUDA_KERNEL(substitute, substitute);
TIDE_CUDA_KERNEL(determinant, determinant);

/* Cholesky and QR ------------------------------------------------------------------------------ */

static tide_status cholesky(tide_call *call, tide_pool *pool)
{
    tide_tensor *result = call->results.tensors[0];
    bool is_upper = call->args[1].integer;
    TIDE_TRY(require_countable(result));
    tide_cuda_stack a = stack_of(result);
    int *codes;
    TIDE_TRY(new_integers(&codes, pool, a.count));
    TIDE_TRY(tide_cuda_copy(result, call->args[0].tensor));
    TIDE_TRY(trim(result, triangle(is_upper), NOT_DEFINITE));
    TIDE_TRY(tide_cuda_potrf(a, codes, is_upper, pool));
    TIDE_TRY(refuse_failures(codes, a.count, NOT_DEFINITE));
    return trim(result, triangle(is_upper), NOT_DEFINITE);
}

static tide_status qr(tide_call *call, tide_pool *pool)
{
    const tide_tensor *a = call->args[0].tensor;
    tide_tensor *q = call->results.tensors[0], *r = call->results.tensors[1], *copies, *scales;
    int64_t side = tide_min(tide_rows(a), tide_columns(a));
    TIDE_TRY(require_countable(q));
    if (tide_columns(q) > side)
        TIDE_TRY(trim(q, TIDE_CUDA_IDENTITY, NULL));
    if (side == 0)
        return TIDE_OK;
    TIDE_TRY(copy_matrices(&copies, pool, a, tide_batch_of(a), a->dtype));
    TIDE_TRY(new_matrices(&scales, pool, tide_batch_of(a), side, 1, a->dtype));
    TIDE_TRY(tide_cuda_geqrf(stack_of(copies), stack_of(scales), pool));
    TIDE_TRY(copy_corner(r, copies, false));
    TIDE_TRY(trim(r, TIDE_CUDA_UPPER, NULL));
    tide_tensor reflectors = corner_of(q, tide_rows(q), side);
    TIDE_TRY(copy_corner(&reflectors, copies, false));
    return tide_cuda_orgqr(stack_of(q), stack_of(scales), pool);
}

TIDE_CUDA_KERNEL(linalg_cholesky, cholesky);
TIDE_CUDA_KERNEL(qr, qr);

/* Eigenvalues and singular values -------------------------------------------------------------- */

/* What a routine works on. */
typedef struct spectrum {
    tide_tensor *a, *values;
    int *codes;
    bool is_jacobi;
} spectrum;

static tide_status begin_spectrum(spectrum *s, const tide_call *call, tide_pool *pool, const tide_tensor *a,
                                  tide_cuda_part kept)
{
    int64_t count = stack_of(a).count;
    s->is_jacobi = count > 1 && tide_max(tide_rows(a), tide_columns(a)) <= TIDE_CUDA_JACOBI_SIDE;
    s->values = call->results.tensors[0];
    tide_dtype dtype = s->is_jacobi ? TIDE_FLOAT64 : a->dtype;
    TIDE_TRY(copy_matrices(&s->a, pool, a, tide_batch_of(a), dtype));
    TIDE_TRY(tide_cuda_stage(&s->values, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(new_integers(&s->codes, pool, count));
    return trim(s->a, kept, NOT_FINITE);
}

/* The call's vectors must be in place. Their signs are free, and are settled as on the CPU. */
static tide_status finish_spectrum(const spectrum *s, const tide_call *call)
{
    tide_tensor *const *results = call->results.tensors;
    TIDE_TRY(refuse_failures(s->codes, stack_of(s->a).count, NOT_CONVERGED));
    TIDE_TRY(tide_cuda_copy(results[0], s->values));
    if (!results[1])
        return TIDE_OK;
    tide_cuda_signs signs = {stack_of(results[1]), stack_of(results[2])};
    tide_cuda_grid grid = {tide_cuda_blocks(signs.vectors.count * signs.vectors.columns), .threads = WARP};
    return TIDE_CUDA_LAUNCH(grid, &signs, "matrices", "settle_signs<%t>", results[1]->dtype);
}

static tide_status eigh(tide_call *call, tide_pool *pool)
{
    tide_tensor *vectors = call->results.tensors[1];
    bool is_upper = call->args[1].integer;
    spectrum s;
    TIDE_TRY(begin_spectrum(&s, call, pool, call->args[0].tensor, triangle(is_upper)));
    if (s.is_jacobi)
        TIDE_TRY(tide_cuda_syevj(stack_of(s.a), columns_of(s.values), s.codes, is_upper, pool));
    else
        TIDE_TRY(
            tide_cuda_syevd(stack_of(s.a), columns_of(s.values), s.codes, is_upper, vectors != NULL, pool));
    if (vectors)
        TIDE_TRY(tide_cuda_copy(vectors, s.a));
    return finish_spectrum(&s, call);
}

/* cuSOLVER takes no wide matrix. Its transpose has the same factors, transposed and in the other order. */
static tide_status decompose(tide_call *call, tide_pool *pool)
{
    const tide_tensor *a = call->args[0].tensor;
    bool is_wide = tide_rows(a) < tide_columns(a);
    tide_tensor tall = transpose_if(a, is_wide), *left = NULL, *right = NULL;
    int64_t rows = tide_rows(&tall), columns = tide_columns(&tall), vectors = call->args[1].integer;
    spectrum s;
    TIDE_TRY(begin_spectrum(&s, call, pool, &tall, TIDE_CUDA_WHOLE));
    if (s.is_jacobi || vectors != TIDE_SVD_NONE) {
        int64_t count = s.is_jacobi || vectors == TIDE_SVD_FULL ? rows : columns;
        TIDE_TRY(new_matrices(&left, pool, tide_batch_of(a), rows, count, s.a->dtype));
        TIDE_TRY(new_matrices(&right, pool, tide_batch_of(a), columns, columns, s.a->dtype));
    }
    TIDE_TRY((s.is_jacobi ? tide_cuda_gesvdj : tide_cuda_gesvd)(
        stack_of(s.a), columns_of(s.values), stack_of(left), stack_of(right), s.codes, pool));
    if (vectors != TIDE_SVD_NONE) {
        TIDE_TRY(copy_corner(call->results.tensors[is_wide ? 2 : 1], left, is_wide));
        TIDE_TRY(copy_corner(call->results.tensors[is_wide ? 1 : 2], right, is_wide != s.is_jacobi));
    }
    return finish_spectrum(&s, call);
}

static tide_status svd(tide_call *call, tide_pool *pool)
{
    tide_tensor *u = call->results.tensors[1], *vh = call->results.tensors[2];
    TIDE_TRY(require_countable(u));
    TIDE_TRY(require_countable(vh));
    if (call->args[0].tensor->numel > 0)
        return decompose(call, pool);
    return trim(u->numel > 0 ? u : vh, TIDE_CUDA_IDENTITY, NULL);
}

TIDE_CUDA_KERNEL(eigh, eigh);
TIDE_CUDA_KERNEL(svd, svd);
