/* Running a queue by a plan. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "compile/runner.h"
#include "dispatch/apply.h"

/* Memory --------------------------------------------------------------------------------------- */

/* What no job reads or writes still needs an address, for kernels to count from. */
static _Alignas(64) char nowhere[1];

static tide_status give_memory(const tide_runner *r, int number)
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

static tide_status prepare_job(const tide_runner *r, int job)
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
static void release_inputs(const tide_runner *r, int job, int stage)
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

static tide_call *call_of(const tide_runner *r, int job)
{
    return job == TIDE_NO_JOB ? NULL : r->queue->jobs[job].call;
}

static int first_job(const tide_stage *stage)
{
    return stage->head == TIDE_NO_JOB ? stage->chain[0] : stage->head;
}

bool tide_stage_has_work(const tide_runner *r, int at)
{
    return !(r->plan->constants && r->plan->jobs[first_job(&r->plan->stages[at])].is_constant);
}

tide_status tide_stage_prepare(tide_fusion *out, tide_call *room, const tide_runner *r, int at)
{
    const tide_stage *stage = &r->plan->stages[at];
    int jobs[TIDE_MAX_CHAIN + 2] = {0}, count = tide_stage_jobs(jobs, stage);
    for (int i = 0; i < count; i++)
        TIDE_TRY(prepare_job(r, jobs[i]));
    out->head = call_of(r, stage->head);
    out->tail = call_of(r, stage->tail);
    out->chain_length = stage->chain_length;
    out->stores = stage->stores;
    for (int i = 0; i < stage->chain_length; i++)
        out->chain[i] = call_of(r, stage->chain[i]);
    if (!out->head || !(out->head->op->traits & TIDE_PACKS_WEIGHT))
        return TIDE_OK;
    *room = *out->head;
    out->head = room;
    TIDE_TRY(tide_use_derived_weights(room, r->plan, r->queue, stage->head));
    r->plan->has_reused_weights |= room->packed_weight != NULL;
    return TIDE_OK;
}

static tide_status run_kernels(const tide_runner *r, int at)
{
    tide_fusion fusion;
    tide_call room;
    TIDE_TRY(tide_stage_prepare(&fusion, &room, r, at));
    assert(fusion.head || fusion.chain_length > 0);
    tide_call *first = fusion.head ? fusion.head : fusion.chain[0];
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, first->device));
    if (first->op->traits & TIDE_UNSPECIFIED && fusion.chain_length == 0)
        return TIDE_OK;
    bool is_alone = !fusion.tail && fusion.chain_length == !fusion.head;
    return is_alone ? backend->run(first) : backend->run_fused(&fusion);
}

static tide_status profile_kernels(const tide_runner *r, int at, const int *jobs, int count)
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
    tide_status status = run_kernels(r, at);
    tide_span_end(&span, name, "");
    return status;
}

tide_status tide_stage_run(const tide_runner *r, int at)
{
    int jobs[TIDE_MAX_CHAIN + 2] = {0}, count = tide_stage_jobs(jobs, &r->plan->stages[at]);
    tide_latest_op = r->queue->jobs[jobs[0]].user_op;
    TIDE_TRY(tide_may_be_profiled() ? profile_kernels(r, at, jobs, count) : run_kernels(r, at));
    for (int i = 0; i < count; i++)
        release_inputs(r, jobs[i], at);
    return TIDE_OK;
}

static tide_status run_stages(int *stages_run, tide_runner *r)
{
    const tide_plan *plan = r->plan;
    tide_device device = r->queue->jobs[0].call->device;
    bool replays;
    TIDE_TRY(tide_replay_choose(&replays, r));
    if (replays)
        return tide_replay_run(stages_run, r);
    if (plan->arena_bytes)
        TIDE_TRY(tide_storage_new(&r->arena, plan->arena_bytes, device));
    if (plan->constant_bytes && !r->constants)
        TIDE_TRY(tide_storage_new(&r->constants, plan->constant_bytes, device));
    for (; *stages_run < plan->stage_count; ++*stages_run)
        if (tide_stage_has_work(r, *stages_run))
            TIDE_TRY(tide_stage_run(r, *stages_run));
    return TIDE_OK;
}

tide_status tide_plan_run(int *stages_run, tide_plan *plan, tide_trace *queue)
{
    tide_runner r = {plan, queue, NULL, tide_storage_retain(plan->constants)};
    *stages_run = 0;
    const char *waiting_op = tide_latest_op;
    tide_status status = run_stages(stages_run, &r);
    tide_latest_op = waiting_op;
    for (int slot = 0; slot < queue->slot_count; slot++)
        if (!plan->slots[slot].is_kept)
            queue->slots[slot].storage->data = NULL; /* it was only lent */
    if (status == TIDE_OK && !plan->constants)
        plan->constants = tide_storage_retain(r.constants);
    plan->has_run |= status == TIDE_OK;
    tide_storage_release(r.constants);
    tide_storage_release(r.arena);
    return status;
}
