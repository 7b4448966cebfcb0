#include "autograd/schedule.h"

#include <stdlib.h>

/* Under a kilobyte of steps: a larger request makes glibc tidy up all its small blocks first. */
enum { FIRST_CAPACITY = 16 };

static size_t *slot_for(const tide_schedule *schedule, const tide_node *node)
{
    size_t mask = 2 * schedule->capacity - 1;
    size_t i = (size_t)((uint64_t)(uintptr_t)node * 0x9E3779B97F4A7C15u >> 32) & mask;
    while (schedule->slots[i] && schedule->steps[schedule->slots[i] - 1].node != node)
        i = (i + 1) & mask;
    return &schedule->slots[i];
}

tide_step *tide_schedule_find(const tide_schedule *schedule, const tide_node *node)
{
    size_t number = node && schedule->count ? *slot_for(schedule, node) : 0;
    return number ? &schedule->steps[number - 1] : NULL;
}

static tide_status grow(tide_schedule *schedule)
{
    size_t capacity = schedule->capacity ? 2 * schedule->capacity : FIRST_CAPACITY;
    tide_step *steps = tide_realloc(schedule->steps, capacity, sizeof *steps);
    schedule->steps = steps ? steps : schedule->steps;
    size_t *order = tide_realloc(schedule->order, capacity, sizeof *order);
    schedule->order = order ? order : schedule->order;
    size_t *slots = steps && order ? tide_calloc(2 * capacity, sizeof *slots) : NULL;
    if (!slots)
        return TIDE_OUT_OF_MEMORY;

    free(schedule->slots);
    schedule->slots = slots;
    schedule->capacity = capacity;
    for (size_t i = 0; i < schedule->count; i++)
        *slot_for(schedule, steps[i].node) = i + 1;
    return TIDE_OK;
}

static tide_status append(tide_schedule *schedule, tide_node *node, size_t caller)
{
    if (!schedule->steps || schedule->count == schedule->capacity)
        TIDE_TRY(grow(schedule));
    schedule->steps[schedule->count++] =
        (tide_step){.node = tide_node_retain(node), .first_grad = schedule->grad_count, .caller = caller};
    schedule->grad_count += node->result_count;
    *slot_for(schedule, node) = schedule->count;
    return TIDE_OK;
}

/* Depth first, with the stack threaded through the steps. The first input is usually the
 * activation and the later ones weights, so in reverse a weight is finished right after its use. */
static tide_status add(tide_schedule *schedule, tide_node *root, uint64_t mark)
{
    const size_t nobody = SIZE_MAX;
    if (!root || tide_schedule_find(schedule, root))
        return TIDE_OK;
    TIDE_TRY(append(schedule, root, nobody));

    for (size_t at = schedule->count - 1; at != nobody;) {
        tide_step *step = &schedule->steps[at];
        if (step->next_input == step->node->input_count || step->node->sequence < mark) {
            schedule->order[schedule->ordered++] = at;
            at = step->caller;
            continue;
        }
        tide_node *earlier = tide_node_edge(step->node, step->next_input++);
        if (earlier && !tide_schedule_find(schedule, earlier)) {
            TIDE_TRY(append(schedule, earlier, at));
            at = schedule->count - 1;
        }
    }
    return TIDE_OK;
}

tide_status tide_schedule_build(tide_schedule *schedule, tide_tensors roots, uint64_t mark)
{
    for (size_t i = 0; i < roots.count; i++)
        TIDE_TRY(add(schedule, roots.items[i]->history.node, mark));
    schedule->grads = tide_calloc(schedule->grad_count, sizeof(tide_tensor *));
    return schedule->grads ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

void tide_schedule_release(tide_schedule *schedule)
{
    for (size_t i = 0; schedule->grads && i < schedule->grad_count; i++)
        tide_tensor_release(schedule->grads[i]);
    for (size_t i = 0; i < schedule->count; i++)
        tide_node_release(schedule->steps[i].node);
    free(schedule->grads);
    free(schedule->steps);
    free(schedule->order);
    free(schedule->slots);
}
