/* Grouping jobs into stages. A stage starts with the first job that has none, and draws in later pointwise
 * jobs and a reduction that continue it, if nothing between them is in the way. */
#include <stdlib.h>

#include "compile/plan.h"
#include "ops/reduction.h"

enum {
    LOOK_AHEAD = 32,   /* in jobs */
    SHORTEST_ROW = 64, /* a reduction along shorter rows would pay for each job of the chain on each row */
};

typedef struct fuser {
    tide_plan *plan;
    const tide_trace *trace;
    bool *is_placed;
    tide_stage *stage;
} fuser;

static const tide_tensor *result_of(const fuser *f, int job)
{
    return f->trace->jobs[job].call->results.tensors[0];
}

static bool is_flat(const tide_tensor *tensor)
{
    return tensor && tensor->offset == 0 && tensor->numel > 0 && tide_tensor_is_gapless(tensor);
}

/* Whether, when the stage is at element i, the access is to element i of its storage. */
static bool is_in_step(const fuser *f, int job, int access)
{
    const tide_job *j = &f->trace->jobs[job];
    const tide_tensor *tensor = f->trace->accesses[access].tensor, *result = result_of(f, job);
    if (!is_flat(tensor))
        return false;
    if (job == f->stage->head)
        return access == j->first_result;
    if (j->call->op->reduction)
        return access == j->first_access;
    return j->call->op->pointwise && tide_tensor_same_layout(tensor, result);
}

typedef enum relation { UNRELATED, IN_STEP, FEEDS, CONFLICTS } relation;

static relation relate(const fuser *f, int earlier, int job)
{
    relation strongest = UNRELATED;
    for (TIDE_ACCESSES(a, f->trace, earlier)) {
        for (TIDE_ACCESSES(b, f->trace, job)) {
            const tide_access *first = &f->trace->accesses[a], *second = &f->trace->accesses[b];
            if (f->plan->slot_of[a] != f->plan->slot_of[b] || !(first->writes || second->writes))
                continue;
            if (!is_in_step(f, earlier, a) || !is_in_step(f, job, b) ||
                first->tensor->dtype != second->tensor->dtype ||
                first->tensor->numel != second->tensor->numel)
                return CONFLICTS;
            strongest = strongest == FEEDS || (first->writes && !second->writes) ? FEEDS : IN_STEP;
        }
    }
    return strongest;
}

static bool can_chain(const fuser *f, int job)
{
    const tide_call *call = f->trace->jobs[job].call;
    return call->op->pointwise && !tide_call_checks_values(call) && is_flat(result_of(f, job));
}

/* The length of the runs of adjacent elements that are all reduced, or all kept. */
static int64_t row_length(const tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    unsigned reduced = tide_reduced_dims(call->args[1], x->shape.rank);
    int order[TIDE_MAX_DIMS], kind = -1;
    tide_order_by_stride(order, &x->shape, x->strides);
    int64_t length = 1;
    for (int i = x->shape.rank - 1; i >= 0; i--) {
        int64_t size = x->shape.dims[order[i]];
        int own = (int)(reduced >> order[i] & 1);
        if (size > 1 && kind >= 0 && (own != kind || !own))
            break;
        kind = size > 1 ? own : kind;
        length *= size;
    }
    return length;
}

static bool can_be_tail(const fuser *f, int job)
{
    const tide_stage *stage = f->stage;
    const tide_job *j = &f->trace->jobs[job];
    if (!j->call->op->reduction || stage->head != TIDE_NO_JOB)
        return false;
    int last_result = f->trace->jobs[stage->chain[stage->chain_length - 1]].first_result;
    int64_t length = row_length(j->call);
    return f->plan->slot_of[j->first_access] == f->plan->slot_of[last_result] &&
           (length >= SHORTEST_ROW || length == j->call->args[0].tensor->numel);
}

/* Whether `job` reads what the stage makes, and may run with it, ahead of the jobs between them. */
static bool continues(const fuser *f, int first, int job)
{
    int members[TIDE_MAX_CHAIN + 2];
    bool is_fed = false;
    for (int i = tide_stage_jobs(members, f->stage); i-- > 0;) {
        relation r = relate(f, members[i], job);
        if (r == CONFLICTS)
            return false;
        is_fed |= r == FEEDS;
    }
    for (int between = first + 1; is_fed && between < job; between++)
        if (!f->is_placed[between] &&
            (tide_call_checks_values(f->trace->jobs[between].call) || relate(f, between, job) != UNRELATED))
            return false;
    return is_fed;
}

static void extend(fuser *f, int first)
{
    tide_stage *stage = f->stage;
    for (int job = first + 1, last = first; job < f->trace->job_count && job <= last + LOOK_AHEAD; job++) {
        if (f->is_placed[job])
            continue;
        if (stage->chain_length < TIDE_MAX_CHAIN && can_chain(f, job) && continues(f, first, job)) {
            stage->chain[stage->chain_length++] = last = job;
            f->is_placed[job] = true;
        } else if (can_be_tail(f, job) && continues(f, first, job)) {
            stage->tail = job;
            f->is_placed[job] = true;
            return;
        }
    }
}

static void start_stage(fuser *f, int job)
{
    const tide_call *call = f->trace->jobs[job].call;
    tide_stage *stage = f->stage = &f->plan->stages[f->plan->stage_count++];
    bool is_constant = f->plan->jobs[job].is_constant;
    *stage = (tide_stage){.head = job, .tail = TIDE_NO_JOB};
    f->is_placed[job] = true;
    if (!is_constant && can_chain(f, job))
        *stage = (tide_stage){.head = TIDE_NO_JOB, .tail = TIDE_NO_JOB, .chain_length = 1, .chain = {job}};
    if (!is_constant && !tide_call_checks_values(call))
        extend(f, job);
}

tide_status tide_plan_fuse(tide_plan *plan)
{
    int count = plan->trace->job_count;
    fuser f = {plan, plan->trace, tide_calloc((size_t)count, sizeof(bool)), NULL};
    if (!f.is_placed)
        return TIDE_OUT_OF_MEMORY;
    for (int job = 0; job < count; job++) {
        f.is_placed[job] = plan->jobs[job].is_dropped;
        if (plan->jobs[job].is_constant)
            start_stage(&f, job);
    }
    for (int job = 0; job < count; job++)
        if (!f.is_placed[job])
            start_stage(&f, job);
    free(f.is_placed);
    return TIDE_OK;
}
