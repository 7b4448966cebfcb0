/* Pooling and its gradients. */
#include "backends/cuda/kernels/pooling.cuh"

#include "backends/cuda/packs.h"
#include "ops/windows.h"

_Static_assert((int)TIDE_CUDA_POOL_AXES == TIDE_WINDOW_AXES, "a kernel has the axes of any windows");

enum { MOST_THREADS = 256, LARGE_WINDOW = 32, THREADS_PER_MULTIPROCESSOR = 512 };

typedef struct job {
    bool is_gradient;
    tide_tensor *positions;         /* for maxima */
    const tide_value *divisor_args; /* for means: count_include_pad and divisor_override */
} job;

static tide_cuda_pooling describe(const tide_windows *windows, const job *j)
{
    tide_cuda_pooling p = {
        .first_axis = TIDE_WINDOW_AXES - windows->rank, .index_base = TIDE_INDEX_BASE, .source_plane = 1};
    for (int i = 0; i < TIDE_WINDOW_AXES; i++) {
        const tide_window_axis *axis = &windows->axes[i];
        p.axes[i] = (tide_cuda_pool_axis){tide_cuda_divisor_of(axis->inputs),
                                          tide_cuda_divisor_of(axis->outputs),
                                          tide_cuda_divisor_of(axis->stride),
                                          tide_cuda_divisor_of(axis->dilation),
                                          (int)axis->size,
                                          (int)axis->padding};
        p.source_plane *= j->is_gradient ? axis->outputs : axis->inputs;
    }
    if (j->divisor_args) {
        p.counts_padding = j->divisor_args[0].integer;
        p.divisor = tide_is_none(j->divisor_args[1]) ? 0 : j->divisor_args[1].integer;
    }
    return p;
}

/* Of a window that no edge cuts short, roughly. */
static int64_t window_volume(const tide_windows *windows)
{
    int64_t volume = 1;
    for (const tide_window_axis *axis = windows->axes; axis < windows->axes + TIDE_WINDOW_AXES; axis++)
        volume *=
            axis->size ? tide_min(axis->size, axis->inputs) : tide_ceil_div(axis->inputs, axis->outputs);
    return volume;
}

/* A large window gets a block, unless there are threads enough without that and they read side by side. */
static tide_status launch_forward(const tide_cuda_pooling *p, int64_t volume, tide_dtype dtype, int width)
{
    bool is_together =
        volume >= LARGE_WINDOW && (p->inner_packs.value == 1 ||
                                   p->packs < tide_cuda_here->multiprocessors * THREADS_PER_MULTIPROCESSOR);
    tide_cuda_grid grid = tide_cuda_spread(p->packs);
    if (is_together)
        grid =
            (tide_cuda_grid){tide_cuda_blocks(p->packs),
                             .threads = (int)tide_min(MOST_THREADS, WARP * tide_ceil_div(volume, 8 * WARP))};
    return TIDE_CUDA_LAUNCH(grid, p, "pooling", "pool<%t, %d, %d, %d>", dtype, width, p->positions != NULL,
                            is_together);
}

static tide_status run(tide_call *call, tide_pool *pool, job j)
{
    tide_tensor *source = call->args[0].tensor, *target = call->results.tensors[0], *positions = j.positions;
    if (source->numel == 0)
        return tide_cuda_fill(target, (tide_value){TIDE_VALUE_FLOAT, .real = 0});
    const tide_tensor *input = j.is_gradient ? target : source;
    tide_windows windows;
    TIDE_TRY(tide_windows_describe(&windows, &input->shape, &call->args[1]));
    bool is_batched = input->shape.rank == windows.rank + 2;
    tide_memory_format format = is_batched ? tide_tensor_nearest_format(input) : TIDE_ROW_MAJOR;
    TIDE_TRY(tide_cuda_require(&source, pool, source->dtype, format));
    TIDE_TRY(tide_cuda_stage(&target, pool, source->dtype, format));
    TIDE_TRY((j.is_gradient ? tide_cuda_require : tide_cuda_stage)(&positions, pool, TIDE_INT32, format));

    tide_cuda_pooling p = describe(&windows, &j);
    p.source = tide_cuda_data(source);
    p.target = tide_cuda_data(target);
    p.positions = tide_cuda_data(positions);
    int64_t inner = format == TIDE_CHANNELS_LAST ? input->shape.dims[1] : 1;
    int width = TIDE_CUDA_PACK_WIDTH(source->dtype, inner, p.source, p.target, p.positions);
    p.inner_packs = tide_cuda_divisor_of(inner / width);
    p.packs = target->numel / width;
    if (j.is_gradient) {
        TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(p.packs), &p, "pooling", "pool_gradient<%t, %d, %d>",
                                  source->dtype, width, positions != NULL));
    } else {
        TIDE_TRY(launch_forward(&p, window_volume(&windows), source->dtype, width));
        TIDE_TRY(positions ? tide_cuda_copy(j.positions, positions) : TIDE_OK);
    }
    return tide_cuda_copy(call->results.tensors[0], target);
}

/* Kernels -------------------------------------------------------------------------------------- */

static tide_status max_pool(tide_call *call, tide_pool *pool)
{
    return run(call, pool, (job){.positions = call->results.tensors[1]});
}

static tide_status max_pool_backward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, (job){.is_gradient = true, .positions = call->args[8].tensor});
}

static tide_status avg_pool(tide_call *call, tide_pool *pool)
{
    return run(call, pool, (job){.divisor_args = &call->args[6]});
}

static tide_status avg_pool_backward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, (job){.is_gradient = true, .divisor_args = &call->args[8]});
}

TIDE_CUDA_KERNEL(max_pool, max_pool);
TIDE_CUDA_KERNEL(max_pool_backward, max_pool_backward);
TIDE_CUDA_KERNEL(avg_pool, avg_pool);
TIDE_CUDA_KERNEL(avg_pool_backward, avg_pool_backward);
