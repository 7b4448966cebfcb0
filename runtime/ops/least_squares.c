/* Rank, pseudo-inverse and least squares, which all take the singular values above a tolerance. */
#include <float.h>

#include "ops/copies.h"
#include "ops/linalg.h"

#define TOLERANCES "Operand? atol=nil, Operand? rtol=nil, bool hermitian=false"

/* Whether each of `values`, singular values or eigenvalues, counts. `options` are the TOLERANCES. */
static tide_tensor *significant(tide_builder *b, const tide_tensor *a, tide_tensor *values,
                                const tide_value *options)
{
    tide_tensor *sizes = TIDE_CALL(b, abs, TIDE_CALL(b, detach, values));
    if (sizes->numel == 0)
        return TIDE_CALL(b, gt, sizes, 0);
    tide_tensor *absolute = tide_operand_for(b, tide_is_none(options[0]) ? TIDE_VALUE(0) : options[0], a);
    tide_value relative = options[1];
    if (tide_is_none(relative)) {
        double epsilon = a->dtype == TIDE_FLOAT32 ? (double)FLT_EPSILON : DBL_EPSILON;
        double noise = epsilon * (double)tide_max(tide_rows(a), tide_columns(a));
        tide_tensor *fallback = tide_operand_for(b, TIDE_VALUE(noise), a);
        relative = TIDE_VALUE(TIDE_CALL(b, where, TIDE_CALL(b, gt, absolute, 0), 0, fallback));
    }
    tide_tensor *largest = TIDE_CALL(b, amax, sizes, TIDE_INTS(-1));
    tide_tensor *tolerance = TIDE_CALL(b, maximum, absolute, TIDE_CALL(b, mul, largest, relative));
    tolerance = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, expand, tolerance, &largest->shape), -1);
    return TIDE_CALL(b, gt, sizes, tolerance);
}

static tide_status matrix_rank(tide_builder *b, tide_call *call)
{
    const tide_value *options = &call->args[1];
    tide_tensor *a = call->args[0].tensor, *plain = TIDE_CALL(b, detach, a);
    tide_tensor *values =
        options[2].integer ? TIDE_CALL(b, linalg_eigvalsh, plain) : TIDE_CALL(b, linalg_svdvals, plain);
    return tide_return(call, TIDE_CALL(b, sum, significant(b, a, values, options), TIDE_INTS(-1)));
}

TIDE_OP(linalg_matrix_rank, "matrix_rank(Tensor A, *, " TOLERANCES ") -> Tensor",
    .doc = "How many singular values are above atol and rtol times the largest. By default, above rounding errors.",
    TIDE_LINALG, .compose = matrix_rank, .samples = "w[j,n,k]; s[n,n], atol=3, hermitian=true",
    TIDE_AUTOCAST(FLOAT32, KEEP));

/* The pseudo-inverse ------------------------------------------------------------------------ */

static tide_status pseudo_inverse(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor;
    bool is_symmetric = call->args[3].integer;
    tide_results found =
        is_symmetric ? TIDE_CALL_ALL(b, eigh, a, false, true) : TIDE_CALL_ALL(b, svd, a, TIDE_SVD_REDUCED);
    tide_tensor *values = found.tensors[0], *u = found.tensors[1];
    tide_tensor *v = is_symmetric ? u : tide_transposed(b, found.tensors[2]);
    tide_tensor *counts = significant(b, a, values, &call->args[1]);
    tide_tensor *scales = TIDE_CALL(b, where, counts, TIDE_CALL(b, reciprocal, values), 0);
    tide_tensor *scaled = TIDE_CALL(b, mul, v, TIDE_CALL(b, unsqueeze, scales, -2));
    tide_return_at(call, 1, TIDE_CALL(b, sum, counts, TIDE_INTS(-1)));
    tide_return_at(call, 2, values);
    return tide_return(call, tide_times(b, scaled, tide_transposed(b, u)));
}

/* x y z for a tall x and z or a wide one, without the large square matrix. */
static tide_tensor *chain(tide_builder *b, tide_tensor *x, tide_tensor *y, tide_tensor *z)
{
    return tide_rows(x) <= tide_columns(x) ? tide_times(b, tide_times(b, x, y), z)
                                           : tide_times(b, x, tide_times(b, y, z));
}

/* Golub and Pereyra's, which unlike the singular vectors' exists where singular values are equal:
 * -P^T G P^T + (I - A P) G^T P P^T + P^T P G^T (I - P A) */
static void pseudo_inverse_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *a = v->args[0].tensor, *p = v->results[0], *grad = v->grad_out[0];
    tide_tensor *pt = tide_transposed(b, p), *gt = tide_transposed(b, grad);
    tide_tensor *left = chain(b, gt, p, pt), *right = chain(b, pt, p, gt);
    left = TIDE_CALL(b, sub, left, chain(b, a, p, left));
    right = TIDE_CALL(b, sub, right, chain(b, right, p, a));
    v->grad_in[0] = TIDE_CALL(b, sub, TIDE_CALL(b, add, left, right), chain(b, pt, grad, pt));
}

TIDE_OP(pseudo_inverse, "_pseudo_inverse(Tensor A, " TOLERANCES ") -> Tensor, Tensor, Tensor",
    .doc = "The pseudo-inverse, the rank and the singular values.",
    .dtypes = TIDE_LAPACK_DTYPES, .compose = pseudo_inverse, .vjp = pseudo_inverse_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0)}, .auxiliary = TIDE_RESULT(2), .samples = "w[j,n,k]");

static tide_status pinv(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_REQUIRE(tide_is_none(args[1]) || tide_is_none(args[3]),
                 "rcond is another name for rtol; give only one");
    tide_value rtol = tide_is_none(args[1]) ? args[3] : args[1];
    return tide_return(call, TIDE_CALL(b, pseudo_inverse, args[0], args[2], rtol, args[4]));
}

TIDE_OP(linalg_pinv, "pinv(Tensor A, Operand? rcond=nil, *, " TOLERANCES ") -> Tensor",
    .doc = "The pseudo-inverse, from the singular values that matrix_rank counts. rcond is rtol.",
    TIDE_LINALG, .compose = pinv, .samples = "w[n,k], 0.001; s[n,n], hermitian=true");

/* Least squares ----------------------------------------------------------------------------- */

/* LAPACK's names. They choose only which results are filled in. */
typedef enum driver { GELSY, GELS, GELSD, GELSS } driver;

static tide_status has_residuals(bool *out, tide_builder *b, const tide_tensor *a, tide_tensor *rank,
                                 driver chosen)
{
    *out = tide_rows(a) > tide_columns(a) && chosen != GELSY;
    if (!*out || chosen == GELS)
        return TIDE_OK;
    tide_tensor *is_full = TIDE_CALL(b, all, TIDE_CALL(b, eq, rank, tide_columns(a)));
    TIDE_TRY(b->status);
    return tide_tensor_to_host(out, is_full, TIDE_BOOL);
}

static tide_status lstsq(tide_builder *b, tide_call *call)
{
    tide_tensor *a = call->args[0].tensor, *given = call->args[1].tensor;
    driver chosen = (driver)call->args[3].integer;
    TIDE_TRY(tide_require_matrices(a));
    bool is_vector = tide_is_vector_for(given, a), wants_residuals;
    tide_tensor *rhs = is_vector ? TIDE_CALL(b, unsqueeze, given, -1) : given;
    TIDE_REQUIRE(rhs->shape.rank >= 2 && tide_rows(rhs) == tide_rows(a) && rhs->dtype == a->dtype,
                 "cannot fit A %s to B %s\n  they must have one dtype and as many rows", TIDE_SHOW(a),
                 TIDE_SHOW(given));

    tide_results found = TIDE_CALL_ALL(b, pseudo_inverse, a, TIDE_NONE, call->args[2]);
    tide_tensor *solution = tide_times(b, found.tensors[0], rhs), *rank = found.tensors[1];
    tide_tensor *nothing = TIDE_CALL(b, new_zeros, a, TIDE_INTS(0)), *residuals = nothing;
    TIDE_TRY(has_residuals(&wants_residuals, b, a, rank, chosen));
    if (wants_residuals) {
        tide_tensor *errors = TIDE_CALL(b, sub, tide_times(b, a, solution), rhs);
        residuals = TIDE_CALL(b, sum, TIDE_CALL(b, square, errors), TIDE_INTS(-2));
    }
    tide_return_at(call, 1, residuals);
    tide_return_at(call, 2, chosen == GELS ? TIDE_CALL(b, new_zeros, rank, TIDE_INTS(0)) : rank);
    tide_return_at(call, 3, chosen >= GELSD ? found.tensors[2] : TIDE_CALL(b, clone, nothing));
    return tide_return(call, is_vector ? TIDE_CALL(b, squeeze, solution, TIDE_INTS(-1)) : solution);
}

TIDE_OP(linalg_lstsq,
    "lstsq(Tensor A, Tensor B, float? rcond=nil, *, {gelsy|gels|gelsd|gelss} driver=gelsy)"
    " -> Tensor, Tensor, Tensor, Tensor",
    .doc = "The smallest X that brings A X closest to B; the squared residuals (not from gelsy), the rank (not "
           "from gels) and the singular values (from gelsd and gelss).",
    TIDE_LINALG, .compose = lstsq, .auxiliary = TIDE_RESULT(3),
    .samples = "w[n,k], f[n]; w[j,n+k,n], f[j,n+k,m], driver='gelsd'", TIDE_AUTOCAST(FLOAT32, KEEP));
