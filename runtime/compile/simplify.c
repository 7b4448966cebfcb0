/* The passes that take jobs out of a plan: dead code, common subexpressions, batch normalisation after a
 * convolution, and constants. */
#include <stdlib.h>

#include "compile/plan.h"
#include "ops/convolution.h"

enum {
    FARTHEST_TWIN = 256, /* in jobs; reusing a value for longer would cost more memory than it saves time */
    LARGEST_CONSTANT = 1 << 20, /* in bytes */
    ALL_CONSTANTS = 4 << 20,
};

typedef struct slot_facts {
    int writes, reads; /* by jobs that remain */
    int writer;        /* the latest, as a pass goes forward */
    int stand_in;
    bool flag; /* each pass's own */
} slot_facts;

typedef struct simplifier {
    tide_plan *plan;
    const tide_trace *trace;
    const bool *varies;
    slot_facts *facts;
} simplifier;

static slot_facts *facts_at(const simplifier *s, int access)
{
    return &s->facts[s->plan->slot_of[access]];
}

/* Also counts what remains, for the other passes. */
static void drop_dead_jobs(simplifier *s)
{
    const tide_trace *trace = s->trace;
    for (int slot = 0; slot < trace->slot_count; slot++)
        s->facts[slot] =
            (slot_facts){.writer = TIDE_NO_JOB, .stand_in = slot, .flag = s->plan->slots[slot].is_kept};
    for (int job = trace->job_count - 1; job >= 0; job--) {
        bool is_needed = tide_call_checks_values(trace->jobs[job].call);
        for (TIDE_ACCESSES(a, trace, job))
            is_needed |= trace->accesses[a].writes && facts_at(s, a)->flag;
        s->plan->jobs[job].is_dropped |= !is_needed;
        if (s->plan->jobs[job].is_dropped)
            continue;
        for (TIDE_ACCESSES(a, trace, job)) {
            slot_facts *facts = facts_at(s, a);
            facts->flag = true;
            *(trace->accesses[a].writes ? &facts->writes : &facts->reads) += 1;
        }
    }
}

static void note_writes(simplifier *s, int job)
{
    for (TIDE_ACCESSES(a, s->trace, job))
        if (s->trace->accesses[a].writes)
            facts_at(s, a)->writer = job;
}

/* Whether it gives the same results whenever its arguments are the same. */
static bool is_repeatable(const simplifier *s, int job)
{
    const tide_call *call = s->trace->jobs[job].call;
    return !s->varies[job] && tide_calls_are_alike(call, call, true); /* no two draws are alike */
}

/* Common subexpressions ------------------------------------------------------------------------- */

/* Whether it writes only results of its own, which then stay as they are. */
static bool is_pure(const simplifier *s, int job)
{
    for (TIDE_ACCESSES(a, s->trace, job))
        if (s->trace->accesses[a].writes &&
            (!s->trace->slots[s->plan->slot_of[a]].is_fresh || facts_at(s, a)->writes > 1))
            return false;
    return is_repeatable(s, job);
}

static bool repeats(const simplifier *s, int job, int earlier)
{
    const tide_job *later = &s->trace->jobs[job], *twin = &s->trace->jobs[earlier];
    if (s->plan->jobs[earlier].is_dropped || !tide_calls_are_alike(later->call, twin->call, true) ||
        !is_pure(s, earlier) ||
        later->end_access - later->first_access != twin->end_access - twin->first_access)
        return false;
    for (TIDE_ACCESSES(a, s->trace, job)) {
        int slot = s->plan->slot_of[a],
            twins = s->plan->slot_of[a - later->first_access + twin->first_access];
        if (a >= later->first_result ? s->plan->slots[slot].is_kept
                                     : slot != twins || s->facts[slot].writer > earlier)
            return false;
    }
    return true;
}

static void share_results(simplifier *s)
{
    tide_plan *plan = s->plan;
    for (int job = 0; job < s->trace->job_count; job++) {
        if (plan->jobs[job].is_dropped)
            continue;
        for (TIDE_ACCESSES(a, s->trace, job))
            plan->slot_of[a] = facts_at(s, a)->stand_in;
        int twin = is_pure(s, job) ? (int)tide_max(job - FARTHEST_TWIN, 0) : job;
        while (twin < job && !repeats(s, job, twin))
            twin++;
        if (twin == job) {
            note_writes(s, job);
            continue;
        }
        const tide_job *later = &s->trace->jobs[job];
        for (int a = later->first_result; a < later->end_access; a++)
            facts_at(s, a)->stand_in =
                plan->slot_of[a - later->first_result + s->trace->jobs[twin].first_result];
        plan->jobs[job].is_dropped = plan->jobs[job].is_pinned = plan->jobs[twin].is_pinned = true;
    }
}

/* Batch normalisation by fixed statistics ------------------------------------------------------- */

static bool is_private(const simplifier *s, int access, int reads)
{
    const slot_facts *facts = facts_at(s, access);
    return !s->plan->slots[s->plan->slot_of[access]].is_kept && facts->writes == 1 && facts->reads == reads;
}

/* Whether the arguments after the first were there before the trace, have its dtype, and never change. */
static bool has_fixed_weights(const simplifier *s, int job)
{
    const tide_job *j = &s->trace->jobs[job];
    tide_dtype dtype = s->trace->accesses[j->first_access].tensor->dtype;
    for (int a = j->first_access + 1; a < j->first_result; a++)
        if (facts_at(s, a)->writes > 0 || s->trace->accesses[a].tensor->dtype != dtype)
            return false;
    return dtype == tide_dtype_for_math(dtype);
}

static bool can_fold(const simplifier *s, int convolution, int job)
{
    const tide_job *norm = &s->trace->jobs[job];
    const tide_call *producer = s->trace->jobs[convolution].call;
    const tide_tensor *made = producer->results.tensors[0], *read = norm->call->args[0].tensor;
    return producer->op == TIDE_OP_REF(convolution) &&
           s->plan->jobs[convolution].folded_norm == TIDE_NO_JOB && !s->varies[job] &&
           norm->call->args[1].tensor && tide_tensor_same_layout(made, read) &&
           tide_tensor_same_layout(made, norm->call->results.tensors[0]) && made->dtype == read->dtype &&
           is_private(s, norm->first_access, 1) && is_private(s, norm->first_result + 1, 0) &&
           is_private(s, norm->first_result + 2, 0) && has_fixed_weights(s, convolution) &&
           has_fixed_weights(s, job);
}

static void fold_norms(simplifier *s)
{
    tide_plan *plan = s->plan;
    for (int job = 0; job < s->trace->job_count; job++) {
        const tide_job *norm = &s->trace->jobs[job];
        if (plan->jobs[job].is_dropped)
            continue;
        int producer = norm->call->op == TIDE_OP_REF(batch_norm_forward)
                           ? facts_at(s, norm->first_access)->writer
                           : TIDE_NO_JOB;
        if (producer == TIDE_NO_JOB || !can_fold(s, producer, job)) {
            note_writes(s, job);
            continue;
        }
        plan->slot_of[s->trace->jobs[producer].first_result] = plan->slot_of[norm->first_result];
        plan->jobs[producer].folded_norm = job;
        plan->jobs[job].is_dropped = plan->jobs[job].is_pinned = true;
    }
}

/* Constants ------------------------------------------------------------------------------------- */

/* Clears the flag of each slot that this sweep shows not to be constant, and returns whether there was one. A
 * constant is written only by constant jobs, and only before any other job reads it. */
static bool rule_out_constants(simplifier *s)
{
    bool has_changed = false;
    for (int slot = 0; slot < s->trace->slot_count; slot++)
        s->facts[slot].reads = 0;
    for (int job = 0; job < s->trace->job_count; job++) {
        tide_job_plan *j = &s->plan->jobs[job];
        j->is_constant = !j->is_dropped && is_repeatable(s, job);
        for (TIDE_ACCESSES(a, s->trace, job))
            j->is_constant &= facts_at(s, a)->flag;
        for (TIDE_ACCESSES(a, s->trace, job)) {
            slot_facts *facts = facts_at(s, a);
            if (!j->is_dropped && s->trace->accesses[a].writes && facts->flag &&
                (!j->is_constant || facts->reads)) {
                facts->flag = false;
                has_changed = true;
            }
            facts->reads += !j->is_dropped && !j->is_constant;
        }
    }
    return has_changed;
}

static void fold_constants(simplifier *s)
{
    tide_plan *plan = s->plan;
    for (int slot = 0; slot < s->trace->slot_count; slot++)
        s->facts[slot].flag = !plan->slots[slot].is_kept && s->facts[slot].writes > 0 &&
                              s->trace->slots[slot].bytes <= LARGEST_CONSTANT;
    for (bool is_settled = false; !is_settled;) {
        while (rule_out_constants(s))
            continue;
        size_t total = 0;
        for (int slot = 0; slot < s->trace->slot_count; slot++) {
            total += s->facts[slot].flag ? s->trace->slots[slot].bytes : 0;
            s->facts[slot].flag &= total <= ALL_CONSTANTS;
        }
        is_settled = total <= ALL_CONSTANTS;
    }
    for (int slot = 0; slot < s->trace->slot_count; slot++)
        plan->slots[slot].home = s->facts[slot].flag ? TIDE_HOME_CONSTANT : TIDE_HOME_NONE;
    for (int job = 0; job < s->trace->job_count; job++)
        plan->jobs[job].is_pinned |= plan->jobs[job].is_constant;
}

tide_status tide_plan_simplify(tide_plan *plan, const bool *varies)
{
    static void (*const passes[])(simplifier *) = {share_results, fold_norms, fold_constants};
    simplifier s = {plan, plan->trace, varies, tide_calloc((size_t)plan->trace->slot_count, sizeof *s.facts)};
    if (!s.facts)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < TIDE_COUNT_OF(passes); i++) {
        drop_dead_jobs(&s);
        passes[i](&s);
    }
    free(s.facts);
    return TIDE_OK;
}
