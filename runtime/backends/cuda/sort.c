#include "backends/cuda/sort.h"

_Static_assert((int)TIDE_CUDA_FIRST_POSITION == TIDE_INDEX_BASE, "kernels count as the host does");

enum { SMALLEST_TILE = 64, USUAL_TILE = 512, MERGE_THREADS = 256 };

/* What is left of `length` items when they are cut into runs, each of which keeps at most `wanted`. */
static tide_cuda_runs cut(int64_t length, int64_t run, int64_t wanted)
{
    int64_t kept = tide_min(run, wanted);
    return (tide_cuda_runs){.length = length / run * kept + tide_min(length % run, kept), .run = kept};
}

tide_cuda_grid tide_cuda_plan_sort(tide_cuda_sort *out, int64_t rows, int64_t length, int64_t wanted,
                                   bool has_wide_keys)
{
    int bits = 0;
    while (1 << bits < tide_min(length, TIDE_CUDA_LONGEST_RUN))
        bits++;
    int run = 1 << bits, tile = (int)tide_max(run, SMALLEST_TILE);
    int64_t runs = tide_ceil_div(length, run), slots = rows * runs * run;
    while (tile < tide_min(slots, USUAL_TILE))
        tile *= 2;
    *out = (tide_cuda_sort){
        .rows = rows,
        .length = length,
        .wanted = wanted,
        .is_wide = has_wide_keys || length >= UINT32_MAX,
        .run_bits = bits,
        .tile = tile,
        .tiles = tide_ceil_div(slots, tile),
        .runs_per_row = tide_cuda_divisor_of(runs),
        .sorted = cut(length, run, wanted),
    };
    return (tide_cuda_grid){tide_cuda_blocks(out->tiles),
                            .threads = (int)tide_min(tile / 2, TIDE_CUDA_SORT_THREADS)};
}

const char *tide_cuda_sort_word(const tide_cuda_sort *sort)
{
    return sort->is_wide ? "uint64_t" : "uint32_t";
}

tide_status tide_cuda_make_room_to_sort(tide_cuda_sort *sort, tide_pool *pool)
{
    size_t word = sort->is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    sort->sorted.items = tide_cuda_scratch(pool, sort->rows * sort->sorted.length, 2 * word);
    return sort->sorted.items ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

tide_status tide_cuda_merge_runs(tide_cuda_sort *sort, tide_pool *pool)
{
    tide_cuda_merge pass = {.from = sort->sorted};
    if (pass.from.run < pass.from.length)
        TIDE_TRY(tide_cuda_make_room_to_sort(sort, pool));
    for (void *target = sort->sorted.items; pass.from.run < pass.from.length; pass.from = pass.to) {
        pass.to = cut(pass.from.length, 2 * pass.from.run, sort->wanted);
        pass.to.items = target;
        pass.shares_per_pair = tide_cuda_divisor_of(tide_ceil_div(pass.to.run, TIDE_CUDA_MERGE_SHARE));
        pass.pairs_per_row = tide_cuda_divisor_of(tide_ceil_div(pass.from.length, 2 * pass.from.run));
        pass.shares = sort->rows * pass.pairs_per_row.value * pass.shares_per_pair.value;
        tide_cuda_grid grid = {tide_cuda_blocks(pass.shares), .threads = MERGE_THREADS};
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &pass, "sort", "merge_runs<%s>", tide_cuda_sort_word(sort)));
        target = pass.from.items;
    }
    sort->sorted = pass.from;
    return TIDE_OK;
}
