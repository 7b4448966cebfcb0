#include "backends/cpu/kernels/one_tap.h"

#include "ops/convolution.h"

bool tide_one_tap_suits(const tide_call *call, const tide_tensor *source, const tide_tensor *weight,
                        const tide_tensor *target)
{
    enum { MOST_PIXELS = 2048, LEAST_CHANNELS = 64 };
    const tide_convolution c = tide_convolution_of(call->args);
    const int64_t sources = source->shape.dims[1], targets = target->shape.dims[1];
    bool suits = c.groups == 1 && weight->numel == sources * targets && !call->packed_weight &&
                 tide_min(sources, targets) >= LEAST_CHANNELS && target->numel / targets <= MOST_PIXELS;
    /* Every pixel of the target must read one of the source. */
    for (int dim = 0; dim < c.spatial_dims; dim++)
        suits &=
            tide_ints_at(c.padding, dim) == 0 && (call->op != TIDE_OP_REF(convolution_transposed) ||
                                                  source->shape.dims[dim + 2] == target->shape.dims[dim + 2]);
    return suits;
}

/* Adds the target's pixels to `axis`, where the two tensors are the operands `from` and `to`. */
static void add_pixels(tide_axis *axis, const tide_call *call, const tide_tensor *source, tide_operand from,
                       const tide_tensor *target, tide_operand to)
{
    const tide_convolution c = tide_convolution_of(call->args);
    for (int dim = 0; dim < target->shape.rank; dim++) {
        if (dim == 1 || target->shape.dims[dim] == 1)
            continue;
        int64_t steps[TIDE_OPERANDS] = {0};
        steps[from] = source->strides[dim] * (dim == 0 ? 1 : tide_ints_at(c.stride, dim - 2));
        steps[to] = target->strides[dim];
        tide_axis_add(axis, target->shape.dims[dim], steps[TIDE_LEFT], steps[TIDE_RIGHT], steps[TIDE_OUT]);
    }
}

tide_status tide_one_tap_convolve(tide_call *call, tide_pool *pool, const tide_tensor *source,
                                  const real *bias, int target_dim)
{
    tide_tensor *weight = call->args[1].tensor, *target = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&weight, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    tide_product p = {.job = {.left = tide_tensor_data(source),
                              .right = tide_tensor_data(weight),
                              .out = tide_tensor_data(target),
                              .bias = bias,
                              .epilogue = tide_cpu_take_epilogue(call, target)}};
    tide_contraction_begin(&p.contraction, target->shape.dims[1], weight->strides[target_dim]);
    add_pixels(&p.contraction.rows, call, source, TIDE_LEFT, target, TIDE_OUT);
    tide_axis_add(&p.contraction.depth, source->shape.dims[1], 1, weight->strides[1 - target_dim], 0);
    return tide_product_run(&p, pool);
}

tide_status tide_one_tap_derive_weight(const tide_call *call, tide_pool *pool, const tide_tensor *source,
                                       const tide_tensor *target)
{
    const tide_tensor *weight = call->results.tensors[0];
    tide_product p = {.job = {.left = tide_tensor_data(target),
                              .right = tide_tensor_data(source),
                              .out = tide_tensor_data(weight)}};
    tide_contraction_begin(&p.contraction, source->shape.dims[1], 1);
    tide_axis_add(&p.contraction.rows, target->shape.dims[1], 1, 0, weight->strides[0]);
    add_pixels(&p.contraction.depth, call, source, TIDE_RIGHT, target, TIDE_LEFT);
    return tide_product_run(&p, pool);
}
