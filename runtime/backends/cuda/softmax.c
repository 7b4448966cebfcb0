/* Softmax and its gradient, along any dim. */
#include "backends/cuda/kernels/softmax.cuh"

#include "backends/cuda/rows.h"

enum { HELD = 16 };

/* `args` start at the tensor before the dim. `grad` is NULL going forward. */
static tide_status launch(tide_tensor *result, tide_tensor *grad, const tide_value *args, tide_pool *pool)
{
    tide_tensor *x = args[0].tensor;
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&grad, pool, x->dtype, TIDE_ROW_MAJOR));
    tide_cuda_softmax a = {tide_tensor_data(result), tide_tensor_data(x), tide_cuda_data(grad),
                           tide_cuda_rows_of(&x->shape, (int)args[1].integer, x->dtype, HELD),
                           .is_log = args[2].integer};
    return TIDE_CUDA_LAUNCH(tide_cuda_rows_grid(&a.rows), &a, "softmax", "%s<%t, %d, %d>",
                            grad ? "softmax_backward" : "softmax", x->dtype, a.rows.held,
                            a.rows.inner.value > 1);
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    return launch(call->results.tensors[0], NULL, call->args, pool);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    return launch(call->results.tensors[0], call->args[0].tensor, call->args + 1, pool);
}

TIDE_CUDA_KERNEL(softmax_along, forward);
TIDE_CUDA_KERNEL(softmax_backward, backward);
