/* Activation functions.
 *
 * Most gradients are a pointwise op of their own, so that backward makes one pass over memory. Such
 * an op has a composite in place of a gradient function, and that gives the second derivative. */
#include "core/special_math.h"
#include "ops/pointwise.h"

#define ACTIVATION .scope = TIDE_SCOPE_FUNCTIONAL, .domain = {-5, 5}

/* Piecewise linear -------------------------------------------------------------------------- */

static void gate_vjp(tide_builder *b, tide_vjp *v)
{
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, gate, v->grad_out[0], v->args[1], v->args[2]);
}

TIDE_POINTWISE(gate, FLOATS, (grad, x, slope), x <= 0 ? (slope == 0 ? 0 : grad * slope) : grad,
    "_gate(Tensor grad, Tensor input, float slope) -> Tensor",
    .doc = "grad, times slope where input is not positive.",
    .vjp = gate_vjp, .reads = {TIDE_ARG(1)}, .samples = "f[N], f[N], 0; f[N], f[N], 0.1");

TIDE_GRADIENT(relu, TIDE_SPEND(b, gate, grad, y, 0))
TIDE_POINTWISE(relu, NUMBERS, (x), x < 0 ? 0 : x,
    "relu(Tensor input, bool inplace=false) -> Tensor",
    .doc = "max(x, 0).",
    .scope = TIDE_SCOPE_BOTH, .traits = TIDE_IN_PLACE, .vjp = relu_vjp, .reads = {TIDE_RESULT(0)});

TIDE_GRADIENT(leaky_relu, TIDE_SPEND(b, gate, grad, x, args[1]))
TIDE_POINTWISE(leaky_relu, FLOATS, (x, slope), x > 0 ? x : x * slope,
    "leaky_relu(Tensor input, float negative_slope=0.01, bool inplace=false) -> Tensor",
    .doc = "x where it is positive, and negative_slope * x elsewhere.",
    ACTIVATION, .traits = TIDE_IN_PLACE, .vjp = leaky_relu_vjp, .reads = {TIDE_ARG(0)});

static void hardtanh_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *y = v->results[0];
    tide_tensor *is_inside =
        TIDE_CALL(b, logical_and, TIDE_CALL(b, gt, y, v->args[1]), TIDE_CALL(b, lt, y, v->args[2]));
    v->grad_in[0] = TIDE_CALL(b, where, is_inside, v->grad_out[0], 0);
}

TIDE_POINTWISE(hardtanh, NUMBERS, (x, low, high), s_min(s_max(x, low), high),
    "hardtanh(Tensor input, Scalar min_val=-1, Scalar max_val=1, bool inplace=false) -> Tensor",
    .doc = "x, limited to [min_val, max_val].",
    ACTIVATION, .traits = TIDE_IN_PLACE, .vjp = hardtanh_vjp, .reads = {TIDE_RESULT(0)});

static tide_status relu6(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, hardtanh, call->args[0], 0, 6));
}

TIDE_OP(relu6, "relu6(Tensor input, bool inplace=false) -> Tensor",
    .doc = "x, limited to [0, 6].",
    .scope = TIDE_SCOPE_FUNCTIONAL, .compose = relu6, .domain = {-4, 10}, .samples = "f[N]");

/* Sigmoids ---------------------------------------------------------------------------------- */

static tide_status sigmoid_backward(tide_builder *b, tide_call *call)
{
    tide_value grad = call->args[0], y = call->args[1];
    return tide_return(call, TIDE_CALL(b, mul, TIDE_CALL(b, mul, grad, y), TIDE_CALL(b, sub, 1, y)));
}

TIDE_POINTWISE(sigmoid_backward, FLOATS, (grad, y), grad * y * (1 - y),
    "_sigmoid_backward(Tensor grad, Tensor result) -> Tensor",
    .doc = "The gradient of sigmoid.", .compose = sigmoid_backward);

TIDE_GRADIENT(sigmoid, TIDE_SPEND(b, sigmoid_backward, grad, y))
TIDE_UNARY(sigmoid, FLOATS, s_sigmoid(x),
    .doc = "1 / (1 + exp(-x)).",
    .scope = TIDE_SCOPE_BOTH, .traits = TIDE_IN_PLACE | TIDE_TO_FLOAT, .vjp = sigmoid_vjp,
    .reads = {TIDE_RESULT(0)}, .domain = {-8, 8});

static tide_status tanh_backward(tide_builder *b, tide_call *call)
{
    tide_tensor *slope = TIDE_CALL(b, sub, 1, TIDE_CALL(b, square, call->args[1]));
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], slope));
}

TIDE_POINTWISE(tanh_backward, FLOATS, (grad, y), grad * (1 - y * y),
    "_tanh_backward(Tensor grad, Tensor result) -> Tensor",
    .doc = "The gradient of tanh.", .compose = tanh_backward);

TIDE_GRADIENT(tanh, TIDE_SPEND(b, tanh_backward, grad, y))
TIDE_UNARY(tanh, FLOATS, s_tanh(x),
    .doc = "The hyperbolic tangent of each element.",
    .scope = TIDE_SCOPE_BOTH, .traits = TIDE_IN_PLACE | TIDE_TO_FLOAT, .vjp = tanh_vjp,
    .reads = {TIDE_RESULT(0)}, .domain = {-4, 4});

/* Smooth ReLUs ------------------------------------------------------------------------------ */

static void softplus_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0], *scaled = TIDE_CALL(b, mul, v->args[0], v->args[1]);
    tide_tensor *curved = TIDE_CALL(b, mul, grad, TIDE_CALL(b, sigmoid, scaled));
    v->grad_in[0] = TIDE_CALL(b, where, TIDE_CALL(b, gt, scaled, v->args[2]), grad, curved);
}

/* Written with -|x| so that the exponential cannot overflow. */
TIDE_POINTWISE(softplus, FLOATS, (x, beta, threshold),
    x * beta > threshold ? x : (s_max(x * beta, 0) + s_log1p(s_exp(-s_abs(x * beta)))) / beta,
    "softplus(Tensor input, float beta=1, float threshold=20) -> Tensor",
    .doc = "log(1 + exp(beta * x)) / beta, or x once beta * x passes threshold.",
    ACTIVATION, .vjp = softplus_vjp, .reads = {TIDE_ARG(0)}, TIDE_AUTOCAST(KEEP, FLOAT32));

static void elu_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *grad = v->grad_out[0];
    tide_tensor *curve = TIDE_CALL(b, exp, TIDE_CALL(b, clamp_max, x, 0));
    tide_tensor *below = TIDE_CALL(b, mul, TIDE_CALL(b, mul, grad, v->args[1]), curve);
    v->grad_in[0] = TIDE_CALL(b, where, TIDE_CALL(b, gt, x, 0), grad, below);
}

TIDE_POINTWISE(elu, FLOATS, (x, alpha), x > 0 ? x : alpha * s_expm1(x),
    "elu(Tensor input, float alpha=1, bool inplace=false) -> Tensor",
    .doc = "x where it is positive, and alpha * (exp(x) - 1) elsewhere.",
    ACTIVATION, .traits = TIDE_IN_PLACE, .vjp = elu_vjp, .reads = {TIDE_ARG(0)});

/* The derivative of x * sigmoid(u(x)), given x u'(x). */
static tide_tensor *gated_slope(tide_builder *b, tide_tensor *u, tide_tensor *x_times_du)
{
    tide_tensor *gate = TIDE_CALL(b, sigmoid, u);
    return TIDE_CALL(b, add, gate, TIDE_CALL(b, sigmoid_backward, x_times_du, gate));
}

static tide_status silu_backward(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[1].tensor;
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], gated_slope(b, x, x)));
}

TIDE_POINTWISE(silu_backward, FLOATS, (grad, x), grad * s_sigmoid(x) * (1 + x * (1 - s_sigmoid(x))),
    "_silu_backward(Tensor grad, Tensor input) -> Tensor",
    .doc = "The gradient of silu.", .compose = silu_backward);

TIDE_GRADIENT(silu, TIDE_SPEND(b, silu_backward, grad, x))
TIDE_POINTWISE(silu, FLOATS, (x), x / (1 + s_exp(-x)),
    "silu(Tensor input, bool inplace=false) -> Tensor",
    .doc = "x * sigmoid(x).",
    ACTIVATION, .vjp = silu_vjp, .reads = {TIDE_ARG(0)});

static tide_status gelu_erf_backward(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[1].tensor, *scaled = TIDE_CALL(b, mul, x, M_SQRT1_2);
    tide_tensor *cdf = TIDE_CALL(b, add, 0.5, TIDE_CALL(b, erf, scaled), 0.5);
    tide_tensor *bell = TIDE_CALL(b, exp, TIDE_CALL(b, neg, TIDE_CALL(b, square, scaled)));
    tide_tensor *slope = TIDE_CALL(b, add, cdf, TIDE_CALL(b, mul, x, bell), S_NORMAL_PEAK);
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], slope));
}

TIDE_POINTWISE(gelu_erf_backward, FLOATS, (grad, x),
    grad * (s_normal_cdf(x) + x * (T)S_NORMAL_PEAK * s_exp((T)-0.5 * x * x)),
    "_gelu_erf_backward(Tensor grad, Tensor input) -> Tensor",
    .doc = "The gradient of exact GELU.", .compose = gelu_erf_backward);

TIDE_GRADIENT(gelu_erf, TIDE_SPEND(b, gelu_erf_backward, grad, x))
TIDE_POINTWISE(gelu_erf, FLOATS, (x), x * s_normal_cdf(x), "_gelu_erf(Tensor input) -> Tensor",
    .doc = "Exact GELU.", .vjp = gelu_erf_vjp, .reads = {TIDE_ARG(0)});

static tide_status gelu_tanh_backward(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[1].tensor;
    tide_tensor *linear = TIDE_CALL(b, mul, x, S_CDF_LINEAR), *cube = TIDE_CALL(b, pow, x, 3);
    tide_tensor *slope = gated_slope(b, TIDE_CALL(b, add, linear, cube, S_CDF_CUBIC),
                                     TIDE_CALL(b, add, linear, cube, 3 * S_CDF_CUBIC));
    return tide_return(call, TIDE_CALL(b, mul, call->args[0], slope));
}

TIDE_POINTWISE(gelu_tanh_backward, FLOATS, (grad, x),
    grad * s_normal_cdf_tanh(x) *
        (1 + (1 - s_normal_cdf_tanh(x)) * x * ((T)S_CDF_LINEAR + (T)(3 * S_CDF_CUBIC) * x * x)),
    "_gelu_tanh_backward(Tensor grad, Tensor input) -> Tensor",
    .doc = "The gradient of approximate GELU.", .compose = gelu_tanh_backward);

TIDE_GRADIENT(gelu_tanh, TIDE_SPEND(b, gelu_tanh_backward, grad, x))
TIDE_POINTWISE(gelu_tanh, FLOATS, (x), x * s_normal_cdf_tanh(x), "_gelu_tanh(Tensor input) -> Tensor",
    .doc = "Approximate GELU.", .vjp = gelu_tanh_vjp, .reads = {TIDE_ARG(0)});

static tide_status gelu(tide_builder *b, tide_call *call)
{
    enum { EXACT, TANH };
    tide_value x = call->args[0];
    return tide_return(call, call->args[1].integer == TANH ? TIDE_CALL(b, gelu_tanh, x)
                                                           : TIDE_CALL(b, gelu_erf, x));
}

TIDE_OP(gelu, "gelu(Tensor input, {none|tanh} approximate=none) -> Tensor",
    .doc = "x times the normal distribution function of x.",
    ACTIVATION, .compose = gelu, .samples = "f[N]; f[N], 'tanh'");
