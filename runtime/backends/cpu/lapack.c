/* The kernels of tide.linalg.
 *
 * LAPACK prints or exits when it dislikes an argument, and its iterative routines count a NaN as one.
 * So it sees no empty matrix, and they see only finite ones. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "backends/cpu/matrix_batch.h"
#include "backends/cpu/openblas.h"
#include "ops/linalg.h"

#define LAPACK(task, name, ...) \
    ((task)->a.is_double ? tide_openblas.d##name##_ : tide_openblas.s##name##_)(__VA_ARGS__)

static size_t bytes_of(tide_matrix m, int64_t columns)
{
    return (size_t)(m.rows * columns) * (m.is_double ? sizeof(double) : sizeof(float));
}

static void set_identity(tide_matrix m)
{
    for (int column = 0; column < m.columns; column++)
        for (int row = 0; row < m.rows; row++)
            tide_matrix_set(m, row, column, row == column);
}

/* Zeroes what is above the diagonal, or with `is_upper` below it. */
static void keep_triangle(tide_matrix m, bool is_upper)
{
    for (int column = 0; column < m.columns; column++)
        for (int row = is_upper ? column + 1 : 0; row < (is_upper ? m.rows : column); row++)
            tide_matrix_set(m, row, column, 0);
}

static bool is_finite(tide_matrix m)
{
    for (int64_t i = 0; i < (int64_t)m.rows * m.columns; i++)
        if (!isfinite(tide_matrix_get(m, i, 0)))
            return false;
    return true;
}

static tide_status run_on_copies(tide_call *call, tide_pool *pool, tide_matrix_step *step,
                                 tide_matrix_step *query)
{
    tide_tensor *copies;
    TIDE_TRY(tide_copy_matrices(&copies, call, pool, tide_batch_of(call->args[0].tensor)));
    return tide_for_each_matrix(call, pool, copies, step, query);
}

/* Systems and determinants ------------------------------------------------------------------- */

/* Up to this size, a call to OpenBLAS costs more than the arithmetic, so the next two stand in for
 * getrf and getrs. */
enum { TINY = 6 };

static void swap_rows(tide_matrix m, int first, int second)
{
    for (int column = 0; first != second && column < m.columns; column++) {
        double held = tide_matrix_get(m, first, column);
        tide_matrix_set(m, first, column, tide_matrix_get(m, second, column));
        tide_matrix_set(m, second, column, held);
    }
}

static bool factor_tiny(tide_matrix a, int *swaps)
{
    bool is_regular = true;
    for (int i = 0; i < a.rows; i++) {
        int best = i;
        for (int row = i + 1; row < a.rows; row++)
            best = fabs(tide_matrix_get(a, row, i)) > fabs(tide_matrix_get(a, best, i)) ? row : best;
        swaps[i] = best + 1;
        swap_rows(a, i, best);
        double pivot = tide_matrix_get(a, i, i);
        is_regular &= pivot != 0;
        for (int row = i + 1; pivot != 0 && row < a.rows; row++) {
            double ratio = tide_matrix_get(a, row, i) / pivot;
            tide_matrix_set(a, row, i, ratio);
            for (int column = i + 1; column < a.rows; column++)
                tide_matrix_set(a, row, column,
                                tide_matrix_get(a, row, column) - ratio * tide_matrix_get(a, i, column));
        }
    }
    return is_regular;
}

static void solve_tiny(tide_matrix lu, const int *swaps, tide_matrix x)
{
    for (int row = 0; row < x.rows; row++)
        swap_rows(x, row, swaps[row] - 1);
    for (int column = 0; column < x.columns; column++) {
        double values[TINY];
        for (int row = 0; row < x.rows; row++) {
            values[row] = tide_matrix_get(x, row, column);
            for (int k = 0; k < row; k++)
                values[row] -= tide_matrix_get(lu, row, k) * values[k];
        }
        for (int row = x.rows; row-- > 0;) {
            for (int k = row + 1; k < x.rows; k++)
                values[row] -= tide_matrix_get(lu, row, k) * values[k];
            values[row] /= tide_matrix_get(lu, row, row);
            tide_matrix_set(x, row, column, values[row]);
        }
    }
}

/* Leaves L and U in `a`, and the row swaps in `integers`. Returns whether U's diagonal is free of zeros,
 * as `nudges` makes it. */
static bool factor(tide_matrix_task *task, bool nudges)
{
    tide_matrix a = task->a;
    int info = 0;
    if (a.rows <= TINY)
        info = !factor_tiny(a, task->integers);
    else
        LAPACK(task, getrf, &a.rows, &a.rows, a.data, &a.rows, task->integers, &info);
    if (info == 0 || !nudges)
        return info == 0;

    double largest = 0;
    for (int column = 0; column < a.columns; column++)
        for (int row = 0; row <= column; row++)
            largest = fmax(largest, fabs(tide_matrix_get(a, row, column)));
    double nudge = (largest > 0 ? largest : 1) * (a.is_double ? DBL_EPSILON : (double)FLT_EPSILON);
    for (int i = 0; i < a.rows; i++)
        if (tide_matrix_get(a, i, i) == 0)
            tide_matrix_set(a, i, i, nudge);
    return true;
}

static void solve_one(tide_matrix_task *task)
{
    tide_matrix a = task->a, x = task->results[0];
    int info;
    if (!factor(task, task->args[2].integer))
        task->problem = "is singular";
    else if (a.rows <= TINY)
        solve_tiny(a, task->integers, x);
    else
        LAPACK(task, getrs, "N", &a.rows, &x.columns, a.data, &a.rows, task->integers, x.data, &x.rows, &info,
               1);
}

static void substitute_one(tide_matrix_task *task)
{
    tide_matrix a = task->a, x = task->results[0];
    const void *one = a.is_double ? (const void *)&(double){1} : &(float){1};
    LAPACK(task, trsm, "L", task->args[2].integer ? "U" : "L", "N", task->args[3].integer ? "U" : "N",
           &x.rows, &x.columns, one, a.data, &a.rows, x.data, &x.rows, 1, 1, 1, 1);
}

/* With only one matrix, the whole batch of right-hand sides is its columns, so it is factored once. */
static tide_status solve_with(tide_call *call, tide_pool *pool, tide_matrix_step *step)
{
    tide_tensor *x = call->results.tensors[0], *copies;
    const tide_tensor *a = call->args[0].tensor;
    tide_shape batch = tide_batch_of(x);
    bool is_shared = a->numel == tide_rows(a) * tide_rows(a) && x->numel <= INT32_MAX;
    for (int dim = 0; is_shared && dim < batch.rank; dim++)
        batch.dims[dim] = 1;
    TIDE_TRY(tide_copy_matrices(&copies, call, pool, batch));
    tide_cpu_copy(x, call->args[1].tensor);
    return tide_for_each_matrix(call, pool, copies, step, NULL);
}

static tide_status lu_solve(tide_call *call, tide_pool *pool)
{
    return solve_with(call, pool, solve_one);
}

static tide_status substitute(tide_call *call, tide_pool *pool)
{
    return solve_with(call, pool, substitute_one);
}

/* The exponent is kept apart, so that only a result can overflow. */
static void determinant_of_one(tide_matrix_task *task)
{
    factor(task, task->args[1].integer);
    double fraction = 1;
    int exponent = 0;
    for (int i = 0; i < task->a.rows; i++) {
        int more = 0;
        double pivot = tide_matrix_get(task->a, i, i);
        fraction = frexp(fraction * (task->integers[i] == i + 1 ? pivot : -pivot), &more);
        exponent += isfinite(fraction) ? more : 0;
    }
    tide_matrix_set(task->results[0], 0, 0, ldexp(fraction, exponent));
    tide_matrix_set(task->results[1], 0, 0, (fraction > 0) - (fraction < 0));
    tide_matrix_set(task->results[2], 0, 0, log(2 * fabs(fraction)) + (exponent - 1) * M_LN2);
}

static tide_status determinant(tide_call *call, tide_pool *pool)
{
    return run_on_copies(call, pool, determinant_of_one, NULL);
}

TIDE_CPU_KERNEL(lu_solve, lu_solve);
TIDE_CPU_KERNEL(substitute, substitute);
TIDE_CPU_KERNEL(determinant, determinant);

/* Cholesky and QR ---------------------------------------------------------------------------- */

static void cholesky_of_one(tide_matrix_task *task)
{
    tide_matrix a = task->a;
    bool is_upper = task->args[1].integer;
    int info = -1;
    keep_triangle(a, is_upper);
    if (is_finite(a)) /* OpenBLAS would let a NaN through */
        LAPACK(task, potrf, is_upper ? "U" : "L", &a.rows, a.data, &a.rows, &info, 1);
    if (info != 0)
        task->problem = "is not positive-definite";
}

static tide_status cholesky(tide_call *call, tide_pool *pool)
{
    tide_cpu_copy(call->results.tensors[0], call->args[0].tensor);
    return tide_for_each_matrix(call, pool, call->results.tensors[0], cholesky_of_one, NULL);
}

static void find_reflectors(tide_matrix_task *task)
{
    tide_matrix a = task->a;
    int info;
    LAPACK(task, geqrf, &a.rows, &a.columns, a.data, &a.rows, task->scales, task->work, &task->work_size,
           &info);
}

static void multiply_reflectors(tide_matrix_task *task)
{
    tide_matrix q = task->results[0];
    int count = (int)tide_min(task->a.rows, task->a.columns), info;
    LAPACK(task, orgqr, &q.rows, &q.columns, &count, q.data, &q.rows, task->scales, task->work,
           &task->work_size, &info);
}

/* Both steps want a block of columns as long as a row of their matrix. */
static void query_qr(tide_matrix_task *task)
{
    (task->a.columns > task->results[0].columns ? find_reflectors : multiply_reflectors)(task);
}

static void qr_of_one(tide_matrix_task *task)
{
    tide_matrix a = task->a, q = task->results[0], r = task->results[1];
    if (a.columns == 0) {
        set_identity(q);
        return;
    }
    find_reflectors(task);
    for (int column = 0; column < r.columns; column++)
        for (int row = 0; row < r.rows; row++)
            tide_matrix_set(r, row, column, row <= column ? tide_matrix_get(a, row, column) : 0);
    memcpy(q.data, a.data, bytes_of(a, tide_min(a.rows, a.columns)));
    multiply_reflectors(task);
}

static tide_status qr(tide_call *call, tide_pool *pool)
{
    return run_on_copies(call, pool, qr_of_one, query_qr);
}

TIDE_CPU_KERNEL(linalg_cholesky, cholesky);
TIDE_CPU_KERNEL(qr, qr);

/* Eigenvalues and singular values ------------------------------------------------------------ */

/* A vector's sign is free, and LAPACK's choice changes with rounding. This makes each column's largest
 * element positive, and turns the matching row of `partners`, if there is one, with it. */
static void settle_signs(tide_matrix vectors, tide_matrix partners)
{
    for (int i = 0; i < vectors.columns; i++) {
        double largest = 0;
        for (int row = 0; row < vectors.rows; row++) {
            double element = tide_matrix_get(vectors, row, i);
            largest = fabs(element) > fabs(largest) ? element : largest;
        }
        for (int row = 0; largest < 0 && row < vectors.rows; row++)
            tide_matrix_set(vectors, row, i, -tide_matrix_get(vectors, row, i));
        for (int column = 0; largest < 0 && i < partners.rows && column < partners.columns; column++)
            tide_matrix_set(partners, i, column, -tide_matrix_get(partners, i, column));
    }
}

static void iterate(tide_matrix_task *task, tide_matrix_step *routine)
{
    if (!is_finite(task->a)) {
        task->problem = "holds a NaN or an infinity";
        return;
    }
    routine(task);
    settle_signs(task->results[1], task->results[2]);
}

static void check_converged(tide_matrix_task *task, int info)
{
    if (info != 0)
        task->problem = "is so ill-conditioned that the iteration did not converge";
}

/* The workspace for vectors has several times the shorter side squared. */
static tide_status require_room_for_vectors(const tide_call *call)
{
    enum { LONGEST = 16384 };
    const tide_tensor *a = call->args[0].tensor;
    if (call->results.tensors[1] && tide_min(tide_rows(a), tide_columns(a)) > LONGEST)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "%s is too large for LAPACK\n  it finds at most %d vectors",
                         TIDE_SHOW(a), LONGEST);
    return TIDE_OK;
}

static void call_syevd(tide_matrix_task *task)
{
    tide_matrix a = task->a;
    int info;
    LAPACK(task, syevd, task->args[2].integer ? "V" : "N", task->args[1].integer ? "U" : "L", &a.rows, a.data,
           &a.rows, task->results[0].data, task->work, &task->work_size, task->integers, &task->integer_count,
           &info, 1, 1);
    check_converged(task, info);
}

static void eigh_of_one(tide_matrix_task *task)
{
    keep_triangle(task->a, task->args[1].integer);
    iterate(task, call_syevd);
}

static tide_status eigh(tide_call *call, tide_pool *pool)
{
    tide_tensor *vectors = call->results.tensors[1];
    if (!vectors)
        return run_on_copies(call, pool, eigh_of_one, call_syevd);
    TIDE_TRY(require_room_for_vectors(call));
    tide_cpu_copy(vectors, call->args[0].tensor);
    return tide_for_each_matrix(call, pool, vectors, eigh_of_one, call_syevd);
}

static void call_gesdd(tide_matrix_task *task)
{
    static const char *const jobs[] = {
        [TIDE_SVD_NONE] = "N", [TIDE_SVD_REDUCED] = "S", [TIDE_SVD_FULL] = "A"};
    tide_matrix a = task->a, u = task->results[1], vh = task->results[2];
    int vh_pitch = (int)tide_max(vh.rows, 1), info;
    LAPACK(task, gesdd, jobs[task->args[1].integer], &a.rows, &a.columns, a.data, &a.rows,
           task->results[0].data, u.data, &a.rows, vh.data, &vh_pitch, task->work, &task->work_size,
           task->integers, &info, 1);
    check_converged(task, info);
}

static void svd_of_one(tide_matrix_task *task)
{
    if (task->results[0].rows > 0) {
        iterate(task, call_gesdd);
    } else {
        set_identity(task->results[1]);
        set_identity(task->results[2]);
    }
}

static tide_status svd(tide_call *call, tide_pool *pool)
{
    TIDE_TRY(require_room_for_vectors(call));
    return run_on_copies(call, pool, svd_of_one, call_gesdd);
}

TIDE_CPU_KERNEL(eigh, eigh);
TIDE_CPU_KERNEL(svd, svd);
