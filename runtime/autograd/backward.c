/* Walking the tape backwards. */
#include <stdlib.h>

#include "autograd/pieces.h"
#include "autograd/propagate.h"
#include "autograd/schedule.h"
#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "global/global.h"

typedef struct pass {
    tide_schedule schedule;
    const tide_backward_options *options;
    bool fills_keepers; /* tide_backward, not tide_grad */
    tide_buckets *buckets;
} pass;

/* Where the gradient of a tensor with that history is summed; NULL if it is not behind the roots. */
static tide_tensor **sum_for(const pass *p, const tide_tensor *tensor)
{
    const tide_step *step = tide_schedule_find(&p->schedule, tensor->history.node);
    return step ? &p->schedule.grads[step->first_grad + (size_t)tensor->history.result] : NULL;
}

/* Whether nobody else can see `grad`, so that it may be changed or given away. Never for a global
 * one: the answer depends on when handles were collected, and ranks must not differ. */
static bool is_ours_alone(const tide_tensor *grad)
{
    return !tide_is_global(grad->device) && !grad->sparsity.is_sparse && grad->references == 1 &&
           tide_storage_is_unshared(grad->storage) && !grad->history.node && tide_tensor_is_gapless(grad) &&
           (size_t)grad->numel * tide_dtype_size(grad->dtype) == grad->storage->bytes;
}

/* Adds `grad` to what has arrived for `input`, first undoing broadcasting and promotion. */
static void deliver(pass *p, tide_builder *b, const tide_tensor *input, tide_tensor *grad)
{
    if (grad->sparsity.is_sparse && !input->sparsity.is_sparse && input->history.node->kind != TIDE_NODE_LEAF)
        grad = TIDE_CALL(b, to_dense, grad); /* a dense op's gradient function expects nothing else */
    if (!tide_shape_equal(&grad->shape, &input->shape))
        grad = TIDE_CALL(b, sum_to_size, grad, &input->shape);
    if (grad->dtype != input->dtype)
        grad = TIDE_CALL(b, cast, grad, input->dtype);

    tide_tensor **sum = sum_for(p, input);
    if (*sum && is_ours_alone(*sum) && !grad->history.node) {
        TIDE_UPDATE(b, add, *sum, grad);
        return;
    }
    grad = *sum ? TIDE_CALL(b, add, *sum, grad) : grad;
    if (b->status == TIDE_OK) {
        tide_tensor_retain(grad);
        tide_tensor_release(*sum);
        *sum = grad;
    }
}

static tide_status add_to_keeper(pass *p, tide_builder *b, tide_tensor *keeper, tide_tensor *grad,
                                 bool is_leaf)
{
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &keeper->shape),
                 "the data of a leaf became %s after it was used as %s", TIDE_SHOW(keeper), TIDE_SHOW(grad));
    if (tide_is_global(keeper->device) || tide_is_global(grad->device))
        return tide_buckets_add(&p->buckets, keeper, grad);
    tide_tensor *sum = keeper->history.grad;
    if (sum && tide_get_modes().no_grad && !sum->sparsity.is_sparse) {
        TIDE_UPDATE(b, add, sum, grad);
        return TIDE_OK;
    }
    if (sum) {
        sum = TIDE_CALL(b, add, sum, grad);
    } else if (grad->sparsity.is_sparse || keeper->sparsity.is_sparse) {
        sum = TIDE_CALL(b, cast, grad, keeper->dtype);
    } else if (is_leaf && is_ours_alone(grad) && grad->dtype == keeper->dtype &&
               tide_tensor_same_strides(grad, keeper)) {
        sum = grad;
        sum->history.is_untracked_view = false;
    } else {
        /* In the keeper's layout, so that an optimiser can walk the two together. */
        sum = TIDE_CALL(b, copy, keeper, grad);
    }
    TIDE_TRY(b->status);
    return tide_tensor_set_grad(keeper, sum);
}

/* The sum goes to an alias, since a recorded one would lead back to the node that owns `heir`. */
static tide_status add_for_heir(pass *p, tide_builder *b, const tide_tensor *heir, tide_tensor *grad)
{
    tide_tensor *keeper;
    TIDE_TRY(tide_tensor_alias(&keeper, heir));
    TIDE_TRY(tide_pool_add(&b->owned, keeper));
    return tide_buckets_add(&p->buckets, keeper, grad);
}

static tide_status fill_keepers(pass *p, const tide_node *node, tide_tensor **grads)
{
    tide_builder b = {0};
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < node->result_count && status == TIDE_OK; i++) {
        const tide_node_result *result = &node->results[i];
        if (grads[i] && result->keeper)
            status = add_to_keeper(p, &b, result->keeper, grads[i], node->kind == TIDE_NODE_LEAF);
        else if (grads[i] && result->heir)
            status = add_for_heir(p, &b, result->heir, grads[i]);
    }
    return tide_builder_finish(&b, status);
}

static bool is_wanted(const pass *p, const tide_node *node)
{
    const tide_step *step = tide_schedule_find(&p->schedule, node);
    return step && (step->is_target || step->leads_to_target);
}

/* Whether the node may overwrite its gradient. A compiler finds that out for itself. */
static bool is_spare(const pass *p, const tide_node *node, const tide_tensor *grad)
{
    return grad && !p->options->create_graph && !tide_get_modes().compiler && is_ours_alone(grad) &&
           !tide_schedule_find(&p->schedule, node)->is_target;
}

static tide_status propagate(pass *p, tide_node *node, tide_tensor **grads)
{
    tide_tensor **grad_in = tide_calloc(node->input_count, sizeof(tide_tensor *) + sizeof(bool));
    if (!grad_in)
        return TIDE_OUT_OF_MEMORY;
    bool *wanted = (bool *)&grad_in[node->input_count];
    for (size_t i = 0; i < node->input_count; i++)
        wanted[i] = is_wanted(p, tide_node_edge(node, i));

    tide_builder b = {.spare = is_spare(p, node, grads[0]) ? grads[0] : NULL};
    tide_builder_check(&b, tide_node_propagate(grad_in, &b, node, grads, wanted));
    for (size_t i = 0; i < node->input_count && b.status == TIDE_OK; i++)
        if (wanted[i] && grad_in[i])
            deliver(p, &b, node->inputs[i].tensor, grad_in[i]);
    free(grad_in);
    return tide_blame(tide_builder_finish(&b, TIDE_OK), node->name, "'s gradient");
}

/* Adds the gradient of a slice where it belongs in the sum so far, if that may be changed. Otherwise each
 * slice would cost as much as the whole, and taking a tensor apart would be quadratic. */
static tide_status propagate_slice(pass *p, tide_node *node, tide_tensor **grads)
{
    tide_tensor *sum = *sum_for(p, node->inputs[0].tensor);
    if (!sum || !is_ours_alone(sum) || p->options->create_graph || node->origin)
        return propagate(p, node, grads);

    const tide_value *args = node->args;
    tide_builder b = {0};
    TIDE_UPDATE(&b, add, TIDE_CALL(&b, slice, sum, args[1], args[2], args[3], args[4]), grads[0]);
    return tide_blame(tide_builder_finish(&b, TIDE_OK), node->name, "'s gradient");
}

/* A recorded pass cannot do that, so it sets aside the slices that come after a tensor's first gradient. Any
 * other sets aside those that come before it, which may turn out to be a split. */
static bool sets_aside(pass *p, tide_step *step)
{
    const tide_node *node = step->node;
    bool is_recorded = p->options->create_graph;
    return node->op == TIDE_OP_REF(slice) && step->leads_to_target && !step->is_target && !node->origin &&
           !tide_is_global(node->inputs[0].tensor->device) &&
           (*sum_for(p, node->inputs[0].tensor) != NULL) == is_recorded &&
           tide_pieces_set_aside(&p->schedule, step, is_recorded);
}

static tide_status deliver_pieces(pass *p, tide_step *step)
{
    const tide_node *slice = step->first_piece->node;
    bool tiles = tide_pieces_tile(step);
    if (tiles || p->options->create_graph) {
        tide_builder b = {0};
        deliver(p, &b, slice->inputs[0].tensor, tide_pieces_join(&b, &p->schedule, step, tiles));
        TIDE_TRY(tide_blame(tide_builder_finish(&b, TIDE_OK), slice->name, "'s gradient"));
    }
    for (tide_step *piece = step->first_piece; piece; piece = piece->next_piece) {
        tide_tensor **grad = &p->schedule.grads[piece->first_grad];
        if (*grad)
            TIDE_TRY(propagate_slice(p, piece->node, grad));
        tide_tensor_release(*grad);
        *grad = NULL;
        if (!p->options->retain_graph)
            tide_node_spend(piece->node);
    }
    return TIDE_OK;
}

static tide_status run_step(pass *p, tide_step *step)
{
    if (step->first_piece)
        TIDE_TRY(deliver_pieces(p, step));
    tide_node *node = step->node;
    tide_tensor **grads = &p->schedule.grads[step->first_grad];
    bool has_grad = false;
    for (size_t i = 0; i < node->result_count; i++)
        has_grad |= grads[i] != NULL;
    if (!has_grad)
        return TIDE_OK;

    if (!(step->is_target && p->options->stop_at_inputs))
        TIDE_TRY(tide_node_run_hooks(grads, node));
    if (p->fills_keepers)
        TIDE_TRY(fill_keepers(p, node, grads));
    if (sets_aside(p, step))
        return TIDE_OK;
    if (step->leads_to_target)
        TIDE_TRY((node->op == TIDE_OP_REF(slice) ? propagate_slice : propagate)(p, node, grads));
    bool is_passed = step->leads_to_target || (p->fills_keepers && node->kind != TIDE_NODE_LEAF);
    if (is_passed && !p->options->retain_graph)
        tide_node_spend(node);
    for (size_t i = 0; i < node->result_count && (p->fills_keepers || !step->is_target); i++) {
        tide_tensor_release(grads[i]);
        grads[i] = NULL;
    }
    return TIDE_OK;
}

static tide_status plant_seed(pass *p, tide_builder *b, tide_tensor *root, tide_tensor *seed)
{
    TIDE_REQUIRE(seed || root->numel == 1,
                 "%s has " TIDE_I64 " elements, so it needs a gradient to start from\n"
                 "  hint: reduce it to one element, with sum() or mean()",
                 TIDE_SHOW(root), root->numel);
    TIDE_REQUIRE(!seed || tide_shape_equal(&seed->shape, &root->shape),
                 "the gradient %s does not have the shape of %s", TIDE_SHOW(seed), TIDE_SHOW(root));
    if (seed)
        TIDE_TRY(tide_bring_gradient(&seed, b, root));
    deliver(p, b, root, seed ? seed : TIDE_CALL(b, ones_like, root));
    return b->status;
}

/* Finds the nodes between the roots and the targets: `inputs`, or else every keeper and leaf. A leaf counts
 * even when its tensor has died, so that what runs does not depend on a garbage collector. */
static tide_status plan(pass *p, tide_tensors roots, tide_tensors inputs)
{
    tide_schedule *schedule = &p->schedule;
    for (size_t i = 0; i < roots.count; i++)
        TIDE_TRY(tide_tape_require_history(roots.items[i]));
    TIDE_TRY(tide_schedule_build(schedule, roots, 0));
    for (size_t i = 0; i < inputs.count; i++) {
        tide_step *step = tide_schedule_find(schedule, inputs.items[i]->history.node);
        TIDE_REQUIRE(step || p->options->allow_unused,
                     "input %zu, %s, plays no part in the outputs\n"
                     "  hint: { allow_unused = true } gives nil for it",
                     i + 1, TIDE_SHOW(inputs.items[i]));
        if (step)
            step->is_target = true;
    }
    for (size_t i = 0; i < schedule->count; i++) {
        tide_step *step = &schedule->steps[schedule->order[i]];
        const tide_node *node = step->node;
        for (size_t k = 0; p->fills_keepers && k < node->result_count; k++)
            step->is_target |=
                node->kind == TIDE_NODE_LEAF || node->results[k].keeper || node->results[k].hook.call;
        bool is_end = step->is_target && p->options->stop_at_inputs;
        for (size_t k = 0; !is_end && k < node->input_count; k++)
            step->leads_to_target |= is_wanted(p, tide_node_edge(node, k));
    }
    return TIDE_OK;
}

static tide_status walk(pass *p, tide_tensors roots)
{
    tide_builder b = {0};
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < roots.count && status == TIDE_OK; i++)
        status = plant_seed(p, &b, roots.items[i], p->options->seeds ? p->options->seeds[i] : NULL);
    TIDE_TRY(tide_builder_finish(&b, status));

    for (size_t i = p->schedule.count; i-- > 0;)
        TIDE_TRY(run_step(p, &p->schedule.steps[p->schedule.order[i]]));
    return TIDE_OK;
}

/* A hook may change or drop the caller's tensors, so the pass follows stand-ins. */
static tide_status stand_in_for(tide_tensors stand_ins, tide_builder *b, tide_tensors inputs)
{
    for (size_t i = 0; i < stand_ins.count; i++) {
        TIDE_TRY(tide_tape_require_history(inputs.items[i]));
        tide_saved ghost;
        TIDE_TRY(tide_node_save(&ghost, inputs.items[i], false));
        stand_ins.items[i] = ghost.tensor;
        TIDE_TRY(tide_pool_add(&b->owned, ghost.tensor));
    }
    return b->status;
}

/* An input that the outputs depend on, but only in a way that has no gradient, gets zeros. */
static tide_status collect(tide_tensor **out, const pass *p, tide_builder *b, tide_tensors inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        const tide_tensor *input = inputs.items[i];
        tide_tensor **sum = sum_for(p, input);
        if (sum && !*sum)
            *sum = tide_tensor_retain(TIDE_CALL(b, zeros, &input->shape, input->dtype, input->device));
    }
    for (size_t i = 0; b->status == TIDE_OK && i < inputs.count; i++) {
        tide_tensor **sum = sum_for(p, inputs.items[i]);
        out[i] = sum ? tide_tensor_retain(*sum) : NULL;
    }
    return b->status;
}

/* With `out`, gathers the gradients of `inputs`; without, fills the keepers. */
static tide_status run_pass(tide_tensor **out, pass *p, tide_builder *b, tide_tensors roots,
                            tide_tensors inputs)
{
    tide_tensors stand_ins = out ? tide_builder_list(b, inputs.count) : inputs;
    TIDE_TRY(stand_in_for(stand_ins, b, inputs));
    TIDE_TRY(plan(p, roots, stand_ins));
    TIDE_TRY(walk(p, roots));
    return out ? collect(out, p, b, stand_ins) : TIDE_OK;
}

static tide_status run_in_its_modes(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                                    const tide_backward_options *options)
{
    pass p = {.options = options, .fills_keepers = !out};
    tide_builder b = {0};
    tide_modes outer = tide_get_modes(), inner = outer;
    inner.no_grad = !options->create_graph;
    inner.in_backward = true;
    tide_set_modes(inner);
    tide_status status = run_pass(out, &p, &b, roots, inputs);
    status = tide_buckets_finish(p.buckets, status);
    tide_schedule_release(&p.schedule);
    tide_set_modes(outer);
    return tide_builder_finish(&b, status);
}

tide_status tide_backward(tide_tensors roots, const tide_backward_options *options)
{
    return tide_blame(run_in_its_modes(NULL, roots, (tide_tensors){0}, options), "backward", "");
}

tide_status tide_grad(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                      const tide_backward_options *options)
{
    return tide_blame(run_in_its_modes(out, roots, inputs, options), "grad", "");
}
