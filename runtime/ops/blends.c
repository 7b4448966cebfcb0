/* Pointwise ops that mix their operands, or let one stand in for another. */
#include <float.h>

#include "ops/pointwise.h"

static void lerp_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    if (v->wanted[0] || v->wanted[1]) {
        v->grad_in[1] = TIDE_CALL(b, mul, grad, v->args[2]);
        v->grad_in[0] = TIDE_CALL(b, sub, grad, v->grad_in[1]);
    }
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, mul, grad, TIDE_CALL(b, sub, v->args[1], v->args[0]));
}

/* Measured from the nearer end, so that both ends are exact. */
TIDE_POINTWISE(lerp, FLOATS, (x, y, weight),
    s_abs(weight) < (T)0.5 ? x + weight * (y - x) : y - (1 - weight) * (y - x),
    "lerp(Tensor input, Tensor stop, Operand weight) -> Tensor",
    .doc = "input + weight * (stop - input).",
    .traits = TIDE_IN_PLACE, .vjp = lerp_vjp,
    .reads = {TIDE_ARG(2), TIDE_ARG(2), TIDE_ARG(0) | TIDE_ARG(1)});

/* The last two tensors get the gradients of `inner`, the op that joins them. */
static void pass_on_term(tide_builder *b, tide_vjp *v, const tide_op *inner)
{
    v->grad_in[0] = v->grad_out[0];
    if (!v->wanted[1] && !v->wanted[2])
        return;
    tide_tensor *scaled = TIDE_CALL(b, mul, v->grad_out[0], v->args[3]);
    inner->vjp(b, &(tide_vjp){v->args + 1, NULL, &scaled, v->wanted + 1, v->grad_in + 1});
}

static void addcmul_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_term(b, v, TIDE_OP_REF(mul));
}

#define TERM_PARAMS "(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor"

TIDE_POINTWISE(addcmul, NUMBERS, (x, y, z, value), x + value * y * z, "addcmul" TERM_PARAMS,
    .doc = "input + value * tensor1 * tensor2.",
    .traits = TIDE_IN_PLACE, .vjp = addcmul_vjp, .reads = {0, TIDE_ARG(2), TIDE_ARG(1)});

static void addcdiv_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_term(b, v, TIDE_OP_REF(div));
}

TIDE_POINTWISE(addcdiv, FLOATS, (x, y, z, value), x + value * y / z, "addcdiv" TERM_PARAMS,
    .doc = "input + value * tensor1 / tensor2.",
    .traits = TIDE_IN_PLACE, .vjp = addcdiv_vjp, .reads = {0, TIDE_ARG(2), TIDE_ARG(1) | TIDE_ARG(2)},
    .domain = {0.3, 4});

static void copysign_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    if (v->wanted[0]) {
        tide_tensor *sign = TIDE_CALL(b, sign, v->args[0]);
        v->grad_in[0] = TIDE_CALL(b, mul, TIDE_CALL(b, mul, grad, sign), TIDE_CALL(b, sign, v->results[0]));
    }
    if (v->wanted[1])
        v->grad_in[1] = TIDE_CALL(b, zeros_like, grad);
}

TIDE_BINARY(copysign, FLOATS, s_copysign(x, y),
    .doc = "The size of input with the sign of other.",
    TIDE_REAL_FUNCTION, .vjp = copysign_vjp, .reads = {TIDE_ARG(0) | TIDE_RESULT(0)});

static tide_status heaviside(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_tensor *step = TIDE_CALL(b, to_dtype, TIDE_CALL(b, gt, x, 0), x->dtype);
    return tide_return(call, TIDE_CALL(b, where, TIDE_CALL(b, eq, x, 0), call->args[1], step));
}

TIDE_OP(heaviside, "heaviside(Tensor input, Operand values) -> Tensor",
    .doc = "1 where input is positive, values where it is 0, and 0 elsewhere.",
    .traits = TIDE_IN_PLACE, .compose = heaviside, .samples = "f[n,k], f[k]");

/* Around NaN -------------------------------------------------------------------------------- */

static tide_status choose_number(tide_builder *b, tide_call *call, const tide_op *wins)
{
    tide_value x = call->args[0], y = call->args[1];
    tide_tensor *is_ahead = tide_build(b, wins, call->args, 2).tensors[0];
    tide_tensor *is_chosen = TIDE_CALL(b, logical_or, is_ahead, TIDE_CALL(b, isnan, y));
    return tide_return(call, TIDE_CALL(b, where, is_chosen, x, y));
}

static tide_status larger_number(tide_builder *b, tide_call *call)
{
    return choose_number(b, call, TIDE_OP_REF(ge));
}

TIDE_OP(fmax, "fmax(Tensor input, Tensor other) -> Tensor",
    .doc = "The larger of each pair of elements; NaN loses.",
    .compose = larger_number, .samples = "f[n,k], f[k]");

static tide_status smaller_number(tide_builder *b, tide_call *call)
{
    return choose_number(b, call, TIDE_OP_REF(le));
}

TIDE_OP(fmin, "fmin(Tensor input, Tensor other) -> Tensor",
    .doc = "The smaller of each pair of elements; NaN loses.",
    .compose = smaller_number, .samples = "f[n,k], f[k]");

TIDE_GRADIENT(finite_or, TIDE_CALL(b, where, TIDE_CALL(b, isfinite, x), grad, 0))
TIDE_POINTWISE(finite_or, FLOATS, (x, if_nan, high, low), s_isnan(x) ? if_nan : s_isinf(x) ? (x > 0 ? high : low) : x,
    "_finite_or(Tensor input, float nan, float posinf, float neginf) -> Tensor",
    .doc = "nan_to_num, with every replacement given.",
    .vjp = finite_or_vjp, TIDE_ON_INPUT, .samples = "f[N], 0, 1, -1");

static tide_status nan_to_num(tide_builder *b, tide_call *call)
{
    static const double largest[TIDE_DTYPE_COUNT] = {
        [TIDE_FLOAT16] = 0x1.FFCp15,
        [TIDE_BFLOAT16] = 0x1.FEp127,
        [TIDE_FLOAT32] = FLT_MAX,
        [TIDE_FLOAT64] = DBL_MAX,
    };
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    if (!tide_dtype_is_floating(x->dtype))
        return tide_return(call, TIDE_CALL(b, clone, x));
    double high = tide_is_none(args[2]) ? largest[x->dtype] : args[2].real;
    double low = tide_is_none(args[3]) ? -largest[x->dtype] : args[3].real;
    return tide_return(call, TIDE_CALL(b, finite_or, x, args[1], high, low));
}

TIDE_OP(nan_to_num, "nan_to_num(Tensor input, float nan=0, float? posinf=nil, float? neginf=nil) -> Tensor",
    .doc = "Replaces NaN and the infinities, the latter by default with the dtype's finite extremes.",
    .traits = TIDE_IN_PLACE, .compose = nan_to_num, .samples = "f[n,k]; f[n], 1, 2, 3");
