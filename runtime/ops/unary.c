/* Functions of one number. */
#include "ops/pointwise.h"

TIDE_GRADIENT(neg, TIDE_CALL(b, neg, grad))
TIDE_UNARY(neg, NUMBERS, -x,
    .doc = "Negates each element.",
    .traits = TIDE_IN_PLACE, .vjp = neg_vjp, .sharding = {.sums = "P"});

TIDE_GRADIENT(abs, TIDE_CALL(b, mul, grad, TIDE_CALL(b, sign, x)))
TIDE_UNARY(abs, NUMBERS, s_abs(x),
    .doc = "The absolute value of each element.",
    .traits = TIDE_IN_PLACE, .vjp = abs_vjp, TIDE_ON_INPUT);

TIDE_GRADIENT(square, TIDE_CALL(b, mul, grad, TIDE_CALL(b, mul, x, 2)))
TIDE_UNARY(square, NUMBERS, x * x,
    .doc = "The square of each element.",
    .traits = TIDE_IN_PLACE | TIDE_TO_NUMBER, .vjp = square_vjp, TIDE_ON_INPUT, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(sqrt, TIDE_CALL(b, div, grad, TIDE_CALL(b, mul, y, 2)))
TIDE_UNARY(sqrt, FLOATS, s_sqrt(x),
    .doc = "The square root of each element.",
    TIDE_REAL_FUNCTION, .vjp = sqrt_vjp, TIDE_ON_RESULT, .domain = {0.1, 4});

TIDE_GRADIENT(rsqrt, TIDE_CALL(b, mul, TIDE_CALL(b, mul, grad, -0.5), TIDE_CALL(b, pow, y, 3)))
TIDE_UNARY(rsqrt, FLOATS, 1 / s_sqrt(x),
    .doc = "The reciprocal of each element's square root.",
    TIDE_REAL_FUNCTION, .vjp = rsqrt_vjp, TIDE_ON_RESULT, .domain = {0.2, 4}, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(reciprocal, TIDE_CALL(b, mul, TIDE_CALL(b, neg, grad), TIDE_CALL(b, square, y)))
TIDE_UNARY(reciprocal, FLOATS, 1 / x,
    .doc = "One over each element.",
    TIDE_REAL_FUNCTION, .vjp = reciprocal_vjp, TIDE_ON_RESULT, .domain = {0.3, 4},
    TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(exp, TIDE_CALL(b, mul, grad, y))
TIDE_UNARY(exp, FLOATS, s_exp(x),
    .doc = "e to the power of each element.",
    TIDE_REAL_FUNCTION, .vjp = exp_vjp, TIDE_ON_RESULT, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(expm1, TIDE_CALL(b, mul, grad, TIDE_CALL(b, add, y, 1)))
TIDE_UNARY(expm1, FLOATS, s_expm1(x),
    .doc = "exp(x) - 1, accurate near 0.",
    TIDE_REAL_FUNCTION, .vjp = expm1_vjp, TIDE_ON_RESULT, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(log, TIDE_CALL(b, div, grad, x))
TIDE_UNARY(log, FLOATS, s_log(x),
    .doc = "The natural logarithm of each element.",
    TIDE_REAL_FUNCTION, .vjp = log_vjp, TIDE_ON_INPUT, .domain = {0.2, 8}, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(log1p, TIDE_CALL(b, div, grad, TIDE_CALL(b, add, x, 1)))
TIDE_UNARY(log1p, FLOATS, s_log1p(x),
    .doc = "log(1 + x), accurate near 0.",
    TIDE_REAL_FUNCTION, .vjp = log1p_vjp, TIDE_ON_INPUT, .domain = {-0.8, 8}, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(sin, TIDE_CALL(b, mul, grad, TIDE_CALL(b, cos, x)))
TIDE_UNARY(sin, FLOATS, s_sin(x),
    .doc = "The sine of each element.",
    TIDE_REAL_FUNCTION, .vjp = sin_vjp, TIDE_ON_INPUT);

TIDE_GRADIENT(cos, TIDE_CALL(b, mul, TIDE_CALL(b, neg, grad), TIDE_CALL(b, sin, x)))
TIDE_UNARY(cos, FLOATS, s_cos(x),
    .doc = "The cosine of each element.",
    TIDE_REAL_FUNCTION, .vjp = cos_vjp, TIDE_ON_INPUT);

static void erf_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *square = TIDE_CALL(b, square, v->args[0]);
    tide_tensor *bell = TIDE_CALL(b, exp, TIDE_CALL(b, neg, square));
    v->grad_in[0] = TIDE_CALL(b, mul, TIDE_CALL(b, mul, v->grad_out[0], M_2_SQRTPI), bell);
}

TIDE_UNARY(erf, FLOATS, s_erf(x),
    .doc = "The error function of each element.",
    TIDE_REAL_FUNCTION, .vjp = erf_vjp, TIDE_ON_INPUT, .domain = {-4, 4});

/* Step functions ---------------------------------------------------------------------------- */

TIDE_GRADIENT(step, TIDE_CALL(b, zeros_like, grad))
#define STEP_FUNCTION .traits = TIDE_IN_PLACE, .vjp = step_vjp

TIDE_UNARY(sign, ANY_DTYPE, (T)(x > 0) - (T)(x < 0),
    .doc = "-1, 0 or 1, by the sign of each element.", STEP_FUNCTION);

TIDE_UNARY(floor, NUMBERS, s_floor(x),
    .doc = "Rounds each element down.", STEP_FUNCTION);

TIDE_UNARY(ceil, NUMBERS, s_ceil(x),
    .doc = "Rounds each element up.", STEP_FUNCTION);

TIDE_UNARY(trunc, NUMBERS, s_trunc(x),
    .doc = "Rounds each element towards zero.", STEP_FUNCTION);

TIDE_GRADIENT(frac, grad)
TIDE_UNARY(frac, FLOATS, x - s_trunc(x),
    .doc = "What is left of each element without its whole part.",
    .traits = TIDE_IN_PLACE, .vjp = frac_vjp);

TIDE_UNARY(round, NUMBERS, s_round(x),
    .doc = "Rounds each element to the nearest whole number, and halves to the even one.",
    STEP_FUNCTION);

/* Both powers of ten are whole, so one of them is exact and the other is 1. */
TIDE_POINTWISE(round_scaled, FLOATS, (x, up, down), s_round(x * up / down) * down / up,
    "_round_scaled(Tensor input, float up, float down) -> Tensor",
    .doc = "Rounds to multiples of down / up.",
    .vjp = step_vjp, .samples = "f[n], 10, 1");

static tide_status round_decimals(tide_builder *b, tide_call *call)
{
    double decimals = (double)call->args[1].integer, power = pow(10, fabs(decimals));
    return tide_return(
        call, TIDE_CALL(b, round_scaled, call->args[0], decimals > 0 ? power : 1, decimals > 0 ? 1 : power));
}

TIDE_OP(round_decimals, "round(Tensor input, *, int decimals) -> Tensor",
    .doc = "Rounds each element to a number of decimals, which may be negative.",
    .traits = TIDE_IN_PLACE, .compose = round_decimals, .samples = "f[n], decimals=1");
