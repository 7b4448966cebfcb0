/* Pooling and its gradients, as one walk: each position of the target is folded from a box of
 * positions in the source. Going forward the box is a window. For a gradient it is the windows that
 * hold the position, so every element is written once and threads never meet.
 *
 * Vectors go across channels. In a row-major tensor their lanes are a plane apart, and are moved one
 * by one. */
#include "backends/cpu/fused.h"
#include "backends/cpu/kernels/simd.h"
#include "core/balance.h"
#include "ops/windows.h"

enum {
    AXES = TIDE_WINDOW_AXES,
    MAX_VECTORS = 4,
    MAX_STRETCH = 64, /* positions, few enough to stay in the cache until all channels are done */
};

typedef enum fold { MAXIMUM, MEAN, MAXIMUM_GRADIENT, MEAN_GRADIENT } fold;

typedef int32_t position_vec __attribute__((vector_size(LANES * sizeof(int32_t))));

/* One side of a box. */
typedef struct range {
    int64_t first, count;
} range;

/* How the elements of the source or the target lie. */
typedef struct geometry {
    int64_t sizes[AXES];
    int64_t plane; /* their product */
    int64_t position_step, channel_step;
} geometry;

typedef struct walk {
    const real *source;
    real *target;
    int32_t *positions; /* of the maxima, laid out like the pooled values */
    geometry from, to;
    int64_t channels;               /* of all samples together */
    int64_t group_width;            /* the channels that are walked together: a sample's, or a vector's */
    bool is_dense;                  /* a group has at least a vector of adjacent channels */
    range *ranges[AXES];            /* by position in the target */
    int64_t steps[AXES];            /* within a range */
    real *divisors[AXES];           /* by window; their product divides its sum */
    const tide_cpu_chain *epilogue; /* only if is_dense */
} walk;

/* Neighbours in a row of the target, whose boxes share two sides. */
typedef struct stretch {
    int64_t d, h, w, length;
    range depth, height;
} stretch;

/* The channels that are folded at once. */
typedef struct block {
    int64_t source, target; /* the offsets of the first one's first element */
    int vectors, lanes;
    bool is_dense;
} block;

static bool is_gradient(fold kind)
{
    return kind == MAXIMUM_GRADIENT || kind == MEAN_GRADIENT;
}

/* Folding a box ----------------------------------------------------------------------------- */

/* Spare lanes repeat the last one in use, which keeps the moves free of branches. */
/* clang-format off */
#define DEFINE_MOVES(name, vector, element) \
    TIDE_INLINE vector load_##name(const element *source, const geometry *g, block b) \
    { \
        vector v = {0}; \
        if (b.is_dense) \
            memcpy(&v, source, sizeof v); \
        for (int lane = 0; !b.is_dense && lane < LANES; lane++) \
            v[lane] = source[tide_min(lane, b.lanes - 1) * g->channel_step]; \
        return v; \
    } \
\
    TIDE_INLINE void store_##name(element *target, const geometry *g, block b, vector v) \
    { \
        if (b.is_dense) \
            memcpy(target, &v, sizeof v); \
        for (int lane = 0; !b.is_dense && lane < LANES; lane++) \
            target[tide_min(lane, b.lanes - 1) * g->channel_step] = v[lane]; \
    }
/* clang-format on */

DEFINE_MOVES(values, vec, real)
DEFINE_MOVES(positions, position_vec, int32_t)

typedef struct folded {
    vec values[MAX_VECTORS];
    int_vec positions[MAX_VECTORS];
} folded;

TIDE_INLINE int64_t flat_position(const geometry *g, int64_t d, int64_t h, int64_t w)
{
    return (d * g->sizes[1] + h) * g->sizes[2] + w;
}

TIDE_INLINE int_vec splat_position(int64_t position)
{
    return (int_vec){0} + (lane_int)(position + TIDE_INDEX_BASE);
}

TIDE_INLINE real divisor_at(const walk *job, int64_t d, int64_t h, int64_t w)
{
    return job->divisors[0][d] * job->divisors[1][h] * job->divisors[2][w];
}

/* Takes in the source at (d, h, w), for the target's flat position `here`. */
TIDE_INLINE void fold_in(folded *f, const walk *job, fold kind, block b, int64_t here, int64_t d, int64_t h,
                         int64_t w)
{
    int64_t there = flat_position(&job->from, d, h, w), offset = b.source + there * job->from.position_step;
    for (int k = 0; k < b.vectors; k++, offset += LANES) {
        vec v = load_values(job->source + offset, &job->from, b);
        if (kind == MAXIMUM) {
            /* NOLINTNEXTLINE(misc-redundant-expression): true of NaN */
            int_vec wins = (v > f->values[k]) | (v != v);
            f->values[k] = vec_select(wins, v, f->values[k]);
            f->positions[k] = (wins & splat_position(there)) | (~wins & f->positions[k]);
        } else if (kind == MAXIMUM_GRADIENT) {
            int_vec chosen =
                __builtin_convertvector(load_positions(job->positions + offset, &job->from, b), int_vec);
            f->values[k] += vec_select(chosen == splat_position(here), v, (vec){0});
        } else {
            f->values[k] += kind == MEAN ? v : v * (1 / divisor_at(job, d, h, w));
        }
    }
}

TIDE_INLINE void fold_box(const walk *job, fold kind, block b, stretch s, int64_t w)
{
    range width = job->ranges[2][w];
    int64_t here = flat_position(&job->to, s.d, s.h, w);
    folded f;
    for (int k = 0; k < b.vectors; k++) {
        f.values[k] = vec_splat(kind == MAXIMUM ? -(real)INFINITY : 0);
        f.positions[k] =
            splat_position(flat_position(&job->from, s.depth.first, s.height.first, width.first));
    }
    for (int64_t i = 0; i < s.depth.count; i++)
        for (int64_t j = 0; j < s.height.count; j++)
            for (int64_t k = 0; k < width.count; k++)
                fold_in(&f, job, kind, b, here, s.depth.first + i * job->steps[0],
                        s.height.first + j * job->steps[1], width.first + k * job->steps[2]);

    int64_t offset = b.target + here * job->to.position_step;
    for (int k = 0; k < b.vectors; k++, offset += LANES) {
        vec v = kind == MEAN ? f.values[k] / divisor_at(job, s.d, s.h, w) : f.values[k];
        store_values(job->target + offset, &job->to, b, v);
        if (kind == MAXIMUM)
            store_positions(job->positions + offset, &job->to, b,
                            __builtin_convertvector(f.positions[k], position_vec));
    }
}

/* The walk ---------------------------------------------------------------------------------- */

TIDE_INLINE void fold_block(const walk *job, fold kind, block b, stretch s)
{
    /* Where windows do not overlap, a gradient's boxes are so small that two loops around each would
     * cost more than the work. The first branch has none. */
    if (is_gradient(kind) && s.depth.count == 1 && s.height.count == 1) {
        s.depth.count = s.height.count = 1;
        for (int64_t w = s.w; w < s.w + s.length; w++)
            fold_box(job, kind, b, s, w);
    } else {
        for (int64_t w = s.w; w < s.w + s.length; w++)
            fold_box(job, kind, b, s, w);
    }
}

TIDE_INLINE void fold_group(const walk *job, fold kind, int64_t group, stretch s)
{
    int64_t first = group * job->group_width, count = tide_min(job->group_width, job->channels - first);
    int64_t source = first * job->from.plane, target = first * job->to.plane;
    if (kind != MAXIMUM_GRADIENT && !job->is_dense) {
        fold_block(job, kind, (block){source, target, 1, (int)count, false}, s);
        return;
    }
    int64_t c = 0;
    for (; c + MAX_VECTORS * LANES <= count; c += MAX_VECTORS * LANES)
        fold_block(job, kind, (block){source + c, target + c, MAX_VECTORS, LANES, true}, s);
    for (; c < count; c += LANES) {
        c = tide_min(c, count - LANES); /* the last vector may do some channels again */
        fold_block(job, kind, (block){source + c, target + c, 1, LANES, true}, s);
    }
}

/* Items are the positions of the target in one group after another. */
TIDE_INLINE void fold_items(const walk *shared, fold kind, int64_t begin, int64_t end)
{
    const walk job = *shared; /* a copy, which no store can be suspected of changing */
    const int64_t *sizes = job.to.sizes;
    for (int64_t item = begin; item < end;) {
        int64_t row = item / sizes[2], slice = row / sizes[1];
        stretch s = {.d = slice % sizes[0], .h = row % sizes[1], .w = item % sizes[2]};
        s.length = tide_min(tide_min(sizes[2] - s.w, end - item), MAX_STRETCH);
        s.depth = job.ranges[0][s.d];
        s.height = job.ranges[1][s.h];
        fold_group(&job, kind, slice / sizes[0], s);
        tide_cpu_finish(job.epilogue, item * job.group_width, s.length * job.group_width);
        item += s.length;
    }
}

#define DEFINE_TASK(name, kind) \
    static void name(void *context, int64_t begin, int64_t end, int worker) \
    { \
        (void)worker; \
        fold_items(context, kind, begin, end); \
    }

DEFINE_TASK(take_maxima, MAXIMUM)
DEFINE_TASK(take_means, MEAN)
DEFINE_TASK(gather_at_maxima, MAXIMUM_GRADIENT)
DEFINE_TASK(gather_shares, MEAN_GRADIENT)

/* Without dense vectors, the gradient of maxima is faster scattered over a cleared plane while that
 * is in the cache. Items are planes, with all their channels if those are interleaved. */
static void scatter_to_maxima(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const walk job = *(const walk *)context;
    int64_t width = job.to.position_step, length = job.from.plane * width;
    for (int64_t item = begin; item < end; item++) {
        real *plane = memset(job.target + item * job.to.plane * width, 0,
                             (size_t)(job.to.plane * width) * sizeof(real));
        for (int64_t c = 0; c < width; c++) {
            for (int64_t i = item * length + c; i < (item + 1) * length; i += width) {
                int64_t position = (int64_t)job.positions[i] - TIDE_INDEX_BASE;
                if (position >= 0 && position < job.to.plane)
                    plane[position * width + c] += job.source[i];
            }
        }
    }
}

/* Adds the row of means at (d, h) to a row of their gradient. */
static void spread_row(const walk *job, real *restrict target, const real *plane, int64_t d, int64_t h)
{
    const real *source = plane + flat_position(&job->from, d, h, 0);
    for (int64_t w = 0; w < job->to.sizes[2]; w++) {
        range holders = job->ranges[2][w];
        for (int64_t k = holders.first; k < holders.first + holders.count; k++)
            target[w] += source[k] * (1 / divisor_at(job, d, h, k));
    }
}

/* The gradient of row-major means goes a row at a time, since rows in the same windows are equal. Items are
 * planes. */
static void spread_shares(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const walk job = *(const walk *)context;
    const int64_t *sizes = job.to.sizes;
    size_t row_bytes = (size_t)sizes[2] * sizeof(real);
    real *target = job.target + begin * job.to.plane;
    for (int64_t slice = begin * sizes[0]; slice < end * sizes[0]; slice++) {
        const real *plane = job.source + slice / sizes[0] * job.from.plane;
        range depth = job.ranges[0][slice % sizes[0]];
        for (const range *height = job.ranges[1]; height < job.ranges[1] + sizes[1];
             height++, target += sizes[2]) {
            if (height > job.ranges[1] && height[-1].first == height->first &&
                height[-1].count == height->count) {
                memcpy(target, target - sizes[2], row_bytes);
                continue;
            }
            memset(target, 0, row_bytes);
            for (int64_t i = 0; i < depth.count; i++)
                for (int64_t j = 0; j < height->count; j++)
                    spread_row(&job, target, plane, depth.first + i, height->first + j);
        }
    }
}

/* NULL if the walk itself is faster. */
static tide_task *task_by_planes(const walk *job, fold kind)
{
    if (kind == MAXIMUM_GRADIENT && !job->is_dense)
        return scatter_to_maxima;
    bool rows_repeat =
        2 * job->from.sizes[1] <= job->to.sizes[1] && job->ranges[1][job->to.sizes[1] / 2].count == 1;
    return kind == MEAN_GRADIENT && job->to.position_step == 1 && rows_repeat ? spread_shares : NULL;
}

static void share_out(walk *job, fold kind)
{
    static tide_task *const tasks[] = {take_maxima, take_means, gather_at_maxima, gather_shares};
    tide_task *by_planes = task_by_planes(job, kind);
    int64_t items = by_planes ? job->channels / job->to.position_step
                              : tide_ceil_div(job->channels, job->group_width) * job->to.plane;
    int64_t item_size = tide_ceil_div(job->channels * (job->from.plane + job->to.plane), items);
    tide_balanced_for(items, tide_ceil_div(TIDE_GRAIN, item_size), by_planes ? by_planes : tasks[kind], job);
}

/* Planning ---------------------------------------------------------------------------------- */

/* `divisor_args` are a mean's count_include_pad and divisor_override, or NULL. */
static real divisor_of(tide_window window, int axis, const tide_value *divisor_args)
{
    if (divisor_args && !tide_is_none(divisor_args[1]))
        return axis == 0 ? (real)divisor_args[1].integer : 1;
    return (real)(divisor_args && divisor_args[0].integer ? window.padded_count : window.count);
}

/* Stretches the range of each input in `window` up to `output`. That may take in dilated windows
 * which step over the input, but they cannot have chosen it. */
static void note_holder(range *ranges, tide_window window, int64_t dilation, int64_t output)
{
    for (int64_t i = 0; i < window.count; i++) {
        range *holders = &ranges[window.first + i * dilation];
        holders->first = holders->count ? holders->first : output;
        holders->count = output + 1 - holders->first;
    }
}

static tide_status plan_axis(walk *job, tide_pool *pool, fold kind, const tide_window_axis *axis, int index,
                             const tide_value *divisor_args)
{
    int64_t targets = job->to.sizes[index] = is_gradient(kind) ? axis->inputs : axis->outputs;
    job->from.sizes[index] = is_gradient(kind) ? axis->outputs : axis->inputs;
    job->steps[index] = is_gradient(kind) ? 1 : axis->dilation;
    range *ranges = job->ranges[index] = tide_pool_scratch(pool, targets, sizeof(range));
    real *divisors = job->divisors[index] = tide_pool_scratch(pool, axis->outputs, sizeof(real));
    if (!ranges || !divisors)
        return TIDE_OUT_OF_MEMORY;

    memset(ranges, 0, (size_t)targets * sizeof(range));
    for (int64_t output = 0; output < axis->outputs; output++) {
        tide_window window = tide_window_at(axis, output);
        divisors[output] = divisor_of(window, index, divisor_args);
        if (is_gradient(kind))
            note_holder(ranges, window, axis->dilation, output);
        else
            ranges[output] = (range){window.first, window.count};
    }
    return TIDE_OK;
}

static void lay_out(geometry *g, tide_memory_format format, int64_t group_width)
{
    g->plane = g->sizes[0] * g->sizes[1] * g->sizes[2];
    g->position_step = format == TIDE_CHANNELS_LAST ? group_width : 1;
    g->channel_step = format == TIDE_CHANNELS_LAST ? 1 : g->plane;
}

static tide_status plan(walk *job, tide_pool *pool, fold kind, const tide_windows *windows,
                        tide_memory_format format, const tide_value *divisor_args)
{
    for (int i = 0; i < AXES; i++)
        TIDE_TRY(plan_axis(job, pool, kind, &windows->axes[i], i, divisor_args));
    job->channels = tide_shape_product(&windows->input, 0, windows->input.rank - windows->rank);
    job->group_width = format == TIDE_CHANNELS_LAST ? windows->input.dims[1] : LANES;
    job->is_dense = format == TIDE_CHANNELS_LAST && job->group_width >= LANES;
    lay_out(&job->from, format, job->group_width);
    lay_out(&job->to, format, job->group_width);
    return TIDE_OK;
}

/* Kernels ----------------------------------------------------------------------------------- */

static tide_status run(tide_call *call, tide_pool *pool, fold kind, tide_tensor *positions,
                       const tide_value *divisor_args)
{
    tide_tensor *source = call->args[0].tensor, *target = call->results.tensors[0];
    const tide_tensor *input = is_gradient(kind) ? target : source;
    tide_windows windows;
    TIDE_TRY(tide_windows_describe(&windows, &input->shape, &call->args[1]));
    bool is_batched = input->shape.rank == windows.rank + 2;
    tide_memory_format format = is_batched ? tide_tensor_nearest_format(input) : TIDE_ROW_MAJOR;
    TIDE_TRY(tide_cpu_require(&source, pool, REAL_DTYPE, format));
    TIDE_TRY(tide_cpu_stage(&target, pool, REAL_DTYPE, format));
    TIDE_TRY((is_gradient(kind) ? tide_cpu_require : tide_cpu_stage)(&positions, pool, TIDE_INT32, format));

    walk job = {
        .source = tide_tensor_data(source),
        .target = tide_tensor_data(target),
        .positions = positions ? tide_tensor_data(positions) : NULL,
    };
    TIDE_TRY(plan(&job, pool, kind, &windows, format, divisor_args));
    job.epilogue = job.is_dense ? tide_cpu_take_epilogue(call, target) : NULL;
    share_out(&job, kind);
    tide_cpu_copy(call->results.tensors[0], target);
    if (kind == MAXIMUM)
        tide_cpu_copy(call->results.tensors[1], positions);
    return TIDE_OK;
}

static tide_status max_pool(tide_call *call, tide_pool *pool)
{
    return run(call, pool, MAXIMUM, call->results.tensors[1], NULL);
}

static tide_status max_pool_backward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, MAXIMUM_GRADIENT, call->args[8].tensor, NULL);
}

static tide_status avg_pool(tide_call *call, tide_pool *pool)
{
    return run(call, pool, MEAN, NULL, &call->args[6]);
}

static tide_status avg_pool_backward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, MEAN_GRADIENT, NULL, &call->args[8]);
}

TIDE_CPU_KERNEL(max_pool, max_pool);
TIDE_CPU_KERNEL(max_pool_backward, max_pool_backward);
TIDE_CPU_KERNEL(avg_pool, avg_pool);
TIDE_CPU_KERNEL(avg_pool_backward, avg_pool_backward);
