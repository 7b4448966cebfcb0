/* Replaying a plan's kernels on a GPU, where a launch costs the host more than a small kernel takes to run.
 *
 * A CUDA Graph holds addresses and numbers. So a stage joins one once those have stayed the same for a few
 * runs, and is checked on each. One that changes, as for a new batch, rate or random draw, is launched
 * between the graphs as usual. */
#include <stdlib.h>

#include "compile/fingerprint.h"
#include "compile/runner.h"
#include "core/cuda.h"
#include "core/pool.h"
#include "ops/convolution.h"

/* A plan keeps its arena from run to run, and takes all its memory at the start. With more, its kernels are
 * long enough to hide their launches anyway. */
enum { MOST_BYTES = 512 << 20, LEAST_STAGES = 3 };
enum { FIRST_PATIENCE = 2, MOST_PATIENCE = 1 << 20, RUNS_TO_REPAY = 16 };

typedef struct entry {
    int stage;
    uint64_t fingerprint;
    int64_t steady_runs, patience; /* it may be recorded once the first has reached the second */
    tide_cuda_graph *graph;        /* of `length` entries, from this one */
    int length;
    int64_t recorded_in; /* this run */
    tide_call head;      /* for its group to point to */
} entry;

struct tide_replay {
    const tide_cuda_module *cuda;
    tide_storage *arena;
    tide_fusion *groups; /* one for each entry */
    int64_t runs;
    int count;
    entry entries[];
};

void tide_replay_free(tide_replay *replay)
{
    if (!replay)
        return;
    for (int i = 0; i < replay->count; i++)
        replay->cuda->release_graph(replay->entries[i].graph);
    tide_storage_release(replay->arena);
    free(replay->groups);
    free(replay);
}

static tide_status fill(tide_replay *replay, const tide_runner *r, tide_device device)
{
    for (int at = 0; at < r->plan->stage_count; at++)
        if (tide_stage_has_work(r, at))
            replay->entries[replay->count++] = (entry){at, .patience = FIRST_PATIENCE};
    replay->groups = tide_calloc((size_t)r->plan->stage_count, sizeof *replay->groups);
    return replay->groups ? tide_storage_new(&replay->arena, r->plan->arena_bytes, device)
                          : TIDE_OUT_OF_MEMORY;
}

static bool is_worth_replaying(const tide_plan *plan)
{
    size_t bytes = plan->arena_bytes;
    for (int slot = 0; slot < plan->trace->slot_count; slot++)
        if (plan->trace->slots[slot].is_fresh && plan->slots[slot].is_kept)
            bytes += plan->trace->slots[slot].bytes;
    return plan->has_run && plan->stage_count >= LEAST_STAGES && bytes <= MOST_BYTES;
}

tide_status tide_replay_choose(bool *out, tide_runner *r)
{
    tide_plan *plan = r->plan;
    tide_device device = r->queue->jobs[0].call->device;
    const tide_cuda_module *cuda;
    int stream;
    *out = false;
    if (device.type != TIDE_DEVICE_CUDA || tide_may_be_profiled() ||
        !(plan->replay || is_worth_replaying(plan)))
        return TIDE_OK;
    TIDE_TRY(tide_cuda_load(&cuda, device.index));
    TIDE_TRY(cuda->api.get_stream(&stream, device.index));
    if (stream != 0) /* which would race with the default one for the arena */
        return TIDE_OK;
    if (!plan->replay) {
        tide_replay *replay = tide_calloc(1, sizeof *replay + (size_t)plan->stage_count * sizeof(entry));
        if (!replay)
            return TIDE_OUT_OF_MEMORY;
        replay->cuda = cuda;
        tide_status status = fill(replay, r, device);
        if (status != TIDE_OK) {
            tide_replay_free(replay);
            return status;
        }
        plan->replay = replay;
    }
    r->arena = tide_storage_retain(plan->replay->arena);
    *out = true;
    return TIDE_OK;
}

/* Noticing changes ----------------------------------------------------------------------------- */

static void mix_address(uint64_t *print, const tide_tensor *tensor)
{
    tide_mix(print, tensor ? (int64_t)(uintptr_t)tide_tensor_data(tensor) : 0);
}

/* What the trace's key leaves out. A call never counts as the same if it draws, or may have to say
 * which op refused a value. Accepts NULL. */
static void mix_call(uint64_t *print, const tide_call *call, int64_t run)
{
    if (call && tide_call_checks_values(call))
        tide_mix(print, run);
    for (int i = 0; call && i < call->op->schema.param_count; i++) {
        const tide_value *arg = &call->args[i];
        tide_tensors tensors = tide_value_tensors(arg);
        for (size_t k = 0; k < tensors.count; k++)
            mix_address(print, tensors.items[k]);
        if (arg->kind == TIDE_VALUE_BOOL || arg->kind == TIDE_VALUE_INT || arg->kind == TIDE_VALUE_FLOAT)
            tide_mix(print, arg->integer);
        if (arg->kind == TIDE_VALUE_GENERATOR)
            tide_mix(print, run);
    }
    for (int i = 0; call && i < TIDE_MAX_RESULTS; i++)
        mix_address(print, call->results.tensors[i]);
}

static uint64_t fingerprint_of(const tide_fusion *group, int64_t run)
{
    tide_tf32 tf32 = tide_get_tf32();
    uint64_t print = (uint64_t)(2 * tf32.matmul + tf32.convolution);
    mix_call(&print, group->head, run);
    for (int i = 0; i < group->chain_length; i++)
        mix_call(&print, group->chain[i], run);
    mix_call(&print, group->tail, run);
    return print;
}

/* A later stage may derive something else from the same weight before this one runs. So folded weights are
 * held, and packed ones are done without. */
static tide_status observe(tide_replay *replay, int i, const tide_runner *r, tide_pool *held)
{
    entry *e = &replay->entries[i];
    int head = r->plan->stages[e->stage].head;
    TIDE_TRY(tide_stage_prepare(&replay->groups[i], &e->head, r, e->stage));
    e->head.packed_weight = NULL;
    if (head != TIDE_NO_JOB && r->plan->jobs[head].folded_norm != TIDE_NO_JOB) {
        TIDE_TRY(tide_pool_add(held, tide_tensor_retain(e->head.args[1].tensor)));
        TIDE_TRY(tide_pool_add(held, tide_tensor_retain(e->head.args[TIDE_CONV_BIAS].tensor)));
    }
    uint64_t print = fingerprint_of(&replay->groups[i], replay->runs);
    e->steady_runs = print == e->fingerprint ? e->steady_runs + 1 : 0;
    e->fingerprint = print;
    return TIDE_OK;
}

/* A stage that spoils a graph before that has repaid its recording must be steady for longer
 * to join another. */
static void drop_if_spoilt(tide_replay *replay, entry *first)
{
    bool is_spoilt = false;
    for (entry *e = first; first->graph && e < first + first->length; e++) {
        is_spoilt |= e->steady_runs == 0;
        if (e->steady_runs == 0 && replay->runs - first->recorded_in < RUNS_TO_REPAY)
            e->patience = tide_min(4 * e->patience, MOST_PATIENCE);
    }
    if (is_spoilt) {
        replay->cuda->release_graph(first->graph);
        first->graph = NULL;
    }
}

/* Running -------------------------------------------------------------------------------------- */

static int count_steady(const tide_replay *replay, int first)
{
    const entry *e = &replay->entries[first];
    while (e < replay->entries + replay->count && !e->graph && e->steady_runs >= e->patience)
        e++;
    return (int)(e - replay->entries) - first;
}

/* Runs entry `i`, and perhaps some after it: `*done` in all. */
static tide_status run_from(int *done, tide_replay *replay, int i, const tide_runner *r)
{
    entry *first = &replay->entries[i];
    if (first->graph)
        return replay->cuda->launch_graph(first->graph, &replay->groups[i], *done = first->length);
    *done = first->length = count_steady(replay, i);
    if (*done < LEAST_STAGES) {
        *done = 1;
        return tide_stage_run(r, first->stage);
    }
    first->recorded_in = replay->runs;
    TIDE_TRY(replay->cuda->record_graph(&first->graph, &replay->groups[i], *done));
    for (entry *e = first; !first->graph && e < first + *done; e++)
        e->patience = MOST_PATIENCE;
    return TIDE_OK;
}

static tide_status observe_all(tide_replay *replay, const tide_runner *r, tide_pool *held)
{
    tide_status status = TIDE_OK;
    replay->runs++;
    for (int i = 0; i < replay->count; i++) {
        status = status == TIDE_OK ? observe(replay, i, r, held) : status;
        replay->entries[i].steady_runs *= status == TIDE_OK;
    }
    for (int i = 0; i < replay->count; i++)
        drop_if_spoilt(replay, &replay->entries[i]);
    return status;
}

tide_status tide_replay_run(int *stages_run, const tide_runner *r)
{
    tide_replay *replay = r->plan->replay;
    tide_pool held = {0};
    tide_status status = observe_all(replay, r, &held);
    for (int i = 0, done = 0; status == TIDE_OK && i < replay->count; i += done) {
        *stages_run = replay->entries[i].stage;
        status = run_from(&done, replay, i, r);
    }
    tide_pool_release(&held);
    return status;
}
