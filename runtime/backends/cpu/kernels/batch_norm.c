/* Batch normalisation. Each way, one pass finds two sums for every channel and one writes the result. */
#include "backends/cpu/kernels/channels.h"

typedef struct normaliser {
    const real *mean, *variance, *weight, *bias; /* by channel, or NULL */
    const real *means;                           /* of two rows of channels, in place of a pass for sums */
    real *results[2];                            /* by channel */
    double eps;
    double count; /* of values in a channel; 1 for an empty batch, whose sums are 0 */
    bool from_batch;
} normaliser;

static double value_or(const real *values, int64_t channel, double fallback)
{
    return values ? (double)values[channel] : fallback;
}

/* The variance ---------------------------------------------------------------------------------
 *
 * It is the mean square about any centre, less the square of the mean's distance from that centre.
 * That takes one pass, and the subtraction loses nothing if the distance is about a deviation or
 * less. So the centre is guessed from a few elements, and the pass is repeated if that proves bad. */

static real guess_mean(const tide_channels *all, int64_t channel)
{
    enum { DRAWS = 8 };
    if (all->outer == 0 || all->inner == 0)
        return 0;
    double mean = 0;
    for (int i = 1; i < 2 * DRAWS; i += 2) {
        int64_t outer = all->outer * i / (2 * DRAWS), inner = all->inner * i / (2 * DRAWS);
        mean += (double)all->x[(outer * all->count + channel) * all->inner + inner] / DRAWS;
    }
    return (real)mean;
}

static double variance_of(const tide_channel *channel, double count)
{
    double distance = channel->sum / count, variance = channel->moment / count - distance * distance;
    return variance < 0 ? 0 : variance;
}

static void measure(tide_channel_group group, double count)
{
    tide_channel *channels = group.all->items;
    for (int64_t c = group.first; c < group.end; c++)
        channels[c].centre = guess_mean(group.all, c);
    tide_channels_sum(group);

    bool missed = false;
    for (int64_t c = group.first; c < group.end; c++) {
        double distance = channels[c].sum / count;
        if (distance * distance > 4 * variance_of(&channels[c], count)) {
            channels[c].centre += (real)distance;
            missed = true;
        }
    }
    if (missed)
        tide_channels_sum(group);
}

/* Finishing a group of channels ------------------------------------------------------------- */

static void normalise(tide_channel_group group, const void *context)
{
    const normaliser *n = context;
    if (n->from_batch)
        measure(group, n->count);
    for (int64_t c = group.first; c < group.end; c++) {
        tide_channel *channel = &group.all->items[c];
        double mean = value_or(n->mean, c, (double)channel->centre + channel->sum / n->count);
        double variance = value_or(n->variance, c, variance_of(channel, n->count));
        double slope = value_or(n->weight, c, 1) / sqrt(variance + n->eps);
        n->results[0][c] = channel->centre = (real)mean;
        n->results[1][c] = (real)variance;
        channel->slope = (real)slope;
        /* What rounding took from a large mean comes back here. */
        channel->offset = (real)(value_or(n->bias, c, 0) - (mean - (double)channel->centre) * slope);
    }
    tide_channels_combine(group);
}

static void sum_about_means(tide_channel_group group, const normaliser *n)
{
    for (int64_t c = group.first; c < group.end; c++)
        group.all->items[c].centre = n->mean[c];
    tide_channels_sum(group);
}

static void take_moments(tide_channel_group group, const void *context)
{
    const normaliser *n = context;
    sum_about_means(group, n);
    for (int64_t c = group.first; c < group.end; c++) {
        n->results[0][c] = (real)group.all->items[c].sum;
        n->results[1][c] = (real)group.all->items[c].moment;
    }
}

static void differentiate_by_means(tide_channel_group group, const void *context)
{
    const normaliser *n = context;
    for (int64_t c = group.first; c < group.end; c++) {
        double scale = 1 / sqrt((double)n->variance[c] + n->eps), gain = value_or(n->weight, c, 1) * scale;
        group.all->items[c] = (tide_channel){
            .centre = n->mean[c],
            .slope = (real)(-gain * scale * (double)n->means[c]),
            .gain = (real)gain,
            .offset = (real)(-gain * (double)n->means[group.all->count + c]),
        };
    }
    tide_channels_combine(group);
}

static void differentiate(tide_channel_group group, const void *context)
{
    const normaliser *n = context;
    sum_about_means(group, n);
    for (int64_t c = group.first; c < group.end; c++) {
        tide_channel *channel = &group.all->items[c];
        double scale = 1 / sqrt((double)n->variance[c] + n->eps), gain = value_or(n->weight, c, 1) * scale;
        n->results[0][c] = (real)(channel->moment * scale);
        n->results[1][c] = (real)channel->sum;
        if (n->from_batch) {
            channel->gain = (real)gain;
            channel->slope = (real)(-gain * scale * scale * channel->moment / n->count);
            channel->offset = (real)(-gain * channel->sum / n->count);
        } else {
            *channel = (tide_channel){.slope = (real)gain};
        }
    }
    if (!group.all->out)
        return;
    /* With fixed statistics the result is a multiple of the gradient, even where x is infinite. */
    tide_channels gradient_alone = *group.all;
    gradient_alone.x = gradient_alone.grad;
    gradient_alone.grad = NULL;
    group.all = n->from_batch ? group.all : &gradient_alone;
    tide_channels_combine(group);
}

/* Kernels ----------------------------------------------------------------------------------- */

static tide_status read_values(const real **out, tide_pool *pool, tide_value arg)
{
    TIDE_TRY(tide_cpu_require(&arg.tensor, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    *out = arg.tensor ? tide_tensor_data(arg.tensor) : NULL;
    return TIDE_OK;
}

/* These ops start with the input, mean, variance and weight, and have eps in the same place. */
static tide_status run(tide_call *call, tide_pool *pool, normaliser *n, tide_tensor *grad,
                       tide_tensor *result)
{
    tide_tensor *x = call->args[0].tensor, *out = result;
    tide_memory_format format = tide_tensor_nearest_format(x);
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, format));
    TIDE_TRY(tide_cpu_require(&grad, pool, REAL_DTYPE, format));
    TIDE_TRY(tide_cpu_stage(&out, pool, REAL_DTYPE, format));
    TIDE_TRY(read_values(&n->mean, pool, call->args[1]));
    TIDE_TRY(read_values(&n->variance, pool, call->args[2]));
    TIDE_TRY(read_values(&n->weight, pool, call->args[3]));

    tide_channels channels;
    TIDE_TRY(tide_channels_open(&channels, pool, format, x, grad, out));
    channels.epilogue = tide_cpu_take_epilogue(call, out);
    n->eps = call->args[5].real;
    n->count = (double)tide_max(channels.outer * channels.inner, 1);
    tide_channels_each_group(&channels,
                             n->means ? differentiate_by_means
                             : grad   ? differentiate
                                      : normalise,
                             n);
    if (result)
        tide_cpu_copy(result, out);
    return TIDE_OK;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    tide_tensor **results = call->results.tensors;
    normaliser n = {
        .results = {tide_tensor_data(results[1]), tide_tensor_data(results[2])},
        .from_batch = tide_is_none(call->args[1]),
    };
    TIDE_TRY(read_values(&n.bias, pool, call->args[4]));
    return run(call, pool, &n, NULL, results[0]);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    tide_tensor **results = call->results.tensors;
    normaliser n = {
        .results = {tide_tensor_data(results[0]), tide_tensor_data(results[1])},
        .from_batch = call->args[6].integer,
    };
    return run(call, pool, &n, call->args[4].tensor, results[2]);
}

static tide_status input_gradient(tide_call *call, tide_pool *pool)
{
    normaliser n = {0};
    TIDE_TRY(read_values(&n.means, pool, call->args[6]));
    return run(call, pool, &n, call->args[4].tensor, call->results.tensors[0]);
}

static tide_status moments(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor;
    real *sums = tide_tensor_data(call->results.tensors[0]);
    normaliser n = {.results = {sums, sums + x->shape.dims[1]}};
    tide_memory_format format = tide_tensor_nearest_format(x);
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, format));
    TIDE_TRY(read_values(&n.mean, pool, call->args[1]));
    tide_channels channels;
    TIDE_TRY(tide_channels_open(&channels, pool, format, x, NULL, NULL));
    tide_channels_each_group(&channels, take_moments, &n);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(batch_moments, moments);
TIDE_CPU_KERNEL(batch_norm_input_gradient, input_gradient);
TIDE_CPU_KERNEL(batch_norm_forward, forward);
TIDE_CPU_KERNEL(batch_norm_backward, backward);
