/* Batch normalisation, in one launch if a block can take all of its channels' elements or no sums are needed,
 * and otherwise in one for each pass. */
#include "backends/cuda/kernels/batch_norm.cuh"

#include "backends/cuda/fused.h"
#include "backends/cuda/packs.h"

enum {
    LEAST_ITEMS_PER_THREAD = 8,
    MOST_PARTS_TO_REJOIN = 4, /* every block of the second pass adds up this many for itself */
};

typedef struct job {
    tide_cuda_batch batch;
    tide_cuda_grid grid;
    tide_dtype dtype;
    int width;
    bool is_interleaved, has_grad;
} job;

/* As many blocks as the device runs at once, so that none is left to run alone at the end. */
static void share_out(job *j, const tide_tensor *x, tide_memory_format format)
{
    tide_cuda_batch *b = &j->batch;
    int64_t channels = b->channels = x->shape.dims[1], count = x->numel / channels;
    int64_t inner = format == TIDE_ROW_MAJOR && count ? count / x->shape.dims[0] : 1;
    j->dtype = x->dtype;
    j->is_interleaved = inner == 1;
    j->width = TIDE_CUDA_PACK_WIDTH(x->dtype, j->is_interleaved ? channels : inner, b->x, b->grad, b->out);
    b->count = (double)tide_max(count, 1);
    b->items = j->is_interleaved ? count : count / j->width;
    b->inner_packs = tide_cuda_divisor_of(inner / j->width);

    int64_t across = j->is_interleaved ? channels / j->width : 1;
    b->lanes = tide_cuda_power_covering(across, (int)tide_min(WARP, TIDE_CUDA_BATCH_TILE / j->width));
    int64_t tiles = j->is_interleaved ? tide_ceil_div(across, b->lanes) : channels;
    int64_t parts = tide_min(tide_cuda_here->multiprocessors * TIDE_CUDA_BATCH_BLOCKS / tiles,
                             b->items / (TIDE_CUDA_BATCH_THREADS / b->lanes) / LEAST_ITEMS_PER_THREAD);
    j->grid = (tide_cuda_grid){tiles, tide_max(parts, 1), .threads = TIDE_CUDA_BATCH_THREADS};
}

static tide_status launch(const job *j)
{
    return TIDE_CUDA_LAUNCH(j->grid, &j->batch, "batch_norm", "batch_norm<%t, %d, %d, %d>", j->dtype,
                            j->width, j->is_interleaved, j->has_grad);
}

static tide_status measure_in_parts(job *j, tide_pool *pool)
{
    tide_cuda_batch *b = &j->batch;
    b->parts = (int)j->grid.blocks_y;
    b->partials = tide_cuda_scratch(pool, b->channels * (b->parts + 1), sizeof *b->partials);
    if (!b->partials)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(launch(j));
    b->measures = false;
    if (b->parts <= MOST_PARTS_TO_REJOIN)
        return TIDE_OK;

    tide_cuda_partials all = {b->partials + b->channels * b->parts, b->partials, b->channels, b->parts};
    b->partials = all.joined;
    b->parts = 1;
    tide_cuda_grid grid = {tide_ceil_div(b->channels * WARP, TIDE_CUDA_BATCH_THREADS),
                           .threads = TIDE_CUDA_BATCH_THREADS};
    return TIDE_CUDA_LAUNCH(grid, &all, "batch_norm", "join_partials<%d>", TIDE_CUDA_BATCH_THREADS);
}

static tide_status run(job *j, tide_tensor *x, tide_tensor *grad, tide_tensor *result, tide_pool *pool)
{
    tide_tensor *out = result;
    tide_memory_format format = tide_tensor_nearest_format(x);
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, format));
    TIDE_TRY(tide_cuda_require(&grad, pool, x->dtype, format));
    TIDE_TRY(tide_cuda_stage(&out, pool, x->dtype, format));
    j->batch.x = tide_cuda_data(x);
    j->batch.grad = tide_cuda_data(grad);
    j->batch.out = tide_cuda_data(out);
    j->has_grad = grad != NULL;
    share_out(j, x, format);

    if (j->batch.measures && j->grid.blocks_y > 1)
        TIDE_TRY(measure_in_parts(j, pool));
    if (!result)
        j->grid.blocks_y = 1;
    TIDE_TRY(launch(j));
    return result ? tide_cuda_copy(result, out) : TIDE_OK;
}

/* Kernels -------------------------------------------------------------------------------------- */

/* The last dim of `values`, which may be NULL. */
static tide_cuda_by_channel by_channel(const tide_tensor *values)
{
    if (!values)
        return (tide_cuda_by_channel){0};
    return (tide_cuda_by_channel){tide_tensor_data(values), values->strides[values->shape.rank - 1],
                                  values->dtype != tide_dtype_for_math(values->dtype)};
}

/* These ops start with the input, mean, variance and weight, and have eps in the same place. */
static job begin(const tide_value *args)
{
    return (job){.batch = {.mean = by_channel(args[1].tensor),
                           .variance = by_channel(args[2].tensor),
                           .weight = by_channel(args[3].tensor),
                           .eps = args[5].real}};
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    tide_tensor **results = call->results.tensors;
    job j = begin(call->args);
    j.batch.bias = by_channel(call->args[4].tensor);
    j.batch.measures = tide_is_none(call->args[1]);
    j.batch.rectifies = tide_cuda_offers_relu(call);
    call->epilogue = NULL;
    j.batch.results[0] = tide_tensor_data(results[1]);
    j.batch.results[1] = tide_tensor_data(results[2]);
    return run(&j, call->args[0].tensor, NULL, results[0], pool);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    tide_tensor **results = call->results.tensors;
    job j = begin(call->args);
    j.batch.measures = true;
    j.batch.from_batch = call->args[6].integer;
    j.batch.results[0] = tide_tensor_data(results[0]);
    j.batch.results[1] = tide_tensor_data(results[1]);
    return run(&j, call->args[0].tensor, call->args[4].tensor, results[2], pool);
}

static tide_status input_gradient(tide_call *call, tide_pool *pool)
{
    job j = begin(call->args);
    j.batch.from_batch = true;
    tide_tensor means = *call->args[6].tensor;
    for (int row = 0; row < 2; row++, means.offset += means.strides[0])
        j.batch.shares[row] = by_channel(&means);
    return run(&j, call->args[0].tensor, call->args[4].tensor, call->results.tensors[0], pool);
}

static tide_status moments(tide_call *call, tide_pool *pool)
{
    job j = {.batch = {.mean = by_channel(call->args[1].tensor), .measures = true, .gives_moments = true}};
    tide_tensor sums = *call->results.tensors[0];
    for (int row = 0; row < 2; row++, sums.offset += sums.strides[0])
        j.batch.results[row] = tide_tensor_data(&sums);
    return run(&j, call->args[0].tensor, NULL, NULL, pool);
}

TIDE_CUDA_KERNEL(batch_moments, moments);
TIDE_CUDA_KERNEL(batch_norm_input_gradient, input_gradient);
TIDE_CUDA_KERNEL(batch_norm_forward, forward);
TIDE_CUDA_KERNEL(batch_norm_backward, backward);
