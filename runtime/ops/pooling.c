/* Pooling. Twelve functions rest on two ops, the maximum and the mean of each window, and their
 * gradients. All four take a tensor and then the windows. */
#include "dispatch/builder.h"
#include "ops/windows.h"

#define WINDOWS_IN(args) (args)[1], (args)[2], (args)[3], (args)[4], (args)[5]
#define DIVISOR_PARAMS "bool count_include_pad, int? divisor_override"

/* A gradient takes the layout of the input, of which the tape keeps no element. */
#define INPUT_PARAMS "Size input_size, {row_major|channels_last|provisional} layout"
typedef enum layout { ROW_MAJOR, CHANNELS_LAST, PROVISIONAL } layout;

static layout layout_of(const tide_tensor *x)
{
    if (tide_tensor_nearest_format(x) == TIDE_ROW_MAJOR)
        return ROW_MAJOR;
    return x->has_provisional_layout ? PROVISIONAL : CHANNELS_LAST;
}

static tide_status infer_pooled(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_windows windows;
    TIDE_TRY(tide_windows_describe(&windows, &x->shape, &call->args[1]));
    return tide_infer_like(call, 0, x->dtype, &windows.output, x);
}

static tide_status infer_gradient(tide_call *call)
{
    const tide_tensor *grad = call->args[0].tensor;
    tide_shape shape = tide_size_arg(call, 6);
    layout wanted = (layout)call->args[7].integer;
    tide_windows windows;
    TIDE_TRY(tide_windows_describe(&windows, &shape, &call->args[1]));
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &windows.output),
                 "the gradient %s does not match the pooled shape %s", TIDE_SHOW(grad),
                 TIDE_SHOW_SHAPE(&windows.output));
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &shape, wanted == ROW_MAJOR ? TIDE_ROW_MAJOR : TIDE_CHANNELS_LAST);
    TIDE_TRY(tide_infer(call, 0, grad->dtype, &shape, strides));
    call->results.tensors[0]->has_provisional_layout = wanted == PROVISIONAL;
    return TIDE_OK;
}

/* Any dim before those of the windows can be split. The ops have up to three patterns, and two results. */
static const char *pool_splits(const tide_call *call)
{
    static const char *const splits[] = {NULL, "*_,*_,*_->*_,*_", "*__,*__,*__->*__,*__",
                                         "*___,*___,*___->*___,*___"};
    size_t window_dims = call->args[1].ints.count;
    return window_dims < TIDE_COUNT_OF(splits) ? splits[window_dims] : NULL;
}

/* Maxima ------------------------------------------------------------------------------------ */

static tide_status infer_max(tide_call *call)
{
    TIDE_TRY(infer_pooled(call));
    return tide_infer_like(call, 1, TIDE_INT32, &call->results.tensors[0]->shape, call->args[0].tensor);
}

static void max_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor;
    v->grad_in[0] = TIDE_CALL(b, max_pool_backward, v->grad_out[0], WINDOWS_IN(v->args), &x->shape,
                              layout_of(x), v->results[1]);
}

TIDE_OP(max_pool, "_max_pool(Tensor input, " TIDE_WINDOW_PARAMS ") -> Tensor, Tensor",
    .doc = "The last NaN, or else the first maximum, of each window, and its int32 position in the channel.",
    .dtypes = TIDE_FLOATS, .infer = infer_max, .vjp = max_vjp, .reads = {TIDE_RESULT(1)},
    .sharding = {.splits_for = pool_splits},
    .samples = "f[2,C,k+2,3], {3,2}, {2,1}, {1,0}, {1,2}, 'ceil'; f[c,L], {m}, {1}, {0}, {1}, 'adaptive'");

static tide_status infer_max_gradient(tide_call *call)
{
    const tide_tensor *grad = call->args[0].tensor, *positions = call->args[8].tensor;
    TIDE_TRY(tide_dtype_require(positions->dtype, TIDE_ONLY(TIDE_INT32) | TIDE_ONLY(TIDE_INT64)));
    TIDE_REQUIRE(tide_shape_equal(&positions->shape, &grad->shape),
                 "the positions %s do not match the gradient %s", TIDE_SHOW(positions), TIDE_SHOW(grad));
    return infer_gradient(call);
}

static tide_status compose_max_gradient(tide_builder *b, tide_call *call)
{
    tide_tensor *grad = call->args[0].tensor;
    int first = grad->shape.rank - (int)call->args[1].ints.count;
    tide_tensor *zeros = TIDE_CALL(b, zeros, call->args[6], grad->dtype, grad->device);
    tide_tensor *positions = TIDE_CALL(b, flatten, call->args[8], first);
    tide_tensor *planes = TIDE_CALL(b, scatter_add, TIDE_CALL(b, flatten, zeros, first), first, positions,
                                    TIDE_CALL(b, flatten, grad, first));
    return tide_return(call, TIDE_CALL(b, reshape, planes, call->args[6]));
}

TIDE_OP(max_pool_backward,
    "_max_pool_backward(Tensor grad, " TIDE_WINDOW_PARAMS ", " INPUT_PARAMS ", Tensor positions) -> Tensor",
    .doc = "The gradient of _max_pool's input. Each position must be inside its own window.",
    .dtypes = TIDE_FLOATS, .infer = infer_max_gradient, .compose = compose_max_gradient,
    .sharding = {.splits_for = pool_splits},
    .samples = "f[n,C,2], {3}, {1}, {1}, {1}, 'floor', {n,C,2}, 'channels_last', i(2)[n,C,2]; "
               "f[C,1,1], {k,3}, {1}, {0}, {1}, 'floor', {C,k,3}, 'row_major', i(k)[C,1,1]");

/* Means ------------------------------------------------------------------------------------- */

static tide_status check_divisor(tide_value divisor)
{
    TIDE_REQUIRE(tide_is_none(divisor) || divisor.integer != 0,
                 "divisor_override cannot be 0\n  the sum of each window is divided by it");
    return TIDE_OK;
}

static tide_status check_undilated(tide_ints dilation)
{
    for (size_t i = 0; i < dilation.count; i++)
        TIDE_REQUIRE(dilation.items[i] == 1,
                     "dilation cannot be " TIDE_I64 "\n  a mean's windows have no gaps", dilation.items[i]);
    return TIDE_OK;
}

static tide_status infer_mean(tide_call *call)
{
    TIDE_TRY(check_undilated(call->args[4].ints));
    TIDE_TRY(check_divisor(call->args[7]));
    return infer_pooled(call);
}

static void mean_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_tensor *x = args[0].tensor;
    v->grad_in[0] = TIDE_CALL(b, avg_pool_backward, v->grad_out[0], WINDOWS_IN(args), &x->shape, layout_of(x),
                              args[6], args[7]);
}

TIDE_OP(avg_pool, "_avg_pool(Tensor input, " TIDE_WINDOW_PARAMS ", " DIVISOR_PARAMS ") -> Tensor",
    .doc = "The mean of each window.",
    .dtypes = TIDE_FLOATS, .infer = infer_mean, .vjp = mean_vjp,
    .sharding = {.splits_for = pool_splits},
    .samples = "f[2,C,k+2,3], {3,2}, {2,1}, {1,0}, {1}, 'ceil', false, nil; "
               "f[c,L], {m}, {1}, {0}, {1}, 'adaptive', true, 3");

static tide_status infer_mean_gradient(tide_call *call)
{
    TIDE_TRY(check_undilated(call->args[4].ints));
    TIDE_TRY(check_divisor(call->args[9]));
    return infer_gradient(call);
}

static void mean_gradient_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[0] = TIDE_CALL(b, avg_pool, v->grad_out[0], WINDOWS_IN(v->args), v->args[8], v->args[9]);
}

TIDE_OP(avg_pool_backward,
    "_avg_pool_backward(Tensor grad, " TIDE_WINDOW_PARAMS ", " INPUT_PARAMS ", " DIVISOR_PARAMS ") -> Tensor",
    .doc = "The gradient of _avg_pool's input.",
    .dtypes = TIDE_FLOATS, .infer = infer_mean_gradient, .vjp = mean_gradient_vjp,
    .sharding = {.splits_for = pool_splits},
    .samples = "f[n,C,k], {3}, {1}, {1}, {1}, 'floor', {n,C,k}, 'channels_last', false, nil; "
               "f[C,m,2], {m,2}, {1}, {0}, {1}, 'adaptive', {C,k,3}, 'row_major', true, nil");

/* For users --------------------------------------------------------------------------------- */

/* The second argument with an item for each pooled dim, which are as many as its type says. */
static tide_ints each_size(int64_t items[TIDE_WINDOW_AXES], const tide_call *call)
{
    int rank = call->op->schema.params[1].length;
    for (int i = 0; i < rank; i++)
        items[i] = tide_ints_at(call->args[1].ints, i);
    return (tide_ints){items, (size_t)rank};
}

static tide_value stride_of(const tide_call *call)
{
    return call->args[tide_is_none(call->args[2]) ? 1 : 2];
}

static tide_window_fit fit_of(tide_value ceil_mode)
{
    return ceil_mode.integer ? TIDE_FIT_CEIL : TIDE_FIT_FLOOR;
}

static tide_status return_maxima(tide_builder *b, tide_call *call, tide_results maxima,
                                 tide_value with_indices)
{
    if (with_indices.integer)
        tide_return_at(call, 1, TIDE_CALL(b, cast, maxima.tensors[1], TIDE_INT64));
    return tide_return(call, maxima.tensors[0]);
}

static tide_status sliding_max(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    int64_t items[TIDE_WINDOW_AXES];
    tide_results maxima = TIDE_CALL_ALL(b, max_pool, args[0], each_size(items, call), stride_of(call),
                                        args[3], args[4], fit_of(args[5]));
    return return_maxima(b, call, maxima, args[6]);
}

static tide_status sliding_mean(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    int64_t items[TIDE_WINDOW_AXES];
    tide_value divisor = call->op->schema.param_count > 6 ? args[6] : TIDE_NONE;
    return tide_return(call, TIDE_CALL(b, avg_pool, args[0], each_size(items, call), stride_of(call), args[3],
                                       TIDE_INTS(1), fit_of(args[4]), args[5], divisor));
}

#define ADAPTIVE_WINDOWS(size) size, TIDE_INTS(1), TIDE_INTS(0), TIDE_INTS(1), TIDE_FIT_ADAPTIVE

static tide_status adaptive_max(tide_builder *b, tide_call *call)
{
    int64_t items[TIDE_WINDOW_AXES];
    tide_results maxima = TIDE_CALL_ALL(b, max_pool, call->args[0], ADAPTIVE_WINDOWS(each_size(items, call)));
    return return_maxima(b, call, maxima, call->args[2]);
}

/* One window for a whole channel is a reduction, which sums more exactly and has a free gradient. */
static tide_status adaptive_mean(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t items[TIDE_WINDOW_AXES];
    const tide_value args[] = {TIDE_MAP(TIDE_VALUE, ADAPTIVE_WINDOWS(each_size(items, call)))};
    tide_windows windows;
    TIDE_TRY(tide_windows_describe(&windows, &x->shape, args));
    if (tide_shape_product(&windows.output, x->shape.rank - windows.rank, x->shape.rank) != 1)
        return tide_return(call, TIDE_CALL(b, avg_pool, x, ADAPTIVE_WINDOWS(args[0]), false, TIDE_NONE));
    tide_ints dims = {(const int64_t[]){-1, -2, -3}, (size_t)windows.rank};
    return tide_return(call, TIDE_CALL(b, mean, x, dims, true));
}

#define POOL .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS
#define SLIDING(n) "Tensor input, int[" #n "] kernel_size, int[" #n "]? stride=nil, int[" #n "] padding=0"

/* `plane` is the pooled dims of a sample, each at least 3. */
#define POOLS(n, plane, divisor_param) \
    TIDE_OP(max_pool##n##d, \
        "max_pool" #n "d(" SLIDING(n) ", int[" #n "] dilation=1, bool ceil_mode=false, " \
        "bool return_indices=false) -> Tensor, Tensor?", \
        .doc = "The maximum of each window, where NaN wins, and on request its position in the flattened " \
               "channel. stride defaults to kernel_size; ceil_mode keeps a last, partial window.", \
        POOL, .compose = sliding_max, \
        .samples = "f[1,C," plane "], 2; f[c," plane "], 3, 2, 1, ceil_mode=true, return_indices=true; " \
                   "f[2,c," plane "], 2, 1, dilation=2"); \
    TIDE_OP(avg_pool##n##d, \
        "avg_pool" #n "d(" SLIDING(n) ", bool ceil_mode=false, bool count_include_pad=true" divisor_param \
        ") -> Tensor", \
        .doc = "The mean of each window, over zeros of padding too if count_include_pad. stride defaults " \
               "to kernel_size; ceil_mode keeps a last, partial window.", \
        POOL, .compose = sliding_mean, \
        .samples = "f[1,C," plane "], 2; f[c," plane "], 3, 2, 1, true; f[2,c," plane "], 3, 1, 1, false, false"); \
    TIDE_OP(adaptive_max_pool##n##d, \
        "adaptive_max_pool" #n "d(Tensor input, int[" #n "] output_size, bool return_indices=false) " \
        "-> Tensor, Tensor?", \
        .doc = "Like max_pool" #n "d, with windows spread evenly to give output_size.", \
        POOL, .compose = adaptive_max, .samples = "f[1,C," plane "], 2; f[c," plane "], m, true"); \
    TIDE_OP(adaptive_avg_pool##n##d, \
        "adaptive_avg_pool" #n "d(Tensor input, int[" #n "] output_size) -> Tensor", \
        .doc = "Like avg_pool" #n "d, with windows spread evenly to give output_size.", \
        POOL, .compose = adaptive_mean, \
        .samples = "f[1,C," plane "], 2; f[c," plane "], m; f[2,c," plane "], 1")

POOLS(1, "k+2", "");
POOLS(2, "k+2,4", ", int? divisor_override=nil");
POOLS(3, "3,k+2,3", ", int? divisor_override=nil");
