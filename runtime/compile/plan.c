#include "compile/plan.h"

#include <stdlib.h>

static tide_status build(tide_plan *plan, const bool *is_kept, const bool *varies)
{
    const tide_trace *trace = plan->trace;
    plan->jobs = tide_calloc((size_t)trace->job_count, sizeof *plan->jobs);
    plan->slots = tide_calloc((size_t)trace->slot_count, sizeof *plan->slots);
    plan->slot_of = tide_calloc((size_t)trace->access_count, sizeof *plan->slot_of);
    plan->stages = tide_calloc((size_t)trace->job_count, sizeof *plan->stages);
    if (!plan->jobs || !plan->slots || !plan->slot_of || !plan->stages)
        return TIDE_OUT_OF_MEMORY;
    for (int job = 0; job < trace->job_count; job++)
        plan->jobs[job].folded_norm = TIDE_NO_JOB;
    for (int slot = 0; slot < trace->slot_count; slot++)
        plan->slots[slot].is_kept = is_kept[slot];
    for (int a = 0; a < trace->access_count; a++)
        plan->slot_of[a] = trace->accesses[a].slot;

    TIDE_TRY(tide_plan_simplify(plan, varies));
    for (int job = 0; job < trace->job_count; job++)
        plan->spared_jobs += plan->jobs[job].is_dropped || plan->jobs[job].is_constant;
    TIDE_TRY(tide_plan_fuse(plan));
    return tide_plan_memory(plan);
}

tide_status tide_plan_new(tide_plan **out, const tide_trace *trace, const bool *is_kept, const bool *varies)
{
    tide_plan *plan = tide_calloc(1, sizeof *plan);
    if (!plan)
        return TIDE_OUT_OF_MEMORY;
    plan->trace = trace;
    tide_status status = build(plan, is_kept, varies);
    if (status == TIDE_OK)
        *out = plan;
    else
        tide_plan_free(plan);
    return status;
}

void tide_plan_free(tide_plan *plan)
{
    if (!plan)
        return;
    tide_replay_free(plan->replay);
    tide_storage_release(plan->constants);
    free(plan->jobs);
    free(plan->slots);
    free(plan->slot_of);
    free(plan->stages);
    free(plan);
}
