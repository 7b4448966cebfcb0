/* The three convolution ops: each call is brought into a form that cuDNN takes, or else runs directly. */
#include "backends/cuda/kernels/convolution.cuh"

#include <string.h>

#include "backends/cuda/cudnn_plans.h"
#include "backends/cuda/fused.h"
#include "backends/cuda/program.h"

enum {
    INPUT = TIDE_CUDA_CONV_INPUT,
    WEIGHT = TIDE_CUDA_CONV_WEIGHT,
    OUTPUT = TIDE_CUDA_CONV_OUTPUT,
    AXES = TIDE_CUDA_CONV_AXES,
    FEWEST_PRODUCTS = 1 << 16, /* with fewer, a call of the library takes longer than the work */
    LARGEST_SETTING = 1 << 12, /* keeps the library's 32-bit arithmetic on positions from overflowing */
};

_Static_assert((int)AXES == TIDE_MAX_SPATIAL_DIMS, "the kernel has the axes of any convolution");

/* Directly ------------------------------------------------------------------------------------- */

static tide_cuda_conv_array array_of(const tide_tensor *x)
{
    tide_cuda_conv_array array = {tide_tensor_data(x), .numel = x->numel};
    for (int place = 0; place < AXES + 2; place++) {
        int dim = place == 0 ? 0 : place == AXES + 1 ? 1 : place + 1;
        array.sizes[place] = tide_cuda_divisor_of(dim < x->shape.rank ? x->shape.dims[dim] : 1);
        array.strides[place] = dim < x->shape.rank ? x->strides[dim] : 0;
    }
    return array;
}

static tide_status convolve_directly(const tide_cuda_convolution *c, const tide_tensor *bias)
{
    const tide_tensor *input = c->tensors[INPUT], *weight = c->tensors[WEIGHT], *output = c->tensors[OUTPUT];
    int64_t groups = input->shape.dims[1] / weight->shape.dims[1];
    tide_cuda_links links = {array_of(input),
                             array_of(weight),
                             array_of(output),
                             tide_cuda_data(bias),
                             bias ? bias->strides[0] : 0,
                             .group_outputs = tide_cuda_divisor_of(weight->shape.dims[0] / groups)};
    for (int axis = 0; axis < AXES; axis++) {
        links.stride[axis] = tide_cuda_divisor_of(c->stride[axis]);
        links.padding[axis] = c->padding[axis];
        links.dilation[axis] = c->dilation[axis];
    }
    if (c->made != TIDE_CUDA_CONV_WEIGHT)
        return TIDE_CUDA_LAUNCH(tide_cuda_spread(c->tensors[c->made]->numel), &links, "convolution",
                                "convolve<%t, %d>", input->dtype, c->made == TIDE_CUDA_CONV_INPUT);
    tide_cuda_grid grid = tide_cuda_spread(output->numel / output->shape.dims[1]);
    grid.blocks = tide_cuda_blocks(weight->numel);
    return TIDE_CUDA_LAUNCH(grid, &links, "convolution", "correlate<%t>", input->dtype);
}

/* By the library ------------------------------------------------------------------------------- */

static tide_tensor narrowed(tide_tensor x, int dim, int64_t first, int64_t count)
{
    x.numel = x.numel / x.shape.dims[dim] * count;
    x.shape.dims[dim] = count;
    x.offset += first * x.strides[dim];
    return x;
}

static tide_status temporary_for_library(tide_tensor **out, tide_pool *pool, const tide_shape *shape,
                                         tide_dtype dtype)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, shape, tide_cudnn_format(dtype));
    return tide_cuda_temporary(out, pool, shape, strides, dtype);
}

/* Most engines count elements in 32 bits, so a larger batch goes in pieces. */
static tide_status convolve_in_pieces(bool *is_done, const tide_cuda_convolution *c, tide_pool *pool)
{
    tide_tensor *input = c->tensors[INPUT], *weight = c->tensors[WEIGHT], *output = c->tensors[OUTPUT];
    int64_t batch = input->shape.dims[0];
    int64_t most = tide_max(INT32_MAX / (tide_max(input->numel, output->numel) / batch), 1);
    int64_t samples = tide_ceil_div(batch, tide_ceil_div(batch, most));
    tide_tensor *later_weight = weight;
    if (samples < batch && c->made == TIDE_CUDA_CONV_WEIGHT)
        TIDE_TRY(temporary_for_library(&later_weight, pool, &weight->shape, weight->dtype));

    *is_done = true;
    for (int64_t first = 0; first < batch && *is_done; first += samples) {
        int64_t count = tide_min(samples, batch - first);
        tide_tensor inputs = narrowed(*input, 0, first, count), outputs = narrowed(*output, 0, first, count);
        tide_cuda_convolution piece = *c;
        piece.tensors[INPUT] = &inputs;
        piece.tensors[OUTPUT] = &outputs;
        piece.tensors[WEIGHT] = first == 0 ? weight : later_weight;
        TIDE_TRY(tide_cudnn_convolve(is_done, &piece));
        TIDE_TRY(piece.tensors[WEIGHT] == weight ? TIDE_OK : tide_cuda_add_to(weight, later_weight, false));
    }
    return TIDE_OK;
}

/* Only the slowest engines take an array that does not start on a multiple of 16 bytes. */
static tide_status convolve_in_format(bool *is_done, tide_cuda_convolution c, tide_pool *pool)
{
    tide_tensor *result = c.tensors[c.made];
    tide_memory_format format = tide_cudnn_format(result->dtype);
    for (unsigned role = 0; role < TIDE_CUDA_CONV_ROLES; role++) {
        const tide_tensor *given = c.tensors[role];
        if (tide_tensor_is_contiguous(given, format) && (uintptr_t)tide_tensor_data(given) % 16 == 0)
            continue;
        TIDE_TRY(temporary_for_library(&c.tensors[role], pool, &given->shape, given->dtype));
        TIDE_TRY(role == c.made ? TIDE_OK : tide_cuda_copy(c.tensors[role], given));
    }
    TIDE_TRY(convolve_in_pieces(is_done, &c, pool));
    return *is_done ? tide_cuda_copy(result, c.tensors[c.made]) : TIDE_OK;
}

/* Where the padding differs between the two ends of a dim, it becomes part of a copy of the input. Gives that
 * copy's shape, and takes the padding from `c`. False if the library is no use. */
static bool even_out(tide_shape *shape, tide_cuda_convolution *c)
{
    const tide_tensor *input = c->tensors[INPUT];
    double growth = 1;
    *shape = input->shape;
    for (int dim = 2, axis = 0; dim < shape->rank; dim++, axis++) {
        int64_t extent = (c->tensors[WEIGHT]->shape.dims[dim] - 1) * c->dilation[axis] + 1;
        int64_t reach = (c->tensors[OUTPUT]->shape.dims[dim] - 1) * c->stride[axis] + extent;
        int64_t unused = shape->dims[dim] + 2 * c->padding[axis] - reach;
        if (tide_max(c->padding[axis], tide_max(c->stride[axis], c->dilation[axis])) > LARGEST_SETTING ||
            reach <= c->padding[axis] || reach > INT32_MAX / 2)
            return false;
        if (unused >= 0 && unused < c->stride[axis])
            continue;
        growth *= (double)reach / (double)shape->dims[dim];
        shape->dims[dim] = reach;
        c->padding[axis] = 0;
    }
    return growth <= 16;
}

static tide_status convolve_by_library(bool *is_done, const tide_cuda_convolution *given, tide_pool *pool)
{
    tide_cuda_convolution c = *given;
    tide_tensor *input = c.tensors[INPUT];
    tide_shape shape;
    if (!even_out(&shape, &c))
        return TIDE_OK;
    if (tide_shape_equal(&shape, &input->shape) && memcmp(c.padding, given->padding, sizeof c.padding) == 0)
        return convolve_in_format(is_done, c, pool);

    TIDE_TRY(temporary_for_library(&c.tensors[INPUT], pool, &shape, input->dtype));
    tide_tensor of_input = *input, of_copy = *c.tensors[INPUT];
    for (int dim = 2; dim < shape.rank; dim++) {
        int64_t start = given->padding[dim - 2] - c.padding[dim - 2];
        int64_t count = tide_min(input->shape.dims[dim], shape.dims[dim] - start);
        of_input = narrowed(of_input, dim, 0, count);
        of_copy = narrowed(of_copy, dim, start, count);
    }
    bool makes_input = c.made == TIDE_CUDA_CONV_INPUT;
    TIDE_TRY(tide_cuda_fill(makes_input ? input : c.tensors[INPUT], TIDE_VALUE(0)));
    TIDE_TRY(makes_input ? TIDE_OK : tide_cuda_copy(&of_copy, &of_input));
    TIDE_TRY(convolve_in_format(is_done, c, pool));
    return makes_input && *is_done ? tide_cuda_copy(&of_input, &of_copy) : TIDE_OK;
}

/* Kernels -------------------------------------------------------------------------------------- */

static tide_tensor along_channels(tide_tensor bias, int rank)
{
    for (int dim = 1; dim < rank - 1; dim++)
        bias.shape.dims[dim] = bias.strides[dim] = 1;
    bias.shape.rank = rank - 1;
    return bias;
}

static tide_status convolve(tide_call *call, tide_pool *pool, tide_cuda_convolution c,
                            const tide_tensor *bias)
{
    tide_convolution settings = tide_convolution_of(call->args);
    for (int axis = 0; axis < AXES; axis++) {
        bool is_used = axis < settings.spatial_dims;
        c.stride[axis] = is_used ? tide_ints_at(settings.stride, axis) : 1;
        c.padding[axis] = is_used ? tide_ints_at(settings.padding, axis) : 0;
        c.dilation[axis] = is_used ? tide_ints_at(settings.dilation, axis) : 1;
    }
    tide_tensor *result = c.tensors[c.made] = call->results.tensors[0];
    tide_tensor spread_bias = bias ? along_channels(*bias, result->shape.rank) : *result;
    if (call->args[0].tensor->numel == 0 || call->args[1].tensor->numel == 0)
        return bias ? tide_cuda_copy(result, &spread_bias) : tide_cuda_fill(result, TIDE_VALUE(0));

    const tide_tensor *weight = c.tensors[WEIGHT];
    bool is_done = false;
    if (c.tensors[OUTPUT]->numel >= FEWEST_PRODUCTS / (weight->numel / weight->shape.dims[0]))
        TIDE_TRY(convolve_by_library(&is_done, &c, pool));
    if (!is_done)
        return convolve_directly(&c, bias);
    if (!bias)
        return TIDE_OK;
    bool rectifies = tide_cuda_offers_relu(call);
    call->epilogue = NULL;
    return tide_cuda_add_to(result, &spread_bias, rectifies);
}

static tide_status make_output(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    tide_cuda_convolution c = {TIDE_CUDA_CONV_OUTPUT,
                               .tensors = {[INPUT] = args[0].tensor, [WEIGHT] = args[1].tensor}};
    return convolve(call, pool, c, args[TIDE_CONV_BIAS].tensor);
}

static tide_status make_input(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    tide_cuda_convolution c = {TIDE_CUDA_CONV_INPUT,
                               .tensors = {[OUTPUT] = args[0].tensor, [WEIGHT] = args[1].tensor}};
    return convolve(call, pool, c, args[TIDE_CONV_BIAS].tensor);
}

static tide_status make_weight(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    tide_cuda_convolution c = {TIDE_CUDA_CONV_WEIGHT,
                               .tensors = {[INPUT] = args[0].tensor, [OUTPUT] = args[1].tensor}};
    return convolve(call, pool, c, NULL);
}

TIDE_CUDA_KERNEL(convolution, make_output);
TIDE_CUDA_KERNEL(convolution_transposed, make_input);
TIDE_CUDA_KERNEL(convolution_weight, make_weight);
