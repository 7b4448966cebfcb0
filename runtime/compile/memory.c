/* Deciding where each slot lives. What nobody sees after the run shares one arena,
 * or needs no memory at all. */
#include <stdlib.h>
#include <string.h>

#include "compile/plan.h"

enum { ALIGNMENT = 64 };

static size_t aligned(size_t bytes)
{
    return (bytes + ALIGNMENT) & ~(size_t)(ALIGNMENT - 1);
}

static void find_lifetimes(tide_plan *plan)
{
    for (int slot = 0; slot < plan->trace->slot_count; slot++)
        plan->slots[slot].first_stage = plan->slots[slot].last_stage = plan->slots[slot].last_write = -1;
    for (int at = 0; at < plan->stage_count; at++) {
        int jobs[TIDE_MAX_CHAIN + 2] = {0}, count = tide_stage_jobs(jobs, &plan->stages[at]);
        int norm = plan->jobs[jobs[0]].folded_norm;
        if (norm != TIDE_NO_JOB)
            for (int a = plan->trace->jobs[norm].first_access + 1; a < plan->trace->jobs[norm].first_result;
                 a++)
                plan->slots[plan->slot_of[a]].last_stage = at;
        for (int i = 0; i < count; i++) {
            for (TIDE_ACCESSES(a, plan->trace, jobs[i])) {
                tide_slot_plan *slot = &plan->slots[plan->slot_of[a]];
                slot->first_stage = slot->first_stage < 0 ? at : slot->first_stage;
                slot->last_stage = at;
                slot->last_write = plan->trace->accesses[a].writes ? at : slot->last_write;
            }
        }
    }
}

static int result_slot(const tide_plan *plan, int job)
{
    return plan->slot_of[plan->trace->jobs[job].first_result];
}

static void give_memory(tide_slot_plan *slot)
{
    if (slot->home == TIDE_HOME_NONE)
        slot->home = slot->is_kept ? TIDE_HOME_OWN : TIDE_HOME_ARENA;
}

/* A link of the chain stores its result if that is the slot's last value in the stage, and is read later. */
static void choose_stores(tide_plan *plan, int at)
{
    tide_stage *stage = &plan->stages[at];
    for (int i = 0; i < stage->chain_length; i++) {
        tide_slot_plan *slot = &plan->slots[result_slot(plan, stage->chain[i])];
        stage->stores[i] = slot->is_kept || slot->last_stage > at;
        for (int later = i + 1; later < stage->chain_length; later++)
            stage->stores[i] &= result_slot(plan, stage->chain[later]) != result_slot(plan, stage->chain[i]);
        if (stage->stores[i])
            give_memory(slot);
    }
    if (stage->tail != TIDE_NO_JOB)
        give_memory(&plan->slots[result_slot(plan, stage->tail)]);
    if (stage->head != TIDE_NO_JOB)
        for (TIDE_ACCESSES(a, plan->trace, stage->head))
            give_memory(&plan->slots[plan->slot_of[a]]);
}

/* Whether the stage is done with each element of `slot` by the time that link `i` writes the same element. */
static bool is_read_in_step(const tide_plan *plan, const tide_stage *stage, int i, int slot)
{
    int jobs[TIDE_MAX_CHAIN + 2], count = tide_stage_jobs(jobs, stage);
    for (int k = 0; k < count; k++) {
        const tide_job *job = &plan->trace->jobs[jobs[k]];
        const tide_tensor *result = job->call->results.tensors[0];
        for (TIDE_ACCESSES(a, plan->trace, jobs[k])) {
            const tide_tensor *tensor = plan->trace->accesses[a].tensor;
            bool is_in_step = jobs[k] == stage->head ? a == job->first_result
                                                     : jobs[k] <= stage->chain[i] && tensor->offset == 0 &&
                                                           tide_tensor_same_layout(tensor, result);
            if (plan->slot_of[a] == slot && !is_in_step)
                return false;
        }
    }
    return true;
}

/* A new result takes over the memory of an operand that dies in the stage, which is in the cache already. */
static void inherit(tide_plan *plan, int at, int i)
{
    const tide_stage *stage = &plan->stages[at];
    const tide_trace *trace = plan->trace;
    int heir = result_slot(plan, stage->chain[i]);
    if (!stage->stores[i] || !trace->slots[heir].is_fresh || plan->slots[heir].first_stage != at ||
        (stage->head != TIDE_NO_JOB && heir == result_slot(plan, stage->head)))
        return;
    for (int k = 0; k <= i; k++) {
        for (TIDE_ACCESSES(a, trace, stage->chain[k])) {
            int number = plan->slot_of[a];
            tide_slot_plan *slot = &plan->slots[number];
            const tide_tensor *result = trace->jobs[stage->chain[i]].call->results.tensors[0];
            if (slot->home != TIDE_HOME_ARENA || slot->last_stage != at || number == heir ||
                trace->slots[number].bytes != trace->slots[heir].bytes ||
                trace->accesses[a].tensor->dtype != result->dtype || !is_read_in_step(plan, stage, i, number))
                continue;
            slot->home = TIDE_HOME_SHARED;
            slot->heir = heir;
            plan->slots[heir].first_stage = slot->first_stage;
            return;
        }
    }
}

/* First fit among the slots that are live, which `live` lists by offset. */
static void place(tide_plan *plan, int *live, int *live_count, int number)
{
    tide_slot_plan *slot = &plan->slots[number];
    int count = 0, at = 0;
    for (int i = 0; i < *live_count; i++)
        if (plan->slots[live[i]].last_stage >= slot->first_stage)
            live[count++] = live[i];
    size_t bytes = aligned(plan->trace->slots[number].bytes);
    for (; at < count && plan->slots[live[at]].offset < slot->offset + bytes; at++)
        slot->offset = plan->slots[live[at]].offset + aligned(plan->trace->slots[live[at]].bytes);
    memmove(&live[at + 1], &live[at], (size_t)(count - at) * sizeof *live);
    live[at] = number;
    *live_count = count + 1;
    plan->arena_bytes = (size_t)tide_max((int64_t)plan->arena_bytes, (int64_t)(slot->offset + bytes));
}

static int by_first_stage(const void *a, const void *b, void *plan)
{
    const tide_slot_plan *slots = ((const tide_plan *)plan)->slots;
    return slots[*(const int *)a].first_stage - slots[*(const int *)b].first_stage;
}

static tide_status lay_out(tide_plan *plan)
{
    int slot_count = plan->trace->slot_count, count = 0, live_count = 0;
    int *order = tide_malloc(2 * (size_t)slot_count, sizeof *order);
    if (!order)
        return TIDE_OUT_OF_MEMORY;
    for (int number = 0; number < slot_count; number++) {
        tide_slot_plan *slot = &plan->slots[number];
        if (slot->home == TIDE_HOME_ARENA)
            order[count++] = number;
        if (slot->home == TIDE_HOME_CONSTANT) {
            slot->offset = plan->constant_bytes;
            plan->constant_bytes += aligned(plan->trace->slots[number].bytes);
        }
    }
    qsort_r(order, (size_t)count, sizeof *order, by_first_stage, plan);
    for (int i = 0; i < count; i++)
        place(plan, &order[slot_count], &live_count, order[i]);
    free(order);
    return TIDE_OK;
}

tide_status tide_plan_memory(tide_plan *plan)
{
    find_lifetimes(plan);
    for (int at = 0; at < plan->stage_count; at++) {
        choose_stores(plan, at);
        for (int i = 0; i < plan->stages[at].chain_length; i++)
            inherit(plan, at, i);
    }
    return lay_out(plan);
}
