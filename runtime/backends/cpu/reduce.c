/* Runs a reduction's loops.
 *
 * The input is read in the order of its memory: rows along a reduced dim are folded into one total,
 * and rows along a kept dim are accumulated into a tile of totals. A long reduction to few results
 * is cut into parts for the threads. The cuts depend on the shape alone, and so does the result. */
#include "backends/cpu/fused.h"
#include "core/walk.h"
#include "ops/reduction.h"

enum {
    MAX_PARTS = 64,
    TOTAL_SIZE = 8,
    FOLDED_TOGETHER = 4096, /* elements to a group, so that short rows share the cost of finding them */
    NARROW = 64,            /* rows of at most so many totals are accumulated several at a time */
};

typedef struct plan {
    const struct tide_reduction_loops *loops;
    tide_reduction_loop *join;
    const tide_cpu_chain *chain;   /* computes the input, if that is not in memory */
    tide_dtype input_dtype, dtype; /* as stored, and as the loops take it */
    tide_walk kept;                /* the input, and the first part's totals */
    tide_walk reduced;             /* the input, from its first element */
    bool folds;
    tide_dtype total_dtype;
    tide_value identity;
    int64_t parts, part_length, group_count;
    int64_t width; /* results to a group: neighbours along the innermost kept dim */
} plan;

typedef struct group {
    const plan *plan;
    int64_t shift, width; /* from the input's first element to the group's, in bytes */
    tide_tile totals, items, links[TIDE_MAX_CHAIN];
} group;

static const void *load(group *g, const char *source, int64_t step, int64_t count)
{
    const plan *p = g->plan;
    if (p->chain) {
        step = (int64_t)tide_dtype_size(p->input_dtype);
        source = tide_cpu_chain_tile(p->chain, g->links, (source - p->kept.data[0]) / step, count);
    }
    return tide_load_tile(&g->items, p->dtype, source, p->input_dtype, step, count);
}

static void fold_rows(void *context, char *const *data, const int64_t *steps, int64_t length)
{
    group *g = context;
    const plan *p = g->plan;
    for (int64_t k = 0; k < g->width; k++) {
        const char *row = data[0] + g->shift + k * p->kept.steps[0][0];
        for (int64_t done = 0; done < length; done += TIDE_TILE) {
            int64_t count = tide_min(TIDE_TILE, length - done);
            p->loops->fold(count, &g->totals.integers[k], load(g, row + done * steps[0], steps[0], count));
        }
    }
}

/* Narrow rows that follow each other in memory are taken as fewer, wider ones. Returns how many were. */
static int64_t accumulate_narrow_rows(group *g, const char *source, int64_t row_step, int64_t count)
{
    const plan *p = g->plan;
    int64_t step = p->kept.steps[0][0], together = 4 * NARROW / g->width, done = 0;
    if (g->width > NARROW || row_step != g->width * step || count < 4 * together)
        return 0;
    tide_tile totals;
    tide_convert_scalar(&totals, p->total_dtype, p->identity, together * g->width);
    for (; done + together <= count; done += together)
        p->loops->accumulate(together * g->width, &totals,
                             load(g, source + done * row_step, step, together * g->width));
    for (int64_t row = 0; row < together; row++)
        p->join(g->width, &g->totals, &totals.integers[row * g->width]);
    return done;
}

static void accumulate_rows(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    group *g = context;
    const plan *p = g->plan;
    const char *source = data[0] + g->shift;
    int64_t row = accumulate_narrow_rows(g, source, steps[0], count);
    if (!p->chain && p->dtype == p->input_dtype && p->kept.steps[0][0] == (int64_t)tide_dtype_size(p->dtype))
        for (; row + TIDE_BAND_ROWS <= count; row += TIDE_BAND_ROWS)
            p->loops->accumulate_band(g->width, &g->totals, source + row * steps[0], steps[0]);
    for (; row < count; row++)
        p->loops->accumulate(g->width, &g->totals,
                             load(g, source + row * steps[0], p->kept.steps[0][0], g->width));
}

static void run_groups(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const plan *p = context;
    int64_t row_length = p->kept.sizes[0], groups_per_row = tide_ceil_div(row_length, p->width);
    group g;
    g.plan = p;
    for (int64_t task = begin; task < end; task++) {
        int64_t part = task / p->group_count, number = task % p->group_count;
        int64_t column = number % groups_per_row * p->width;
        char *data[2];
        tide_walk_locate(data, &p->kept, number / groups_per_row * row_length + column);
        g.shift = data[0] - p->kept.data[0];
        g.width = tide_min(p->width, row_length - column);

        int64_t first = part * p->part_length;
        tide_convert_scalar(&g.totals, p->total_dtype, p->identity, g.width);
        tide_walk_range(&p->reduced, first, tide_min(first + p->part_length, p->reduced.numel),
                        p->folds ? fold_rows : accumulate_rows, &g);
        tide_convert(data[1] + part * p->kept.numel * TOTAL_SIZE, p->total_dtype, p->kept.steps[0][1],
                     &g.totals, p->total_dtype, TOTAL_SIZE, g.width);
    }
}

/* A walk over `x` along the dims in the set `dims`. */
static void walk_dims(tide_walk *walk, tide_shape *shape, const tide_tensor *x, unsigned dims)
{
    *shape = x->shape;
    for (int dim = 0; dim < shape->rank; dim++)
        shape->dims[dim] = dims >> dim & 1 ? shape->dims[dim] : 1;
    tide_walk_begin(walk, shape);
    tide_walk_add_tensor(walk, x);
}

static void divide_work(plan *p)
{
    uint64_t kept_step = (uint64_t)p->kept.steps[0][0] - 1; /* so that 0 counts as the largest */
    p->folds = (uint64_t)p->reduced.steps[0][0] - 1 <= kept_step;
    /* Rows too short for a fold's lanes are totalled in the same order either way. A chain has no strides. */
    if (p->reduced.numel < TIDE_FOLD_LANES && p->kept.sizes[0] > p->reduced.numel && !p->chain)
        p->folds = false;
    p->width = p->folds ? tide_max(FOLDED_TOGETHER / tide_max(p->reduced.numel, 1), 1) : TIDE_TILE;
    p->width = tide_min(tide_min(p->width, TIDE_TILE), p->kept.sizes[0]);
    p->group_count = p->kept.numel / p->kept.sizes[0] * tide_ceil_div(p->kept.sizes[0], p->width);
    int64_t wanted = tide_min(MAX_PARTS / p->group_count, p->reduced.numel * p->width / TIDE_GRAIN);
    p->parts = tide_max(wanted, 1);
    p->part_length = tide_ceil_div(p->reduced.numel, p->parts);
}

tide_status tide_cpu_reduce_chain(tide_call *call, tide_pool *pool, const tide_cpu_chain *chain)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_tensor *result = call->results.tensors[0];
    const tide_reduction *reduction = call->op->reduction;
    const struct tide_reduction_loops *loops = reduction->loops[tide_get_isa()];
    bool is_real = tide_dtype_is_floating(result->dtype);
    plan p = {
        .loops = &loops[tide_loop_type(result->dtype)],
        .join = is_real ? reduction->join_reals : reduction->join_integers,
        .chain = chain,
        .input_dtype = x->dtype,
        .dtype = tide_dtype_for_math(result->dtype),
        .total_dtype = is_real ? TIDE_FLOAT64 : TIDE_INT64,
        .identity = is_real ? TIDE_VALUE(reduction->real_identity) : TIDE_VALUE(reduction->integer_identity),
    };

    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS];
    unsigned reduced = tide_reduced_dims(call->args[1], x->shape.rank);
    walk_dims(&p.reduced, &shape, x, reduced);
    walk_dims(&p.kept, &shape, x, ~reduced);
    tide_strides_for(strides, &shape, TIDE_ROW_MAJOR);
    tide_walk_add(&p.kept, NULL, strides, TOTAL_SIZE);
    tide_walk_optimise(&p.reduced);
    tide_walk_optimise(&p.kept);
    divide_work(&p);

    char *totals = p.kept.data[1] = tide_pool_scratch(pool, p.parts * result->numel, TOTAL_SIZE);
    if (!totals)
        return TIDE_OUT_OF_MEMORY;
    tide_parallel_for(p.parts * p.group_count, tide_ceil_div(TIDE_GRAIN, p.part_length * p.width + 1),
                      run_groups, &p);
    for (int64_t part = 1; part < p.parts; part++)
        p.join(result->numel, totals, totals + part * result->numel * TOTAL_SIZE);
    tide_convert(tide_tensor_data(result), result->dtype, (int64_t)tide_dtype_size(result->dtype), totals,
                 p.total_dtype, TOTAL_SIZE, result->numel);
    return TIDE_OK;
}

tide_status tide_cpu_reduce(tide_call *call, tide_pool *pool)
{
    return tide_cpu_reduce_chain(call, pool, NULL);
}
