/* Running a queue by a plan. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "compile/plan.h"

typedef struct runner {
    tide_plan *plan;
    tide_trace *queue;
    tide_storage *arena, *constants;
} runner;

/* Memory --------------------------------------------------------------------------------------- */

/* What no job reads or writes still needs an address, for kernels to count from. */
static _Alignas(64) char nowhere[1];

static tide_status give_memory(const runner *r, int number)
{
    const tide_slot_plan *slot = &r->plan->slots[number];
    int owner = number;
    while (slot->home == TIDE_HOME_SHARED)
        slot = &r->plan->slots[owner = slot->heir];

    tide_storage *storage = r->queue->slots[number].storage, *home = r->queue->slots[owner].storage;
    if (slot->home == TIDE_HOME_OWN && !home->data)
        TIDE_TRY(home->backend->allocate(&home->data, home->bytes, home->device.index));
    if (slot->home == TIDE_HOME_OWN || slot->home == TIDE_HOME_NONE) {
        storage->data = slot->home == TIDE_HOME_OWN ? home->data : nowhere;
        return TIDE_OK;
    }
    const tide_storage *block = slot->home == TIDE_HOME_ARENA ? r->arena : r->constants;
    assert(block); /* a plan that puts a slot there has counted its bytes */
    storage->data = (char *)block->data + slot->offset;
    return TIDE_OK;
}

static tide_status prepare_job(const runner *r, int job)
{
    for (TIDE_ACCESSES(a, r->queue, job)) {
        int slot = r->plan->slot_of[a];
        tide_storage *storage = r->queue->accesses[a].tensor->storage = r->queue->slots[slot].storage;
        if (!storage->data)
            TIDE_TRY(give_memory(r, slot));
    }
    return TIDE_OK;
}

/* What a backward pass has finished with goes as early as it would have without the queue. */
static void release_inputs(const runner *r, int job, int stage)
{
    for (TIDE_ACCESSES(a, r->queue, job)) {
        tide_slot *slot = &r->queue->slots[r->plan->slot_of[a]];
        if (!slot->is_fresh && r->plan->slots[r->plan->slot_of[a]].last_stage == stage && slot->storage &&
            slot->storage->references == 1) {
            tide_storage_release(slot->storage);
            slot->storage = NULL;
        }
    }
}

/* Stages --------------------------------------------------------------------------------------- */

static tide_call *call_of(const runner *r, int job)
{
    return job == TIDE_NO_JOB ? NULL : r->queue->jobs[job].call;
}

static tide_status run_kernels(const runner *r, const tide_stage *stage)
{
    tide_fusion fusion = {.head = call_of(r, stage->head),
                          .tail = call_of(r, stage->tail),
                          .chain_length = stage->chain_length,
                          .stores = stage->stores};
    for (int i = 0; i < stage->chain_length; i++)
        fusion.chain[i] = call_of(r, stage->chain[i]);
    tide_call *first = call_of(r, stage->head == TIDE_NO_JOB ? stage->chain[0] : stage->head), copy;
    if (first->op->traits & TIDE_PACKS_WEIGHT) {
        copy = *first; /* the trace may be kept as a record, and must not point at derived weights */
        fusion.head = first = &copy;
        TIDE_TRY(tide_use_derived_weights(first, r->plan, r->queue, stage->head));
    }
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, first->device));
    if (first->op->traits & TIDE_UNSPECIFIED && stage->chain_length == 0)
        return TIDE_OK;
    bool is_alone = !fusion.tail && stage->chain_length == !fusion.head;
    return is_alone ? backend->run(first) : backend->run_fused(&fusion);
}

static tide_status run_jobs(const runner *r, const tide_stage *stage, const int *jobs, int count)
{
    for (int i = 0; i < count; i++)
        TIDE_TRY(prepare_job(r, jobs[i]));
    return run_kernels(r, stage);
}

static tide_status profile_jobs(const runner *r, const tide_stage *stage, const int *jobs, int count)
{
    tide_span span;
    char name[sizeof span.event.name] = "";
    for (int i = 0; i < count; i++) {
        size_t length = strlen(name);
        snprintf(name + length, sizeof name - length, "%s%s", i ? "+" : "",
                 call_of(r, jobs[i])->op->schema.name);
    }
    tide_span_begin(&span, r->queue->jobs[jobs[0]].account);
    span.event.is_compiled = true;
    tide_status status = run_jobs(r, stage, jobs, count);
    tide_span_end(&span, name, "");
    return status;
}

static tide_status run_stage(const runner *r, int at)
{
    const tide_stage *stage = &r->plan->stages[at];
    int jobs[TIDE_MAX_CHAIN + 2] = {0}, count = tide_stage_jobs(jobs, stage);
    if (r->plan->constants && r->plan->jobs[jobs[0]].is_constant)
        return TIDE_OK;
    TIDE_TRY((tide_may_be_profiled() ? profile_jobs : run_jobs)(r, stage, jobs, count));
    for (int i = 0; i < count; i++)
        release_inputs(r, jobs[i], at);
    return TIDE_OK;
}

tide_status tide_plan_run(int *stages_run, tide_plan *plan, tide_trace *queue)
{
    runner r = {plan, queue, NULL, tide_storage_retain(plan->constants)};
    tide_device device = queue->jobs[0].call->device;
    tide_status status = plan->arena_bytes ? tide_storage_new(&r.arena, plan->arena_bytes, device) : TIDE_OK;
    if (status == TIDE_OK && plan->constant_bytes && !r.constants)
        status = tide_storage_new(&r.constants, plan->constant_bytes, device);
    for (*stages_run = 0; status == TIDE_OK && *stages_run < plan->stage_count;
         *stages_run += status == TIDE_OK)
        status = run_stage(&r, *stages_run);

    for (int slot = 0; slot < queue->slot_count; slot++)
        if (!plan->slots[slot].is_kept)
            queue->slots[slot].storage->data = NULL; /* it was only lent */
    if (status == TIDE_OK && !plan->constants)
        plan->constants = tide_storage_retain(r.constants);
    tide_storage_release(r.constants);
    tide_storage_release(r.arena);
    return status;
}
