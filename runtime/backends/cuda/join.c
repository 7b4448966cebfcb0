/* Joining tensors along a dim. */
#include "backends/cuda/kernels/join.cuh"
#include "backends/cuda/cuda.h"

/* A piece with more takes longer to copy than to launch. */
enum { LARGEST_PIECE_BYTES = 4 << 20 };

typedef struct batch {
    int count;
    int64_t most_bytes;
    int64_t offsets; /* the bits of every address and distance, which tell the widest aligned access */
    tide_cuda_pieces pieces;
} batch;

/* False if the copy needs a launch of its own. */
static bool add_piece(batch *b, const tide_tensor *target, const tide_tensor *source)
{
    int64_t size = (int64_t)tide_dtype_size(target->dtype), bytes = target->numel * size;
    if (source->dtype != target->dtype || bytes > LARGEST_PIECE_BYTES)
        return false;
    tide_walk walk;
    tide_walk_begin(&walk, &target->shape);
    tide_walk_add_tensor(&walk, target);
    tide_walk_add_tensor(&walk, source);
    tide_walk_optimise(&walk);
    int rows = walk.steps[0][0] == size && walk.steps[0][1] == size;
    if (walk.rank > rows + 1)
        return false;
    const int64_t *strides = walk.rank > rows ? walk.steps[rows] : (const int64_t[2]){0};
    int64_t row_bytes = rows ? walk.sizes[0] * size : size;
    b->pieces.items[b->count++] = (tide_cuda_piece){
        walk.data[0], walk.data[1], strides[0], strides[1], bytes, tide_cuda_divisor_of(row_bytes)};
    b->most_bytes = tide_max(b->most_bytes, bytes);
    b->offsets |= (intptr_t)walk.data[0] | (intptr_t)walk.data[1] | strides[0] | strides[1] | row_bytes;
    return true;
}

static tide_status flush(batch *b)
{
    int64_t offsets = b->offsets | TIDE_CUDA_WIDEST_UNIT, unit = offsets & -offsets;
    tide_cuda_grid grid = tide_cuda_spread(b->most_bytes / unit);
    grid.blocks = tide_min(grid.blocks, tide_ceil_div(tide_cuda_blocks(INT64_MAX), tide_max(b->count, 1)));
    grid.blocks_y = b->count;
    b->most_bytes = b->offsets = b->count = 0;
    return TIDE_CUDA_LAUNCH(grid, &b->pieces, "join", "copy_pieces<%d>", unit);
}

static tide_status join(tide_call *call, tide_pool *pool)
{
    (void)pool;
    tide_tensors pieces = call->args[0].tensors;
    int64_t dim = call->args[1].integer;
    tide_tensor window = *call->results.tensors[0];
    batch b = {0};
    for (size_t i = 0; i < pieces.count; i++) {
        window.shape.dims[dim] = pieces.items[i]->shape.dims[dim];
        window.numel = pieces.items[i]->numel;
        if (window.numel > 0 && !add_piece(&b, &window, pieces.items[i]))
            TIDE_TRY(tide_cuda_copy(&window, pieces.items[i]));
        if (b.count == TIDE_CUDA_MOST_PIECES)
            TIDE_TRY(flush(&b));
        window.offset += window.shape.dims[dim] * window.strides[dim];
    }
    return flush(&b);
}

TIDE_CUDA_KERNEL(join, join);
