/* Finding extremes and non-zero elements, and running totals. */
#include "backends/cuda/kernels/lines.cuh"

#include <math.h>

#include "backends/cuda/cuda.h"
#include "ops/scans.h"

enum {
    WARP_BITS = 5,
    BUSY_THREADS = 2048, /* on a multiprocessor */
    SHORTEST_SHARE = 16,
    SUMMARY_BYTES = 16,
};

/* In the second launch one team reads all of a line's summaries, so a line has no more parts than a part has
 * elements. */
static tide_cuda_teams plan_teams(int64_t lines, int64_t length, bool has_adjacent_elements)
{
    int64_t threads = (int64_t)tide_cuda_here->multiprocessors * BUSY_THREADS;
    bool shares_lines = has_adjacent_elements || lines < 1 << WARP_BITS;
    int bits = 0;
    while (shares_lines && bits < WARP_BITS && TIDE_CUDA_SCAN_STRETCH << bits < length)
        bits++;
    int64_t parts = tide_min(threads / (lines << bits), (length >> bits) / SHORTEST_SHARE);
    parts = tide_max(1, tide_min(parts, (int64_t)sqrt((double)length)));
    int64_t part_length = tide_ceil_div(tide_ceil_div(length, parts), 1 << bits) << bits;
    return (tide_cuda_teams){tide_cuda_divisor_of(lines), length, tide_ceil_div(length, part_length),
                             part_length, .lane_bits = bits};
}

static tide_cuda_grid grid_for(const tide_cuda_teams *teams)
{
    return tide_cuda_spread(teams->lines.value * teams->parts << teams->lane_bits);
}

static tide_status begin_summaries(tide_cuda_teams *teams, tide_pool *pool)
{
    teams->summarises = true;
    teams->summaries = tide_cuda_scratch(pool, teams->lines.value * teams->parts, SUMMARY_BYTES);
    return teams->summaries ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status locate(tide_call *call, tide_pool *pool)
{
    const tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0];
    int64_t dim = call->args[1].integer, length = x->shape.dims[dim];
    tide_cuda_extremes e = {tide_tensor_data(result), tide_tensor_data(x), x->strides[dim],
                            call->args[2].integer,
                            .teams = plan_teams(result->numel, length, x->strides[dim] <= 1)};
    tide_walk walk;
    tide_walk_begin(&walk, &result->shape);
    tide_cuda_walk_add(&walk, x);
    tide_cuda_walk_add(&walk, result);
    tide_walk_optimise(&walk);
    tide_cuda_walk_from(&e.lines, &walk);

    static const char kernel[] = "find_extremes<%t, %s>";
    const char *word = tide_dtype_size(x->dtype) > 4 || length >= UINT32_MAX ? "uint64_t" : "uint32_t";
    if (e.teams.parts > 1) {
        TIDE_TRY(begin_summaries(&e.teams, pool));
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid_for(&e.teams), &e, "lines", kernel, x->dtype, word));
        e.teams.length = e.teams.part_length = e.teams.parts;
        e.teams.parts = 1;
        e.teams.summarises = false;
    }
    return TIDE_CUDA_LAUNCH(grid_for(&e.teams), &e, "lines", kernel, x->dtype, word);
}

static tide_status count_flagged(int64_t *out, tide_cuda_listing *l, tide_pool *pool)
{
    int64_t *counts = tide_pool_scratch(pool, l->teams.parts, sizeof *counts);
    if (!counts)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(begin_summaries(&l->teams, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid_for(&l->teams), l, "lines", "list_flagged"));
    TIDE_TRY(tide_cuda_read(counts, l->teams.summaries, (size_t)l->teams.parts * sizeof *counts));
    l->teams.summarises = false;
    for (int64_t part = 0; part < l->teams.parts; part++)
        *out += counts[part];
    return TIDE_OK;
}

static tide_status nonzero(tide_call *call, tide_pool *pool)
{
    tide_tensor *mask = call->args[0].tensor, *result;
    TIDE_TRY(tide_cuda_require(&mask, pool, TIDE_BOOL, TIDE_ROW_MAJOR));
    tide_cuda_listing l = {.flags = tide_tensor_data(mask), .rank = mask->shape.rank};
    for (int dim = 0; dim < l.rank; dim++)
        l.sizes[dim] = tide_cuda_divisor_of(mask->shape.dims[dim]);
    int64_t count = 0;
    if (mask->numel > 0) {
        l.teams = plan_teams(1, mask->numel, true);
        TIDE_TRY(count_flagged(&count, &l, pool));
    }
    TIDE_TRY(tide_cuda_temporary(&result, pool, TIDE_SHAPE(count, l.rank), NULL, TIDE_INT64));
    l.out = tide_tensor_data(result);
    if (result->numel > 0)
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid_for(&l.teams), &l, "lines", "list_flagged"));
    call->results.tensors[0] = tide_tensor_retain(result);
    return TIDE_OK;
}

static tide_status scan(tide_call *call, tide_pool *pool)
{
    static const char *const kinds[TIDE_SCAN_KINDS] = {"running_sum", "running_prod", "running_max",
                                                       "running_min", "running_logsumexp"};
    static const char kernel[] = "scan<%t, %s>";
    tide_tensor *x = call->args[0].tensor, *links = call->args[4].tensor;
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&links, pool, x->dtype, TIDE_ROW_MAJOR));
    int dim = (int)call->args[1].integer;
    int64_t length = tide_shape_length(&x->shape, dim),
            inner = tide_shape_product(&x->shape, dim + 1, x->shape.rank);
    tide_cuda_scan s = {tide_tensor_data(call->results.tensors[0]),
                        tide_tensor_data(x),
                        tide_cuda_data(links),
                        call->args[3].integer,
                        tide_cuda_divisor_of(inner),
                        plan_teams(x->numel / length, length, inner == 1)};
    const char *kind = links ? "linked_sum" : kinds[call->args[2].integer];
    if (s.teams.parts > 1) {
        TIDE_TRY(begin_summaries(&s.teams, pool));
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid_for(&s.teams), &s, "lines", kernel, x->dtype, kind));
        s.teams.summarises = false;
    }
    return TIDE_CUDA_LAUNCH(grid_for(&s.teams), &s, "lines", kernel, x->dtype, kind);
}

TIDE_CUDA_KERNEL(locate, locate);
TIDE_CUDA_KERNEL(nonzero, nonzero);
TIDE_CUDA_KERNEL(scan, scan);
