/* Where a channel lies in long runs, as in a row-major image, vectors go along the runs. Otherwise
 * memory is read as rows of `period` columns, each of which belongs to one channel, and vectors go
 * across channels. Sums are kept in `real` for a few hundred terms, and from there on in double. */
#include "backends/cpu/kernels/channels.h"
#include "core/balance.h"

enum {
    SHORTEST_RUN = 32,
    PIECE = 4096, /* elements of one channel */
    CHAINS = 4,   /* independent sums, to hide the latency of an addition */
    TILE_ROWS = 128,
    TILE_COLUMNS = 512,
    LEAST_STREAMED_BYTES = 16 << 20,
};

/* Along runs -------------------------------------------------------------------------------- */

typedef struct run {
    int64_t start, length;
} run;

static int64_t count_pieces(const tide_channels *all)
{
    return tide_ceil_div(all->outer * all->inner, PIECE);
}

/* The run that starts at a channel's element `index`, cut off at its element `end`. */
TIDE_INLINE run run_at(const tide_channel_group *group, int64_t index, int64_t end)
{
    const tide_channels *all = group->all;
    int64_t sample = index / all->inner, within = index % all->inner;
    return (run){(sample * all->count + group->first) * all->inner + within,
                 tide_min(all->inner - within, end - index)};
}

TIDE_INLINE void add_vector(vec *sum, vec *moment, const tide_channels *all, int64_t at, real centre,
                            bool has_grad)
{
    vec d = vec_load(all->x + at) - centre, term = has_grad ? vec_load(all->grad + at) : d;
    *sum += term;
    *moment += term * d;
}

TIDE_INLINE void sum_piece(const tide_channel_group *group, int64_t piece, bool has_grad)
{
    const tide_channels *all = group->all;
    real centre = all->items[group->first].centre;
    vec sums[CHAINS] = {0}, moments[CHAINS] = {0};
    double sum = 0, moment = 0;
    int64_t end = tide_min((piece + 1) * PIECE, all->outer * all->inner);
    for (int64_t index = piece * PIECE; index < end;) {
        run r = run_at(group, index, end);
        int64_t at = r.start, stop = r.start + r.length;
        for (; at + CHAINS * LANES <= stop; at += CHAINS * LANES)
            for (int k = 0; k < CHAINS; k++)
                add_vector(&sums[k], &moments[k], all, at + k * LANES, centre, has_grad);
        for (; at + LANES <= stop; at += LANES)
            add_vector(&sums[0], &moments[0], all, at, centre, has_grad);
        for (; at < stop; at++) {
            real d = all->x[at] - centre, term = has_grad ? all->grad[at] : d;
            sum += (double)term;
            moment += (double)(term * d);
        }
        index += r.length;
    }
    for (int k = 1; k < CHAINS; k++) {
        sums[0] += sums[k];
        moments[0] += moments[k];
    }
    for (int lane = 0; lane < LANES; lane++) {
        sum += (double)sums[0][lane];
        moment += (double)moments[0][lane];
    }
    real *partial = all->partial_sums + 2 * (group->first * count_pieces(all) + piece);
    partial[0] = (real)sum;
    partial[1] = (real)moment;
}

static void sum_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_channel_group *group = context;
    for (int64_t piece = begin; piece < end; piece++) {
        if (group->all->grad)
            sum_piece(group, piece, true);
        else
            sum_piece(group, piece, false);
    }
}

static void sum_along_runs(tide_channel_group *group)
{
    int64_t pieces = count_pieces(group->all);
    tide_balanced_for(pieces, TIDE_GRAIN / PIECE, sum_pieces, group);
    tide_channel *channel = &group->all->items[group->first];
    const real *partial = group->all->partial_sums + 2 * group->first * pieces;
    for (int64_t piece = 0; piece < pieces; piece++) {
        channel->sum += (double)partial[2 * piece];
        channel->moment += (double)partial[2 * piece + 1];
    }
}

/* The coefficients for element i are at i * step. */
typedef struct coefficients {
    const real *centre, *slope, *gain, *offset;
    int step;
} coefficients;

TIDE_INLINE vec coefficient_at(const real *values, coefficients c, int64_t i, int64_t lanes)
{
    return c.step ? vec_load_first(values + i, lanes) : vec_splat(*values);
}

TIDE_INLINE vec combine_vector(const real *x, const real *grad, coefficients c, int64_t i, int64_t lanes)
{
    vec rest = coefficient_at(c.offset, c, i, lanes);
    if (grad)
        rest += vec_load_first(grad + i, lanes) * coefficient_at(c.gain, c, i, lanes);
    const vec d = vec_load_first(x + i, lanes) - coefficient_at(c.centre, c, i, lanes);
    return d * coefficient_at(c.slope, c, i, lanes) + rest;
}

/* Writing past the caches spares reading the old contents, but the next kernel must then go to memory. */
static bool streams_result(const tide_channels *all)
{
    return !all->epilogue &&
           all->outer * all->count * all->inner >= LEAST_STREAMED_BYTES / (int64_t)sizeof(real);
}

TIDE_INLINE void combine_run(const tide_channels *all, run r, coefficients c)
{
    const real *x = all->x + r.start, *grad = all->grad ? all->grad + r.start : NULL;
    real *out = all->out + r.start;
    const bool has_whole_lines = ((uintptr_t)out | (uintptr_t)r.length * sizeof(real)) % 64 == 0;
    int64_t i = 0;
    if (has_whole_lines && streams_result(all))
        for (; i < r.length; i += LANES)
            vec_stream(out + i, combine_vector(x, grad, c, i, LANES));
    for (; i + LANES <= r.length; i += LANES)
        vec_store(out + i, combine_vector(x, grad, c, i, LANES));
    if (i < r.length)
        vec_store_first(out + i, combine_vector(x, grad, c, i, r.length - i), r.length - i);
    tide_cpu_finish(all->epilogue, r.start, r.length);
}

static void combine_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_channel_group *group = context;
    const tide_channel channel = group->all->items[group->first];
    int64_t stop = tide_min(end * PIECE, group->all->outer * group->all->inner);
    for (int64_t index = begin * PIECE; index < stop;) {
        run r = run_at(group, index, stop);
        combine_run(group->all, r,
                    (coefficients){&channel.centre, &channel.slope, &channel.gain, &channel.offset, 0});
        index += r.length;
    }
    end_streaming();
}

/* Across channels --------------------------------------------------------------------------- */

typedef struct tile {
    int64_t first_row, column, width;
} tile;

static int64_t count_elements(const tide_channels *all)
{
    return all->outer * all->count * all->inner;
}

static int64_t count_tile_rows(const tide_channels *all)
{
    return tide_ceil_div(count_elements(all), all->period * TILE_ROWS);
}

static tile tile_at(const tide_channels *all, int64_t index)
{
    int64_t across = tide_ceil_div(all->period, TILE_COLUMNS), column = index % across * TILE_COLUMNS;
    return (tile){index / across * TILE_ROWS, column, tide_min(TILE_COLUMNS, all->period - column)};
}

/* The last row of all may be short. Past it, the length is not positive. */
TIDE_INLINE run tile_row(const tide_channels *all, tile t, int row)
{
    int64_t start = (t.first_row + row) * all->period + t.column;
    return (run){start, row < TILE_ROWS ? tide_min(t.width, count_elements(all) - start) : 0};
}

TIDE_INLINE void sum_tile(const tide_channels *all, tile t, bool has_grad)
{
    const real *centre = all->columns + t.column;
    real *restrict sums = all->partial_sums + 2 * (t.first_row / TILE_ROWS) * all->period + t.column;
    real *restrict moments = sums + all->period;
    for (int64_t i = 0; i < t.width; i++)
        sums[i] = moments[i] = 0;
    run r;
    for (int row = 0; (r = tile_row(all, t, row)).length > 0; row++) {
        const real *x = all->x + r.start, *grad = has_grad ? all->grad + r.start : NULL;
#pragma omp simd
        for (int64_t i = 0; i < r.length; i++) {
            real d = x[i] - centre[i], term = has_grad ? grad[i] : d;
            sums[i] += term;
            moments[i] += term * d;
        }
    }
}

static void sum_tiles(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_channels all = *(const tide_channels *)context;
    for (int64_t index = begin; index < end; index++) {
        if (all.grad)
            sum_tile(&all, tile_at(&all, index), true);
        else
            sum_tile(&all, tile_at(&all, index), false);
    }
}

static void combine_tiles(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_channels all = *(const tide_channels *)context;
    for (int64_t index = begin; index < end; index++) {
        tile t = tile_at(&all, index);
        const real *first = all.columns + t.column;
        coefficients c = {first, first + all.period, first + 2 * all.period, first + 3 * all.period, 1};
        run r;
        for (int row = 0; (r = tile_row(&all, t, row)).length > 0; row++)
            combine_run(&all, r, c);
    }
    end_streaming();
}

/* Gives every column its channel's coefficients, and runs `task` on all tiles. */
static void pass_over_tiles(const tide_channels *all, tide_task *task)
{
    int64_t period = all->period;
    for (real *column = all->columns; column < all->columns + period;) {
        for (const tide_channel *channel = all->items; channel < all->items + all->count; channel++) {
            for (int64_t i = 0; i < all->inner; i++, column++) {
                column[0] = channel->centre;
                column[period] = channel->slope;
                column[2 * period] = channel->gain;
                column[3 * period] = channel->offset;
            }
        }
    }
    int64_t tiles = count_tile_rows(all) * tide_ceil_div(period, TILE_COLUMNS);
    tide_balanced_for(tiles, tide_ceil_div(TIDE_GRAIN, count_elements(all) / tiles), task, (void *)all);
}

static void sum_across_channels(const tide_channels *all)
{
    pass_over_tiles(all, sum_tiles);
    int64_t period = all->period, tile_rows = count_tile_rows(all);
    memset(all->column_sums, 0, 2 * (size_t)period * sizeof(double));
    for (int64_t row = 0; row < tile_rows; row++)
        for (int64_t i = 0; i < 2 * period; i++)
            all->column_sums[i] += (double)all->partial_sums[2 * row * period + i];

    for (const double *column = all->column_sums; column < all->column_sums + period;) {
        for (tide_channel *channel = all->items; channel < all->items + all->count; channel++) {
            for (int64_t i = 0; i < all->inner; i++, column++) {
                channel->sum += column[0];
                channel->moment += column[period];
            }
        }
    }
}

/* Either way -------------------------------------------------------------------------------- */

/* Narrow rows are joined until they are worth a loop and, if that is cheap, fill whole vectors. */
static int64_t choose_period(int64_t row)
{
    while (row < 8 * LANES || (row % LANES != 0 && row <= TILE_COLUMNS / 2))
        row *= 2;
    return row;
}

tide_status tide_channels_open(tide_channels *channels, tide_pool *pool, tide_memory_format format,
                               const tide_tensor *x, const tide_tensor *grad, tide_tensor *out)
{
    int64_t count = x->shape.dims[1], positions = tide_shape_product(&x->shape, 2, x->shape.rank);
    tide_channels all = {
        .x = tide_tensor_data(x),
        .grad = grad ? tide_tensor_data(grad) : NULL,
        .out = out ? tide_tensor_data(out) : NULL,
        .outer = x->shape.dims[0] * (format == TIDE_CHANNELS_LAST ? positions : 1),
        .count = count,
        .inner = format == TIDE_CHANNELS_LAST ? 1 : positions,
        .items = tide_pool_scratch(pool, count, sizeof(tide_channel)),
    };
    if (all.inner < SHORTEST_RUN && x->numel > 0)
        all.period = choose_period(count * all.inner);
    int64_t partial_count = all.period ? count_tile_rows(&all) * all.period : count * count_pieces(&all);
    all.partial_sums = tide_pool_scratch(pool, 2 * partial_count, sizeof(real));
    all.columns = tide_pool_scratch(pool, 4 * all.period, sizeof(real));
    all.column_sums = tide_pool_scratch(pool, 2 * all.period, sizeof(double));
    if (!all.items || !all.partial_sums || !all.columns || !all.column_sums)
        return TIDE_OUT_OF_MEMORY;
    memset(all.items, 0, (size_t)count * sizeof(tide_channel));
    *channels = all;
    return TIDE_OK;
}

typedef struct visit {
    const tide_channels *all;
    void (*finish)(tide_channel_group group, const void *context);
    const void *context;
} visit;

static void visit_channels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const visit *v = context;
    for (int64_t channel = begin; channel < end; channel++)
        v->finish((tide_channel_group){v->all, channel, channel + 1}, v->context);
}

void tide_channels_each_group(const tide_channels *channels,
                              void (*finish)(tide_channel_group group, const void *context),
                              const void *context)
{
    if (channels->period) {
        finish((tide_channel_group){channels, 0, channels->count}, context);
        return;
    }
    /* Threads take whole channels, unless sharing each one would finish a quarter sooner. */
    int64_t count = channels->count, size = tide_max(channels->outer * channels->inner, 1);
    int apart = tide_workers_for(count, tide_ceil_div(TIDE_GRAIN, size));
    int sharing = tide_workers_for(size, TIDE_GRAIN);
    bool shares = 4 * count <= 3 * tide_ceil_div(count, apart) * sharing;
    tide_balance_workers(shares ? 1 : apart, count, tide_ceil_div(TIDE_GRAIN, size), visit_channels,
                         &(visit){channels, finish, context});
}

void tide_channels_sum(tide_channel_group group)
{
    for (int64_t c = group.first; c < group.end; c++)
        group.all->items[c].sum = group.all->items[c].moment = 0;
    if (group.all->period)
        sum_across_channels(group.all);
    else
        sum_along_runs(&group);
}

void tide_channels_combine(tide_channel_group group)
{
    if (group.all->period)
        pass_over_tiles(group.all, combine_tiles);
    else
        tide_balanced_for(count_pieces(group.all), TIDE_GRAIN / PIECE, combine_pieces, &group);
}
