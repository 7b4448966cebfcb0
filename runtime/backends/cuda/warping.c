/* Reading and writing pixels at the taps of points. */
#include "backends/cuda/kernels/warping.cuh"
#include "backends/cuda/indexing.h"
#include "dispatch/builder.h"

static void explain_tap(const tide_cuda_word *details)
{
    tide_set_error("a tap is outside the " TIDE_I64 " pixels", details[0].integer);
}

/* One of `weights` and `points` is the result. */
static tide_status read_pixels(const tide_call *call, tide_pool *pool, tide_tensor *weights,
                               tide_tensor *points, const char *kernel)
{
    tide_tensor *pixels = call->args[0].tensor, *positions = call->args[1].tensor;
    tide_dtype dtype = pixels->dtype;
    TIDE_TRY(tide_cuda_require(&pixels, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&positions, pool, TIDE_INT32, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&weights, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&points, pool, dtype, TIDE_ROW_MAJOR));
    tide_cuda_warp w = {
        .pixels = tide_tensor_data(pixels),
        .points = tide_tensor_data(points),
        .weights = tide_tensor_data(weights),
        .positions = tide_tensor_data(positions),
        .taps = positions->shape.dims[0],
        .pixel_count = pixels->shape.dims[2],
        .batch = tide_cuda_divisor_of(points->shape.dims[0]),
        .channels = tide_cuda_divisor_of(points->shape.dims[1]),
        .point_count = tide_cuda_divisor_of(points->shape.dims[2]),
        .check = tide_cuda_check_for(explain_tap),
    };
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(call->results.tensors[0]->numel), &w, "warping", "%s<%t>",
                            kernel, dtype);
}

static tide_status blend(tide_call *call, tide_pool *pool)
{
    return read_pixels(call, pool, call->args[2].tensor, call->results.tensors[0], "blend");
}

static tide_status match_taps(tide_call *call, tide_pool *pool)
{
    return read_pixels(call, pool, call->results.tensors[0], call->args[2].tensor, "match_taps");
}

static tide_tensor with_channels_last(const tide_tensor *side)
{
    tide_tensor view = *side;
    for (int dim = 1; dim < 3; dim++) {
        view.shape.dims[dim] = side->shape.dims[3 - dim];
        view.strides[dim] = side->strides[3 - dim];
    }
    return view;
}

/* A weighted _put, which addresses an image and a pixel and takes the channels whole. */
static tide_status splat(tide_call *call, tide_pool *pool)
{
    tide_tensor *positions = call->args[1].tensor, *weights = call->args[2].tensor, *images;
    tide_tensor pixels = with_channels_last(call->results.tensors[0]);
    tide_tensor points = with_channels_last(call->args[0].tensor);
    TIDE_TRY(tide_cuda_fill(&pixels, TIDE_VALUE(0)));
    TIDE_TRY(tide_cuda_require(&positions, pool, TIDE_INT32, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&weights, pool, weights->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_positions(&images, pool, pixels.shape.dims[0]));
    tide_tensor column = *images;
    TIDE_TRY(tide_shape_insert(&column.shape, 1, 1));
    return tide_cuda_add_at(&pixels, TIDE_TENSORS(&column, positions), &points, weights, pool);
}

TIDE_CUDA_KERNEL(blend, blend);
TIDE_CUDA_KERNEL(splat, splat);
TIDE_CUDA_KERNEL(match_taps, match_taps);
