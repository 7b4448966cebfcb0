#include "autograd/propagate.h"

#include "autograd/tape.h"
#include "dispatch/profiler.h"

/* A recorded pass differentiates through saved results too, so those get their history back. */
static tide_status restore_result(tide_tensor **out, tide_builder *b, tide_node *node, size_t i)
{
    tide_tensor *saved = *out = node->results[i].saved.tensor;
    if (!saved || !saved->storage || tide_get_modes().no_grad || !tide_dtype_is_floating(saved->dtype) ||
        (node->op && node->op->auxiliary & TIDE_RESULT(i)))
        return TIDE_OK;
    TIDE_TRY(tide_tensor_alias(out, saved));
    tide_set_history(*out, node, (int)i);
    return tide_pool_add(&b->owned, *out);
}

static tide_status call_vjp(tide_tensor **grad_in, tide_builder *b, tide_node *node, tide_tensor **grad_out,
                            const bool *wanted)
{
    tide_tensor *results[TIDE_MAX_RESULTS] = {0}, *grads[TIDE_MAX_RESULTS] = {0};
    for (size_t i = 0; i < node->result_count; i++) {
        TIDE_TRY(restore_result(&results[i], b, node, i));
        grads[i] = grad_out[i];
    }
    node->op->vjp(b, &(tide_vjp){node->args, results, grads, wanted, grad_in});
    return b->status;
}

/* The callback gets aliases of its own, which outlast anything that it does to the node. */
static tide_status restore_saved(tide_tensors saved, tide_builder *b, tide_node *node)
{
    for (size_t k = 0; k < saved.count; k++) {
        tide_tensor *tensor = node->inputs[node->input_count - saved.count + k].tensor;
        if (node->saved_results[k] < node->result_count)
            TIDE_TRY(restore_result(&tensor, b, node, node->saved_results[k]));
        saved.items[k] = NULL;
        if (tensor) {
            TIDE_TRY(tide_alias_with_history(&saved.items[k], tensor));
            TIDE_TRY(tide_pool_add(&b->owned, saved.items[k]));
        }
    }
    return TIDE_OK;
}

tide_status tide_bring_gradient(tide_tensor **grad, tide_builder *b, const tide_tensor *input)
{
    const tide_tensor *given = *grad;
    TIDE_TRY(tide_tape_refresh(*grad));
    if (tide_device_equal(given->device, input->device))
        return TIDE_OK;
    TIDE_REQUIRE(given->shape.rank == 0 && given->device.type == TIDE_DEVICE_CPU,
                 "%s on %s cannot be the gradient of %s on %s\n  the devices must be equal", TIDE_SHOW(given),
                 tide_device_name(given->device).text, TIDE_SHOW(input),
                 tide_device_name(input->device).text);
    *grad = TIDE_CALL(b, to_device, *grad, input->device);
    return b->status;
}

static tide_status call_function(tide_tensor **grad_in, tide_builder *b, tide_node *node,
                                 tide_tensor **grad_out)
{
    tide_tensors saved = tide_builder_list(b, node->saved_count);
    TIDE_TRY(b->status);
    TIDE_TRY(restore_saved(saved, b, node));
    tide_tensors out = {grad_in, node->input_count - node->saved_count};
    tide_builder_check(b, node->backward.call(node->backward.context, out,
                                              (tide_tensors){grad_out, node->result_count}, saved));
    for (size_t i = 0; i < out.count; i++)
        if (grad_in[i])
            tide_builder_check(b, tide_pool_add(&b->owned, grad_in[i]));
    TIDE_TRY(b->status);

    for (size_t i = 0; i < out.count; i++) {
        const tide_tensor *input = node->inputs[i].tensor;
        if (!grad_in[i])
            continue;
        TIDE_REQUIRE(input, "argument %zu is not a tensor, so its gradient must be nil, not %s", i + 1,
                     TIDE_SHOW(grad_in[i]));
        TIDE_REQUIRE(tide_shape_broadcasts_to(&input->shape, &grad_in[i]->shape),
                     "the gradient %s does not fit argument %zu, which is %s", TIDE_SHOW(grad_in[i]), i + 1,
                     TIDE_SHOW(input));
        TIDE_TRY(tide_bring_gradient(&grad_in[i], b, input));
    }
    return TIDE_OK;
}

static tide_status check_for_nan(tide_builder *b, tide_tensor *grad, const tide_node *node, size_t i)
{
    bool has_nan = false;
    tide_tensor *test = TIDE_CALL(b, any, TIDE_CALL(b, isnan, TIDE_CALL(b, to_dense, grad)));
    TIDE_TRY(b->status);
    TIDE_TRY(tide_tensor_to_host(&has_nan, test, TIDE_BOOL));
    TIDE_REQUIRE(!has_nan, "it holds NaN, for the argument %s\n  %s was called at %s",
                 TIDE_SHOW(node->inputs[i].tensor), node->name, node->origin);
    return TIDE_OK;
}

tide_status tide_node_propagate(tide_tensor **grad_in, tide_builder *b, tide_node *node,
                                tide_tensor **grad_out, const bool *wanted)
{
    TIDE_TRY(tide_node_check_saved(node));
    TIDE_TRY(TIDE_PROFILED_AS(tide_gradient_account(node->sequence),
                              node->kind == TIDE_NODE_OP ? call_vjp(grad_in, b, node, grad_out, wanted)
                                                         : call_function(grad_in, b, node, grad_out),
                              node->name, ""));
    for (size_t i = 0; node->origin && i < node->input_count; i++)
        if (wanted[i] && grad_in[i])
            TIDE_TRY(check_for_nan(b, grad_in[i], node, i));
    return TIDE_OK;
}

static tide_status check_replacement(tide_tensor *replacement, const tide_tensor *grad)
{
    TIDE_REQUIRE(replacement->dtype == grad->dtype && tide_shape_equal(&replacement->shape, &grad->shape),
                 "a hook replaced the gradient %s by %s\n  the shapes and dtypes must be equal",
                 TIDE_SHOW(grad), TIDE_SHOW(replacement));
    TIDE_REQUIRE(tide_device_equal(replacement->device, grad->device),
                 "a hook replaced a gradient on %s by one on %s", tide_device_name(grad->device).text,
                 tide_device_name(replacement->device).text);
    return tide_tape_refresh(replacement);
}

tide_status tide_node_run_hooks(tide_tensor **grads, const tide_node *node)
{
    for (size_t i = 0; i < node->result_count; i++) {
        tide_callback hook = node->results[i].hook;
        if (!hook.call || !grads[i])
            continue;
        tide_tensor *replacement = NULL;
        tide_status status = hook.call(hook.context, (tide_tensors){&replacement, 1},
                                       (tide_tensors){&grads[i], 1}, (tide_tensors){0});
        if (status == TIDE_OK && replacement)
            status = check_replacement(replacement, grads[i]);
        if (replacement) {
            tide_tensor_release(grads[i]);
            grads[i] = replacement;
        }
        TIDE_TRY(status);
    }
    return TIDE_OK;
}
