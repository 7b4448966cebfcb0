/* The steps of running a queue, which run.c takes one stage at a time and replay.c many at once. */
#pragma once

#include "compile/plan.h"

typedef struct tide_runner {
    tide_plan *plan;
    tide_trace *queue;
    tide_storage *arena, *constants;
} tide_runner;

/* Whether the stage has anything to do in this run. */
bool tide_stage_has_work(const tide_runner *r, int at);

/* Gives the stage's tensors their memory, and describes its calls. A head that takes derived weights is
 * copied to `room`: the trace may be kept as a record, and must not point at them. */
tide_status tide_stage_prepare(tide_fusion *out, tide_call *room, const tide_runner *r, int at);

/* Prepares and runs it. */
tide_status tide_stage_run(const tide_runner *r, int at);

/* Sets the plan's `replay`, and the runner's arena, if this run should go through tide_replay_run. */
tide_status tide_replay_choose(bool *out, tide_runner *r);
tide_status tide_replay_run(int *stages_run, const tide_runner *r);
