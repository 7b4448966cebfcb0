/* Cholesky, QR, symmetric eigenvalue and singular value decompositions.
 *
 * The gradients are the classical ones (Giles, "Collected matrix derivative results", 2008). Those of
 * eigenvectors and singular vectors do not exist where two values are equal. */
#include "ops/linalg.h"

/* In a sum of gradients, NULL is zero. */
static tide_tensor *plus(tide_builder *b, tide_tensor *x, tide_tensor *y)
{
    return x && y ? TIDE_CALL(b, add, x, y) : x ? x : y;
}

static tide_tensor *minus_transpose(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, sub, x, tide_transposed(b, x));
}

/* The symmetric matrix that has the lower triangle of `x`. */
static tide_tensor *mirror_lower(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, add, TIDE_CALL(b, tril, x), tide_transposed(b, TIDE_CALL(b, tril, x, -1)));
}

/* x times the inverse of the transpose of the triangle `upper`. */
static tide_tensor *over_transposed(tide_builder *b, tide_tensor *x, tide_tensor *upper)
{
    return tide_transposed(b, TIDE_CALL(b, substitute, upper, tide_transposed(b, x), true));
}

static tide_tensor *as_row(tide_builder *b, tide_tensor *values)
{
    return TIDE_CALL(b, unsqueeze, values, -2);
}

/* values[j] - values[i] at (i, j), and 1 on the diagonal, where zeros are divided by it. */
static tide_tensor *gaps_between(tide_builder *b, tide_tensor *values)
{
    tide_tensor *gaps = TIDE_CALL(b, sub, as_row(b, values), TIDE_CALL(b, unsqueeze, values, -1));
    return TIDE_CALL(b, add, gaps, tide_identity_for(b, gaps));
}

static tide_status infer_values(tide_call *call, int result)
{
    const tide_tensor *a = call->args[0].tensor;
    tide_shape shape = tide_batch_of(a);
    shape.dims[shape.rank++] = tide_min(tide_rows(a), tide_columns(a));
    return tide_infer(call, result, a->dtype, &shape, NULL);
}

/* Cholesky ---------------------------------------------------------------------------------- */

static tide_status infer_cholesky(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_square(a));
    return tide_infer_matrices(call, 0, tide_batch_of(a), tide_rows(a), tide_rows(a));
}

static void cholesky_vjp(tide_builder *b, tide_vjp *v)
{
    bool is_upper = v->args[1].integer;
    tide_tensor *upper = is_upper ? v->results[0] : tide_transposed(b, v->results[0]);
    tide_tensor *grad = is_upper ? tide_transposed(b, v->grad_out[0]) : v->grad_out[0];
    tide_tensor *inner = TIDE_CALL(b, mul, mirror_lower(b, tide_times(b, upper, grad)), 0.5);
    v->grad_in[0] = over_transposed(b, TIDE_CALL(b, substitute, upper, inner, true), upper);
}

TIDE_OP(linalg_cholesky, "cholesky(Tensor A, *, bool upper=false) -> Tensor",
    .doc = "The lower triangle L with L L^T = A, or its transpose. A must be symmetric positive-definite.",
    TIDE_LINALG, .traits = TIDE_CHECKS_VALUES, .infer = infer_cholesky, .vjp = cholesky_vjp,
    .reads = {TIDE_RESULT(0)},
    .samples = "s[j,n,n]; s[n,n], upper=true", TIDE_AUTOCAST(FLOAT32, KEEP));

/* QR ---------------------------------------------------------------------------------------- */

static tide_status infer_qr(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_matrices(a));
    int64_t rows = tide_rows(a), columns = tide_columns(a);
    int64_t inner = call->args[1].integer ? rows : tide_min(rows, columns);
    TIDE_TRY(tide_infer_matrices(call, 0, tide_batch_of(a), rows, inner));
    return tide_infer_matrices(call, 1, tide_batch_of(a), inner, columns);
}

static void qr_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *q = v->results[0], *r = v->results[1];
    int64_t rows = tide_rows(r), columns = tide_columns(r);
    if (rows > columns) {
        tide_builder_fail(b, TIDE_FAIL(TIDE_INVALID,
                                       "the complete Q of the tall %s has no gradient\n"
                                       "  hint: use the reduced mode",
                                       TIDE_SHOW(v->args[0].tensor)));
        return;
    }
    tide_tensor *q_grad = v->grad_out[0] ? v->grad_out[0] : TIDE_CALL(b, zeros_like, q);
    tide_tensor *r_grad = v->grad_out[1] ? v->grad_out[1] : TIDE_CALL(b, zeros_like, r);

    /* Q and the square part of R factor the first columns. The rest of R is Q^T times the others. */
    tide_tensor *square = TIDE_CALL(b, slice, r, -1, 0, rows);
    tide_tensor *inner = TIDE_CALL(b, sub, tide_times(b, r, tide_transposed(b, r_grad)),
                                   tide_times(b, tide_transposed(b, q_grad), q));
    if (rows == columns) {
        tide_tensor *sum = TIDE_CALL(b, add, q_grad, tide_times(b, q, mirror_lower(b, inner)));
        v->grad_in[0] = over_transposed(b, sum, square);
        return;
    }
    tide_tensor *first = over_transposed(b, TIDE_CALL(b, tril, minus_transpose(b, inner)), square);
    tide_tensor *others = TIDE_CALL(b, zeros_like, TIDE_CALL(b, slice, r, -1, rows, columns - rows));
    tide_tensor *padded = TIDE_CALL(b, join, TIDE_TENSORS(first, others), -1);
    v->grad_in[0] = tide_times(b, q, TIDE_CALL(b, add, padded, r_grad));
}

TIDE_OP(qr, "_qr(Tensor A, bool complete) -> Tensor, Tensor",
    .doc = "Q with orthonormal columns, square if complete, and the upper triangle R with Q R = A.",
    .dtypes = TIDE_LAPACK_DTYPES, .infer = infer_qr, .vjp = qr_vjp, .reads = {TIDE_RESULT(0) | TIDE_RESULT(1)},
    .samples = "w[j,n+k,n], false; w[n,2*n+k], true");

static tide_status qr(tide_builder *b, tide_call *call)
{
    enum { REDUCED, COMPLETE, ONLY_R };
    tide_results factors = TIDE_CALL_ALL(b, qr, call->args[0], call->args[1].integer == COMPLETE);
    if (call->args[1].integer == ONLY_R)
        factors.tensors[0] = TIDE_CALL(b, new_zeros, call->args[0], TIDE_INTS(0));
    return tide_return_all(call, factors);
}

TIDE_OP(linalg_qr, "qr(Tensor A, {reduced|complete|r} mode=reduced) -> Tensor, Tensor",
    .doc = "Q with orthonormal columns and the upper triangle R with Q R = A. In mode r, Q is empty.",
    TIDE_LINALG, .compose = qr, .samples = "w[n,k]; w[n,k], 'r'", TIDE_AUTOCAST(FLOAT32, KEEP));

/* Eigenvalues ------------------------------------------------------------------------------- */

static tide_status infer_eigh(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_square(a));
    TIDE_TRY(infer_values(call, 0));
    return call->args[2].integer ? tide_infer_matrices(call, 1, tide_batch_of(a), tide_rows(a), tide_rows(a))
                                 : TIDE_OK;
}

static void eigh_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *vectors =
        v->args[2].integer ? v->results[1] : TIDE_CALL_ALL(b, eigh, v->args[0], v->args[1], true).tensors[1];
    tide_tensor *transposed = tide_transposed(b, vectors);
    tide_tensor *left = v->grad_out[0] ? TIDE_CALL(b, mul, vectors, as_row(b, v->grad_out[0])) : NULL;
    if (v->grad_out[1]) {
        tide_tensor *turn =
            TIDE_CALL(b, mul, minus_transpose(b, tide_times(b, transposed, v->grad_out[1])), 0.5);
        left = plus(b, left, tide_times(b, vectors, TIDE_CALL(b, div, turn, gaps_between(b, v->results[0]))));
    }
    v->grad_in[0] = tide_times(b, left, transposed);
}

TIDE_OP(eigh, "_eigh(Tensor A, bool upper, bool vectors) -> Tensor, Tensor?",
    .doc = "The rising eigenvalues of a symmetric matrix, and perhaps its eigenvectors as columns.",
    .dtypes = TIDE_LAPACK_DTYPES, .traits = TIDE_CHECKS_VALUES, .infer = infer_eigh, .vjp = eigh_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0) | TIDE_RESULT(1)}, .samples = "s[j,n,n], true, true");

static tide_status eigh(tide_builder *b, tide_call *call)
{
    bool wants_vectors = call->op->schema.result_count > 1;
    return tide_return_all(call, TIDE_CALL_ALL(b, eigh, call->args[0], call->args[1], wants_vectors));
}

TIDE_OP(linalg_eigh, "eigh(Tensor A, {L|U} UPLO=L) -> Tensor, Tensor",
    .doc = "The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns. Reads one triangle.",
    TIDE_LINALG, .compose = eigh, .samples = "s[n,n]", TIDE_AUTOCAST(FLOAT32, KEEP));

TIDE_OP(linalg_eigvalsh, "eigvalsh(Tensor A, {L|U} UPLO=L) -> Tensor",
    .doc = "The eigenvalues that eigh gives.", TIDE_LINALG, .compose = eigh, .samples = "s[j,n,n], 'U'",
    TIDE_AUTOCAST(FLOAT32, KEEP));

/* Singular values --------------------------------------------------------------------------- */

static tide_status infer_svd(tide_call *call)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(tide_require_matrices(a));
    TIDE_TRY(infer_values(call, 0));
    if (call->args[1].integer == TIDE_SVD_NONE)
        return TIDE_OK;
    bool is_full = call->args[1].integer == TIDE_SVD_FULL;
    int64_t rows = tide_rows(a), columns = tide_columns(a), count = tide_min(rows, columns);
    TIDE_TRY(tide_infer_matrices(call, 1, tide_batch_of(a), rows, is_full ? rows : count));
    return tide_infer_matrices(call, 2, tide_batch_of(a), is_full ? columns : count, columns);
}

/* What the gradient of the singular vectors on one side, as columns, adds to A's: the result times the
 * transpose of the other side's. The vectors that have no singular value get none. */
static tide_tensor *from_vectors(tide_builder *b, tide_tensor *vectors, tide_tensor *grad,
                                 tide_tensor *values)
{
    grad = TIDE_CALL(b, slice, grad, -1, 0, tide_columns(values));
    tide_tensor *within = tide_times(b, tide_transposed(b, vectors), grad), *row = as_row(b, values);
    tide_tensor *turn =
        TIDE_CALL(b, div, minus_transpose(b, within), gaps_between(b, TIDE_CALL(b, square, values)));
    tide_tensor *result = tide_times(b, vectors, TIDE_CALL(b, mul, turn, row));
    if (tide_rows(vectors) == tide_columns(vectors))
        return result;
    tide_tensor *outside = TIDE_CALL(b, sub, grad, tide_times(b, vectors, within));
    return TIDE_CALL(b, add, result, TIDE_CALL(b, div, outside, row));
}

static void svd_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *const *factors = v->results, *values = v->results[0];
    tide_results found;
    if (v->args[1].integer == TIDE_SVD_NONE) {
        found = TIDE_CALL_ALL(b, svd, v->args[0], TIDE_SVD_REDUCED);
        factors = found.tensors;
    }
    tide_tensor *u = TIDE_CALL(b, slice, factors[1], -1, 0, tide_columns(values));
    tide_tensor *vh = TIDE_CALL(b, slice, factors[2], -2, 0, tide_columns(values));
    tide_tensor *left = v->grad_out[0] ? TIDE_CALL(b, mul, u, as_row(b, v->grad_out[0])) : NULL;
    if (v->grad_out[1])
        left = plus(b, left, from_vectors(b, u, v->grad_out[1], values));
    v->grad_in[0] = left ? tide_times(b, left, vh) : NULL;
    if (v->grad_out[2]) {
        tide_tensor *right =
            from_vectors(b, tide_transposed(b, vh), tide_transposed(b, v->grad_out[2]), values);
        v->grad_in[0] = plus(b, v->grad_in[0], tide_times(b, u, tide_transposed(b, right)));
    }
}

TIDE_OP(svd, "_svd(Tensor A, {none|reduced|full} vectors) -> Tensor, Tensor?, Tensor?",
    .doc = "The falling singular values S, and perhaps U and Vh.",
    .dtypes = TIDE_LAPACK_DTYPES, .traits = TIDE_CHECKS_VALUES, .infer = infer_svd, .vjp = svd_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0) | TIDE_RESULT(1) | TIDE_RESULT(2)},
    .samples = "w[j,n+1,n], 'reduced'; w[n,n+k], 'reduced'");

static tide_status svd(tide_builder *b, tide_call *call)
{
    tide_results found =
        TIDE_CALL_ALL(b, svd, call->args[0], call->args[1].integer ? TIDE_SVD_FULL : TIDE_SVD_REDUCED);
    return tide_return_all(call,
                           (tide_results){.tensors = {found.tensors[1], found.tensors[0], found.tensors[2]}});
}

TIDE_OP(linalg_svd, "svd(Tensor A, bool full_matrices=true) -> Tensor, Tensor, Tensor",
    .doc = "U, the falling singular values S, and Vh, with U diag(S) Vh = A. With full_matrices both are square.",
    TIDE_LINALG, .compose = svd, .samples = "w[n,n]", TIDE_AUTOCAST(FLOAT32, KEEP));

static tide_status svdvals(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, svd, call->args[0], TIDE_SVD_NONE));
}

TIDE_OP(linalg_svdvals, "svdvals(Tensor A) -> Tensor",
    .doc = "The singular values that svd gives.", TIDE_LINALG, .compose = svdvals, .samples = "w[j,n,k]",
    TIDE_AUTOCAST(FLOAT32, KEEP));
