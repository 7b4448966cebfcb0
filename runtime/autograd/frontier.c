/* Finding what a stretch of the tape depends on, so that the stretch can be dropped and computed again. */
#include "autograd/schedule.h"
#include "autograd/tape.h"
#include "dispatch/builder.h"

/* One element, shown in the shape of `edge` and at its place on the tape. */
static tide_status stand_in(tide_tensor **out, const tide_tensor *edge)
{
    tide_builder b = {0};
    tide_tensor *zero = TIDE_CALL(&b, zeros, TIDE_SCALAR_SHAPE, edge->dtype, edge->device);
    tide_tensor *zeros = TIDE_CALL(&b, expand, zero, &edge->shape);
    if (b.status == TIDE_OK && tide_builder_check(&b, tide_tensor_alias(out, zeros)))
        tide_set_history(*out, edge->history.node, edge->history.result);
    return tide_builder_finish(&b, TIDE_OK);
}

/* The schedule's `grads` hold what has been found, which keeps each place from being listed twice. */
static tide_status note_crossing(tide_schedule *schedule, const tide_tensor *edge, uint64_t mark)
{
    const tide_node *node = edge ? edge->history.node : NULL;
    if (!node || (node->sequence >= mark && node->kind != TIDE_NODE_LEAF))
        return TIDE_OK;
    tide_tensor **found =
        &schedule->grads[tide_schedule_find(schedule, node)->first_grad + (size_t)edge->history.result];
    return *found ? TIDE_OK : stand_in(found, edge);
}

static tide_status find_frontier(tide_tensors *out, tide_schedule *schedule, tide_tensors roots,
                                 uint64_t mark)
{
    for (size_t i = 0; i < roots.count; i++)
        TIDE_TRY(tide_tape_refresh(roots.items[i]));
    TIDE_TRY(tide_schedule_build(schedule, roots, mark));
    for (size_t i = 0; i < roots.count; i++)
        TIDE_TRY(note_crossing(schedule, roots.items[i], mark));
    for (size_t i = 0; i < schedule->count; i++) {
        const tide_node *node = schedule->steps[i].node;
        for (size_t k = 0; node->sequence >= mark && k < node->input_count; k++)
            TIDE_TRY(note_crossing(schedule, node->inputs[k].tensor, mark));
    }
    *out = (tide_tensors){schedule->grads, 0};
    for (size_t i = 0; i < schedule->grad_count; i++)
        if (schedule->grads[i])
            out->items[out->count++] = schedule->grads[i];
    schedule->grads = NULL;
    return TIDE_OK;
}

tide_status tide_tape_frontier(tide_results *out, tide_tensors roots, uint64_t mark)
{
    tide_schedule schedule = {0};
    tide_tensors frontier;
    tide_status status = find_frontier(&frontier, &schedule, roots, mark);
    tide_schedule_release(&schedule);
    if (status == TIDE_OK)
        *out = (tide_results){.list = frontier};
    return status;
}
