#include <assert.h>

#include "dispatch/op.h"

tide_shape tide_size_arg(const tide_call *call, int i)
{
    assert(call->op->schema.params[i].type == TIDE_PARAM_SIZE);
    tide_ints size = call->args[i].ints;
    tide_shape shape = {(int)size.count, {0}};
    for (int dim = 0; dim < shape.rank; dim++)
        shape.dims[dim] = size.items[dim];
    return shape;
}

tide_status tide_infer(tide_call *call, int result, tide_dtype dtype, const tide_shape *shape,
                       const int64_t *strides)
{
    return tide_tensor_describe_new(&call->results.tensors[result], shape, strides, dtype, call->device);
}

tide_status tide_infer_like(tide_call *call, int result, tide_dtype dtype, const tide_shape *shape,
                            const tide_tensor *model)
{
    if (tide_tensor_is_row_major(model))
        return tide_infer(call, result, dtype, shape, NULL);

    int64_t strides[TIDE_MAX_DIMS];
    if (tide_tensor_is_contiguous(model, TIDE_CHANNELS_LAST))
        tide_strides_for(strides, shape, TIDE_CHANNELS_LAST);
    else
        tide_strides_like(strides, shape, model->strides);
    TIDE_TRY(tide_infer(call, result, dtype, shape, strides));
    call->results.tensors[result]->has_provisional_layout = model->has_provisional_layout;
    return TIDE_OK;
}

tide_status tide_infer_like_input(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    return tide_infer_like(call, 0, x->dtype, &x->shape, x);
}

tide_status tide_infer_view(tide_call *call, const tide_shape *shape, const int64_t *strides, int64_t offset)
{
    const tide_tensor *source = call->args[0].tensor;
    TIDE_TRY(tide_infer(call, 0, source->dtype, shape, strides));
    tide_tensor *view = call->results.tensors[0];
    view->storage = tide_storage_retain(source->storage);
    view->offset = source->offset + (view->numel ? offset : 0);
    view->has_provisional_layout = source->has_provisional_layout;
    return TIDE_OK;
}
