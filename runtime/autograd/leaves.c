/* A tensor's own side of the tape: whether it requires a gradient, and the one it has. */
#include "autograd/node.h"
#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "tide/autograd.h"

/* The tensor whose history counts: a view that has yet to catch up will take its base's. */
static const tide_tensor *current(const tide_tensor *tensor)
{
    const tide_tensor *base = tensor->history.base;
    bool is_behind =
        base && base->storage == tensor->storage && base->history.revision != tensor->history.revision;
    return is_behind ? base : tensor;
}

bool tide_tensor_requires_grad(const tide_tensor *tensor)
{
    return current(tensor)->history.node != NULL;
}

bool tide_tensor_is_leaf(const tide_tensor *tensor)
{
    const tide_node *node = current(tensor)->history.node;
    return !node || (node->kind == TIDE_NODE_LEAF && current(tensor) == tensor);
}

const char *tide_tensor_maker(const tide_tensor *tensor)
{
    const tide_node *node = current(tensor)->history.node;
    return node ? node->name : NULL;
}

tide_status tide_tensor_set_requires_grad(tide_tensor *tensor, bool requires_grad)
{
    if (requires_grad == tide_tensor_requires_grad(tensor))
        return TIDE_OK;
    TIDE_REQUIRE(tide_tensor_is_leaf(tensor),
                 "%s is the result of a recorded op, so requires_grad cannot be turned off\n"
                 "  hint: use detach()",
                 TIDE_SHOW(tensor));
    TIDE_REQUIRE(tide_dtype_is_floating(tensor->dtype),
                 "%s cannot require a gradient: only floating-point tensors can", TIDE_SHOW(tensor));

    tide_node *node = NULL;
    if (requires_grad) {
        void *spare;
        TIDE_TRY(tide_node_allocate(&node, &spare, 0, 1, 0));
        node->results[0].keeper = tensor;
        tide_tape_unlink_view(tensor);
    }
    tide_set_history(tensor, node, 0);
    tide_node_release(node);
    tensor->history.revision++;
    return TIDE_OK;
}

tide_status tide_tape_require_history(tide_tensor *tensor)
{
    TIDE_REQUIRE(tensor, "got a NULL tensor");
    TIDE_TRY(tide_tape_refresh(tensor));
    TIDE_REQUIRE(tensor->history.node,
                 "%s does not require a gradient\n  it must be, or be computed outside tide.no_grad "
                 "from, a tensor with requires_grad",
                 TIDE_SHOW(tensor));
    return TIDE_OK;
}

static tide_node_result *place_of(const tide_tensor *tensor)
{
    return &tensor->history.node->results[tensor->history.result];
}

tide_status tide_tensor_retain_grad(tide_tensor *tensor)
{
    TIDE_TRY(tide_tape_require_history(tensor));
    if (tensor->history.node->kind != TIDE_NODE_LEAF)
        place_of(tensor)->keeper = tensor;
    return TIDE_OK;
}

tide_status tide_tensor_set_hook(tide_tensor *tensor, tide_callback hook)
{
    tide_status status = tide_tape_require_history(tensor);
    tide_callback_release(status == TIDE_OK ? &place_of(tensor)->hook : &hook);
    if (status == TIDE_OK)
        place_of(tensor)->hook = hook;
    return status;
}

tide_callback tide_tensor_hook(tide_tensor *tensor)
{
    return tide_tape_require_history(tensor) == TIDE_OK ? place_of(tensor)->hook : (tide_callback){0};
}

tide_callback tide_tensor_private_hook(const tide_tensor *tensor, int references)
{
    const tide_node *node = tensor->history.node;
    bool is_private = node && node->references == 1 && tensor->references == references;
    return is_private ? place_of(tensor)->hook : (tide_callback){0};
}

tide_tensor *tide_tensor_grad(const tide_tensor *tensor)
{
    return tensor->history.grad;
}

static bool can_be_grad_of(const tide_tensor *grad, const tide_tensor *tensor)
{
    return grad->dtype == tensor->dtype && tide_shape_equal(&grad->shape, &tensor->shape) &&
           tide_device_equal(grad->device, tensor->device);
}

tide_status tide_tensor_set_grad(tide_tensor *tensor, tide_tensor *grad)
{
    TIDE_REQUIRE(!grad || can_be_grad_of(grad, tensor),
                 "%s on %s cannot be the gradient of %s on %s\n"
                 "  the shapes, dtypes and devices must be equal",
                 TIDE_SHOW(grad), tide_device_name(grad->device).text, TIDE_SHOW(tensor),
                 tide_device_name(tensor->device).text);
    TIDE_REQUIRE(grad != tensor, "a tensor cannot be its own gradient");

    /* One that holds other tensors could lead back to `tensor`, and the cycle would never be freed. */
    if (grad && (grad->history.base || grad->history.grad))
        TIDE_TRY(tide_alias_with_history(&grad, grad));
    else
        tide_tensor_retain(grad);
    tide_tensor_release(tensor->history.grad);
    tensor->history.grad = grad;
    return TIDE_OK;
}

tide_status tide_tensor_set_data(tide_tensor *tensor, tide_tensor *source)
{
    TIDE_TRY(tide_tape_refresh(tensor));
    TIDE_REQUIRE(!tensor->history.node || tide_dtype_is_floating(source->dtype),
                 "%s requires a gradient, so its data cannot become %s", TIDE_SHOW(tensor),
                 TIDE_SHOW(source));
    TIDE_REQUIRE(tide_tensor_is_leaf(tensor) || can_be_grad_of(source, tensor),
                 "%s is the result of a recorded op, so its data cannot become %s\n"
                 "  the shapes, dtypes and devices must be equal",
                 TIDE_SHOW(tensor), TIDE_SHOW(source));
    TIDE_TRY(tide_settle_layout(source));

    tide_tensor_adopt(tensor, source);
    tide_tape_unlink_view(tensor);
    if (tensor->history.grad && !can_be_grad_of(tensor->history.grad, tensor))
        return tide_tensor_set_grad(tensor, NULL);
    return TIDE_OK;
}

tide_status tide_parameter_new(tide_tensor **out, tide_tensor *data, bool requires_grad)
{
    tide_tensor *parameter;
    TIDE_TRY(tide_settle_layout(data));
    TIDE_TRY(tide_tensor_alias(&parameter, data));
    parameter->is_parameter = true;
    tide_status status = tide_tensor_set_requires_grad(parameter, requires_grad);
    if (status != TIDE_OK) {
        tide_tensor_release(parameter);
        return status;
    }
    *out = parameter;
    return TIDE_OK;
}
