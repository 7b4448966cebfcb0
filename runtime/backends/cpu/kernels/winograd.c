/* Cutting Winograd's convolution into blocks whose points stay in the caches. */
#include <stdatomic.h>

#include "backends/cpu/kernels/winograd_few.h"
#include "backends/cpu/kernels/winograd_points.h"
#include "core/balance.h"
#include "ops/convolution.h"

/* Choosing ---------------------------------------------------------------------------------- */

static tide_volume volume_of(const tide_tensor *x)
{
    const int64_t *dims = x->shape.dims, rank = x->shape.rank;
    return (tide_volume){tide_tensor_data(x), rank == 5 ? dims[2] : 1, dims[rank - 2], dims[rank - 1],
                         dims[1]};
}

static bool has_plain_3x3_kernel(const tide_convolution *c, const tide_shape *weight)
{
    bool is_plain = c->groups == 1 && c->spatial_dims >= 2 && weight->dims[weight->rank - 1] == KERNEL_SIDE &&
                    weight->dims[weight->rank - 2] == KERNEL_SIDE;
    for (int dim = 0; dim < c->spatial_dims; dim++)
        is_plain &= tide_ints_at(c->stride, dim) == 1 && tide_ints_at(c->dilation, dim) == 1;
    return is_plain;
}

/* Costs are in multiply-adds, for one term of the depth and one channel of the target. */
static bool saves_time(const tide_winograd *w, int64_t pixels)
{
    const double square_cost = 250; /* of moving one channel of a square to or from the points */
    const double per_tile =
        POINTS + square_cost / (double)w->target.channels + square_cost / (double)w->depth;
    return tide_min(w->source.channels, w->target.channels) >= 16 &&
           (double)w->tiles * per_tile + square_cost < TAPS * (double)pixels;
}

bool tide_winograd_suits(tide_winograd *w, const tide_call *call, const tide_tensor *source,
                         const tide_tensor *weight, const tide_tensor *target)
{
    const tide_convolution c = tide_convolution_of(call->args);
    /* Whoever asks for float64 wants the last digits. */
    if (REAL_DTYPE == TIDE_FLOAT64 || !has_plain_3x3_kernel(&c, &weight->shape))
        return false;

    const bool is_transposed = call->op == TIDE_OP_REF(convolution_transposed);
    *w = (tide_winograd){.source = volume_of(source),
                         .target = volume_of(target),
                         .weight = tide_tensor_data(weight),
                         .source_step = weight->strides[!is_transposed],
                         .target_step = weight->strides[is_transposed]};
    for (int dim = 0, axis = 3 - c.spatial_dims; dim < c.spatial_dims; dim++, axis++) {
        const int64_t last_tap = weight->shape.dims[dim + 2] - 1, step = weight->strides[dim + 2];
        const int64_t padding = tide_ints_at(c.padding, dim);
        w->padding[axis] = is_transposed ? last_tap - padding : padding;
        w->tap_steps[axis] = is_transposed ? -step : step;
        w->weight += is_transposed ? last_tap * step : 0;
    }
    w->tiles_down = tide_ceil_div(w->target.height, TILE_SIDE);
    w->tiles_across = tide_ceil_div(w->target.width, TILE_SIDE);
    w->tiles = target->shape.dims[0] * w->target.planes * w->tiles_down * w->tiles_across;
    w->depth = volume_of(weight).planes * w->source.channels;
    return saves_time(w, target->numel / w->target.channels);
}

/* Multiplying ------------------------------------------------------------------------------- */

/* The most rows, and the most depth, of one product. */
enum { LONGEST = BLOCK_DEPTH };

static void list_multiples(int64_t *offsets, int64_t count, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        offsets[i] = i * step;
}

/* Memory that will be read next: `count` runs of `length` elements. */
typedef struct upcoming {
    const real *first;
    int64_t count, step, length;
} upcoming;

/* At each point, `out` gets or gains the product of `left`, or its transpose, and the panel `right`. */
typedef struct product {
    tide_points out, left, right;
    int64_t rows, depth, columns;
    bool transposes_left, accumulates;
    upcoming next; /* fetched meanwhile */
} product;

static void multiply_points(product p)
{
    int64_t left_rows[LONGEST], out_rows[LONGEST], left_depth[LONGEST], right_depth[LONGEST];
    list_multiples(left_rows, p.rows, p.transposes_left ? 1 : p.left.pitch);
    list_multiples(left_depth, p.depth, p.transposes_left ? p.left.pitch : 1);
    list_multiples(out_rows, p.rows, p.out.pitch);
    list_multiples(right_depth, p.depth, p.right.pitch);
    tide_block block = {.rows = p.rows,
                        .depth = p.depth,
                        .columns = tide_panel_pitch(p.columns),
                        .left_rows = left_rows,
                        .out_rows = out_rows,
                        .left_depth = left_depth,
                        .right_depth = right_depth,
                        .accumulates = p.accumulates};
    for (int64_t point = 0; point < POINTS; point++) {
        for (int64_t run = point; run < p.next.count; run += POINTS)
            for (int64_t at = 0; at < p.next.length; at += LINE)
                __builtin_prefetch(p.next.first + run * p.next.step + at, 0, 2);
        block.left = p.left.data + point * p.left.step;
        block.right = p.right.data + point * p.right.step;
        block.out = p.out.data + point * p.out.step;
        tide_multiply_block(&block);
    }
}

/* The size of the fewest equal pieces of at most `most`. */
static int64_t even_size(int64_t count, int64_t most, int64_t unit)
{
    return tide_min(count, tide_ceil_div(tide_ceil_div(count, tide_ceil_div(count, most)), unit) * unit);
}

/* Gives `points` memory for `copies` sets of matrices. */
static tide_status allocate_points(tide_points *points, tide_pool *pool, int64_t copies, int64_t rows,
                                   int64_t pitch)
{
    *points = tide_points_for(rows, pitch);
    points->data = tide_pool_scratch(pool, copies * POINTS, (size_t)points->step * sizeof(real));
    return points->data ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_points copy_of(tide_points points, int64_t copy)
{
    points.data += copy * POINTS * points.step;
    return points;
}

static tide_points from_cell(tide_points points, int64_t row, int64_t column)
{
    points.data += row * points.pitch + column;
    return points;
}

/* The target -------------------------------------------------------------------------------- */

enum { MOST_TILES_IN_ONE_PASS = 12 * TILE_ROWS, BLOCK_TILES = 6 * TILE_ROWS, UNSHARED_DEPTH = 64 };

/* Reading more than this back from memory takes longer than spreading the weight again. */
enum { MOST_POINTS_KEPT = 1 << 20 };

typedef struct convolving {
    const tide_winograd *w;
    const real *bias;
    const tide_cpu_chain *epilogue; /* only if a task has all the channels */
    tide_contraction sizes;         /* rows are tiles */
    tide_grid grid;
    int64_t block_tiles, block_depth;
    /* A share is cut into this many tasks: its blocks of tiles or, if there is only one, its panels. */
    int64_t tasks_each;
    bool splits_panels;
    int64_t *spread_tiles; /* by worker: the first of the tiles that its `patches` hold, or -1 */
    /* Kernels that several blocks of tiles need are spread once, a copy for each panel. Otherwise each worker
     * spreads a few at a time, and the whole, four times the weight's size, never goes to memory. */
    bool shares_kernels;
    tide_points kernels, patches, products;
    atomic_bool is_finite;
} convolving;

static void spread_shared_kernels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const convolving *job = context;
    const tide_range channels = {0, job->w->target.channels};
    for (int64_t at = begin; at < end;) {
        const int64_t panel = at / job->w->depth;
        const tide_range depth = piece_of((tide_range){0, job->w->depth}, at % job->w->depth, end - at);
        tide_spread_kernels(from_cell(copy_of(job->kernels, panel), depth.first, 0), job->w, depth,
                            piece_of(channels, panel * PANEL, PANEL));
        at += depth.count;
    }
}

/* Where a row-major weight of one plane has these kernels. With few tiles, waiting for them takes longer than
 * multiplying does. */
static upcoming memory_of_kernels(const tide_winograd *w, tide_range depth, tide_range channels)
{
    if (channels.count <= 0 || w->depth != w->source.channels ||
        tide_min(w->source_step, w->target_step) != TAPS)
        return (upcoming){0};
    const real *first = w->weight + depth.first * w->source_step + channels.first * w->target_step;
    return w->source_step == TAPS ? (upcoming){first, channels.count, w->target_step, depth.count * TAPS}
                                  : (upcoming){first, depth.count, w->source_step, channels.count * TAPS};
}

/* The same panel's next kernels, or else the next panel's first. */
static upcoming kernels_after(const convolving *job, tide_range depth, tide_range channels)
{
    const tide_range all_depth = {0, job->w->depth}, all_channels = {0, job->w->target.channels};
    const int64_t done = (depth.first + depth.count) % all_depth.count;
    return memory_of_kernels(job->w, piece_of(all_depth, done, job->block_depth),
                             done ? channels : piece_of(all_channels, channels.first + PANEL, PANEL));
}

/* One panel of the target's channels, for tiles whose patches are spread. */
static void convolve_block(convolving *job, tide_range tiles, tide_range channels, int worker)
{
    const tide_points products = copy_of(job->products, worker);
    const tide_range all_depth = {0, job->w->depth};
    for (int64_t done = 0; done < all_depth.count; done += job->block_depth) {
        const tide_range depth = piece_of(all_depth, done, job->block_depth);
        product p = {.out = products,
                     .left = from_cell(copy_of(job->patches, worker), 0, done),
                     .rows = tiles.count,
                     .depth = depth.count,
                     .columns = channels.count,
                     .accumulates = done > 0};
        if (job->shares_kernels) {
            p.right = from_cell(copy_of(job->kernels, channels.first / PANEL), done, 0);
        } else {
            p.right = copy_of(job->kernels, worker);
            tide_spread_kernels(p.right, job->w, depth, channels);
            p.next = kernels_after(job, depth, channels);
        }
        multiply_points(p);
    }
    if (!tide_collect_tiles(job->w, products, tiles, channels, job->bias))
        job->is_finite = false;
}

static void convolve_tasks(void *context, int64_t begin, int64_t end, int worker)
{
    convolving *job = context;
    for (int64_t task = begin; task < end && job->is_finite; task++) {
        const tide_share share = tide_share_of(&job->grid, &job->sizes, (int)(task / job->tasks_each));
        const int64_t index = task % job->tasks_each;
        const tide_range tiles = job->splits_panels
                                     ? share.rows
                                     : piece_of(share.rows, index * job->block_tiles, job->block_tiles);
        const tide_range channels =
            job->splits_panels ? piece_of(share.columns, index * PANEL, PANEL) : share.columns;
        if (tiles.count <= 0 || channels.count <= 0)
            continue;
        if (job->spread_tiles[worker] != tiles.first)
            tide_spread_patches(copy_of(job->patches, worker), job->w, tiles, (tide_range){0, job->w->depth});
        job->spread_tiles[worker] = tiles.first;
        for (int64_t column = 0; column < channels.count; column += PANEL)
            convolve_block(job, tiles, piece_of(channels, column, PANEL), worker);
        if (job->epilogue)
            tide_finish_tiles(job->w, tiles, job->epilogue);
    }
}

tide_status tide_winograd_convolve(bool *is_finite, const tide_winograd *w, const real *bias, tide_call *call,
                                   tide_pool *pool)
{
    if (tide_few_tiles_suit(w))
        return tide_convolve_few_tiles(is_finite, w, bias, pool);

    tide_tensor **kept = call->packed_weight;
    const int64_t channels = w->target.channels, pitch = tide_panel_pitch(channels);
    const bool keeps_kernels = kept && POINTS * w->depth * channels <= MOST_POINTS_KEPT;
    convolving job = {.w = w, .bias = bias, .is_finite = true};
    job.grid = tide_grid_for((tide_extents){1, w->tiles, POINTS * w->depth, channels}, PANEL, false);
    tide_contraction_begin(&job.sizes, channels, 1);
    tide_axis_add(&job.sizes.rows, w->tiles, 0, 0, 0);

    const int workers = job.grid.workers;
    const int64_t tiles_each = tide_ceil_div(w->tiles, job.grid.ways.rows);
    const bool has_many_tiles = tiles_each > MOST_TILES_IN_ONE_PASS;
    job.shares_kernels = has_many_tiles || keeps_kernels;
    job.block_tiles = job.shares_kernels ? even_size(tiles_each, BLOCK_TILES, TILE_ROWS) : tiles_each;
    /* This decides the rounding, so it must not depend on what is kept. */
    job.block_depth = even_size(w->depth, has_many_tiles ? LONGEST : UNSHARED_DEPTH, 16);
    job.splits_panels = job.block_tiles == tiles_each;
    job.tasks_each = job.splits_panels ? tide_ceil_div(tide_ceil_div(channels, PANEL), job.grid.ways.columns)
                                       : tide_ceil_div(tiles_each, job.block_tiles);
    if (!job.splits_panels && job.grid.ways.columns == 1 && tide_cpu_can_repeat_epilogue(call))
        job.epilogue = call->epilogue;
    int64_t spread_tiles[TIDE_MAX_THREADS];
    job.spread_tiles = memset(spread_tiles, -1, (size_t)workers * sizeof *spread_tiles);
    TIDE_TRY(allocate_points(&job.patches, pool, workers, job.block_tiles, w->depth));
    TIDE_TRY(allocate_points(&job.products, pool, workers, job.block_tiles, pitch));
    if (job.shares_kernels) {
        const int64_t panels = tide_ceil_div(channels, PANEL);
        bool is_filled;
        job.kernels = tide_points_for(w->depth, pitch);
        job.kernels.data = tide_cpu_packing_space(&is_filled, kept, pool, panels * POINTS,
                                                  (size_t)job.kernels.step * sizeof(real));
        if (!job.kernels.data)
            return TIDE_OUT_OF_MEMORY;
        tide_balanced_for(is_filled ? 0 : panels * w->depth, TIDE_GRAIN / POINTS / PANEL,
                          spread_shared_kernels, &job);
    } else {
        TIDE_TRY(allocate_points(&job.kernels, pool, workers, job.block_depth, pitch));
    }
    tide_balance_workers(workers, workers * job.tasks_each, 1, convolve_tasks, &job);
    if (job.epilogue && job.is_finite)
        tide_cpu_take_epilogue(call, call->results.tensors[0]);
    *is_finite = job.is_finite;
    return TIDE_OK;
}

/* The weight's gradient --------------------------------------------------------------------- */

/* In tiles, depth and channels. Each block spreads its own patches and tiles, which is then a tenth of its
 * work. */
enum { BLOCK_SIDE = 128 };

/* A task sums one part of the tiles into one block of the weight. Parts after the first go to `partials`. */
typedef struct deriving {
    const tide_winograd *w;
    int64_t block_tiles, block_depth, block_panels;
    int64_t depth_blocks, channel_blocks, parts;
    tide_points patches, tiles, sums;
    real *partials;
    int64_t weight_size;
    atomic_bool is_finite;
} deriving;

static void derive_block(deriving *job, const tide_winograd *w, tide_range all_tiles, tide_range depth,
                         tide_range all_channels, int worker)
{
    const tide_points patches = copy_of(job->patches, worker), outputs = copy_of(job->tiles, worker);
    const tide_points sums = copy_of(job->sums, worker * job->block_panels);
    for (int64_t done = 0; done < all_tiles.count; done += job->block_tiles) {
        const tide_range tiles = piece_of(all_tiles, done, job->block_tiles);
        tide_spread_patches(patches, w, tiles, depth);
        for (int64_t panel = 0; panel * PANEL < all_channels.count; panel++) {
            const tide_range channels = piece_of(all_channels, panel * PANEL, PANEL);
            tide_spread_tiles(outputs, w, tiles, channels);
            multiply_points((product){.out = copy_of(sums, panel),
                                      .left = patches,
                                      .right = outputs,
                                      .rows = depth.count,
                                      .depth = tiles.count,
                                      .columns = channels.count,
                                      .transposes_left = true,
                                      .accumulates = done > 0});
            bool is_complete = done + tiles.count == all_tiles.count;
            if (is_complete && !tide_collect_kernels(w, copy_of(sums, panel), depth, channels))
                job->is_finite = false;
        }
    }
}

static void derive_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    deriving *job = context;
    tide_winograd w = *job->w;
    const int64_t blocks = job->depth_blocks * job->channel_blocks, width = job->block_panels * PANEL;
    for (int64_t task = begin; task < end && job->is_finite; task++) {
        const int64_t part = task / blocks, block = task % blocks;
        const int64_t first = w.tiles * part / job->parts, next = w.tiles * (part + 1) / job->parts;
        w.weight = part == 0 ? job->w->weight : job->partials + (part - 1) * job->weight_size;
        derive_block(job, &w, (tide_range){first, next - first},
                     piece_of((tide_range){0, w.depth}, block % job->depth_blocks * job->block_depth,
                              job->block_depth),
                     piece_of((tide_range){0, w.target.channels}, block / job->depth_blocks * width, width),
                     worker);
    }
}

static void add_partials(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const deriving *job = context;
    for (int64_t part = 1; part < job->parts; part++)
        for (int64_t i = begin; i < end; i++)
            job->w->weight[i] += job->partials[(part - 1) * job->weight_size + i];
}

/* The fewest parts that give each worker the same number of tasks, or several each. */
static int64_t parts_for(int64_t blocks, int workers)
{
    int64_t parts = 1;
    while (blocks * parts % workers != 0 && blocks * parts < 6 * (int64_t)workers)
        parts++;
    return parts;
}

tide_status tide_winograd_derive_weight(bool *is_finite, const tide_winograd *w, tide_pool *pool)
{
    const int64_t channels = w->target.channels, pitch = tide_panel_pitch(channels);
    const int workers =
        tide_grid_for((tide_extents){1, w->depth, POINTS * w->tiles, channels}, PANEL, true).workers;
    deriving job = {.w = w, .weight_size = TAPS * w->depth * channels, .is_finite = true};
    job.block_depth = even_size(w->depth, BLOCK_SIDE, 16);
    job.block_panels = even_size(tide_ceil_div(channels, PANEL), BLOCK_SIDE / PANEL, 1);
    job.depth_blocks = tide_ceil_div(w->depth, job.block_depth);
    job.channel_blocks = tide_ceil_div(channels, job.block_panels * PANEL);
    const int64_t blocks = job.depth_blocks * job.channel_blocks;
    job.parts = tide_min(parts_for(blocks, workers), w->tiles);
    job.block_tiles = even_size(tide_ceil_div(w->tiles, job.parts), BLOCK_SIDE, 1);

    TIDE_TRY(allocate_points(&job.patches, pool, workers, job.block_tiles, job.block_depth));
    TIDE_TRY(allocate_points(&job.tiles, pool, workers, job.block_tiles, pitch));
    TIDE_TRY(allocate_points(&job.sums, pool, workers * job.block_panels, job.block_depth, pitch));
    job.partials = tide_pool_scratch(pool, job.parts - 1, (size_t)job.weight_size * sizeof(real));
    if (job.parts > 1 && !job.partials)
        return TIDE_OUT_OF_MEMORY;
    tide_balance_workers(workers, blocks * job.parts, 1, derive_blocks, &job);
    if (job.parts > 1)
        tide_balanced_for(job.weight_size, TIDE_GRAIN, add_partials, &job);
    *is_finite = job.is_finite;
    return TIDE_OK;
}
