#include "backends/cpu/kernels/multiplier.h"

#include "ops/convolution.h"

static bool makes_weight(const tide_call *call)
{
    return call->op == TIDE_OP_REF(convolution_weight);
}

/* Of the one of the input and the output that is not the first argument. */
static int64_t other_channels(const tide_call *call)
{
    return (makes_weight(call) ? call->args[1].tensor : call->results.tensors[0])->shape.dims[1];
}

bool tide_has_multiplier(const tide_call *call)
{
    const int64_t groups = call->args[TIDE_CONV_GROUPS].integer;
    const int64_t first = call->args[0].tensor->shape.dims[1], other = other_channels(call);
    return groups > 1 && first != other && tide_min(first, other) == groups &&
           2 * (tide_max(first, other) / groups) <= LANES;
}

/* Two channels-last tensors, one with `times` as many channels as the other. */
typedef struct pair {
    real *narrow, *wide;
    int64_t channels, times;
    const real *bias;
} pair;

/* For this and the next, items are pixels. */
static void repeat_channels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pair p = *(const pair *)context;
    for (int64_t copy = 0; copy < p.times; copy += 2)
        for (int64_t i = begin * p.channels; i < end * p.channels; i++)
            p.wide[i * p.times + copy] = p.wide[i * p.times + tide_min(copy + 1, p.times - 1)] = p.narrow[i];
}

static void add_channels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pair p = *(const pair *)context;
    for (int64_t pixel = begin; pixel < end; pixel++) {
        real *sums = p.narrow + pixel * p.channels;
        const real *terms = p.wide + pixel * p.channels * p.times;
        for (int64_t c = 0; c < p.channels; c++)
            sums[c] = terms[c * p.times] + (p.bias ? p.bias[c] : 0);
        for (int64_t copy = 1; copy < p.times; copy++)
            for (int64_t c = 0; c < p.channels; c++)
                sums[c] += terms[c * p.times + copy];
    }
}

static void for_pixels(tide_task *task, const tide_tensor *narrow, const tide_tensor *wide,
                       const tide_tensor *bias)
{
    const int64_t channels = narrow->shape.dims[1], many = wide->shape.dims[1];
    pair p = {tide_tensor_data(narrow), tide_tensor_data(wide), channels, many / channels,
              bias ? tide_tensor_data(bias) : NULL};
    tide_parallel_for(narrow->numel / channels, tide_ceil_div(TIDE_GRAIN, many), task, &p);
}

/* Replaces `*x` by an empty channels-last tensor with these channels. */
static tide_status widen(tide_tensor **x, tide_pool *pool, int64_t channels)
{
    tide_shape shape = (*x)->shape;
    int64_t strides[TIDE_MAX_DIMS];
    shape.dims[1] = channels;
    tide_strides_for(strides, &shape, TIDE_CHANNELS_LAST);
    TIDE_TRY(tide_tensor_empty_strided(x, &shape, strides, REAL_DTYPE, TIDE_CPU));
    return tide_pool_add(pool, *x);
}

static tide_status repeat_if_narrow(tide_tensor **x, tide_pool *pool, int64_t channels)
{
    if ((*x)->shape.dims[1] == channels)
        return TIDE_OK;
    TIDE_TRY(tide_cpu_require(x, pool, REAL_DTYPE, TIDE_CHANNELS_LAST));
    const tide_tensor *narrow = *x;
    TIDE_TRY(widen(x, pool, channels));
    for_pixels(repeat_channels, narrow, *x, NULL);
    return TIDE_OK;
}

/* Replaces a row-major weight by a view with one kernel in each row. */
static tide_status list_kernels(tide_tensor **weight, tide_pool *pool)
{
    TIDE_TRY(tide_tensor_alias(weight, *weight));
    tide_shape *shape = &(*weight)->shape;
    shape->dims[0] *= shape->dims[1];
    shape->dims[1] = 1;
    tide_strides_for((*weight)->strides, shape, TIDE_ROW_MAJOR);
    return tide_pool_add(pool, *weight);
}

static tide_status derive_weight(tide_call *wide, tide_pool *pool, tide_cpu_kernel *kernel)
{
    tide_tensor **weight = &wide->results.tensors[0], *result = *weight;
    TIDE_TRY(repeat_if_narrow(&wide->args[1].tensor, pool, wide->args[TIDE_CONV_GROUPS].integer));
    TIDE_TRY(tide_cpu_stage(weight, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const tide_tensor *staged = *weight;
    TIDE_TRY(list_kernels(weight, pool));
    TIDE_TRY(kernel(wide, pool));
    tide_cpu_copy(result, staged);
    return TIDE_OK;
}

static tide_status apply_weight(tide_call *wide, tide_pool *pool, tide_cpu_kernel *kernel)
{
    const int64_t channels = wide->args[TIDE_CONV_GROUPS].integer;
    tide_tensor *bias = wide->args[TIDE_CONV_BIAS].tensor, *result = wide->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&wide->args[1].tensor, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(list_kernels(&wide->args[1].tensor, pool));
    if (result->shape.dims[1] == channels)
        return kernel(wide, pool);

    wide->args[TIDE_CONV_BIAS] = (tide_value){.kind = TIDE_VALUE_NONE};
    TIDE_TRY(tide_cpu_require(&bias, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(widen(&wide->results.tensors[0], pool, channels));
    TIDE_TRY(kernel(wide, pool));
    for_pixels(add_channels, result, wide->results.tensors[0], bias);
    return TIDE_OK;
}

tide_status tide_run_as_depthwise(tide_call *call, tide_pool *pool, tide_cpu_kernel *kernel)
{
    const int64_t channels = tide_max(call->args[0].tensor->shape.dims[1], other_channels(call));
    tide_call wide = *call;
    wide.epilogue = NULL;
    wide.args[TIDE_CONV_GROUPS].integer = channels;
    TIDE_TRY(repeat_if_narrow(&wide.args[0].tensor, pool, channels));
    return (makes_weight(call) ? derive_weight : apply_weight)(&wide, pool, kernel);
}
