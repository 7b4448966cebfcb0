/* Linear systems, inverses and determinants. */
#include "ops/linalg.h"

/* Systems ----------------------------------------------------------------------------------- */

#define CANNOT_SOLVE "cannot solve with A %s and B %s\n  "

static tide_status infer_solution(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor, *rhs = call->args[1].tensor;
    TIDE_TRY(tide_require_square(a));
    TIDE_TRY(tide_require_matrices(rhs));
    TIDE_REQUIRE(a->dtype == rhs->dtype, CANNOT_SOLVE "the dtypes must be equal", TIDE_SHOW(a),
                 TIDE_SHOW(rhs));
    TIDE_REQUIRE(tide_rows(rhs) == tide_rows(a),
                 CANNOT_SOLVE "A has " TIDE_I64 " equations but B has " TIDE_I64 " values for them",
                 TIDE_SHOW(a), TIDE_SHOW(rhs), tide_rows(a), tide_rows(rhs));
    tide_shape batch = tide_batch_of(a), other = tide_batch_of(rhs);
    TIDE_REQUIRE(tide_shape_broadcast(&batch, &other),
                 CANNOT_SOLVE "the dims before the last two must broadcast together", TIDE_SHOW(a),
                 TIDE_SHOW(rhs));
    return tide_infer_matrices(call, 0, batch, tide_rows(rhs), tide_columns(rhs));
}

/* A's gradient, once B's is known. */
static tide_tensor *matrix_gradient(tide_builder *b, const tide_vjp *v)
{
    return TIDE_CALL(b, neg, tide_times(b, v->grad_in[1], tide_transposed(b, v->results[0])));
}

static void solve_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[1] = TIDE_CALL(b, lu_solve, tide_transposed(b, v->args[0].tensor), v->grad_out[0], true);
    if (v->wanted[0])
        v->grad_in[0] = matrix_gradient(b, v);
}

TIDE_OP(lu_solve, "_lu_solve(Tensor A, Tensor B, bool nudge=false) -> Tensor",
    .doc = "X with A X = B. A singular A is an error, or with nudge is moved off by a rounding error.",
    .dtypes = TIDE_LAPACK_DTYPES, .traits = TIDE_CHECKS_VALUES, .infer = infer_solution, .vjp = solve_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0), TIDE_ARG(0)}, .samples = "w[j,n,n], f[n,k]; w[n+6,n+6], f[j,n+6,k], true");

static void substitute_vjp(tide_builder *b, tide_vjp *v)
{
    bool is_upper = v->args[2].integer;
    int64_t has_unit_diagonal = v->args[3].integer;
    tide_tensor *transposed = tide_transposed(b, v->args[0].tensor);
    v->grad_in[1] = TIDE_CALL(b, substitute, transposed, v->grad_out[0], !is_upper, has_unit_diagonal);
    if (!v->wanted[0])
        return;
    tide_tensor *full = matrix_gradient(b, v);
    v->grad_in[0] =
        is_upper ? TIDE_CALL(b, triu, full, has_unit_diagonal) : TIDE_CALL(b, tril, full, -has_unit_diagonal);
}

TIDE_OP(substitute, "_substitute(Tensor A, Tensor B, bool upper, bool unitriangular=false) -> Tensor",
    .doc = "X with A X = B, where only one triangle of A counts.",
    .dtypes = TIDE_LAPACK_DTYPES, .traits = TIDE_CHECKS_VALUES, .infer = infer_solution,
    .vjp = substitute_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0), TIDE_ARG(0)},
    .samples = "w[j,n,n], f[n,k], true; w[n,n], f[j,n,k], false, true");

/* X A = B is the transpose of a system from the left. */
static tide_tensor *from_side(tide_builder *b, tide_tensor *x, bool is_left)
{
    return is_left ? x : tide_transposed(b, x);
}

static tide_status solve(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor, *rhs = call->args[1].tensor;
    bool is_left = call->args[2].integer;
    TIDE_TRY(tide_require_square(a));
    if (tide_is_vector_for(rhs, a)) {
        TIDE_REQUIRE(is_left, CANNOT_SOLVE "from the right, B must hold matrices", TIDE_SHOW(a),
                     TIDE_SHOW(rhs));
        tide_tensor *column = TIDE_CALL(b, lu_solve, a, TIDE_CALL(b, unsqueeze, rhs, -1));
        return tide_return(call, TIDE_CALL(b, squeeze, column, TIDE_INTS(-1)));
    }
    TIDE_TRY(tide_require_matrices(rhs));
    tide_tensor *x = TIDE_CALL(b, lu_solve, from_side(b, a, is_left), from_side(b, rhs, is_left));
    return tide_return(call, from_side(b, x, is_left));
}

TIDE_OP(linalg_solve, "solve(Tensor A, Tensor B, *, bool left=true) -> Tensor",
    .doc = "X with A X = B, or without left X A = B. B may be a vector, or one for each matrix.",
    TIDE_LINALG, .compose = solve, .samples = "w[n,n], f[n]; w[j,n,n], f[j,k,n], left=false",
    TIDE_AUTOCAST(FLOAT32, KEEP));

static tide_status solve_triangular(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor, *rhs = call->args[1].tensor;
    bool is_upper = call->args[2].integer, is_left = call->args[3].integer;
    TIDE_TRY(tide_require_square(a));
    TIDE_TRY(tide_require_matrices(rhs));
    tide_tensor *x = TIDE_CALL(b, substitute, from_side(b, a, is_left), from_side(b, rhs, is_left),
                               is_upper == is_left, call->args[4]);
    return tide_return(call, from_side(b, x, is_left));
}

TIDE_OP(linalg_solve_triangular,
    "solve_triangular(Tensor A, Tensor B, *, bool upper, bool left=true, bool unitriangular=false) -> Tensor",
    .doc = "solve, reading only one triangle of A; with unitriangular, not its diagonal either.",
    TIDE_LINALG, .compose = solve_triangular, .samples = "w[n,n], f[k,n], upper=true, left=false");

static tide_status cholesky_solve(tide_builder *b, tide_call *call)
{
    tide_tensor *rhs = call->args[0].tensor, *factor = call->args[1].tensor;
    TIDE_TRY(tide_require_square(factor));
    tide_tensor *lower = from_side(b, factor, !call->args[2].integer);
    tide_tensor *half_way = TIDE_CALL(b, substitute, lower, rhs, false);
    return tide_return(call, TIDE_CALL(b, substitute, tide_transposed(b, lower), half_way, true));
}

TIDE_OP(cholesky_solve, "cholesky_solve(Tensor B, Tensor L, bool upper=false) -> Tensor",
    .doc = "X with A X = B, where L is A's factor from linalg.cholesky.",
    .dtypes = TIDE_LAPACK_DTYPES, .compose = cholesky_solve, .samples = "f[n,k], w[j,n,n]",
    TIDE_AUTOCAST(FLOAT32, KEEP));

/* Inverses and powers ----------------------------------------------------------------------- */

static tide_status invert(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_square(a));
    return tide_return(call, TIDE_CALL(b, lu_solve, a, tide_identity_for(b, a)));
}

static void invert_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *transposed = tide_transposed(b, v->results[0]);
    v->grad_in[0] = TIDE_CALL(b, neg, tide_times(b, transposed, tide_times(b, v->grad_out[0], transposed)));
}

TIDE_OP(linalg_inv, "inv(Tensor A) -> Tensor",
    .doc = "The inverse. A singular matrix is an error.",
    TIDE_LINALG, .compose = invert, .vjp = invert_vjp, .reads = {TIDE_RESULT(0)}, .samples = "w[j,n,n]",
    TIDE_AUTOCAST(FLOAT32, KEEP));

static tide_status matrix_power(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor, *result = NULL;
    int64_t exponent = call->args[1].integer;
    TIDE_TRY(tide_require_square(a));
    if (exponent == 0) {
        /* Through `where`, so that the result is on the tape, with a gradient of zero. */
        tide_tensor *never = TIDE_CALL(b, new_zeros, a, TIDE_SCALAR_SHAPE, TIDE_BOOL);
        return tide_return(call, TIDE_CALL(b, where, never, a, tide_identity_for(b, a)));
    }
    tide_tensor *power = exponent < 0 ? TIDE_CALL(b, linalg_inv, a) : a;
    for (uint64_t bits = exponent < 0 ? -(uint64_t)exponent : (uint64_t)exponent; bits > 0; bits /= 2) {
        if (bits % 2)
            result = result ? tide_times(b, result, power) : power;
        if (bits > 1)
            power = tide_times(b, power, power);
    }
    return tide_return(call, result == a ? TIDE_CALL(b, clone, a) : result);
}

TIDE_OP(linalg_matrix_power, "matrix_power(Tensor A, int n) -> Tensor",
    .doc = "A times itself, n times over. A negative n takes the inverse.",
    .scope = TIDE_SCOPE_LINALG, .dtypes = TIDE_NUMBERS, .compose = matrix_power, .samples = "w[j,n,n], k-3; f[n,n], 3");

/* Determinants ------------------------------------------------------------------------------ */

static tide_status infer_determinant(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_square(a));
    tide_shape batch = tide_batch_of(a);
    for (int i = 0; i < 3; i++)
        TIDE_TRY(tide_infer(call, i, a->dtype, &batch, NULL));
    return TIDE_OK;
}

/* Both gradients are multiples of the transposed inverse. The determinant's are the cofactors, which a
 * singular matrix has too: it gets those of its nudged neighbour. */
static void determinant_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *a = v->args[0].tensor, *scale = v->grad_out[2];
    if (v->grad_out[0]) {
        tide_tensor *term = TIDE_CALL(b, mul, v->grad_out[0], TIDE_CALL(b, determinant, a, true));
        scale = scale ? TIDE_CALL(b, add, scale, term) : term;
    }
    if (!scale)
        return;
    tide_tensor *inverse = tide_transposed(b, TIDE_CALL(b, lu_solve, a, tide_identity_for(b, a), true));
    scale = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, unsqueeze, scale, -1), -1);
    v->grad_in[0] = TIDE_CALL(b, mul, inverse, scale);
}

TIDE_OP(determinant, "_determinant(Tensor A, bool nudge=false) -> Tensor, Tensor, Tensor",
    .doc = "The determinant, its sign, and the log of its size. nudge is as in _lu_solve.",
    .dtypes = TIDE_LAPACK_DTYPES, .infer = infer_determinant, .vjp = determinant_vjp, .reads = {TIDE_ARG(0)},
    .samples = "w[j,n,n]");

static tide_status det(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, determinant, call->args[0]));
}

TIDE_OP(linalg_det, "det(Tensor A) -> Tensor",
    .doc = "The determinant.", TIDE_LINALG, .compose = det, .samples = "f[j,n,n]");

static tide_status slogdet(tide_builder *b, tide_call *call)
{
    tide_results parts = TIDE_CALL_ALL(b, determinant, call->args[0]);
    tide_return_at(call, 1, parts.tensors[2]);
    return tide_return(call, parts.tensors[1]);
}

TIDE_OP(linalg_slogdet, "slogdet(Tensor A) -> Tensor, Tensor",
    .doc = "The determinant's sign, and the log of its size.",
    TIDE_LINALG, .compose = slogdet, .samples = "w[n,n]");

static tide_status logdet(tide_builder *b, tide_call *call)
{
    tide_results parts = TIDE_CALL_ALL(b, determinant, call->args[0]);
    return tide_return(call, TIDE_CALL(b, add, parts.tensors[2], TIDE_CALL(b, log, parts.tensors[1])));
}

TIDE_OP(logdet, "logdet(Tensor input) -> Tensor",
    .doc = "The log of the determinant, which is NaN if that is negative.",
    .dtypes = TIDE_LAPACK_DTYPES, .compose = logdet, .samples = "w[n,n]");
