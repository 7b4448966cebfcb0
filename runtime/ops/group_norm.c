/* Normalisation by group. Its fused ops see the input as [batch, groups, channels of a group, pixels]. */
#include "ops/batch_norm.h"
#include "ops/copies.h"

/* The arguments of _group_norm. Its backward op has the gradient in place of the bias. */
enum { INPUT, WEIGHT, BIAS, GRAD = BIAS, EPS };

static int64_t channel_count(const tide_tensor *x)
{
    return tide_shape_product(&x->shape, 1, 3);
}

/* The parameters are the arguments from WEIGHT up to `end`. */
static tide_status infer_groups(tide_call *call, int end)
{
    const tide_tensor *x = call->args[INPUT].tensor;
    TIDE_REQUIRE(x->shape.rank == 4, "%s is not [batch, groups, channels, pixels]", TIDE_SHOW(x));
    for (int i = WEIGHT; i < end; i++) {
        const tide_tensor *values = call->args[i].tensor;
        if (!values)
            continue;
        TIDE_REQUIRE(tide_shape_equal(&values->shape, TIDE_SHAPE(channel_count(x))),
                     "%s is not one value for each channel of %s", TIDE_SHOW(values), TIDE_SHOW(x));
        TIDE_TRY(tide_check_norm_dtype(call, i));
    }
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

static tide_tensor *as_rows(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, flatten, tide_widened(b, x), 2);
}

static tide_tensor *standardise(tide_builder *b, tide_tensor *x, tide_value eps)
{
    return TIDE_CALL(b, view, TIDE_CALL(b, row_norm, as_rows(b, x), TIDE_NONE, TIDE_NONE, eps, true),
                     &x->shape);
}

/* Shaped to broadcast over `x`. */
static tide_tensor *by_channel(tide_builder *b, tide_tensor *parameter, const tide_tensor *x)
{
    return TIDE_CALL(b, reshape, parameter, TIDE_INTS(x->shape.dims[1], x->shape.dims[2], 1));
}

static tide_status infer_forward(tide_call *call)
{
    return infer_groups(call, BIAS + 1);
}

static tide_status compose_forward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[INPUT].tensor, *y = standardise(b, x, args[EPS]);
    if (args[WEIGHT].tensor)
        y = TIDE_CALL(b, mul, y, by_channel(b, args[WEIGHT].tensor, x));
    if (args[BIAS].tensor)
        y = TIDE_CALL(b, add, y, by_channel(b, args[BIAS].tensor, x));
    return tide_return(call, TIDE_CALL(b, to_dtype, y, x->dtype));
}

static void forward_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_results grads =
        TIDE_CALL_ALL(b, group_norm_backward, args[INPUT], args[WEIGHT], v->grad_out[0], args[EPS]);
    for (int i = INPUT; i <= BIAS; i++)
        v->grad_in[i] = grads.tensors[i];
}

#define SAVED (TIDE_ARG(INPUT) | TIDE_ARG(WEIGHT))

TIDE_OP(group_norm_forward, "_group_norm(Tensor input, Tensor? weight, Tensor? bias, float eps) -> Tensor",
    .doc = "group_norm of [batch, groups, channels of a group, pixels].",
    .dtypes = TIDE_FLOATS, .infer = infer_forward, .compose = compose_forward, .vjp = forward_vjp,
    .reads = {SAVED, SAVED, SAVED},
    .sharding = {.splits = "n~,_,_->n~"},
    .samples = "f[n,2,c,L], f[2*c], f[2*c], 0.01; f[n,g,3,k], nil, f[3*g], 0.01");

static tide_status infer_backward(tide_call *call)
{
    const tide_tensor *x = call->args[INPUT].tensor, *grad = call->args[GRAD].tensor;
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &x->shape) && grad->dtype == x->dtype,
                 "the gradient %s does not match the input %s", TIDE_SHOW(grad), TIDE_SHOW(x));
    TIDE_TRY(infer_groups(call, WEIGHT + 1));
    for (int i = WEIGHT; i <= BIAS; i++)
        TIDE_TRY(tide_infer(call, i, tide_dtype_for_math(x->dtype), TIDE_SHAPE(channel_count(x)), NULL));
    return TIDE_OK;
}

static tide_tensor *channel_sums(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, flatten, TIDE_CALL(b, sum, x, TIDE_INTS(0, 3)));
}

static tide_status compose_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[INPUT].tensor, *grad = tide_widened(b, args[GRAD].tensor);
    tide_return_at(call, WEIGHT, channel_sums(b, TIDE_CALL(b, mul, grad, standardise(b, x, args[EPS]))));
    tide_return_at(call, BIAS, channel_sums(b, grad));
    if (args[WEIGHT].tensor)
        grad = TIDE_CALL(b, mul, grad, by_channel(b, args[WEIGHT].tensor, x));
    tide_tensor *rows = as_rows(b, x), *grad_rows = as_rows(b, grad);
    grad = TIDE_CALL_ALL(b, row_norm_backward, rows, TIDE_NONE, grad_rows, args[EPS], true, false).tensors[0];
    return tide_return(call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, view, grad, &x->shape), x->dtype));
}

TIDE_OP(group_norm_backward,
    "_group_norm_backward(Tensor input, Tensor? weight, Tensor grad, float eps) -> Tensor, Tensor, Tensor",
    .doc = "The gradients of _group_norm's input, weight and bias.",
    .dtypes = TIDE_FLOATS, .infer = infer_backward, .compose = compose_backward,
    .sharding = {.splits = "n~,_,n~->n~,_,_"},
    .samples = "f[n,2,c,L], f[2*c], f[n,2,c,L], 0.01; f[n,g,3,k], nil, f[n,g,3,k], 0.01");

/* The fused ops take one channel's pixels at a time, which fewer than this do not repay. */
enum { MANY_PIXELS = 32 };

/* Batch normalisation by a mean of 0 and a variance of 1 does this in one pass each way. */
static tide_tensor *scale_and_shift_channels(tide_builder *b, tide_tensor *x, tide_tensor *weight,
                                             tide_tensor *bias)
{
    weight = weight ? tide_widened(b, weight) : NULL;
    bias = bias ? tide_widened(b, bias) : NULL;
    tide_tensor *mean = TIDE_CALL(b, zeros_like, weight ? weight : bias);
    return TIDE_CALL(b, batch_norm_forward, x, mean, TIDE_CALL(b, ones_like, mean), weight, bias, 0.0);
}

static tide_status group_norm(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    TIDE_TRY(tide_check_channels(call, 2, 4));
    int64_t batch = x->shape.dims[0], channels = x->shape.dims[1], groups = args[1].integer;
    TIDE_REQUIRE(groups > 0 && channels % groups == 0,
                 "cannot split the " TIDE_I64 " channels of %s into " TIDE_I64 " equal groups", channels,
                 TIDE_SHOW(x), groups);

    int64_t pixels = tide_shape_product(&x->shape, 2, x->shape.rank);
    tide_tensor *y = TIDE_CALL(b, reshape, x, TIDE_INTS(batch, groups, channels / groups, pixels));
    if (!args[2].tensor && !args[3].tensor) {
        y = TIDE_CALL(b, row_norm, TIDE_CALL(b, flatten, y, 2), TIDE_NONE, TIDE_NONE, args[4], true);
    } else if (pixels >= MANY_PIXELS) {
        y = TIDE_CALL(b, group_norm_forward, y, args[2], args[3], args[4]);
    } else {
        y = TIDE_CALL(b, view, standardise(b, y, args[4]), &x->shape);
        y = scale_and_shift_channels(b, y, args[2].tensor, args[3].tensor);
        return tide_return(call, TIDE_CALL(b, to_dtype, y, x->dtype));
    }
    return tide_return(call, TIDE_CALL(b, view, y, &x->shape));
}

TIDE_OP(group_norm,
    "group_norm(Tensor input, int num_groups, Tensor? weight=nil, Tensor? bias=nil, float eps=1e-5) -> Tensor",
    .doc = "Standardises each group of channels (dim 2) in each sample, then scales and shifts each channel.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = group_norm,
    .samples = "f[n,2*c,k], 2, f[2*c], f[2*c], 0.01; f[n,2,L+31], 1, f[2], f[2], 0.01; "
               "f[n,3*c], 3, eps=0.01", TIDE_AUTOCAST(KEEP, FLOAT32));
