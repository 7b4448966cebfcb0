/* Sums, extremes and the statistics made from them. */
#include "ops/reduction.h"

#include "ops/copies.h"

unsigned tide_reduced_dims(tide_value dims, int rank)
{
    unsigned all = (1u << rank) - 1, named = 0;
    for (size_t i = 0; i < dims.ints.count; i++)
        named |= 1u << dims.ints.items[i];
    return named ? named & all : all;
}

int64_t tide_reduced_count(const tide_tensor *input, tide_value dims)
{
    unsigned reduced = tide_reduced_dims(dims, input->shape.rank);
    int64_t count = 1;
    for (int dim = 0; dim < input->shape.rank; dim++)
        count *= reduced >> dim & 1 ? input->shape.dims[dim] : 1;
    return count;
}

tide_shape tide_reduced_shape(const tide_tensor *input, tide_value dims, bool keepdim)
{
    unsigned reduced = tide_reduced_dims(dims, input->shape.rank);
    tide_shape shape = {0};
    for (int dim = 0; dim < input->shape.rank; dim++)
        if (keepdim || !(reduced >> dim & 1))
            shape.dims[shape.rank++] = reduced >> dim & 1 ? 1 : input->shape.dims[dim];
    return shape;
}

tide_tensor *tide_keep_dims(tide_builder *b, tide_tensor *reduced, const tide_tensor *input, tide_value dims)
{
    tide_shape shape = tide_reduced_shape(input, dims, true);
    return TIDE_CALL(b, view, reduced, &shape);
}

static tide_status infer_reduction(tide_call *call, tide_dtype dtype)
{
    tide_shape shape = tide_reduced_shape(call->args[0].tensor, call->args[1], call->args[2].integer);
    return tide_infer(call, 0, dtype, &shape, NULL);
}

/* Sums -------------------------------------------------------------------------------------- */

tide_status tide_infer_total(tide_call *call)
{
    tide_dtype dtype = call->args[0].tensor->dtype;
    dtype = tide_dtype_is_floating(dtype) ? dtype : TIDE_INT64;
    return infer_reduction(call, tide_dtype_or(call->args[3], dtype));
}

/* Converted while it is small, the gradient takes no memory and has no say in the layout of what follows. */
TIDE_GRADIENT(sum, TIDE_CALL(b, expand, tide_keep_dims(b, TIDE_CALL(b, to_dtype, grad, x->dtype), x, args[1]),
                             &x->shape))
TIDE_REDUCTION(sum, total + x, 0, 0,
    "sum" TIDE_TOTAL_PARAMS,
    .doc = "The sum over some dims, or all. Integers and bools sum to int64.",
    .infer = tide_infer_total, .vjp = sum_vjp, .sharding = {.sums = "P"}, TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status sum_to_size(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_shape shape = tide_size_arg(call, 1);
    TIDE_REQUIRE(tide_shape_broadcasts_to(&shape, &x->shape), "%s does not broadcast to %s",
                 TIDE_SHOW_SHAPE(&shape), TIDE_SHOW(x));
    int64_t dims[TIDE_MAX_DIMS];
    size_t count = 0;
    int extra = x->shape.rank - shape.rank;
    for (int dim = 0; dim < x->shape.rank; dim++)
        if (x->shape.dims[dim] != (dim < extra ? 1 : shape.dims[dim - extra]))
            dims[count++] = dim;
    x = count ? TIDE_CALL(b, sum, x, ((tide_ints){dims, count}), true) : x;
    return tide_return(call, TIDE_CALL(b, view, x, &shape));
}

TIDE_OP(sum_to_size, "sum_to_size(Tensor input, Size size) -> Tensor",
    .doc = "Sums over the dims along which size broadcasts to input's shape.",
    .compose = sum_to_size, .samples = "f[n,k,m], {k,1}; f[n,k], {n,k}");

static tide_status mean(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_dtype dtype = tide_dtype_or(args[3], args[0].tensor->dtype);
    TIDE_REQUIRE(tide_dtype_is_floating(dtype),
                 "not defined for %s\n  hint: convert with float(), or pass { dtype = \"float32\" }",
                 tide_dtype_name(dtype));
    tide_tensor *sum = TIDE_CALL(b, sum, args[0], args[1], args[2], tide_dtype_for_math(dtype));
    tide_tensor *result = TIDE_CALL(b, div, sum, tide_reduced_count(args[0].tensor, args[1]));
    return tide_return(call, TIDE_CALL(b, to_dtype, result, dtype));
}

#define OVER_DIMS .samples = "f[n,K,m]; f[n,K,m], 2; f[n,K,m], {1,3}, keepdim=true"

TIDE_OP(mean, "mean" TIDE_TOTAL_PARAMS,
    .doc = "The mean over some dims, or all.",
    .compose = mean, OVER_DIMS);

/* Spread ------------------------------------------------------------------------------------ */

/* In two passes, as the mean of squares minus the squared mean cancels catastrophically. */
static tide_tensor *wide_variance(tide_builder *b, const tide_value *args)
{
    tide_value dims = args[1], unbiased = args[2], keepdim = args[3], correction = args[4];
    double lost = tide_is_none(correction) ? (double)unbiased.integer : correction.real;
    double degrees = fmax(0, (double)tide_reduced_count(args[0].tensor, dims) - lost);

    tide_tensor *x = tide_widened(b, args[0].tensor);
    tide_tensor *centred = TIDE_CALL(b, sub, x, TIDE_CALL(b, mean, x, dims, true));
    tide_tensor *squares = TIDE_CALL(b, sum_square, centred, dims, keepdim);
    return TIDE_CALL(b, div, squares, degrees);
}

static tide_status var(tide_builder *b, tide_call *call)
{
    return tide_return_narrowed(b, call, wide_variance(b, call->args));
}

/* Equal elements get a gradient of 0, not the 0 / 0 of the square root's. */
static tide_status std(tide_builder *b, tide_call *call)
{
    tide_tensor *variance = wide_variance(b, call->args), *is_flat = TIDE_CALL(b, eq, variance, 0);
    tide_tensor *root = TIDE_CALL(b, sqrt, TIDE_CALL(b, where, is_flat, 1, variance));
    root = TIDE_CALL(b, where, is_flat, 0, root);
    return tide_return_narrowed(b, call, root);
}

#define SPREAD .dtypes = TIDE_FLOATS, .samples = "f[n+3,k]; f[n,k+3], 2, correction=0, keepdim=true"

TIDE_OP(var, "var" TIDE_SPREAD_PARAMS,
    .doc = "The variance, divided by the count less correction: 1, or 0 if not unbiased.",
    .compose = var, SPREAD);

TIDE_OP(std, "std" TIDE_SPREAD_PARAMS,
    .doc = "The square root of var.",
    .compose = std, SPREAD);

/* Extremes ---------------------------------------------------------------------------------- */

static tide_status infer_extreme(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(tide_reduced_count(x, call->args[1]) > 0,
                 "%s has no elements to choose from along the reduced dims", TIDE_SHOW(x));
    return infer_reduction(call, x->dtype);
}

/* Ties share the gradient evenly. */
static void extreme_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor;
    tide_value dims = v->args[1];
    tide_tensor *is_chosen = TIDE_CALL(b, eq, x, tide_keep_dims(b, v->results[0], x, dims));
    is_chosen = TIDE_CALL(b, logical_or, is_chosen, TIDE_CALL(b, isnan, x));
    tide_tensor *ties = TIDE_CALL(b, sum, is_chosen, dims, true);
    tide_tensor *share = TIDE_CALL(b, div, tide_keep_dims(b, v->grad_out[0], x, dims), ties);
    v->grad_in[0] = TIDE_CALL(b, where, is_chosen, share, 0);
}

#define DIMS_PARAMS "(Tensor input, Dim[]? dim=nil, bool keepdim=false) -> Tensor"
#define EXTREME .infer = infer_extreme, .vjp = extreme_vjp, .reads = {TIDE_ARG(0) | TIDE_RESULT(0)}

TIDE_REDUCTION(amax, s_max(total, x), -INFINITY, INT64_MIN, "amax" DIMS_PARAMS,
    .doc = "The largest element over some dims, or all.", EXTREME);

TIDE_REDUCTION(amin, s_min(total, x), INFINITY, INT64_MAX, "amin" DIMS_PARAMS,
    .doc = "The smallest element over some dims, or all.", EXTREME);

/* `any` looks for a non-zero element, and `all` for no zero. */
static tide_status search(tide_builder *b, tide_call *call, bool for_all)
{
    const tide_value *args = call->args;
    tide_tensor *found =
        for_all ? TIDE_CALL(b, logical_not, args[0]) : TIDE_CALL(b, to_dtype, args[0], TIDE_BOOL);
    tide_tensor *count = TIDE_CALL(b, sum, found, args[1], args[2]);
    tide_tensor *answer = for_all ? TIDE_CALL(b, eq, count, 0) : TIDE_CALL(b, ne, count, 0);
    tide_dtype dtype = args[0].tensor->dtype == TIDE_UINT8 ? TIDE_UINT8 : TIDE_BOOL;
    return tide_return(call, TIDE_CALL(b, to_dtype, answer, dtype));
}

static tide_status all(tide_builder *b, tide_call *call)
{
    return search(b, call, true);
}

static tide_status any(tide_builder *b, tide_call *call)
{
    return search(b, call, false);
}

TIDE_OP(all, "all" DIMS_PARAMS,
    .doc = "Whether every element is non-zero, over some dims or all.",
    .compose = all, .samples = "b[n,k]; b[n,k], 2");

TIDE_OP(any, "any" DIMS_PARAMS,
    .doc = "Whether some element is non-zero, over some dims or all.",
    .compose = any, .samples = "b[n,k]; b[n,k], 2");
