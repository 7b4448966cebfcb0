/* Logarithms in other bases and of other expressions, and the error and gamma functions' relatives. */
#include "core/special_math.h"
#include "ops/copies.h"
#include "ops/pointwise.h"

#define POSITIVE .domain = {0.2, 8}

TIDE_GRADIENT(exp2, TIDE_CALL(b, mul, grad, TIDE_CALL(b, mul, y, M_LN2)))
TIDE_UNARY(exp2, FLOATS, s_exp2(x),
    .doc = "2 to the power of each element.",
    TIDE_REAL_FUNCTION, .vjp = exp2_vjp, TIDE_ON_RESULT);

TIDE_GRADIENT(log2, TIDE_CALL(b, div, grad, TIDE_CALL(b, mul, x, M_LN2)))
TIDE_UNARY(log2, FLOATS, s_log2(x),
    .doc = "The base-2 logarithm of each element.",
    TIDE_REAL_FUNCTION, .vjp = log2_vjp, TIDE_ON_INPUT, POSITIVE, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(log10, TIDE_CALL(b, div, grad, TIDE_CALL(b, mul, x, M_LN10)))
TIDE_UNARY(log10, FLOATS, s_log10(x),
    .doc = "The base-10 logarithm of each element.",
    TIDE_REAL_FUNCTION, .vjp = log10_vjp, TIDE_ON_INPUT, POSITIVE, TIDE_AUTOCAST(KEEP, FLOAT32));

static void logaddexp_vjp(tide_builder *b, tide_vjp *v)
{
    for (int i = 0; i < 2; i++) {
        if (!v->wanted[i])
            continue;
        tide_tensor *lead = TIDE_CALL(b, sub, v->args[i], v->args[1 - i]);
        v->grad_in[i] = TIDE_CALL(b, mul, v->grad_out[0], TIDE_CALL(b, sigmoid, lead));
    }
}

TIDE_BINARY(logaddexp, FLOATS, s_logaddexp(x, y),
    .doc = "log(exp(input) + exp(other)), without overflow.",
    .traits = TIDE_TO_FLOAT, .vjp = logaddexp_vjp, TIDE_ON_BOTH);

static void xlogy_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    tide_value x = v->args[0], y = v->args[1];
    if (v->wanted[0]) {
        tide_tensor *is_flat = TIDE_CALL(b, logical_and, TIDE_CALL(b, eq, x, 0),
                                         TIDE_CALL(b, le, tide_operand_for(b, y, grad), 0));
        v->grad_in[0] = TIDE_CALL(b, where, is_flat, 0, TIDE_CALL(b, xlogy, grad, y));
    }
    if (v->wanted[1])
        v->grad_in[1] = TIDE_CALL(b, div, TIDE_CALL(b, mul, grad, x), y);
}

TIDE_BINARY(xlogy, FLOATS, ((x == 0) & !s_isnan(y)) ? 0 : x * s_log(y),
    .doc = "input * log(other), and 0 where input is 0.",
    TIDE_REAL_FUNCTION, .vjp = xlogy_vjp, TIDE_ON_BOTH, POSITIVE);

/* Where x is clamped the gradient is 0. Without eps, it is NaN outside [0, 1] like the result. */
static void log_odds_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor;
    double eps = v->args[1].real, low = fmax(eps, 0);
    tide_tensor *is_inside =
        TIDE_CALL(b, logical_and, TIDE_CALL(b, ge, x, low), TIDE_CALL(b, le, x, 1 - low));
    tide_tensor *spread = TIDE_CALL(b, mul, x, TIDE_CALL(b, sub, 1, x));
    spread = TIDE_CALL(b, where, is_inside, spread, eps < 0 ? NAN : INFINITY);
    v->grad_in[0] = TIDE_CALL(b, div, v->grad_out[0], spread);
}

TIDE_POINTWISE(log_odds, FLOATS, (x, eps),
    s_log(s_min(s_max(x, eps), 1 - eps) / (1 - s_min(s_max(x, eps), 1 - eps))),
    "_log_odds(Tensor input, float eps) -> Tensor",
    .doc = "logit, where a negative eps means none.",
    .traits = TIDE_TO_FLOAT, .vjp = log_odds_vjp, TIDE_ON_INPUT, .domain = {0.05, 0.95},
    .samples = "f[N], -1; f[N], 0.3");

static tide_status logit(tide_builder *b, tide_call *call)
{
    tide_value eps = call->args[1];
    return tide_return(
        call, TIDE_CALL(b, log_odds, call->args[0], tide_is_none(eps) || eps.real < 0 ? -1 : eps.real));
}

TIDE_OP(logit, "logit(Tensor input, float? eps=nil) -> Tensor",
    .doc = "log(x / (1 - x)), the inverse of sigmoid, with x first clamped to [eps, 1 - eps].",
    .traits = TIDE_IN_PLACE, .compose = logit, .domain = {0.05, 0.95}, .samples = "f[n]; f[n], 0.3");

/* The error function ------------------------------------------------------------------------ */

static void erfc_vjp(tide_builder *b, tide_vjp *v)
{
    TIDE_OP_REF(erf)->vjp(b, v);
    v->grad_in[0] = TIDE_CALL(b, neg, v->grad_in[0]);
}

TIDE_UNARY(erfc, FLOATS, s_erfc(x),
    .doc = "1 - erf(x), accurate for large x.",
    TIDE_REAL_FUNCTION, .vjp = erfc_vjp, TIDE_ON_INPUT);

static void erfinv_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *growth = TIDE_CALL(b, exp, TIDE_CALL(b, square, v->results[0]));
    v->grad_in[0] = TIDE_CALL(b, mul, TIDE_CALL(b, mul, v->grad_out[0], 1 / M_2_SQRTPI), growth);
}

TIDE_UNARY(erfinv, FLOATS, s_erfinv(x),
    .doc = "The inverse of erf.",
    TIDE_REAL_FUNCTION, .vjp = erfinv_vjp, TIDE_ON_RESULT, .domain = {-0.9, 0.9},
    TIDE_AUTOCAST(KEEP, FLOAT32));

/* The gamma function ------------------------------------------------------------------------ */

TIDE_GRADIENT(lgamma, TIDE_CALL(b, mul, grad, TIDE_CALL(b, digamma, x)))
TIDE_UNARY(lgamma, FLOATS, s_lgamma(x),
    .doc = "The logarithm of the gamma function's absolute value.",
    TIDE_REAL_FUNCTION, .vjp = lgamma_vjp, TIDE_ON_INPUT, POSITIVE);

/* Beyond it, the factorial in the formula overflows. */
enum { HIGHEST_ORDER = 170 };

TIDE_GRADIENT(psi, TIDE_CALL(b, mul, grad, TIDE_CALL(b, psi, x, args[1].real + 1)))
/* The time grows with the order, so it is capped where the result has overflowed anyway. */
TIDE_POINTWISE(psi, FLOATS, (x, n), s_polygamma(s_min(n, 172), x),
    "_psi(Tensor input, float n) -> Tensor",
    .doc = "polygamma, with the tensor first.",
    .traits = TIDE_TO_FLOAT, .vjp = psi_vjp, TIDE_ON_INPUT, .domain = {-1.8, -1.2},
    .samples = "f[N], 0; p[N], 1");

TIDE_GRADIENT(digamma, TIDE_CALL(b, mul, grad, TIDE_CALL(b, psi, x, 1)))
TIDE_UNARY(digamma, FLOATS, s_digamma(x),
    .doc = "The derivative of lgamma.",
    TIDE_REAL_FUNCTION, .vjp = digamma_vjp, TIDE_ON_INPUT, POSITIVE);

static tide_status polygamma(tide_builder *b, tide_call *call)
{
    int64_t n = call->args[0].integer;
    TIDE_REQUIRE(n >= 0 && n <= HIGHEST_ORDER, "n must be in 0..%d, but is " TIDE_I64, HIGHEST_ORDER, n);
    return tide_return(call, TIDE_CALL(b, psi, call->args[1], n));
}

TIDE_OP(polygamma, "polygamma(int n, Tensor input) -> Tensor",
    .doc = "The n-th derivative of digamma.",
    .compose = polygamma, .samples = "2, p[n]");

/* Whole numbers ----------------------------------------------------------------------------- */

TIDE_BINARY(gcd, INTEGERS, s_gcd(x, y),
    .doc = "The greatest common divisor of each pair of elements.", .traits = TIDE_IN_PLACE);

TIDE_BINARY(lcm, INTEGERS, s_abs(s_trunc_divide(x, s_gcd(x, y)) * y),
    .doc = "The least common multiple of each pair of elements.", .traits = TIDE_IN_PLACE);
