/* Walking the tape backwards. */
#include <stdlib.h>

#include "autograd/schedule.h"
#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"
#include "tide/autograd.h"

typedef struct pass {
    tide_schedule schedule;
    const tide_backward_options *options;
    bool fills_keepers; /* tide_backward, not tide_grad */
} pass;

/* Whether nobody else can see `grad`, so that it may be changed or given away. */
static bool is_ours_alone(const tide_tensor *grad)
{
    return grad->references == 1 && grad->storage->references == 1 && !grad->history.node &&
           tide_tensor_is_gapless(grad) &&
           (size_t)grad->numel * tide_dtype_size(grad->dtype) == grad->storage->bytes;
}

/* Adds `grad` to what has arrived for `input`, first undoing broadcasting and promotion. */
static void deliver(pass *p, tide_builder *b, const tide_tensor *input, tide_tensor *grad)
{
    if (!tide_shape_equal(&grad->shape, &input->shape))
        grad = TIDE_CALL(b, sum_to_size, grad, &input->shape);
    if (grad->dtype != input->dtype)
        grad = TIDE_CALL(b, cast, grad, input->dtype);

    tide_step *step = tide_schedule_find(&p->schedule, input->history.node);
    tide_tensor **sum = &step->grads[input->history.result];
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

static tide_status add_to_keeper(tide_builder *b, tide_tensor *keeper, tide_tensor *grad, bool is_leaf)
{
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &keeper->shape),
                 "the data of a leaf became %s after it was used as %s", TIDE_SHOW(keeper), TIDE_SHOW(grad));
    tide_tensor *sum = keeper->history.grad;
    if (sum && tide_get_modes().no_grad) {
        TIDE_UPDATE(b, add, sum, grad);
        return TIDE_OK;
    }
    if (sum) {
        sum = TIDE_CALL(b, add, sum, grad);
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

static tide_status fill_keepers(const tide_step *step)
{
    tide_builder b = {0};
    tide_status status = TIDE_OK;
    for (int i = 0; i < TIDE_MAX_RESULTS && status == TIDE_OK; i++)
        if (step->node->keepers[i] && step->grads[i])
            status = add_to_keeper(&b, step->node->keepers[i], step->grads[i], !step->node->op);
    return tide_builder_finish(&b, status);
}

static bool is_wanted(const pass *p, const tide_node *node)
{
    const tide_step *step = tide_schedule_find(&p->schedule, node);
    return step && (step->is_target || step->leads_to_target);
}

/* A recorded pass differentiates through saved results too, so those get their history back. */
static tide_status restore_results(tide_tensor **results, tide_builder *b, tide_node *node)
{
    for (int i = 0; i < TIDE_MAX_RESULTS; i++) {
        tide_tensor *saved = results[i] = node->results[i].tensor;
        if (!saved || !saved->storage || tide_get_modes().no_grad || !tide_dtype_is_floating(saved->dtype) ||
            node->op->auxiliary & TIDE_RESULT(i))
            continue;
        TIDE_TRY(tide_tensor_alias(&results[i], saved));
        tide_set_history(results[i], node, i);
        TIDE_TRY(tide_pool_add(&b->owned, results[i]));
    }
    return TIDE_OK;
}

static tide_status call_vjp(pass *p, tide_builder *b, const tide_step *step, tide_tensor **grad_in,
                            bool *wanted)
{
    tide_node *node = step->node;
    tide_tensor *results[TIDE_MAX_RESULTS];
    TIDE_TRY(tide_node_check_saved(node));
    TIDE_TRY(restore_results(results, b, node));
    for (size_t i = 0; i < node->input_count; i++)
        wanted[i] = is_wanted(p, tide_node_edge(node, i));

    node->op->vjp(b, &(tide_vjp){node->args, results, step->grads, wanted, grad_in});
    for (size_t i = 0; i < node->input_count && b->status == TIDE_OK; i++)
        if (wanted[i] && grad_in[i])
            deliver(p, b, node->inputs[i].tensor, grad_in[i]);
    return TIDE_OK;
}

static tide_status propagate(pass *p, const tide_step *step)
{
    tide_node *node = step->node;
    tide_tensor **grad_in = tide_calloc(node->input_count, sizeof(tide_tensor *) + sizeof(bool));
    if (!grad_in)
        return TIDE_OUT_OF_MEMORY;
    tide_builder b = {0};
    tide_status status = call_vjp(p, &b, step, grad_in, (bool *)&grad_in[node->input_count]);
    status = tide_builder_finish(&b, status);
    free(grad_in);

    if (status == TIDE_OK && !p->options->retain_graph)
        tide_node_free_saved(node);
    return tide_blame(status, node->op->schema.name, "'s gradient");
}

static tide_status run_step(pass *p, tide_step *step)
{
    bool has_grad = false;
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        has_grad |= step->grads[i] != NULL;
    if (has_grad && p->fills_keepers)
        TIDE_TRY(fill_keepers(step));
    if (has_grad && step->leads_to_target)
        TIDE_TRY(propagate(p, step));
    if (step->is_target && !p->fills_keepers)
        return TIDE_OK;

    for (int i = 0; i < TIDE_MAX_RESULTS; i++) {
        tide_tensor_release(step->grads[i]);
        step->grads[i] = NULL;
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
        TIDE_TRY(tide_tape_refresh(seed));
    deliver(p, b, root, seed ? seed : TIDE_CALL(b, ones_like, root));
    return b->status;
}

static tide_status require_history(tide_tensor *tensor)
{
    TIDE_REQUIRE(tensor, "got a NULL tensor");
    TIDE_TRY(tide_tape_refresh(tensor));
    TIDE_REQUIRE(tensor->history.node,
                 "%s does not require a gradient\n  it must be, or be computed outside tide.no_grad "
                 "from, a tensor with requires_grad",
                 TIDE_SHOW(tensor));
    return TIDE_OK;
}

/* Finds the nodes between the roots and the targets: `inputs`, or else every keeper. */
static tide_status plan(pass *p, tide_tensors roots, tide_tensors inputs)
{
    tide_schedule *schedule = &p->schedule;
    for (size_t i = 0; i < roots.count; i++) {
        TIDE_TRY(require_history(roots.items[i]));
        TIDE_TRY(tide_schedule_add(schedule, roots.items[i]->history.node));
    }
    for (size_t i = 0; i < inputs.count; i++) {
        TIDE_TRY(require_history(inputs.items[i]));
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
        for (int k = 0; p->fills_keepers && k < TIDE_MAX_RESULTS; k++)
            step->is_target |= step->node->keepers[k] != NULL;
        for (size_t k = 0; k < step->node->input_count; k++)
            step->leads_to_target |= is_wanted(p, tide_node_edge(step->node, k));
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

/* An input that the outputs depend on, but only in a way that has no gradient, gets zeros. */
static tide_status collect(tide_tensor **out, const pass *p, tide_tensors inputs)
{
    tide_builder b = {0};
    tide_tensors grads = tide_builder_list(&b, inputs.count);
    for (size_t i = 0; i < grads.count; i++) {
        tide_tensor *input = inputs.items[i];
        const tide_step *step = tide_schedule_find(&p->schedule, input->history.node);
        grads.items[i] = step ? step->grads[input->history.result] : NULL;
        if (step && !grads.items[i])
            grads.items[i] = TIDE_CALL(&b, zeros_like, input);
    }
    for (size_t i = 0; b.status == TIDE_OK && i < grads.count; i++)
        out[i] = tide_tensor_retain(grads.items[i]);
    return tide_builder_finish(&b, TIDE_OK);
}

/* With `out`, gathers the gradients of `inputs`; without, fills the keepers. */
static tide_status run_pass(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                            const tide_backward_options *options)
{
    pass p = {.options = options, .fills_keepers = !out};
    tide_modes outer = tide_get_modes(), inner = outer;
    inner.no_grad = !options->create_graph;
    tide_set_modes(inner);

    tide_status status = plan(&p, roots, inputs);
    if (status == TIDE_OK)
        status = walk(&p, roots);
    if (status == TIDE_OK && out)
        status = collect(out, &p, inputs);
    tide_schedule_release(&p.schedule);
    tide_set_modes(outer);
    return status;
}

tide_status tide_backward(tide_tensors roots, const tide_backward_options *options)
{
    return tide_blame(run_pass(NULL, roots, (tide_tensors){0}, options), "backward", "");
}

tide_status tide_grad(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                      const tide_backward_options *options)
{
    return tide_blame(run_pass(out, roots, inputs, options), "grad", "");
}
