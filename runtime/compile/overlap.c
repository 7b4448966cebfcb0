/* Finding stages that are each too small for several threads, but can run side by side. In a backward pass,
 * the gradients of a layer's weights run beside that of its input. */
#include "compile/plan.h"

/* In elements of a stage's largest tensor. Less work costs more to hand over than to do, and more has its own
 * threads. */
enum { LEAST_SIZE = 1 << 10, MOST_SIZE = 1 << 15, MOST_COMPANIONS = 3 };

/* These kernels give the same bits on any number of threads, and keep no state. */
static bool can_overlap(const tide_plan *plan, int at)
{
    int jobs[TIDE_MAX_CHAIN + 2], count = tide_stage_jobs(jobs, &plan->stages[at]);
    int64_t size = 0;
    for (int i = 0; i < count; i++) {
        const tide_call *call = plan->trace->jobs[jobs[i]].call;
        bool is_plain = call->op->pointwise || call->op->reduction || call->op == TIDE_OP_REF(product);
        if (!is_plain || tide_call_checks_values(call) || plan->jobs[jobs[i]].is_constant)
            return false;
        for (TIDE_ACCESSES(a, plan->trace, jobs[i]))
            size = tide_max(size, plan->trace->accesses[a].tensor->numel);
    }
    return size <= MOST_SIZE && size >= LEAST_SIZE;
}

static bool jobs_conflict(const tide_plan *plan, int first, int second)
{
    for (TIDE_ACCESSES(a, plan->trace, first))
        for (TIDE_ACCESSES(b, plan->trace, second))
            if (plan->slot_of[a] == plan->slot_of[b] &&
                (plan->trace->accesses[a].writes || plan->trace->accesses[b].writes))
                return true;
    return false;
}

static bool stages_conflict(const tide_plan *plan, int first, int second)
{
    int left[TIDE_MAX_CHAIN + 2], right[TIDE_MAX_CHAIN + 2];
    int right_count = tide_stage_jobs(right, &plan->stages[second]);
    for (int i = tide_stage_jobs(left, &plan->stages[first]); i-- > 0;)
        for (int k = 0; k < right_count; k++)
            if (jobs_conflict(plan, left[i], right[k]))
                return true;
    return false;
}

void tide_plan_overlap(tide_plan *plan)
{
    for (int first = 0, end; first < plan->stage_count; first = end) {
        end = first + 1;
        while (can_overlap(plan, first) && end < plan->stage_count && end - first <= MOST_COMPANIONS &&
               can_overlap(plan, end) && !stages_conflict(plan, first, end))
            end++;
        for (int at = first; at < end; at++) {
            plan->stages[at].wave_start = first;
            plan->stages[at].wave_end = end;
        }
    }
}
