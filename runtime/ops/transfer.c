/* Copies in another device's memory. */
#include "core/cuda.h"
#include "core/placement.h"
#include "dispatch/apply.h"
#include "dispatch/devices.h"
#include "ops/pointwise.h"

/* With the order of dims of `x`, and owned by the builder. */
static tide_status make_room(tide_tensor **out, tide_builder *b, const tide_tensor *x, tide_device device,
                             bool is_pinned)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &x->shape, x->strides);
    TIDE_TRY(is_pinned ? tide_tensor_pinned_like(out, x)
                       : tide_tensor_empty_strided(out, &x->shape, strides, x->dtype, device));
    (*out)->has_provisional_layout = x->has_provisional_layout;
    return tide_pool_add(&b->owned, *out);
}

static tide_status transfer(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *result;
    tide_device device = call->args[1].device;
    if (tide_is_global(x->device) || tide_is_global(device))
        return tide_return(call, TIDE_CALL(b, to_device, x, device, TIDE_NONE, false, true));
    bool stays = tide_device_equal(device, x->device), is_blocking = stays || !call->args[2].integer;
    TIDE_TRY(make_room(&result, b, x, device, !is_blocking && device.type == TIDE_DEVICE_CPU));
    TIDE_TRY(stays ? tide_copy_elements(result, x) : tide_transfer_elements(result, x, is_blocking));
    return tide_return(call, result);
}

TIDE_GRADIENT(transfer, TIDE_CALL(b, to_device, grad, x->device))
TIDE_OP(transfer, "_transfer(Tensor input, Device device, bool non_blocking=false) -> Tensor",
    .doc = "A copy on a device.",
    .compose = transfer, .vjp = transfer_vjp, .samples = "f[n,k], 'cpu'");
