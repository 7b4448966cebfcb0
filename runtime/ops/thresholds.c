/* Activations that are made of straight or nearly straight pieces. */
#include "ops/copies.h"
#include "ops/pointwise.h"

#define ACTIVATION .scope = TIDE_SCOPE_FUNCTIONAL, .domain = {-5, 5}

static tide_status threshold(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    return tide_return(call, TIDE_CALL(b, masked_fill, x, TIDE_CALL(b, le, x, call->args[1]), call->args[2]));
}

TIDE_OP(threshold, "threshold(Tensor input, Scalar threshold, Scalar value, bool inplace=false) -> Tensor",
    .doc = "x where it is above threshold, and value elsewhere.",
    ACTIVATION, .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = threshold, .samples = "f[N], 0.5, 3");

static tide_status hardshrink(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *is_small = TIDE_CALL(b, le, TIDE_CALL(b, abs, x), call->args[1]);
    return tide_return(call, TIDE_CALL(b, where, is_small, 0, x));
}

TIDE_OP(hardshrink, "hardshrink(Tensor input, float lambd=0.5) -> Tensor",
    .doc = "0 where x is within lambd of it, and x elsewhere.",
    ACTIVATION, .dtypes = TIDE_FLOATS, .compose = hardshrink, .samples = "f[N], 2");

static tide_status softshrink(tide_builder *b, tide_call *call)
{
    double limit = call->args[1].real;
    TIDE_REQUIRE(limit >= 0, "lambd is %g\n  it must be at least 0", limit);
    tide_tensor *nearest = TIDE_CALL(b, clamp, call->args[0], -limit, limit);
    return tide_return(call, TIDE_CALL(b, sub, call->args[0], nearest));
}

TIDE_OP(softshrink, "softshrink(Tensor input, float lambd=0.5) -> Tensor",
    .doc = "x, moved lambd towards 0 but not past it.",
    ACTIVATION, .dtypes = TIDE_FLOATS, .compose = softshrink, .samples = "f[N], 2");

/* Cheap stand-ins for sigmoid and SiLU ------------------------------------------------------ */

/* PyTorch rounds the slope to float32 whatever the dtype. */
static void hardsigmoid_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *is_inside = TIDE_CALL(b, lt, TIDE_CALL(b, abs, v->args[0]), 3);
    v->grad_in[0] = TIDE_CALL(b, where, is_inside, TIDE_CALL(b, mul, v->grad_out[0], (double)(1.0f / 6)), 0);
}

TIDE_POINTWISE(hardsigmoid, FLOATS, (x), (x <= -3 ? 0 : x >= 3 ? 6 : x + 3) / 6,
    "hardsigmoid(Tensor input, bool inplace=false) -> Tensor",
    .doc = "x / 6 + 1 / 2, limited to [0, 1].",
    ACTIVATION, .vjp = hardsigmoid_vjp, .reads = {TIDE_ARG(0)});

static tide_status hardswish_backward(tide_builder *b, tide_call *call)
{
    tide_value grad = call->args[0], x = call->args[1];
    tide_tensor *curved = TIDE_CALL(b, mul, grad, TIDE_CALL(b, add, 0.5, x, 1.0 / 3));
    tide_tensor *rising = TIDE_CALL(b, where, TIDE_CALL(b, ge, x, 3), grad, curved);
    return tide_return(call, TIDE_CALL(b, where, TIDE_CALL(b, le, x, -3), 0, rising));
}

TIDE_POINTWISE(hardswish_backward, FLOATS, (grad, x), x <= -3 ? 0 : x >= 3 ? grad : grad * (x / 3 + (T)0.5),
    "_hardswish_backward(Tensor grad, Tensor input) -> Tensor",
    .doc = "The gradient of hardswish.", .compose = hardswish_backward, .domain = {-5, 5});

TIDE_GRADIENT(hardswish, TIDE_SPEND(b, hardswish_backward, grad, x))
TIDE_POINTWISE(hardswish, FLOATS, (x), x * (x <= -3 ? 0 : x >= 3 ? 6 : x + 3) / 6,
    "hardswish(Tensor input, bool inplace=false) -> Tensor",
    .doc = "x * hardsigmoid(x).",
    ACTIVATION, .vjp = hardswish_vjp, .reads = {TIDE_ARG(0)});

/* Leaks that differ between elements -------------------------------------------------------- */

static void leak_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, leak, grad, v->args[1], v->args[2]);
    if (v->wanted[2])
        v->grad_in[2] =
            TIDE_CALL(b, where, TIDE_CALL(b, gt, v->args[1], 0), 0, TIDE_CALL(b, mul, grad, v->args[0]));
}

TIDE_POINTWISE(leak, FLOATS, (x, sign, slope), sign > 0 ? x : x * slope,
    "_leak(Tensor input, Tensor sign, Tensor slope) -> Tensor",
    .doc = "input, times slope where sign is not positive.",
    .vjp = leak_vjp, .reads = {TIDE_ARG(1) | TIDE_ARG(2), 0, TIDE_ARG(0) | TIDE_ARG(1)});

static tide_status prelu(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *weight = call->args[1].tensor;
    int64_t channels = x->shape.rank > 1 ? x->shape.dims[1] : 1;
    TIDE_REQUIRE(weight->dtype == x->dtype && weight->shape.rank <= 1 &&
                     (weight->numel == 1 || weight->numel == channels),
                 "the weight %s does not fit the input %s\n  it needs that dtype, and one slope or one for "
                 "each of the " TIDE_I64 " channels",
                 TIDE_SHOW(weight), TIDE_SHOW(x), channels);
    tide_shape column = {(int)tide_max(x->shape.rank - 1, 0), {weight->numel}};
    for (int dim = 1; dim < column.rank; dim++)
        column.dims[dim] = 1;
    return tide_return(call, TIDE_CALL(b, leak, x, x, TIDE_CALL(b, view, weight, &column)));
}

TIDE_OP(prelu, "prelu(Tensor input, Tensor weight) -> Tensor",
    .doc = "leaky_relu with a slope to learn: one, or one for each channel of dim 2.",
    ACTIVATION, .dtypes = TIDE_FLOATS, .compose = prelu, .samples = "f[n,c,K], f[c]; f[N], f[]",
    TIDE_AUTOCAST(LOWER, LOWER));

static tide_status rrelu(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    double lower = args[1].real, upper = args[2].real;
    TIDE_REQUIRE(lower <= upper, "lower is %g, which is not at most upper, %g", lower, upper);
    if (!args[3].integer)
        return tide_return(call, TIDE_CALL(b, leaky_relu, x, (lower + upper) / 2));
    tide_tensor *slopes = TIDE_UPDATE(b, uniform, TIDE_CALL(b, empty_like, x), lower, upper, args[5]);
    return tide_return(call, TIDE_CALL(b, leak, x, x, slopes));
}

TIDE_OP(rrelu,
    "rrelu(Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=false, "
    "bool inplace=false, *, Generator? generator=nil) -> Tensor",
    .doc = "leaky_relu with slopes drawn from [lower, upper) in training, and their mean otherwise.",
    ACTIVATION, .traits = TIDE_IN_PLACE, .dtypes = TIDE_FLOATS, .compose = rrelu,
    .samples = "f[N]; f[N], 0.1, 0.4, true");
