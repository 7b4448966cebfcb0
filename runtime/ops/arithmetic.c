/* Arithmetic on two or three operands. */
#include "ops/pointwise.h"
#include "tide/autograd.h"

/* Each gradient reads the other operand. */
#define ON_THE_OTHER .reads = {TIDE_ARG(1), TIDE_ARG(0)}

static void pass_on_sum(tide_builder *b, tide_vjp *v, double other_factor)
{
    tide_tensor *grad = v->grad_out[0];
    v->grad_in[0] = grad;
    if (v->wanted[1])
        v->grad_in[1] = other_factor == 1 ? grad : TIDE_CALL(b, mul, grad, other_factor);
}

static void add_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_sum(b, v, tide_scalar_real(v->args[2]));
}

TIDE_POINTWISE(add, ANY_DTYPE, (x, y, alpha), x + alpha * y,
    "add(Operand input, Operand other, *, Scalar alpha=1) -> Tensor",
    .doc = "input + alpha * other.",
    .traits = TIDE_IN_PLACE, .vjp = add_vjp, .sharding = {.sums = "PP"});

static void sub_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_sum(b, v, -tide_scalar_real(v->args[2]));
}

TIDE_POINTWISE(sub, NUMBERS, (x, y, alpha), x - alpha * y,
    "sub(Operand input, Operand other, *, Scalar alpha=1) -> Tensor",
    .doc = "input - alpha * other.",
    .traits = TIDE_IN_PLACE, .vjp = sub_vjp, .sharding = {.sums = "PP"});

static void mul_vjp(tide_builder *b, tide_vjp *v)
{
    for (int i = 0; i < 2; i++)
        if (v->wanted[i])
            v->grad_in[i] = TIDE_CALL(b, mul, v->grad_out[0], v->args[1 - i]);
}

TIDE_BINARY(mul, ANY_DTYPE, x * y,
    .doc = "The product of each pair of elements.",
    .traits = TIDE_IN_PLACE, .vjp = mul_vjp, ON_THE_OTHER, .sharding = {.sums = "PB BP"});

/* Division ---------------------------------------------------------------------------------- */

#define DIVISORS .domain = {0.3, 4}

static void div_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *scaled = v->grad_in[0] = TIDE_CALL(b, div, v->grad_out[0], v->args[1]);
    if (v->wanted[1]) {
        tide_tensor *quotient = TIDE_CALL(b, div, v->args[0], v->args[1]);
        v->grad_in[1] = TIDE_CALL(b, mul, TIDE_CALL(b, neg, scaled), quotient);
    }
}

TIDE_BINARY(div, FLOATS, x / y,
    .doc = "The quotient of each pair of elements; integers give floats.",
    .traits = TIDE_IN_PLACE | TIDE_TO_FLOAT, .vjp = div_vjp,
    .reads = {TIDE_ARG(1), TIDE_ARG(0) | TIDE_ARG(1)}, DIVISORS, .sharding = {.sums = "PB"});

static void rounded_quotient_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[0] = v->grad_in[1] = TIDE_CALL(b, zeros_like, v->grad_out[0]);
}

TIDE_BINARY(floor_divide, NUMBERS, s_floor_divide(x, y),
    .doc = "The quotient of each pair of elements, rounded down.",
    .traits = TIDE_IN_PLACE | TIDE_DIVIDES, .vjp = rounded_quotient_vjp, DIVISORS);

TIDE_POINTWISE(trunc_divide, NUMBERS, (x, y), s_trunc_divide(x, y),
    "_trunc_divide(Operand input, Operand other) -> Tensor",
    .doc = "The quotient of each pair of elements, rounded towards zero.",
    .traits = TIDE_DIVIDES, .vjp = rounded_quotient_vjp, DIVISORS);

static tide_status div_rounding(tide_builder *b, tide_call *call)
{
    enum { TRUNC, FLOOR };
    const tide_value *args = call->args;
    if (args[2].integer == FLOOR)
        return tide_return(call, TIDE_CALL(b, floor_divide, args[0], args[1]));
    return tide_return(call, TIDE_CALL(b, trunc_divide, args[0], args[1]));
}

TIDE_OP(div_rounding, "div(Operand input, Operand other, *, {trunc|floor} rounding_mode) -> Tensor",
    .doc = "The quotient of each pair of elements, rounded to a whole number.",
    .traits = TIDE_IN_PLACE, .compose = div_rounding, DIVISORS,
    .samples = "f[n], f[n], rounding_mode='trunc'; f[n], f[n], rounding_mode='floor'");

/* A remainder is x - y * quotient, with the quotient constant between its steps. */
static void pass_on_remainder(tide_builder *b, tide_vjp *v, const tide_op *divide)
{
    v->grad_in[0] = v->grad_out[0];
    if (v->wanted[1]) {
        tide_tensor *quotient = tide_build(b, divide, v->args, 2).tensors[0];
        v->grad_in[1] = TIDE_CALL(b, mul, TIDE_CALL(b, neg, v->grad_out[0]), quotient);
    }
}

static void fmod_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_remainder(b, v, TIDE_OP_REF(trunc_divide));
}

TIDE_BINARY(fmod, NUMBERS, s_fmod(x, y),
    .doc = "The remainder of each division, with the sign of input.",
    .traits = TIDE_IN_PLACE | TIDE_DIVIDES, .vjp = fmod_vjp,
    .reads = {0, TIDE_ARG(0) | TIDE_ARG(1)}, DIVISORS);

static void remainder_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_remainder(b, v, TIDE_OP_REF(floor_divide));
}

TIDE_BINARY(remainder, NUMBERS, s_fmod(x, y) + (s_fmod(x, y) != 0 && (x < 0) != (y < 0) ? y : 0),
    .doc = "The remainder of each division, with the sign of other, as Lua's % has it.",
    .traits = TIDE_IN_PLACE | TIDE_DIVIDES, .vjp = remainder_vjp,
    .reads = {0, TIDE_ARG(0) | TIDE_ARG(1)}, DIVISORS);

/* Powers ------------------------------------------------------------------------------------ */

/* So that arithmetic on a number keeps the precision of the tensor that it will meet. */
static tide_tensor *as_tensor(tide_builder *b, tide_value operand, tide_tensor *beside)
{
    if (operand.kind == TIDE_VALUE_TENSOR)
        return operand.tensor;
    return TIDE_CALL(b, full, TIDE_SCALAR_SHAPE, operand, beside->dtype, beside->device);
}

/* Both derivatives are set to 0 where their formula is 0 times infinity. */
static void power_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    tide_tensor *base = as_tensor(b, v->args[0], grad), *exponent = as_tensor(b, v->args[1], grad);
    if (v->wanted[0]) {
        tide_tensor *lowered = TIDE_CALL(b, power, base, TIDE_CALL(b, add, exponent, -1));
        tide_tensor *slope = TIDE_CALL(b, mul, exponent, lowered);
        slope = TIDE_CALL(b, where, TIDE_CALL(b, eq, exponent, 0), 0, slope);
        v->grad_in[0] = TIDE_CALL(b, mul, grad, slope);
    }
    if (v->wanted[1]) {
        tide_tensor *is_flat =
            TIDE_CALL(b, logical_and, TIDE_CALL(b, eq, base, 0), TIDE_CALL(b, ge, exponent, 0));
        tide_tensor *log_base = TIDE_CALL(b, log, TIDE_CALL(b, cast, base, grad->dtype));
        tide_tensor *slope = TIDE_CALL(b, mul, TIDE_CALL(b, power, base, exponent), log_base);
        v->grad_in[1] = TIDE_CALL(b, mul, grad, TIDE_CALL(b, where, is_flat, 0, slope));
    }
}

TIDE_POINTWISE(power, NUMBERS, (x, y), s_pow(x, y),
    "_power(Operand input, Operand exponent) -> Tensor",
    .doc = "Each element to any power.",
    .vjp = power_vjp, TIDE_ON_BOTH, .domain = {0.3, 3});

static tide_status pow_compose(tide_builder *b, tide_call *call)
{
    tide_value base = call->args[0], exponent = call->args[1];
    if (base.kind != TIDE_VALUE_TENSOR || exponent.kind == TIDE_VALUE_TENSOR)
        return tide_return(call, TIDE_CALL(b, power, base, exponent));

    double n = tide_scalar_real(exponent);
    bool is_floating = tide_dtype_is_floating(base.tensor->dtype);
    TIDE_REQUIRE(is_floating || exponent.kind == TIDE_VALUE_FLOAT || n >= 0,
                 "cannot raise %s to the power %g\n  integers take no negative powers",
                 TIDE_SHOW(base.tensor), n);
    /* The common exponents have vector loops. */
    if (is_floating && n == 2)
        return tide_return(call, TIDE_CALL(b, square, base));
    if (is_floating && n == 3)
        return tide_return(call, TIDE_CALL(b, mul, TIDE_CALL(b, square, base), base));
    if (is_floating && n == 0.5)
        return tide_return(call, TIDE_CALL(b, sqrt, base));
    return tide_return(call, TIDE_CALL(b, power, base, exponent));
}

TIDE_OP(pow, "pow(Operand input, Operand exponent) -> Tensor",
    .doc = "Each element of input to the power of exponent.",
    .traits = TIDE_IN_PLACE, .compose = pow_compose, .domain = {0.3, 3},
    .samples = "f[n,k], f[k]; f[n], 2; f[n], 3; f[n], 0.5; f[n], -1.5; 1.5, f[n]",
    TIDE_AUTOCAST(KEEP, FLOAT32));

/* Choosing between operands ----------------------------------------------------------------- */

/* The winner takes the gradient, and a tie splits it. */
static void pass_on_extreme(tide_builder *b, tide_vjp *v, const tide_op *loses)
{
    tide_tensor *grad = v->grad_out[0];
    tide_tensor *is_tie = TIDE_CALL(b, eq, v->args[0], v->args[1]);
    tide_tensor *share = TIDE_CALL(b, where, is_tie, TIDE_CALL(b, div, grad, 2), grad);
    for (int i = 0; i < 2; i++) {
        if (!v->wanted[i])
            continue;
        tide_tensor *lost = tide_build(b, loses, TIDE_VALUES(v->args[i], v->args[1 - i])).tensors[0];
        v->grad_in[i] = TIDE_CALL(b, where, lost, 0, share);
    }
}

static void maximum_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_extreme(b, v, TIDE_OP_REF(lt));
}

TIDE_BINARY(maximum, ANY_DTYPE, s_max(x, y),
    .doc = "The larger of each pair of elements; NaN wins.",
    .vjp = maximum_vjp, TIDE_ON_BOTH);

static void minimum_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_extreme(b, v, TIDE_OP_REF(gt));
}

TIDE_BINARY(minimum, ANY_DTYPE, s_min(x, y),
    .doc = "The smaller of each pair of elements; NaN wins.",
    .vjp = minimum_vjp, TIDE_ON_BOTH);

/* At a tie, x shares the gradient with a bound that is a tensor, and gets none beside a number. */
static void pass_on_bound(tide_builder *b, tide_vjp *v, const tide_op *within, const tide_op *beyond)
{
    if (v->args[1].kind == TIDE_VALUE_TENSOR)
        pass_on_extreme(b, v, beyond);
    else
        v->grad_in[0] = TIDE_CALL(b, where, tide_build(b, within, v->args, 2).tensors[0], v->grad_out[0], 0);
}

static void clamp_min_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_bound(b, v, TIDE_OP_REF(gt), TIDE_OP_REF(lt));
}

TIDE_POINTWISE(clamp_min, ANY_DTYPE, (x, low), s_max(x, low),
    "clamp_min(Tensor input, Operand min) -> Tensor",
    .doc = "Raises each element to at least min.",
    .traits = TIDE_IN_PLACE, .vjp = clamp_min_vjp, TIDE_ON_BOTH);

static void clamp_max_vjp(tide_builder *b, tide_vjp *v)
{
    pass_on_bound(b, v, TIDE_OP_REF(lt), TIDE_OP_REF(gt));
}

TIDE_POINTWISE(clamp_max, ANY_DTYPE, (x, high), s_min(x, high),
    "clamp_max(Tensor input, Operand max) -> Tensor",
    .doc = "Lowers each element to at most max.",
    .traits = TIDE_IN_PLACE, .vjp = clamp_max_vjp, TIDE_ON_BOTH);

static bool is_number(tide_value bound)
{
    return bound.kind == TIDE_VALUE_FLOAT || bound.kind == TIDE_VALUE_INT;
}

static tide_status clamp(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value low = call->args[1], high = call->args[2];
    TIDE_REQUIRE(!tide_is_none(low) || !tide_is_none(high), "needs min, max or both");
    /* One pass instead of two. Its gradient would need the result, which users are free to overwrite. */
    if (is_number(low) && is_number(high) && tide_dtype_is_floating(x->dtype) &&
        !tide_tensor_requires_grad(x))
        return tide_return(call, TIDE_CALL(b, hardtanh, x, low, high));
    x = tide_is_none(low) ? x : TIDE_CALL(b, clamp_min, x, low);
    return tide_return(call, tide_is_none(high) ? x : TIDE_CALL(b, clamp_max, x, high));
}

TIDE_OP(clamp, "clamp(Tensor input, Operand? min=nil, Operand? max=nil) -> Tensor",
    .doc = "Limits each element to [min, max].",
    .traits = TIDE_IN_PLACE, .compose = clamp,
    .samples = "f[n,k], -1, 1; f[n,k], f[k]; f[n], max=f[n]");

static void where_vjp(tide_builder *b, tide_vjp *v)
{
    if (v->wanted[1])
        v->grad_in[1] = TIDE_CALL(b, where, v->args[0], v->grad_out[0], 0);
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, where, v->args[0], 0, v->grad_out[0]);
}

TIDE_POINTWISE(where, ANY_DTYPE, (condition, x, y), condition != 0 ? x : y,
    "where(Mask condition, Operand input, Operand other) -> Tensor",
    .doc = "input where condition holds, and other elsewhere.",
    .vjp = where_vjp, .reads = {0, TIDE_ARG(0), TIDE_ARG(0)});
