/* The lengths of vectors and the sizes of matrices. */
#include "ops/copies.h"
#include "ops/reduction.h"

/* Vectors ----------------------------------------------------------------------------------- */

#define SUM_OF_FLOATS .dtypes = TIDE_FLOATS, .infer = tide_infer_total, TIDE_ON_INPUT

TIDE_GRADIENT(sum_abs, TIDE_CALL(b, mul, TIDE_CALL(b, sign, x), tide_keep_dims(b, grad, x, args[1])))
TIDE_SUM_OF(sum_abs, s_abs(x), "_sum_abs" TIDE_TOTAL_PARAMS, .doc = "The sum of absolute values.",
            SUM_OF_FLOATS, .vjp = sum_abs_vjp, .samples = "f[n,K], 2; f[K,m], 1");

TIDE_GRADIENT(sum_square, TIDE_CALL(b, mul, x, TIDE_CALL(b, mul, tide_keep_dims(b, grad, x, args[1]), 2)))
TIDE_SUM_OF(sum_square, x *x, "_sum_square" TIDE_TOTAL_PARAMS, .doc = "The sum of squares.", SUM_OF_FLOATS,
            .vjp = sum_square_vjp);

static tide_status power_norm(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    double p = args[3].real;
    if (p == 2)
        return tide_return(call, TIDE_CALL(b, sqrt, TIDE_CALL(b, sum_square, args[0], args[1], args[2])));
    tide_tensor *terms = TIDE_CALL(b, pow, TIDE_CALL(b, abs, args[0]), p);
    return tide_return(call, TIDE_CALL(b, pow, TIDE_CALL(b, sum, terms, args[1], args[2]), 1 / p));
}

/* sign(x) |x / norm|^(p - 1), and 0 wherever x or the norm is 0. */
static void power_norm_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *grad = tide_keep_dims(b, v->grad_out[0], x, v->args[1]);
    tide_tensor *norm = tide_keep_dims(b, v->results[0], x, v->args[1]), *is_zero = TIDE_CALL(b, eq, norm, 0);
    double p = v->args[3].real;
    grad = TIDE_CALL(b, where, is_zero, 0, grad);
    norm = TIDE_CALL(b, where, is_zero, 1, norm);
    if (p == 2) {
        v->grad_in[0] = TIDE_CALL(b, mul, x, TIDE_CALL(b, div, grad, norm));
        return;
    }
    tide_tensor *share = TIDE_CALL(b, div, TIDE_CALL(b, abs, x), norm);
    share = TIDE_CALL(b, where, TIDE_CALL(b, eq, x, 0), 1, share);
    tide_tensor *slope = TIDE_CALL(b, mul, TIDE_CALL(b, sign, x), TIDE_CALL(b, pow, share, p - 1));
    v->grad_in[0] = TIDE_CALL(b, mul, grad, slope);
}

TIDE_OP(power_norm, "_power_norm(Tensor input, Dim[]? dim, bool keepdim, float p) -> Tensor",
    .doc = "sum(|x|^p)^(1/p), for a finite p other than 0.",
    .dtypes = TIDE_FLOATS, .compose = power_norm, .vjp = power_norm_vjp,
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0)},
    .samples = "f[n,K], 2, false, 2; f[n,k], {1,2}, true, 3; p[n], 1, false, -0.5");

static tide_tensor *vector_norm_of(tide_builder *b, tide_tensor *x, double p, tide_value dims, bool keepdim)
{
    if (p == 0)
        return TIDE_CALL(b, sum, TIDE_CALL(b, ne, x, 0), dims, keepdim, x->dtype);
    if (p == 1)
        return TIDE_CALL(b, sum_abs, x, dims, keepdim);
    if (p == -HUGE_VAL)
        return TIDE_CALL(b, amin, TIDE_CALL(b, abs, x), dims, keepdim);
    if (p == HUGE_VAL)
        return TIDE_CALL(b, amax, TIDE_CALL(b, abs, x), dims, keepdim);
    return TIDE_CALL(b, power_norm, x, dims, keepdim, p);
}

/* Matrices ---------------------------------------------------------------------------------- */

/* Every op here takes these. */
enum { INPUT, ORDER, DIMS, KEEPDIM, DTYPE };
enum { FROBENIUS, NUCLEAR };

/* The order of an op whose `ord` is a name, if it is this one. */
static bool is_named(const tide_call *call, int name)
{
    return call->args[ORDER].kind == TIDE_VALUE_INT && call->args[ORDER].integer == name;
}

static tide_tensor *singular_values(tide_builder *b, tide_tensor *x, tide_ints dims)
{
    tide_tensor *matrices = TIDE_CALL(b, movedim, x, dims, TIDE_INTS(-2, -1));
    return TIDE_CALL(b, linalg_svdvals, matrices);
}

/* The largest of `sizes` if p is positive, and otherwise the smallest. An empty matrix has the size 0. */
static tide_tensor *extreme_size(tide_builder *b, tide_tensor *sizes, double p, tide_ints dims)
{
    if (p > 0 && tide_reduced_count(sizes, TIDE_VALUE(dims)) == 0)
        return TIDE_CALL(b, sum, sizes, dims);
    return p > 0 ? TIDE_CALL(b, amax, sizes, dims) : TIDE_CALL(b, amin, sizes, dims);
}

static tide_status matrix_norm_of(tide_tensor **out, tide_builder *b, const tide_call *call, tide_tensor *x)
{
    tide_ints dims = call->args[DIMS].ints;
    int64_t last_two[] = {x->shape.rank - 2, x->shape.rank - 1};
    dims = dims.count ? dims : (tide_ints){last_two, 2};
    TIDE_REQUIRE(x->shape.rank >= 2 && dims.count == 2, "a matrix norm needs two dims of %s, but got %zu",
                 TIDE_SHOW(x), (size_t)tide_min((int64_t)dims.count, x->shape.rank));
    double p = call->args[ORDER].kind == TIDE_VALUE_FLOAT ? call->args[ORDER].real : 0;

    tide_tensor *norm;
    if (is_named(call, FROBENIUS)) {
        norm = TIDE_CALL(b, power_norm, x, dims, false, 2);
    } else if (is_named(call, NUCLEAR)) {
        norm = TIDE_CALL(b, sum, singular_values(b, x, dims), TIDE_INTS(-1));
    } else if (fabs(p) == 2) {
        tide_tensor *values = singular_values(b, x, dims);
        norm = extreme_size(b, values, p, TIDE_INTS(tide_max(values->shape.rank - 1, 0)));
    } else {
        TIDE_REQUIRE(
            fabs(p) == 1 || isinf(p),
            "a matrix has no norm of order %g\n  ord must be \"fro\", \"nuc\", or plus or minus 1, 2 or "
            "math.huge",
            p);
        tide_tensor *sums = TIDE_CALL(b, sum_abs, x, TIDE_INTS(dims.items[fabs(p) != 1]), true);
        norm = extreme_size(b, sums, p, dims);
    }
    *out = call->args[KEEPDIM].integer ? tide_keep_dims(b, norm, x, TIDE_VALUE(dims)) : norm;
    return TIDE_OK;
}

/* The ops ----------------------------------------------------------------------------------- */

/* A vector's order is 2 unless it is given as a number. */
static tide_status measure(tide_builder *b, tide_call *call, bool as_matrix)
{
    const tide_value *args = call->args;
    tide_dtype dtype = tide_dtype_or(args[DTYPE], args[INPUT].tensor->dtype);
    double p = args[ORDER].kind == TIDE_VALUE_FLOAT ? args[ORDER].real : 2;
    TIDE_TRY(tide_dtype_require(dtype, TIDE_FLOATS));
    TIDE_REQUIRE(!isnan(p), "the order is NaN");
    tide_tensor *norm, *x = tide_widened(b, TIDE_CALL(b, to_dtype, args[INPUT], dtype));
    TIDE_TRY(b->status);
    if (as_matrix)
        TIDE_TRY(matrix_norm_of(&norm, b, call, x));
    else
        norm = vector_norm_of(b, x, p, args[DIMS], args[KEEPDIM].integer);
    return tide_return(call, TIDE_CALL(b, to_dtype, norm, dtype));
}

static tide_status vector_norm(tide_builder *b, tide_call *call)
{
    return measure(b, call, false);
}

static tide_status matrix_norm(tide_builder *b, tide_call *call)
{
    return measure(b, call, true);
}

static tide_status named_norm(tide_builder *b, tide_call *call)
{
    return measure(b, call, is_named(call, NUCLEAR));
}

static tide_status linalg_norm(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    bool has_order = !tide_is_none(args[ORDER]);
    size_t count = args[DIMS].ints.count;
    count = count || !has_order ? count : (size_t)args[INPUT].tensor->shape.rank;
    TIDE_REQUIRE(count <= 2 && (count > 0 || !has_order),
                 "takes a norm over one dim or two, not over %zu of %s", count,
                 TIDE_SHOW(args[INPUT].tensor));
    return measure(b, call, args[ORDER].kind == TIDE_VALUE_INT || (has_order && count == 2));
}

#define NORM_PARAMS ", Dim[]? dim=nil, bool keepdim=false, *, DType? dtype=nil) -> Tensor"
#define LINALG .scope = TIDE_SCOPE_LINALG

TIDE_OP(norm, "norm(Tensor input, float p=2" NORM_PARAMS,
    .doc = "The same as linalg.vector_norm.",
    .compose = vector_norm, .samples = "f[n,k]; f[n,k], 1/0, 2, true", TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(norm_named, "norm(Tensor input, {fro|nuc} p" NORM_PARAMS,
    .doc = "The norm of order 2 over any dims, or the sum of singular values over two.",
    .compose = named_norm, .samples = "f[n,k,m], 'fro'; f[n,k], 'nuc'", TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(linalg_vector_norm, "vector_norm(Tensor x, float ord=2" NORM_PARAMS,
    .doc = "sum(|x|^ord)^(1/ord) over some dims, or all. Order 0 counts non-zeros; infinite ones take an extreme.",
    LINALG, .compose = vector_norm, .samples = "f[n,k,m], 3, {1,3}; f[n,k], -1/0, 2; f[n], 0",
    TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(linalg_matrix_norm, "matrix_norm(Tensor A, {fro|nuc} ord=fro" NORM_PARAMS,
    .doc = "The root of the sum of squares, or the sum of singular values, over two dims: by default the last.",
    LINALG, .compose = matrix_norm, .samples = "f[j,n,k]; f[n,j,k], 'nuc', {3,1}, true",
    TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(linalg_matrix_norm_ordered, "matrix_norm(Tensor A, float ord" NORM_PARAMS,
    .doc = "The largest column sum (1), singular value (2) or row sum (infinity); the smallest if ord is negative.",
    LINALG, .compose = matrix_norm, .samples = "f[j,n,k], 1; f[n,k], -1/0; f[n,k], 2, keepdim=true",
    TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(linalg_norm, "norm(Tensor A, float? ord=nil" NORM_PARAMS,
    .doc = "vector_norm over one dim, or matrix_norm over two. With neither ord nor dim, the norm of all elements.",
    LINALG, .compose = linalg_norm, .samples = "f[n,k,m]; f[n,k], 1; f[n,k], 3, 2",
    TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(linalg_norm_named, "norm(Tensor A, {fro|nuc} ord" NORM_PARAMS,
    .doc = "The same as matrix_norm.",
    LINALG, .compose = linalg_norm, .samples = "f[n,k], 'fro'", TIDE_AUTOCAST(KEEP, FLOAT32));
