/* The circular and hyperbolic functions, beyond unary.c's sin and cos. */
#include "core/special_math.h"
#include "ops/copies.h"
#include "ops/pointwise.h"

/* offset + sign * x^2 */
static tide_tensor *quadratic(tide_builder *b, int offset, int sign, tide_tensor *x)
{
    return TIDE_CALL(b, add, offset, TIDE_CALL(b, square, x), sign);
}

static tide_tensor *over_root(tide_builder *b, tide_tensor *grad, tide_tensor *radicand)
{
    return TIDE_CALL(b, mul, grad, TIDE_CALL(b, rsqrt, radicand));
}

#define INSIDE_ONE .domain = {-0.9, 0.9}

TIDE_GRADIENT(tan, TIDE_CALL(b, mul, grad, quadratic(b, 1, 1, y)))
TIDE_UNARY(tan, FLOATS, s_tan(x),
    .doc = "The tangent of each element.",
    TIDE_REAL_FUNCTION, .vjp = tan_vjp, TIDE_ON_RESULT, .domain = {-1.3, 1.3}, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(asin, over_root(b, grad, quadratic(b, 1, -1, x)))
TIDE_UNARY(asin, FLOATS, s_asin(x),
    .doc = "The angle in [-pi/2, pi/2] whose sine is each element.",
    TIDE_REAL_FUNCTION, .vjp = asin_vjp, TIDE_ON_INPUT, INSIDE_ONE, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(acos, over_root(b, TIDE_CALL(b, neg, grad), quadratic(b, 1, -1, x)))
TIDE_UNARY(acos, FLOATS, s_acos(x),
    .doc = "The angle in [0, pi] whose cosine is each element.",
    TIDE_REAL_FUNCTION, .vjp = acos_vjp, TIDE_ON_INPUT, INSIDE_ONE, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(atan, TIDE_CALL(b, div, grad, quadratic(b, 1, 1, x)))
TIDE_UNARY(atan, FLOATS, s_atan(x),
    .doc = "The angle in [-pi/2, pi/2] whose tangent is each element.",
    TIDE_REAL_FUNCTION, .vjp = atan_vjp, TIDE_ON_INPUT);

/* The origin has no direction, and gets no gradient. */
static void atan2_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    tide_tensor *y = tide_operand_for(b, v->args[0], grad), *x = tide_operand_for(b, v->args[1], grad);
    tide_tensor *squares = TIDE_CALL(b, addcmul, TIDE_CALL(b, square, x), y, y);
    squares = TIDE_CALL(b, where, TIDE_CALL(b, eq, squares, 0), INFINITY, squares);
    tide_tensor *scaled = TIDE_CALL(b, div, grad, squares);
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, mul, scaled, x);
    if (v->wanted[1])
        v->grad_in[1] = TIDE_CALL(b, mul, TIDE_CALL(b, neg, scaled), y);
}

TIDE_BINARY(atan2, FLOATS, s_atan2(x, y),
    .doc = "The angle in [-pi, pi] of the point that is input up and other across.",
    TIDE_REAL_FUNCTION, .vjp = atan2_vjp, TIDE_ON_BOTH, .domain = {0.2, 3});

static void hypot_vjp(tide_builder *b, tide_vjp *v)
{
    for (int i = 0; i < 2; i++)
        if (v->wanted[i])
            v->grad_in[i] = TIDE_CALL(b, mul, v->grad_out[0], TIDE_CALL(b, div, v->args[i], v->results[0]));
}

TIDE_BINARY(hypot, FLOATS, s_hypot(x, y),
    .doc = "sqrt(input^2 + other^2), without overflow.",
    TIDE_REAL_FUNCTION, .vjp = hypot_vjp, .domain = {0.2, 3},
    .reads = {TIDE_ARG(0) | TIDE_RESULT(0), TIDE_ARG(1) | TIDE_RESULT(0)});

static tide_status deg2rad(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], M_PI / 180));
}

TIDE_OP(deg2rad, "deg2rad(Tensor input) -> Tensor",
    .doc = "Degrees as radians.",
    .traits = TIDE_IN_PLACE, .compose = deg2rad, .samples = "f[N]");

static tide_status rad2deg(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], 180 / M_PI));
}

TIDE_OP(rad2deg, "rad2deg(Tensor input) -> Tensor",
    .doc = "Radians as degrees.",
    .traits = TIDE_IN_PLACE, .compose = rad2deg, .samples = "f[N]");

static tide_status sinc(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *is_zero = TIDE_CALL(b, eq, x, 0);
    tide_tensor *angle = TIDE_CALL(b, mul, TIDE_CALL(b, where, is_zero, 1, x), M_PI);
    tide_tensor *ratio = TIDE_CALL(b, div, TIDE_CALL(b, sin, angle), angle);
    return tide_return(call, TIDE_CALL(b, where, is_zero, 1, ratio));
}

TIDE_OP(sinc, "sinc(Tensor input) -> Tensor",
    .doc = "sin(pi x) / (pi x), and 1 at 0.",
    .traits = TIDE_IN_PLACE, .compose = sinc, .samples = "p[N]");

/* Hyperbolic -------------------------------------------------------------------------------- */

TIDE_GRADIENT(sinh, TIDE_CALL(b, mul, grad, TIDE_CALL(b, cosh, x)))
TIDE_UNARY(sinh, FLOATS, s_sinh(x),
    .doc = "The hyperbolic sine of each element.",
    TIDE_REAL_FUNCTION, .vjp = sinh_vjp, TIDE_ON_INPUT, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(cosh, TIDE_CALL(b, mul, grad, TIDE_CALL(b, sinh, x)))
TIDE_UNARY(cosh, FLOATS, s_cosh(x),
    .doc = "The hyperbolic cosine of each element.",
    TIDE_REAL_FUNCTION, .vjp = cosh_vjp, TIDE_ON_INPUT, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_GRADIENT(asinh, over_root(b, grad, quadratic(b, 1, 1, x)))
TIDE_UNARY(asinh, FLOATS, s_asinh(x),
    .doc = "The inverse of sinh.",
    TIDE_REAL_FUNCTION, .vjp = asinh_vjp, TIDE_ON_INPUT);

TIDE_GRADIENT(acosh, over_root(b, grad, quadratic(b, -1, 1, x)))
TIDE_UNARY(acosh, FLOATS, s_acosh(x),
    .doc = "The inverse of cosh.",
    TIDE_REAL_FUNCTION, .vjp = acosh_vjp, TIDE_ON_INPUT, .domain = {1.2, 5});

TIDE_GRADIENT(atanh, TIDE_CALL(b, div, grad, quadratic(b, 1, -1, x)))
TIDE_UNARY(atanh, FLOATS, s_atanh(x),
    .doc = "The inverse of tanh.",
    TIDE_REAL_FUNCTION, .vjp = atanh_vjp, TIDE_ON_INPUT, INSIDE_ONE);
