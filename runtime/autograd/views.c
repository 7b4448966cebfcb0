/* Keeping the histories of views and their bases in step under in-place ops.
 *
 * A view remembers only its base, not the ops between them. The two ops that stand in for those on
 * the tape, in ops/restride.c, need nothing but the shapes, strides and offsets. */
#include "autograd/node.h"
#include "autograd/tape.h"
#include "dispatch/builder.h"
#include "tide/autograd.h"

void tide_tape_unlink_view(tide_tensor *tensor)
{
    tide_tensor_release(tensor->history.base);
    tensor->history.base = NULL;
    tensor->history.is_untracked_view = false;
}

/* The link lapses when the base is given other memory. */
static tide_tensor *base_of(const tide_tensor *tensor)
{
    tide_tensor *base = tensor->history.base;
    return base && base->storage == tensor->storage ? base : NULL;
}

static bool is_trained_leaf(const tide_tensor *tensor)
{
    return tensor->history.node && tensor->history.node->kind == TIDE_NODE_LEAF;
}

void tide_tape_link_view(tide_tensor *view, tide_tensor *source, bool no_grad)
{
    view->history.is_untracked_view = no_grad || source->history.is_untracked_view;
    if (view->history.is_untracked_view)
        return;
    tide_tensor *base = base_of(source) ? base_of(source) : source;
    view->history.base = tide_tensor_retain(base);
    view->history.revision = base->history.revision;
}

tide_status tide_tape_become_view(tide_tensor *tensor, const tide_tensor *view)
{
    TIDE_REQUIRE(view->history.node || !tensor->history.node || is_trained_leaf(tensor),
                 "%s is the result of a recorded op, so it cannot be reshaped inside tide.no_grad",
                 TIDE_SHOW(tensor));
    tide_tensor_adopt(tensor, view);
    if (view->history.node)
        tide_set_history(tensor, view->history.node, view->history.result);
    return tide_tensor_set_grad(tensor, NULL);
}

tide_status tide_tape_refresh(tide_tensor *tensor)
{
    tide_tensor *base = base_of(tensor);
    if (!base || base->history.revision == tensor->history.revision)
        return TIDE_OK;

    tide_node *node = NULL;
    if (base->history.node) {
        tide_tensor *window;
        TIDE_TRY(tide_tensor_alias(&window, tensor));
        tide_call call = {
            .op = TIDE_OP_REF(read_view),
            .results = {.tensors = {window}},
            .args = {TIDE_VALUE(base)},
        };
        tide_status status = tide_node_new(&node, &call);
        tide_tensor_release(window);
        TIDE_TRY(status);
    }
    tide_set_history(tensor, node, 0);
    tide_node_release(node);
    tensor->history.revision = base->history.revision;
    return TIDE_OK;
}

tide_status tide_tape_check_writable(const tide_tensor *tensor)
{
    const tide_tensor *base = base_of(tensor);
    TIDE_REQUIRE(!is_trained_leaf(base ? base : tensor),
                 "%s is %sa leaf that requires a gradient, so it cannot be changed in place\n"
                 "  hint: change it inside tide.no_grad",
                 TIDE_SHOW(tensor), base ? "a view of " : "");
    TIDE_REQUIRE(!tensor->history.is_untracked_view,
                 "%s is a view that was made inside tide.no_grad, so a gradient cannot flow "
                 "through a write to it\n  hint: make the view and the write in the same mode",
                 TIDE_SHOW(tensor));
    TIDE_REQUIRE(!base || !tide_tensor_repeats_elements(base),
                 "%s is a view of a tensor whose elements share memory, so a gradient cannot flow "
                 "through a write to it",
                 TIDE_SHOW(tensor));
    return TIDE_OK;
}

tide_status tide_tape_prepare_rewrite(tide_rewrite *rewrite, tide_tensor *target, tide_tensor *written)
{
    *rewrite = (tide_rewrite){target, tide_node_retain(written->history.node), NULL, written->history.result};
    if (!base_of(target))
        return TIDE_OK;
    tide_call update = {
        .op = TIDE_OP_REF(write_view),
        .args = {TIDE_VALUE(base_of(target)), TIDE_VALUE(written)},
    };
    return tide_node_new(&rewrite->base_node, &update);
}

void tide_tape_finish_rewrite(tide_rewrite *rewrite, bool written)
{
    tide_tensor *target = rewrite->target;
    if (written && rewrite->node) {
        tide_set_history(target, rewrite->node, rewrite->result);
        target->history.revision++;
    }
    if (written && rewrite->base_node) {
        tide_set_history(target->history.base, rewrite->base_node, 0);
        target->history.base->history.revision++;
        /* Left behind, the view catches up through its base, which so gets the gradient that it retains. */
        target->history.revision -= rewrite->base_node->results[0].keeper != NULL;
    }
    tide_node_release(rewrite->node);
    tide_node_release(rewrite->base_node);
}
