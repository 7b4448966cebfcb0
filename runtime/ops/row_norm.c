/* Normalisations that treat each sample on its own: by layer, by root mean square and by
 * instance. The first two share one fused op each way, which works along the last dim. */
#include <float.h>

#include "ops/batch_norm.h"
#include "ops/copies.h"

/* The arguments of _row_norm. Its backward op has the gradient in place of the bias. */
enum { INPUT, WEIGHT, BIAS, GRAD = BIAS, EPS, CENTRES, HAS_PARAMETERS };

/* Checks that arguments [first, end), where they are given, are parameters of `shape` for the input. */
static tide_status check_parameters(const tide_call *call, int first, int end, const tide_shape *shape)
{
    const tide_tensor *x = call->args[INPUT].tensor;
    for (int i = first; i < end; i++) {
        const tide_tensor *values = call->args[i].tensor;
        const char *name = call->op->schema.params[i].name;
        if (!values)
            continue;
        TIDE_REQUIRE(tide_shape_equal(&values->shape, shape),
                     "%s %s does not fit the input %s\n  it needs the shape %s", name, TIDE_SHOW(values),
                     TIDE_SHOW(x), TIDE_SHOW_SHAPE(shape));
        TIDE_TRY(tide_check_norm_dtype(call, i));
    }
    return TIDE_OK;
}

/* Along the last dim ------------------------------------------------------------------------ */

static int64_t row_size(const tide_tensor *x)
{
    return x->shape.dims[x->shape.rank - 1];
}

/* The parameters are the arguments from WEIGHT up to `end`. */
static tide_status infer_rows(tide_call *call, int end)
{
    const tide_tensor *x = call->args[INPUT].tensor;
    TIDE_REQUIRE(x->shape.rank > 0, "%s has no dims", TIDE_SHOW(x));
    TIDE_TRY(check_parameters(call, WEIGHT, end, TIDE_SHAPE(row_size(x))));
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

static tide_tensor *row_means(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, mean, x, TIDE_INTS(-1), true);
}

typedef struct standardised {
    tide_tensor *values, *scales;
} standardised;

static standardised standardise(tide_builder *b, const tide_value *args)
{
    tide_tensor *x = tide_widened(b, args[INPUT].tensor);
    x = args[CENTRES].integer ? TIDE_CALL(b, sub, x, row_means(b, x)) : x;
    tide_tensor *variances = row_means(b, TIDE_CALL(b, square, x));
    tide_tensor *scales = TIDE_CALL(b, rsqrt, TIDE_CALL(b, add, variances, args[EPS]));
    return (standardised){TIDE_CALL(b, mul, x, scales), scales};
}

static tide_tensor *scale_and_shift(tide_builder *b, tide_tensor *x, tide_tensor *weight, tide_tensor *bias)
{
    x = weight ? TIDE_CALL(b, mul, x, weight) : x;
    return bias ? TIDE_CALL(b, add, x, bias) : x;
}

static tide_status infer_forward(tide_call *call)
{
    return infer_rows(call, BIAS + 1);
}

static tide_status compose_forward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *y = scale_and_shift(b, standardise(b, args).values, args[WEIGHT].tensor, args[BIAS].tensor);
    return tide_return(call, TIDE_CALL(b, to_dtype, y, args[INPUT].tensor->dtype));
}

static void forward_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_results grads = TIDE_CALL_ALL(b, row_norm_backward, args[INPUT], args[WEIGHT], v->grad_out[0],
                                       args[EPS], args[CENTRES], args[WEIGHT].tensor || args[BIAS].tensor);
    for (int i = INPUT; i <= BIAS; i++)
        v->grad_in[i] = grads.tensors[i];
}

#define SAVED (TIDE_ARG(INPUT) | TIDE_ARG(WEIGHT))

TIDE_OP(row_norm, "_row_norm(Tensor input, Tensor? weight, Tensor? bias, float eps, bool centres) -> Tensor",
    .doc = "layer_norm over the last dim if centres, and otherwise rms_norm.",
    .dtypes = TIDE_FLOATS, .infer = infer_forward, .compose = compose_forward, .vjp = forward_vjp,
    .reads = {SAVED, SAVED, SAVED},
    .sharding = {.splits = "*_->*_"},
    .samples = "f[n,K], f[K], f[K], 0.01, true; f[n,m,K], nil, nil, 0.01, true; f[K], f[K], nil, 0.01, false");

static tide_status infer_backward(tide_call *call)
{
    const tide_tensor *x = call->args[INPUT].tensor, *grad = call->args[GRAD].tensor;
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &x->shape) && grad->dtype == x->dtype,
                 "the gradient %s does not match the input %s", TIDE_SHOW(grad), TIDE_SHOW(x));
    TIDE_REQUIRE(call->args[HAS_PARAMETERS].integer || !call->args[WEIGHT].tensor,
                 "has_parameters is false, but there is a weight");
    TIDE_TRY(infer_rows(call, WEIGHT + 1));
    for (int i = WEIGHT; i <= BIAS; i++)
        TIDE_TRY(tide_infer(call, i, tide_dtype_for_math(x->dtype), TIDE_SHAPE(row_size(x)), NULL));
    return TIDE_OK;
}

static tide_tensor *column_sums(tide_builder *b, tide_tensor *x, const tide_shape *shape)
{
    tide_ints matrix = TIDE_INTS(tide_shape_product(shape, 0, shape->rank - 1), shape->dims[shape->rank - 1]);
    return TIDE_CALL(b, sum, TIDE_CALL(b, reshape, x, matrix), TIDE_INTS(0));
}

static tide_status compose_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[INPUT].tensor, *grad = tide_widened(b, args[GRAD].tensor);
    standardised s = standardise(b, args);
    tide_tensor *counted = args[HAS_PARAMETERS].integer ? grad : TIDE_CALL(b, zeros_like, grad);
    tide_return_at(call, WEIGHT, column_sums(b, TIDE_CALL(b, mul, counted, s.values), &x->shape));
    tide_return_at(call, BIAS, column_sums(b, counted, &x->shape));

    grad = scale_and_shift(b, grad, args[WEIGHT].tensor, NULL);
    tide_tensor *slopes = row_means(b, TIDE_CALL(b, mul, grad, s.values));
    grad = args[CENTRES].integer ? TIDE_CALL(b, sub, grad, row_means(b, grad)) : grad;
    grad = TIDE_CALL(b, sub, grad, TIDE_CALL(b, mul, s.values, slopes));
    return tide_return(call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, mul, grad, s.scales), x->dtype));
}

TIDE_OP(row_norm_backward,
    "_row_norm_backward(Tensor input, Tensor? weight, Tensor grad, float eps, bool centres, "
    "bool has_parameters=true) -> Tensor, Tensor, Tensor",
    .doc = "The gradients of _row_norm's input, weight and bias. Without parameters, the last two are zeros.",
    .dtypes = TIDE_FLOATS, .infer = infer_backward, .compose = compose_backward,
    .sharding = {.splits = "*_,_,*_->*_,_,_"},
    .samples = "f[n,K], f[K], f[n,K], 0.01, true; f[n,m,K], nil, f[n,m,K], 0.01, false; "
               "f[n,K], nil, f[n,K], 0.01, true, false");

/* Over the last dims ------------------------------------------------------------------------ */

static tide_tensor *as_row(tide_builder *b, tide_tensor *parameter)
{
    return parameter ? TIDE_CALL(b, flatten, parameter) : NULL;
}

/* For ops that take the input, normalized_shape, a weight and, if `centres`, a bias. */
static tide_status normalise_last_dims(tide_builder *b, tide_call *call, double eps, bool centres)
{
    tide_tensor *x = call->args[0].tensor, *weight = call->args[2].tensor;
    tide_tensor *bias = centres ? call->args[3].tensor : NULL;
    tide_shape shape = tide_size_arg(call, 1);
    int first = x->shape.rank - shape.rank;
    bool fits = shape.rank > 0 && first >= 0;
    for (int dim = 0; fits && dim < shape.rank; dim++)
        fits = shape.dims[dim] == x->shape.dims[first + dim];
    TIDE_REQUIRE(fits,
                 "normalized_shape %s does not fit the input %s\n  it must be the sizes of one or more of "
                 "the last dims",
                 TIDE_SHOW_SHAPE(&shape), TIDE_SHOW(x));
    TIDE_TRY(check_parameters(call, 2, centres ? 4 : 3, &shape));
    if (shape.rank == 1)
        return tide_return(call, TIDE_CALL(b, row_norm, x, weight, bias, eps, centres));

    tide_tensor *rows = TIDE_CALL(b, flatten, x, first);
    rows = TIDE_CALL(b, row_norm, rows, as_row(b, weight), as_row(b, bias), eps, centres);
    return tide_return(call, TIDE_CALL(b, view, rows, &x->shape));
}

static tide_status layer_norm(tide_builder *b, tide_call *call)
{
    return normalise_last_dims(b, call, call->args[4].real, true);
}

TIDE_OP(layer_norm,
    "layer_norm(Tensor input, Size normalized_shape, Tensor? weight=nil, Tensor? bias=nil, float eps=1e-5) "
    "-> Tensor",
    .doc = "Standardises over the last dims, whose sizes are normalized_shape, then scales by weight and "
           "adds bias.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = layer_norm,
    .samples = "f[n,K], {K}, f[K], f[K], 0.01; f[n,k,m], {k,m}, f[k,m], eps=0.01",
    TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status rms_norm(tide_builder *b, tide_call *call)
{
    double eps = call->args[0].tensor->dtype == TIDE_FLOAT64 ? DBL_EPSILON : (double)FLT_EPSILON;
    return normalise_last_dims(b, call, tide_is_none(call->args[3]) ? eps : call->args[3].real, false);
}

TIDE_OP(rms_norm,
    "rms_norm(Tensor input, Size normalized_shape, Tensor? weight=nil, float? eps=nil) -> Tensor",
    .doc = "Divides by the root mean square over the last dims, then scales by weight. By default eps is "
           "the precision of the arithmetic.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = rms_norm,
    .samples = "f[n,K+3], {K+3}, f[K+3]; f[n,k,m], {k,m}, eps=0.01", TIDE_AUTOCAST(KEEP, FLOAT32));

/* By instance ------------------------------------------------------------------------------- */

static int64_t pixel_count(const tide_tensor *x)
{
    return tide_shape_product(&x->shape, 2, x->shape.rank);
}

/* A value for each channel, repeated for each of `batch` samples. Always a copy. */
static tide_tensor *for_each_sample(tide_builder *b, tide_tensor *values, int64_t batch)
{
    if (!values)
        return NULL;
    tide_tensor *rows = TIDE_CALL(b, expand, tide_widened(b, values), TIDE_INTS(batch, values->numel));
    return TIDE_CALL(b, flatten, TIDE_CALL(b, clone, rows));
}

static void store_sample_mean(tide_builder *b, tide_tensor *running, tide_tensor *per_sample)
{
    tide_tensor *rows = TIDE_CALL(b, view, per_sample, TIDE_INTS(-1, running->numel));
    TIDE_UPDATE(b, copy, running, TIDE_CALL(b, mean, rows, TIDE_INTS(0)));
}

/* Batch normalisation of one sample that has the channels of all. */
static tide_status instance_norm(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    TIDE_TRY(tide_check_channels(call, 1, 5));
    if (!args[5].integer) {
        TIDE_REQUIRE(args[1].tensor && args[2].tensor,
                     "running_mean or running_var is missing\n  both are needed unless use_input_stats");
        return tide_return(
            call, TIDE_CALL(b, batch_norm, x, args[1], args[2], args[3], args[4], false, args[6], args[7]));
    }
    TIDE_REQUIRE(pixel_count(x) != 1,
                 "%s has one value per channel in each sample\n  a variance needs more than one",
                 TIDE_SHOW(x));

    int64_t batch = x->shape.dims[0];
    tide_tensor *wide[4]; /* the running mean and variance, the weight and the bias */
    for (int i = 0; i < 4; i++)
        wide[i] = for_each_sample(b, args[1 + i].tensor, batch);
    tide_ints merged = TIDE_INTS(1, batch * x->shape.dims[1], pixel_count(x));
    tide_tensor *y = TIDE_CALL(b, view, TIDE_CALL(b, contiguous, x), merged);
    y = TIDE_CALL(b, batch_norm, y, wide[0], wide[1], wide[2], wide[3], true, args[6], args[7]);
    for (int i = 0; i < 2 && wide[i] && x->numel > 0; i++)
        store_sample_mean(b, args[1 + i].tensor, wide[i]);
    return tide_return(call, TIDE_CALL(b, view, y, &x->shape));
}

TIDE_OP(instance_norm,
    "instance_norm(Tensor input, Tensor!? running_mean=nil, Tensor!? running_var=nil, Tensor? weight=nil, "
    "Tensor? bias=nil, bool use_input_stats=true, float momentum=0.1, float eps=1e-5) -> Tensor",
    .doc = "Like batch_norm, but with use_input_stats each sample is standardised by its own statistics.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = instance_norm,
    .samples = "f[n,c,L+3], f[c], p[c], f[c], f[c], true, 0.3, 0.01; f[n,c,2,k+1]; "
               "f[n,c,k], f[c], p[c], use_input_stats=false");
