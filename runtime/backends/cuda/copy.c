/* Copying and filling, and the temporaries that kernels make with them. */
#include "backends/cuda/kernels/transpose.cuh"
#include "backends/cuda/program.h"

/* Temporaries ---------------------------------------------------------------------------------- */

tide_status tide_cuda_temporary(tide_tensor **out, tide_pool *pool, const tide_shape *shape,
                                const int64_t *strides, tide_dtype dtype)
{
    tide_device device = {TIDE_DEVICE_CUDA, tide_cuda_here->index};
    TIDE_TRY(tide_tensor_empty_strided(out, shape, strides, dtype, device));
    return tide_pool_add(pool, *out);
}

void *tide_cuda_scratch(tide_pool *pool, int64_t count, size_t size)
{
    tide_tensor *bytes;
    tide_status status =
        tide_cuda_temporary(&bytes, pool, TIDE_SHAPE(count, (int64_t)size), NULL, TIDE_UINT8);
    return status == TIDE_OK ? tide_tensor_data(bytes) : NULL;
}

tide_status tide_cuda_stage(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                            tide_memory_format format)
{
    const tide_tensor *original = *tensor;
    if (!original || (original->dtype == dtype && tide_tensor_is_contiguous(original, format)))
        return TIDE_OK;
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &original->shape, format);
    return tide_cuda_temporary(tensor, pool, &original->shape, strides, dtype);
}

tide_status tide_cuda_require(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                              tide_memory_format format)
{
    const tide_tensor *original = *tensor;
    TIDE_TRY(tide_cuda_stage(tensor, pool, dtype, format));
    return original ? tide_cuda_copy(*tensor, original) : TIDE_OK;
}

/* Copying -------------------------------------------------------------------------------------- */

/* The dim along which the source is contiguous, if the target is along another and both fill much of a tile.
 * Otherwise 0. */
static int dim_to_transpose(const tide_walk *walk)
{
    const int64_t least = TIDE_CUDA_TILE / 2;
    for (int dim = 1; dim < walk->rank && walk->steps[0][0] == 1 && walk->steps[0][1] > 1; dim++)
        if (walk->steps[dim][1] == 1 && walk->sizes[dim] >= least && walk->sizes[0] >= least)
            return dim;
    return 0;
}

static tide_status transpose(tide_tensor *target, const tide_tensor *source, tide_walk *walk, int across)
{
    tide_cuda_transposition t = {tide_tensor_data(target), tide_tensor_data(source),
                                 walk->sizes[across],      walk->sizes[0],
                                 walk->steps[across][0],   .source_stride = walk->steps[0][1]};
    walk->array_count = 4;
    walk->numel = 1;
    for (int dim = 0; dim < walk->rank; dim++) {
        int64_t side = dim == 0 || dim == across ? TIDE_CUDA_TILE : 1, *steps = walk->steps[dim];
        walk->sizes[dim] = tide_ceil_div(walk->sizes[dim], side);
        walk->numel *= walk->sizes[dim];
        steps[0] *= side;
        steps[1] *= side;
        steps[2] = dim == across ? side : 0;
        steps[3] = dim == 0 ? side : 0;
    }
    tide_cuda_walk_from(&t.tiles, walk);
    tide_cuda_grid grid = {tide_cuda_blocks(walk->numel), .threads = TIDE_CUDA_TILE,
                           .threads_y = TIDE_CUDA_TILE_WARPS};
    return TIDE_CUDA_LAUNCH(grid, &t, "transpose", "transpose<%t, %t>", target->dtype, source->dtype);
}

tide_status tide_cuda_copy(tide_tensor *target, const tide_tensor *source)
{
    bool is_same = tide_tensor_data(target) == tide_tensor_data(source) && target->dtype == source->dtype;
    if (target->numel == 0 || is_same)
        return TIDE_OK;
    tide_walk walk;
    tide_walk_begin(&walk, &target->shape);
    tide_cuda_walk_add(&walk, target);
    tide_cuda_walk_add(&walk, source);
    tide_walk_optimise(&walk);
    int across = dim_to_transpose(&walk);
    if (across)
        return transpose(target, source, &walk, across);

    tide_cuda_program program;
    tide_cuda_program_begin(&program, target);
    tide_cuda_store(&program, target, tide_cuda_load_tensor(&program, source));
    return tide_cuda_map(&program);
}

tide_status tide_cuda_fill(tide_tensor *target, tide_value scalar)
{
    tide_dtype given = scalar.kind == TIDE_VALUE_FLOAT ? TIDE_FLOAT64 : TIDE_INT64;
    tide_dtype held = tide_dtype_is_floating(target->dtype) ? target->dtype : given;
    tide_cuda_program program;
    tide_cuda_program_begin(&program, target);
    tide_cuda_store(&program, target, tide_cuda_number(&program, scalar, held));
    return tide_cuda_map(&program);
}

/* Kernels -------------------------------------------------------------------------------------- */

static tide_status store(tide_tensor *result, tide_value source)
{
    return source.kind == TIDE_VALUE_TENSOR ? tide_cuda_copy(result, source.tensor)
                                            : tide_cuda_fill(result, source);
}

static tide_status store_first(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return store(call->results.tensors[0], call->args[0]);
}

static tide_status store_second(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return store(call->results.tensors[0], call->args[1]);
}

static tide_status store_zero(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return tide_cuda_fill(call->results.tensors[0], TIDE_VALUE(0));
}

/* Copies from the far end of the flipped dims, with strides that lead back. */
static tide_status flip(tide_call *call, tide_pool *pool)
{
    (void)pool;
    tide_tensor mirrored = *call->args[0].tensor;
    tide_ints dims = call->args[1].ints;
    for (size_t i = 0; mirrored.shape.rank > 0 && i < dims.count; i++) {
        int64_t *stride = &mirrored.strides[dims.items[i]];
        mirrored.offset += (mirrored.shape.dims[dims.items[i]] - 1) * *stride;
        *stride = -*stride;
    }
    return tide_cuda_copy(call->results.tensors[0], &mirrored);
}

TIDE_CUDA_KERNEL(cast, store_first);
TIDE_CUDA_KERNEL(copy, store_second);
TIDE_CUDA_KERNEL(fill, store_second);
TIDE_CUDA_KERNEL(zero, store_zero);
TIDE_CUDA_KERNEL(flip, flip);
