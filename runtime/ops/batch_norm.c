/* Batch normalisation: one fused op each way, and the function that keeps the running statistics. */
#include "ops/batch_norm.h"

#include "ops/copies.h"
#include "ops/pointwise.h"

/* Checking arguments ------------------------------------------------------------------------ */

tide_status tide_check_norm_dtype(const tide_call *call, int index)
{
    const tide_tensor *x = call->args[0].tensor, *values = call->args[index].tensor;
    TIDE_REQUIRE(values->dtype == x->dtype || values->dtype == tide_dtype_for_math(x->dtype),
                 "%s %s does not fit the input %s\n  it needs the input's dtype, or float32 beside a "
                 "16-bit input",
                 call->op->schema.params[index].name, TIDE_SHOW(values), TIDE_SHOW(x));
    return TIDE_OK;
}

tide_status tide_check_channels(const tide_call *call, int first, int end)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(x->shape.rank >= 2, "%s has no channels\n  the input must be [batch, channels, ...]",
                 TIDE_SHOW(x));
    for (int i = first; i < end; i++) {
        const tide_tensor *values = call->args[i].tensor;
        const char *name = call->op->schema.params[i].name;
        if (!values)
            continue;
        TIDE_REQUIRE(tide_shape_equal(&values->shape, TIDE_SHAPE(x->shape.dims[1])),
                     "%s %s does not fit the input %s\n  it needs one value for each of the " TIDE_I64
                     " channels in dim 2",
                     name, TIDE_SHOW(values), TIDE_SHOW(x), x->shape.dims[1]);
        TIDE_TRY(tide_check_norm_dtype(call, i));
    }
    return TIDE_OK;
}

/* For the two ops that take the input, an optional mean and variance, a weight and a bias. */
static tide_status check_operands(const tide_call *call)
{
    const tide_param *params = call->op->schema.params;
    TIDE_TRY(tide_check_channels(call, 1, 5));
    TIDE_REQUIRE(!call->args[1].tensor == !call->args[2].tensor,
                 "only one of %s and %s was given\n  give both or neither", params[1].name, params[2].name);
    for (int i = 1; i <= 2 && call->args[i].tensor && !tide_get_modes().no_grad; i++)
        TIDE_REQUIRE(!call->args[i].tensor->history.node,
                     "%s requires a gradient\n  statistics that are given must be constants", params[i].name);
    return TIDE_OK;
}

/* Describes the two results from `first` on as having a wide value for each channel. */
static tide_status infer_channel_pair(tide_call *call, int first)
{
    const tide_tensor *x = call->args[0].tensor;
    for (int i = first; i < first + 2; i++)
        TIDE_TRY(tide_infer(call, i, tide_dtype_for_math(x->dtype), TIDE_SHAPE(x->shape.dims[1]), NULL));
    return TIDE_OK;
}

/* The arithmetic, in other ops -------------------------------------------------------------- */

static int64_t values_per_channel(const tide_tensor *x)
{
    return x->shape.dims[0] * tide_shape_product(&x->shape, 2, x->shape.rank);
}

/* Shapes a value for each channel so that it broadcasts over `x`. */
static tide_tensor *along_channels(tide_builder *b, tide_tensor *values, const tide_tensor *x)
{
    tide_shape shape = {1, {x->shape.dims[1]}};
    while (shape.rank < x->shape.rank - 1)
        shape.dims[shape.rank++] = 1;
    return TIDE_CALL(b, reshape, tide_widened(b, values), &shape);
}

static tide_tensor *channel_sums(tide_builder *b, tide_tensor *x)
{
    int64_t dims[TIDE_MAX_DIMS] = {0};
    size_t count = 1;
    for (int dim = 2; dim < x->shape.rank; dim++)
        dims[count++] = dim;
    return TIDE_CALL(b, sum, x, ((tide_ints){dims, count}));
}

/* The sums over a channel of `x`, as means that broadcast over it. Those of an empty batch are 0. */
static tide_tensor *as_means(tide_builder *b, tide_tensor *sums, const tide_tensor *x)
{
    return along_channels(b, TIDE_CALL(b, div, sums, tide_max(values_per_channel(x), 1)), x);
}

typedef struct standardised {
    tide_tensor *values;
    tide_tensor *mean, *variance, *scale; /* which broadcast over them */
} standardised;

/* By `mean` and `variance`, or by the batch's own if they are NULL. */
static standardised standardise(tide_builder *b, tide_tensor *x, tide_tensor *mean, tide_tensor *variance,
                                tide_value eps)
{
    standardised s;
    tide_tensor *wide = tide_widened(b, x);
    s.mean = mean ? along_channels(b, mean, x) : as_means(b, channel_sums(b, wide), x);
    tide_tensor *centred = TIDE_CALL(b, sub, wide, s.mean);
    s.variance = variance ? along_channels(b, variance, x)
                          : as_means(b, channel_sums(b, TIDE_CALL(b, square, centred)), x);
    s.scale = TIDE_CALL(b, rsqrt, TIDE_CALL(b, add, s.variance, eps));
    s.values = TIDE_CALL(b, mul, centred, s.scale);
    return s;
}

/* Across ranks --------------------------------------------------------------------------------
 *
 * Each fused op makes two passes, and the ranks must add up their sums in between. So here the passes are ops
 * of their own. */

static tide_status infer_moments(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_check_channels(call, 1, 2));
    return tide_infer(call, 0, tide_dtype_for_math(x->dtype), TIDE_SHAPE(2, x->shape.dims[1]), NULL);
}

static tide_status compose_moments(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_tensor *d = TIDE_CALL(b, sub, tide_widened(b, x), along_channels(b, call->args[1].tensor, x));
    tide_tensor *sums = channel_sums(b, d), *squares = channel_sums(b, TIDE_CALL(b, square, d));
    return tide_return(call, TIDE_CALL(b, stack, TIDE_TENSORS(sums, squares)));
}

TIDE_OP(batch_moments, "_batch_moments(Tensor input, Tensor centre) -> Tensor",
    .doc = "For each channel, the sum of the elements' distances from its centre, and that of their squares.",
    .dtypes = TIDE_FLOATS, .infer = infer_moments, .compose = compose_moments, .sharding = {.splits = "nc*,c->_c"},
    .samples = "f[n,C], f[C]; f[n,c,L], f[c]");

static tide_status check_gradient(const tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *grad = call->args[4].tensor;
    TIDE_TRY(tide_check_channels(call, 1, 4));
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &x->shape) && grad->dtype == x->dtype,
                 "the gradient %s does not match the input %s", TIDE_SHOW(grad), TIDE_SHOW(x));
    return TIDE_OK;
}

static tide_status infer_input_gradient(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *means = call->args[6].tensor;
    TIDE_TRY(check_gradient(call));
    TIDE_TRY(tide_check_norm_dtype(call, 6));
    TIDE_REQUIRE(tide_shape_equal(&means->shape, TIDE_SHAPE(2, x->shape.dims[1])),
                 "means %s must have two values for each channel of %s", TIDE_SHOW(means), TIDE_SHOW(x));
    return tide_infer_like_input(call);
}

/* `grad` less what reaches the input through the batch's statistics, given means that broadcast to it. */
static tide_tensor *less_shared(tide_builder *b, tide_tensor *grad, standardised s, tide_tensor *for_weight,
                                tide_tensor *for_bias)
{
    grad = TIDE_CALL(b, sub, grad, for_bias);
    return TIDE_CALL(b, sub, grad, TIDE_CALL(b, mul, s.values, for_weight));
}

static tide_tensor *scaled_back(tide_builder *b, tide_tensor *grad, standardised s, const tide_value *args)
{
    tide_tensor *x = args[0].tensor, *weight = args[3].tensor;
    tide_tensor *scale = weight ? TIDE_CALL(b, mul, s.scale, along_channels(b, weight, x)) : s.scale;
    return TIDE_CALL(b, to_dtype, TIDE_CALL(b, mul, grad, scale), x->dtype);
}

static tide_status compose_input_gradient(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    standardised s = standardise(b, x, args[1].tensor, args[2].tensor, args[5]);
    tide_tensor *for_weight = along_channels(b, TIDE_CALL(b, select, args[6], 0, 0), x);
    tide_tensor *for_bias = along_channels(b, TIDE_CALL(b, select, args[6], 0, 1), x);
    return tide_return(
        call,
        scaled_back(b, less_shared(b, tide_widened(b, args[4].tensor), s, for_weight, for_bias), s, args));
}

TIDE_OP(batch_norm_input_gradient,
    "_batch_norm_input_gradient(Tensor input, Tensor mean, Tensor variance, Tensor? weight, Tensor grad, "
    "float eps, Tensor means) -> Tensor",
    .doc = "The gradient of _batch_norm's input, given those of its weight and bias per element of the batch.",
    .dtypes = TIDE_FLOATS, .infer = infer_input_gradient, .compose = compose_input_gradient,
    .sharding = {.splits = "nc*,c,c,c,nc*,_c->nc*"},
    .samples = "f[n,C], f[C], p[C], f[C], f[n,C], 0.01, f[2,C]; f[n,c,L], f[c], p[c], nil, f[n,c,L], 0.01, f[2,c]");

/* Adding a number needs the whole of a partial sum, so the ranks add theirs up here, and only once. */
static tide_tensor *mean_of_terms(tide_builder *b, tide_tensor *sums, const tide_tensor *x)
{
    return TIDE_CALL(b, div, TIDE_CALL(b, add, sums, 0), tide_max(values_per_channel(x), 1));
}

/* The mean of an eighth of the elements is within three deviations of the mean of all, whatever they are. So
 * it will do as a centre, about which one pass gives the variance. */
static tide_status forward_across_ranks(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *part = x;
    if (x->shape.rank > 2)
        part = TIDE_CALL(b, slice, x, 2, 0, tide_ceil_div(x->shape.dims[2], 8), 8);
    tide_tensor *centre = mean_of_terms(b, channel_sums(b, tide_widened(b, part)), part);
    tide_tensor *moments = mean_of_terms(b, TIDE_CALL(b, batch_moments, x, centre), x);
    tide_tensor *shift = TIDE_CALL(b, select, moments, 0, 0), *square = TIDE_CALL(b, select, moments, 0, 1);
    tide_tensor *variance =
        TIDE_CALL(b, clamp_min, TIDE_CALL(b, sub, square, TIDE_CALL(b, square, shift)), 0);
    tide_tensor *mean = TIDE_CALL(b, add, centre, shift);
    return tide_return_all(
        call, TIDE_CALL_ALL(b, batch_norm_forward, x, mean, variance, args[3], args[4], args[5]));
}

static const char *forward_splits(const tide_call *call)
{
    return tide_is_none(call->args[1]) ? NULL : "nc*,c,c,c,c->nc*,=c,=c";
}

static tide_status backward_across_ranks(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_results grads = TIDE_CALL_ALL(b, batch_norm_backward, args[0], args[1], args[2], args[3], args[4],
                                       args[5], false, false);
    tide_tensor *means =
        mean_of_terms(b, TIDE_CALL(b, stack, ((tide_tensors){grads.tensors, 2})), args[0].tensor);
    grads.tensors[2] =
        TIDE_CALL(b, batch_norm_input_gradient, args[0], args[1], args[2], args[3], args[4], args[5], means);
    return tide_return_all(call, grads);
}

static const char *backward_splits(const tide_call *call)
{
    return call->args[6].integer && call->args[7].integer ? NULL : "nc*,c,c,c,nc*->c,c,nc*";
}

/* Forward ----------------------------------------------------------------------------------- */

static tide_status infer_forward(tide_call *call)
{
    TIDE_TRY(check_operands(call));
    TIDE_TRY(tide_infer_like_input(call));
    return infer_channel_pair(call, 1);
}

static tide_tensor *constant_list(tide_builder *b, tide_tensor *statistic)
{
    return TIDE_CALL(b, clone, TIDE_CALL(b, flatten, TIDE_CALL(b, detach, statistic)));
}

static tide_status compose_forward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *weight = args[3].tensor, *bias = args[4].tensor;
    standardised s = standardise(b, x, args[1].tensor, args[2].tensor, args[5]);
    tide_tensor *y = weight ? TIDE_CALL(b, mul, s.values, along_channels(b, weight, x)) : s.values;
    y = bias ? TIDE_CALL(b, add, y, along_channels(b, bias, x)) : y;
    tide_return_at(call, 1, constant_list(b, s.mean));
    tide_return_at(call, 2, constant_list(b, s.variance));
    return tide_return(call, TIDE_CALL(b, to_dtype, y, x->dtype));
}

static void forward_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_results grads = TIDE_CALL_ALL(b, batch_norm_backward, args[0], v->results[1], v->results[2], args[3],
                                       v->grad_out[0], args[5], tide_is_none(args[1]), v->wanted[0]);
    v->grad_in[3] = grads.tensors[0];
    v->grad_in[4] = grads.tensors[1];
    v->grad_in[0] = grads.tensors[2];
}

#define SAVED (TIDE_ARG(0) | TIDE_ARG(3) | TIDE_RESULT(1) | TIDE_RESULT(2))

TIDE_OP(batch_norm_forward,
    "_batch_norm(Tensor input, Tensor? mean, Tensor? variance, Tensor? weight, Tensor? bias, float eps) "
    "-> Tensor, Tensor, Tensor",
    .doc = "The normalised input, and the mean and biased variance used: those given, "
           "or else the batch's.",
    .dtypes = TIDE_FLOATS, .infer = infer_forward, .compose = compose_forward, .vjp = forward_vjp,
    .reads = {[0] = SAVED, [3] = SAVED, [4] = SAVED}, .auxiliary = TIDE_RESULT(1) | TIDE_RESULT(2),
    .sharding = {.splits_for = forward_splits, .across = forward_across_ranks},
    .samples = "f[n+3,C], nil, nil, f[C], f[C], 0.01; f[n+1,c,L+1], nil, nil, nil, f[c], 0.01");

/* Backward ---------------------------------------------------------------------------------- */

static tide_status infer_backward(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(check_gradient(call));
    TIDE_TRY(infer_channel_pair(call, 0));
    return call->args[7].integer ? tide_infer_like(call, 2, x->dtype, &x->shape, x) : TIDE_OK;
}

/* The batch's statistics are worked out again, since a second derivative must flow through them. */
static tide_status compose_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *grad = tide_widened(b, args[4].tensor);
    bool from_batch = args[6].integer;
    standardised s =
        standardise(b, x, from_batch ? NULL : args[1].tensor, from_batch ? NULL : args[2].tensor, args[5]);
    tide_tensor *grad_weight = channel_sums(b, TIDE_CALL(b, mul, grad, s.values));
    tide_tensor *grad_bias = channel_sums(b, grad);
    if (args[7].integer) {
        if (from_batch)
            grad = less_shared(b, grad, s, as_means(b, grad_weight, x), as_means(b, grad_bias, x));
        tide_return_at(call, 2, scaled_back(b, grad, s, args));
    }
    tide_return_at(call, 1, grad_bias);
    return tide_return(call, grad_weight);
}

TIDE_OP(batch_norm_backward,
    "_batch_norm_backward(Tensor input, Tensor mean, Tensor variance, Tensor? weight, Tensor grad, "
    "float eps, bool from_batch, bool for_input) -> Tensor, Tensor, Tensor?",
    .doc = "The gradients of _batch_norm's weight, its bias and, if for_input, its input. from_batch "
           "promises that mean and variance are the input's own.",
    .dtypes = TIDE_FLOATS, .infer = infer_backward, .compose = compose_backward,
    .sharding = {.splits_for = backward_splits, .across = backward_across_ranks},
    .samples = "f[n,C], f[C], p[C], f[C], f[n,C], 0.01, false, true; "
               "f[n,c,L], f[c], p[c], nil, f[n,c,L], 0.01, false, false");

/* For users --------------------------------------------------------------------------------- */

static tide_status check_call(const tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    bool training = call->args[5].integer;
    double eps = call->args[7].real;
    TIDE_TRY(check_operands(call));
    TIDE_REQUIRE(eps >= 0, "eps cannot be %g\n  it must be at least 0", eps);
    TIDE_REQUIRE(training || call->args[1].tensor,
                 "running_mean and running_var are missing\n  they are needed unless training is true");
    TIDE_REQUIRE(!training || values_per_channel(x) != 1,
                 "%s has one value per channel\n  training needs more than one, to estimate a variance",
                 TIDE_SHOW(x));
    return TIDE_OK;
}

TIDE_POINTWISE(moving_average, FLOATS, (old, latest, kept, share), kept * old + share * latest,
    "_moving_average(Tensor old, Tensor latest, float kept, float share) -> Tensor",
    .doc = "kept * old + share * latest, rounded once.",
    .traits = TIDE_IN_PLACE | TIDE_CONSTANT, .samples = "f[N], f[N], 0.9, 0.2");

static tide_status batch_norm(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *running_mean = args[1].tensor, *running_var = args[2].tensor;
    if (x->shape.rank == 1 && x->numel == 0) /* an empty list has no channels to disagree about */
        return tide_return(call, TIDE_CALL(b, clone, x));
    TIDE_TRY(check_call(call));
    if (!args[5].integer)
        return tide_return(
            call, TIDE_CALL(b, batch_norm_forward, x, running_mean, running_var, args[3], args[4], args[7]));

    tide_results results =
        TIDE_CALL_ALL(b, batch_norm_forward, x, TIDE_NONE, TIDE_NONE, args[3], args[4], args[7]);
    if (running_mean && x->numel > 0) {
        double momentum = args[6].real, count = (double)values_per_channel(x);
        TIDE_UPDATE(b, moving_average, running_mean, results.tensors[1], 1 - momentum, momentum);
        TIDE_UPDATE(b, moving_average, running_var, results.tensors[2], 1 - momentum,
                    momentum * count / (count - 1));
    }
    return tide_return(call, results.tensors[0]);
}

TIDE_OP(batch_norm,
    "batch_norm(Tensor input, Tensor!? running_mean=nil, Tensor!? running_var=nil, Tensor? weight=nil, "
    "Tensor? bias=nil, bool training=false, float momentum=0.1, float eps=1e-5) -> Tensor",
    .doc = "Standardises each channel (dim 2), then scales by weight and adds bias. Training uses the "
           "batch's statistics and moves the running ones towards them; otherwise the running ones are used.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = batch_norm,
    .samples = "f[n+3,C], f[C], p[C], f[C], f[C], true, 0.3, 0.01; f[n+1,c,2,L], training=true; "
               "f[n,c,L], f[c], p[c], f[c], f[c]; f[n,C,k,2,2], f[C], p[C]");
