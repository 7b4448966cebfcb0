/* Resizing one dim. */
#include "backends/cuda/kernels/resample.cuh"
#include "backends/cuda/packs.h"
#include "ops/taps.h"

static tide_status make_matrix(tide_cuda_resampling *r, tide_pool *pool, bool is_transposed)
{
    r->inputs = is_transposed ? r->out_size.value : r->in_size;
    r->outputs = is_transposed ? r->in_size : r->out_size.value;
    r->widest = tide_widest_span(&r->sampling, r->inputs);
    r->weights = tide_cuda_scratch(pool, r->outputs, (size_t)r->widest * sizeof *r->weights);
    r->rows = tide_cuda_scratch(pool, r->outputs + r->inputs, sizeof *r->rows);
    if (!r->weights || !r->rows)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(r->outputs), r, "resample", "make_rows"));
    if (!is_transposed)
        return TIDE_OK;
    r->columns = r->rows + r->outputs;
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(r->inputs), r, "resample", "make_columns");
}

static tide_status resample(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[TIDE_RESAMPLE_INPUT].tensor, *result = call->results.tensors[0],
                *out = result;
    tide_memory_format format = tide_tensor_nearest_format(result);
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, format));
    TIDE_TRY(tide_cuda_stage(&out, pool, x->dtype, format));
    int64_t strides[TIDE_MAX_DIMS], dim = call->args[TIDE_RESAMPLE_DIM].integer;
    tide_strides_for(strides, &out->shape, format);
    tide_cuda_resampling r = {tide_tensor_data(out), tide_tensor_data(x), .in_size = x->shape.dims[dim],
                              .out_size = tide_cuda_divisor_of(out->shape.dims[dim]),
                              .sampling = tide_sampling_of(call->args)};
    int width = TIDE_CUDA_PACK_WIDTH(x->dtype, strides[dim], r.in, r.out);
    r.count = out->numel / width;
    r.inner = tide_cuda_divisor_of(strides[dim] / width);
    TIDE_TRY(make_matrix(&r, pool, call->args[TIDE_RESAMPLE_TRANSPOSED].integer));
    TIDE_TRY(
        TIDE_CUDA_LAUNCH(tide_cuda_spread(r.count), &r, "resample", "resample<%t, %d>", x->dtype, width));
    return tide_cuda_copy(result, out);
}

TIDE_CUDA_KERNEL(resample, resample);
