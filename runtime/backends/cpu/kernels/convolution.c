/* Direct convolution and its two gradients: one contraction for each region.
 *
 *                           rows            depth           columns
 *     output, input         pixel           tap, channel    the result's channels
 *     weight                tap, channel    pixel           the output's channels
 *
 * Groups are the batch. Where each has a single channel in and out, or a few (small_groups.h and
 * multiplier.h), all their channels are the columns instead.
 * Most 3x3 kernels take a shorter way: see winograd.h, and for 1x1 kernels one_tap.h. */
#include "backends/cpu/kernels/contract.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/one_tap.h"
#include "backends/cpu/kernels/small_groups.h"
#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/regions.h"

typedef struct convolution_job {
    tide_job job;
    tide_regions regions;
    /* Pixels of `target` read pixels of `source`, which is the left operand. */
    const tide_tensor *source, *target;
    int64_t groups, source_channels, target_channels; /* channels per group */
    /* The weight, or its gradient, is held as [group, tap, source channel, target channel]. */
    int64_t group_step, channel_step, tap_steps[TIDE_MAX_SPATIAL_DIMS];
    bool makes_weight;
} convolution_job;

/* Adds a dim, given its steps in the three tensors. */
static void add_dim(tide_axis *axis, const convolution_job *j, int64_t size, int64_t source_step,
                    int64_t weight_step, int64_t target_step)
{
    if (j->makes_weight)
        tide_axis_add(axis, size, source_step, target_step, weight_step);
    else
        tide_axis_add(axis, size, source_step, weight_step, target_step);
}

static void describe_region(tide_contraction *c, const convolution_job *j, int64_t index)
{
    const int64_t *source = j->source->strides, *target = j->target->strides;
    tide_axis *pixels = j->makes_weight ? &c->depth : &c->rows,
              *taps = j->makes_weight ? &c->rows : &c->depth;
    tide_contraction_begin(c, j->target_channels, 1);
    add_dim(&c->batch, j, j->groups, j->source_channels * source[1], j->group_step, j->target_channels);
    add_dim(pixels, j, j->source->shape.dims[0], source[0], 0, target[0]);

    int64_t source_start = 0, weight_start = 0, target_start = 0;
    for (int dim = 0; dim < j->regions.spatial_dims; dim++) {
        const tide_spans *all = &j->regions.along[dim];
        const tide_span *span = &all->items[index % all->count];
        index /= all->count;
        int64_t from = source[dim + 2], to = target[dim + 2], tap = j->tap_steps[dim];
        add_dim(pixels, j, span->pixels, span->taps ? all->source_per_pixel * from : 0, 0,
                all->pixel_step * to);
        add_dim(taps, j, span->taps, all->source_per_tap * from, all->tap_step * tap, 0);
        source_start += span->taps ? span->source * from : 0;
        weight_start += span->taps ? span->tap * tap : 0;
        target_start += span->pixel * to;
    }
    add_dim(taps, j, j->source_channels, j->job.lanes == TIDE_LANES_DEPTH ? LANES : source[1],
            j->channel_step, 0);
    c->start[TIDE_LEFT] = source_start;
    c->start[j->makes_weight ? TIDE_OUT : TIDE_RIGHT] = weight_start;
    c->start[j->makes_weight ? TIDE_RIGHT : TIDE_OUT] = target_start;
}

static void convolve_shares(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const convolution_job *j = context;
    for (int64_t share = begin; share < end; share++) {
        for (int64_t index = 0; index < j->regions.count; index++) {
            tide_contraction c;
            describe_region(&c, j, index);
            tide_job_run(&j->job, &c, (int)share);
        }
    }
}

static int64_t tap_count(const tide_tensor *weight)
{
    return tide_shape_product(&weight->shape, 2, weight->shape.rank);
}

static int64_t pixel_count(const tide_tensor *x)
{
    return x->numel / x->shape.dims[1];
}

/* Given the channels of a group. */
static tide_lanes lanes_for(int64_t groups, int64_t sources, int64_t targets)
{
    if (groups > 1 && sources == 1 && targets == 1)
        return TIDE_LANES_APART;
    return tide_groups_are_small(groups, sources, targets) ? TIDE_LANES_SWAPPED : TIDE_LANES_COLUMNS;
}

/* `source` and `target` must be channels-last. */
static tide_status begin_job(convolution_job *j, const tide_call *call, tide_pool *pool,
                             const tide_tensor *source, const tide_tensor *weight, const tide_tensor *target,
                             bool is_transposed)
{
    tide_convolution c = tide_convolution_of(call->args);
    const int64_t sources = source->shape.dims[1] / c.groups;
    const tide_lanes lanes = lanes_for(c.groups, sources, target->shape.dims[1] / c.groups);
    *j = (convolution_job){
        .job = {.left = tide_tensor_data(source), .lanes = lanes, .group_width = sources},
        .source = source,
        .target = target,
        .groups = tide_lanes_are_apart(lanes) ? 1 : c.groups,
        .source_channels = sources,
    };
    j->target_channels = target->shape.dims[1] / j->groups;
    return tide_regions_of(&j->regions, pool, &c, &target->shape, &source->shape, &weight->shape,
                           is_transposed);
}

static void lay_out_taps(convolution_job *j, const tide_tensor *weight, int64_t channel_step)
{
    j->channel_step = channel_step;
    for (int dim = 0; dim < j->regions.spatial_dims; dim++)
        j->tap_steps[dim] = tide_shape_product(&weight->shape, dim + 3, weight->shape.rank) *
                            j->source_channels * channel_step;
}

/* The output, and the input's gradient ------------------------------------------------------ */

/* `target_dim` is the dim of the weight that has the target's channels. The weight is read in the order of
 * its memory, whichever of the two usual layouts it has. */
static tide_status pack_weight(convolution_job *j, tide_pool *pool, tide_tensor *weight, int target_dim)
{
    if (j->job.lanes == TIDE_LANES_SWAPPED)
        TIDE_TRY(tide_swap_weight(&weight, pool, target_dim));
    target_dim = tide_lanes_are_apart(j->job.lanes) ? 0 : target_dim;
    const tide_memory_format format = tide_tensor_nearest_format(weight);
    TIDE_TRY(tide_cpu_require(&weight, pool, REAL_DTYPE, format));
    const int64_t taps = tap_count(weight), channels = j->source_channels, inner = weight->shape.dims[1];
    const int64_t steps[] = {taps * inner, format == TIDE_ROW_MAJOR ? taps : 1};
    tide_contraction c;
    tide_contraction_begin(&c, j->target_channels, steps[target_dim]);
    tide_axis_add(&c.batch, j->groups, 0, weight->numel / j->groups, 0);
    if (format == TIDE_CHANNELS_LAST)
        tide_axis_add(&c.depth, taps, 0, inner, channels);
    tide_axis_add(&c.depth, channels, 0, steps[1 - target_dim], 1);
    if (format == TIDE_ROW_MAJOR)
        tide_axis_add(&c.depth, taps, 0, 1, channels);
    lay_out_taps(j, weight, tide_panel_pitch(j->target_channels));
    j->job.right = tide_tensor_data(weight);
    return tide_job_prepack(&j->group_step, &j->job, pool, &c);
}

/* Such as the gradient of a picture, or the last layer of a network that makes one. */
static bool is_narrow(const convolution_job *j)
{
    return j->job.lanes == TIDE_LANES_COLUMNS && j->groups == 1 && 2 * j->target_channels < LANES &&
           j->source_channels % LANES == 0;
}

/* Makes the job one of TIDE_LANES_DEPTH: a row of its right operand has a vector of the source's channels for
 * each of the target's. */
static tide_status pack_narrow_weight(convolution_job *j, tide_pool *pool, tide_tensor *weight,
                                      int target_dim)
{
    TIDE_TRY(tide_cpu_require(&weight, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const int64_t taps = tap_count(weight), steps[] = {taps * weight->shape.dims[1], taps};
    const int64_t sources = j->source_channels, targets = j->target_channels,
                  pitch = tide_panel_pitch(targets * LANES);
    const int64_t panel_step = taps * sources / LANES * pitch;
    real *panels = tide_pool_scratch(pool, tide_ceil_div(targets, TILE_VECTORS) * panel_step, sizeof(real));
    if (!panels)
        return TIDE_OUT_OF_MEMORY;

    for (int64_t target = 0; target < targets; target++) {
        const real *from = (const real *)tide_tensor_data(weight) + target * steps[target_dim];
        real *to = panels + target / TILE_VECTORS * panel_step + target % TILE_VECTORS * LANES;
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t source = 0; source < sources; source += LANES, to += pitch)
                for (int lane = 0; lane < LANES; lane++)
                    to[lane] = from[(source + lane) * steps[1 - target_dim] + tap];
    }
    j->job.lanes = TIDE_LANES_DEPTH;
    j->job.right = panels;
    j->job.panel_step = panel_step;
    j->source_channels /= LANES;
    j->target_channels *= LANES;
    lay_out_taps(j, weight, pitch);
    return TIDE_OK;
}

/* For a sum of no terms. */
static void fill_with_bias(tide_tensor *target, const real *bias)
{
    real *out = tide_tensor_data(target);
    for (int64_t i = 0; i < target->numel; i++)
        out[i] = bias ? bias[i % target->shape.dims[1]] : 0;
}

/* As a batch of groups does, and a strided convolution's gradient. An epilogue is then quicker on its own. */
static bool writes_in_scraps(const convolution_job *j)
{
    return j->groups > 1 || j->regions.along[j->regions.spatial_dims - 1].pixel_step > 1;
}

static tide_status apply_weight(tide_call *call, tide_pool *pool)
{
    const bool is_transposed = call->op == TIDE_OP_REF(convolution_transposed);
    const int target_dim = is_transposed;
    tide_tensor *source = call->args[0].tensor, *weight = call->args[1].tensor;
    tide_tensor *bias = call->args[TIDE_CONV_BIAS].tensor, *target = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&bias, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const real *biases = bias ? tide_tensor_data(bias) : NULL;
    if (source->numel == 0) {
        fill_with_bias(target, biases);
        return TIDE_OK;
    }

    if (tide_has_multiplier(call))
        return tide_run_as_depthwise(call, pool, apply_weight);
    TIDE_TRY(tide_cpu_require(&source, pool, REAL_DTYPE, TIDE_CHANNELS_LAST));
    if (tide_one_tap_suits(call, source, weight, target))
        return tide_one_tap_convolve(call, pool, source, biases, target_dim);
    tide_winograd w;
    bool suits_winograd = tide_winograd_suits(&w, call, source, weight, target);
    if (suits_winograd) {
        bool is_finite;
        TIDE_TRY(tide_winograd_convolve(&is_finite, &w, biases, call, pool));
        if (is_finite)
            return TIDE_OK;
    }

    convolution_job j;
    TIDE_TRY(begin_job(&j, call, pool, source, weight, target, is_transposed));
    j.job.kept = suits_winograd ? NULL : call->packed_weight;
    j.job.epilogue = is_narrow(&j) || writes_in_scraps(&j) ? NULL : tide_cpu_take_epilogue(call, target);
    TIDE_TRY((is_narrow(&j) ? pack_narrow_weight : pack_weight)(&j, pool, weight, target_dim));
    j.job.out = tide_tensor_data(target);
    j.job.bias = biases;
    j.job.bias_step = j.target_channels;
    tide_extents size = {j.groups, pixel_count(target), tap_count(weight) * j.source_channels,
                         j.target_channels};
    TIDE_TRY(tide_job_prepare(&j.job, pool, size));
    enum { LEAST_PIXELS = 1024 }; /* since each region is cut */
    tide_job_share_out(&j.job, size, LEAST_PIXELS, convolve_shares, &j);
    return TIDE_OK;
}

/* The weight's gradient --------------------------------------------------------------------- */

/* Adds the partial results to the first, in order. */
static void add_partials(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_job *job = context;
    for (int64_t partial = 1; partial < job->grid.ways.depth; partial++)
        for (int64_t i = begin; i < end; i++)
            job->out[i] += job->out[partial * job->partial_step + i];
}

/* Copies the first of `partials` into the weight's own layout. */
static tide_status store_weight(tide_tensor *weight, tide_tensor *partials, const convolution_job *j,
                                tide_pool *pool, bool is_transposed)
{
    tide_tensor *grouped;
    TIDE_TRY(tide_tensor_alias(&grouped, weight));
    TIDE_TRY(tide_pool_add(pool, grouped));
    grouped->shape.rank++;
    grouped->shape.dims[0] = j->groups;
    grouped->shape.dims[1] = weight->shape.dims[0] / j->groups;
    grouped->strides[0] = grouped->shape.dims[1] * weight->strides[0];
    grouped->strides[1] = weight->strides[0];
    partials->strides[0] = j->group_step;
    partials->strides[1 + is_transposed] = 1;
    partials->strides[2 - is_transposed] = j->channel_step;
    for (int dim = 1; dim < weight->shape.rank; dim++) {
        grouped->shape.dims[dim + 1] = weight->shape.dims[dim];
        grouped->strides[dim + 1] = weight->strides[dim];
    }
    for (int dim = 0; dim < j->regions.spatial_dims; dim++)
        partials->strides[dim + 3] = j->tap_steps[dim];
    partials->shape = grouped->shape;
    partials->numel = grouped->numel;
    tide_cpu_copy(grouped, partials);
    tide_tensor *unswapped = weight;
    if (j->job.lanes == TIDE_LANES_SWAPPED)
        TIDE_TRY(tide_swap_weight(&unswapped, pool, 0));
    tide_cpu_copy(weight, unswapped);
    return TIDE_OK;
}

/* By half or more, as in the last layer of a network that makes a picture. The output is then the source. */
static bool input_fills_more_lanes(const tide_tensor *weight, int64_t groups)
{
    const int64_t outputs = weight->shape.dims[0] / groups, inputs = weight->shape.dims[1];
    return 3 * outputs * tide_ceil_div(inputs, LANES) <= 2 * inputs * tide_ceil_div(outputs, LANES);
}

static tide_status convolution_weight(tide_call *call, tide_pool *pool)
{
    tide_tensor *input = call->args[0].tensor, *output = call->args[1].tensor;
    tide_tensor *weight = call->results.tensors[0];
    if (input->numel == 0 || output->numel == 0) {
        fill_with_bias(weight, NULL);
        return TIDE_OK;
    }

    if (tide_has_multiplier(call))
        return tide_run_as_depthwise(call, pool, convolution_weight);
    TIDE_TRY(tide_cpu_require(&input, pool, REAL_DTYPE, TIDE_CHANNELS_LAST));
    TIDE_TRY(tide_cpu_require(&output, pool, REAL_DTYPE, TIDE_CHANNELS_LAST));
    if (tide_one_tap_suits(call, input, weight, output))
        return tide_one_tap_derive_weight(call, pool, input, output);
    tide_winograd w;
    if (tide_winograd_suits(&w, call, input, weight, output)) {
        bool is_finite;
        TIDE_TRY(tide_winograd_derive_weight(&is_finite, &w, pool));
        if (is_finite)
            return TIDE_OK;
    }

    convolution_job j;
    const bool is_transposed = input_fills_more_lanes(weight, call->args[TIDE_CONV_GROUPS].integer);
    const tide_tensor *source = is_transposed ? output : input, *target = is_transposed ? input : output;
    TIDE_TRY(begin_job(&j, call, pool, source, weight, target, is_transposed));
    j.makes_weight = true;
    j.group_step = weight->numel / j.groups;
    lay_out_taps(&j, weight, j.target_channels);
    j.job.right = tide_tensor_data(target);
    j.job.partial_step = weight->numel;
    tide_extents size = {j.groups, tap_count(weight) * j.source_channels, pixel_count(target),
                         j.target_channels};
    TIDE_TRY(tide_job_prepare(&j.job, pool, size));

    tide_tensor *partials;
    TIDE_TRY(
        tide_tensor_empty(&partials, TIDE_SHAPE(j.job.grid.ways.depth, weight->numel), REAL_DTYPE, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, partials));
    tide_cpu_fill(partials, (tide_value){TIDE_VALUE_INT, .integer = 0});
    j.job.out = tide_tensor_data(partials);
    tide_run_workers(j.job.grid.workers, j.job.grid.workers, convolve_shares, &j);
    tide_parallel_for(weight->numel, TIDE_GRAIN, add_partials, &j.job);
    return store_weight(weight, partials, &j, pool, is_transposed);
}

TIDE_CPU_KERNEL(convolution, apply_weight);
TIDE_CPU_KERNEL(convolution_transposed, apply_weight);
TIDE_CPU_KERNEL(convolution_weight, convolution_weight);
