/* How to run a trace: which jobs to leave out, which to run together, and where their results live.
 *
 * A plan names jobs and slots by number, so it serves every queue with the trace's key, and the calls that
 * run are always that queue's own. */
#pragma once

#include "compile/trace.h"

enum { TIDE_NO_JOB = -1 };

/* Jobs that run as one tide_fusion. Any part may be missing. */
typedef struct tide_stage {
    int head, tail;
    int chain_length, chain[TIDE_MAX_CHAIN];
    bool stores[TIDE_MAX_CHAIN];
} tide_stage;

typedef struct tide_job_plan {
    bool is_dropped;
    bool is_constant; /* it runs once, and the plan keeps its results */
    bool is_pinned;   /* the plan holds only while its numbers and offsets stay as they were traced */
    int folded_norm;  /* for a convolution, the batch normalisation that its weights take in */
} tide_job_plan;

typedef enum tide_home {
    TIDE_HOME_NONE,     /* its elements only ever pass through the processor's cache */
    TIDE_HOME_OWN,      /* it outlasts the run, or was there before */
    TIDE_HOME_ARENA,    /* at `offset` */
    TIDE_HOME_CONSTANT, /* at `offset` in the plan's constants */
    TIDE_HOME_SHARED,   /* in the memory of its `heir`, which takes it over */
} tide_home;

typedef struct tide_slot_plan {
    bool is_kept; /* something besides the queue refers to it, or it is not fresh */
    tide_home home;
    int heir;
    size_t offset;
    int first_stage, last_stage, last_write;
} tide_slot_plan;

typedef struct tide_replay tide_replay;

typedef struct tide_plan {
    const tide_trace *trace;
    tide_job_plan *jobs;
    tide_slot_plan *slots;
    int *slot_of; /* for each access; it differs from the trace's where one value stands in for another */
    tide_stage *stages;
    int stage_count;
    size_t arena_bytes, constant_bytes;
    tide_storage *constants; /* once they have been computed */
    int spared_jobs;         /* dropped or constant */
    bool has_run, has_reused_weights;
    tide_replay *replay; /* on a GPU, from its second run */
} tide_plan;

/* `varies` marks the jobs that must not be pinned. */
tide_status tide_plan_new(tide_plan **out, const tide_trace *trace, const bool *is_kept, const bool *varies);
void tide_plan_free(tide_plan *plan);
void tide_replay_free(tide_replay *replay);

/* Runs `queue`. On failure, `*stages_run` tells how far it got. */
tide_status tide_plan_run(int *stages_run, tide_plan *plan, tide_trace *queue);

/* Makes `call`, a copy of the queue's `job`, use what has been derived from its weights. */
tide_status tide_use_derived_weights(tide_call *call, const tide_plan *plan, const tide_trace *queue,
                                     int job);

/* The passes, in order. */
tide_status tide_plan_simplify(tide_plan *plan, const bool *varies);
tide_status tide_plan_fuse(tide_plan *plan);
tide_status tide_plan_memory(tide_plan *plan);

/* Lists a stage's jobs in order, and returns their number. */
static inline int tide_stage_jobs(int jobs[TIDE_MAX_CHAIN + 2], const tide_stage *stage)
{
    int count = 0;
    if (stage->head != TIDE_NO_JOB)
        jobs[count++] = stage->head;
    for (int i = 0; i < stage->chain_length; i++)
        jobs[count++] = stage->chain[i];
    if (stage->tail != TIDE_NO_JOB)
        jobs[count++] = stage->tail;
    return count;
}

/* for (TIDE_ACCESSES(a, trace, job)) counts `a` through the accesses of a job. */
#define TIDE_ACCESSES(a, trace, job) \
    int a = (trace)->jobs[job].first_access; \
    a < (trace)->jobs[job].end_access; \
    a++
