#include "compile/compiler.h"

#include <stdlib.h>

#include "tide/interrupt.h"

/* A queue that is cut at these sizes bounds the garbage that an unexpected flush has to store. */
enum { LONG_QUEUE = 4096 /* jobs */, MUCH_MEMORY = 128 << 20, GPU_SHARE = 16 };
enum { WORTH_A_RECOUNT = 1 << 16 /* bytes */ };

/* The queue of the storages that a failed run left without values. */
static tide_compiler lost;

tide_status tide_compiler_new(tide_compiler **out)
{
    tide_compiler *compiler = tide_calloc(1, sizeof *compiler);
    if (!compiler)
        return TIDE_OUT_OF_MEMORY;
    *out = compiler;
    return TIDE_OK;
}

void tide_compiler_free(tide_compiler *compiler)
{
    if (!compiler)
        return;
    (void)!tide_compiler_flush(compiler);
    tide_trace_free(&compiler->queue);
    tide_cache_free(&compiler->cache);
    free(compiler);
}

/* Queueing ------------------------------------------------------------------------------------- */

typedef struct survey {
    tide_compiler *compiler;
    bool can_wait, must_wait;
    size_t new_bytes, other_bytes; /* of its results, and of the storages that it brings to the queue */
} survey;

/* Memory that the caller can reach without an op may change, or be read, at any time. */
static tide_status inspect(survey *s, const tide_tensor *tensor)
{
    tide_storage *storage = tensor->storage;
    if (!storage) {
        s->new_bytes += (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
        return TIDE_OK;
    }
    if (storage->compiler != s->compiler || storage->finish_copy)
        TIDE_TRY(tide_storage_await(storage));
    s->can_wait &= storage->backend && !storage->is_exposed;
    s->must_wait |= storage->compiler != NULL;
    s->other_bytes += storage->compiler ? 0 : storage->bytes;
    return TIDE_OK;
}

static tide_status inspect_call(survey *s, const tide_call *call)
{
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        s->can_wait &= call->args[i].kind != TIDE_VALUE_STRING; /* it is only borrowed */
        for (size_t k = 0; k < tensors.count; k++)
            TIDE_TRY(inspect(s, tensors.items[k]));
    }
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        if (call->results.tensors[i])
            TIDE_TRY(inspect(s, call->results.tensors[i]));
    return TIDE_OK;
}

static bool has_elements(const tide_call *call)
{
    bool has_any = call->op->writes_args;
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        has_any |= call->results.tensors[i] && call->results.tensors[i]->numel > 0;
    return has_any;
}

/* Whether the queue's results would take at most half of the free memory, which leaves the rest for scratch.
 * If not, the call runs at once, so that it is the one to fail. */
static bool has_room_for(tide_compiler *compiler, const tide_call *call, size_t bytes)
{
    tide_memory_stats stats;
    if ((compiler->queue.job_count == 0 || bytes >= WORTH_A_RECOUNT) &&
        tide_get_memory_stats(&stats, call->device) == TIDE_OK) {
        compiler->free_bytes = stats.capacity > stats.allocated ? stats.capacity - stats.allocated : 0;
        compiler->much_memory =
            call->device.type == TIDE_DEVICE_CUDA ? stats.capacity / GPU_SHARE : MUCH_MEMORY;
    }
    return bytes <= compiler->free_bytes / 2 && compiler->promised_bytes <= compiler->free_bytes / 2 - bytes;
}

tide_status tide_defer(bool *is_queued, tide_compiler *compiler, tide_call *call)
{
    survey s = {compiler, .can_wait = compiler && call->op->infer && has_elements(call)};
    TIDE_TRY(inspect_call(&s, call));

    /* A refusal must come from this call, and before a write that could not be undone. A GPU's kernels
     * refuse later in any case. */
    bool checks_values = s.can_wait && tide_call_checks_values(call) &&
                         (call->device.type != TIDE_DEVICE_CUDA || call->op->pointwise);
    bool writes = call->op->writes_args || (call->results.tensors[0] && call->results.tensors[0]->storage);
    if (writes)
        TIDE_TRY(tide_await_refusals(compiler));
    *is_queued = s.can_wait && !(checks_values && (writes || !s.must_wait));
    if (!*is_queued)
        return s.must_wait ? tide_compiler_flush(compiler) : TIDE_OK;
    *is_queued = has_room_for(compiler, call, s.new_bytes);
    if (!*is_queued)
        return tide_compiler_flush(compiler);

    const tide_trace *queue = &compiler->queue;
    if (queue->job_count > 4 * LONG_QUEUE ||
        (queue->job_count && !tide_device_equal(queue->jobs[0].call->device, call->device)))
        TIDE_TRY(tide_compiler_flush(compiler));
    TIDE_TRY(tide_trace_append(&compiler->queue, call, compiler));
    compiler->held_bytes += s.new_bytes + s.other_bytes;
    compiler->promised_bytes += s.new_bytes;
    compiler->may_refuse |= checks_values;
    return TIDE_OK;
}

bool tide_compiler_is_due(const tide_compiler *compiler)
{
    return compiler->may_refuse || compiler->queue.job_count >= LONG_QUEUE ||
           compiler->held_bytes > compiler->much_memory;
}

bool tide_tensor_is_queued(const tide_tensor *tensor)
{
    return tensor->storage->compiler != NULL;
}

size_t tide_compiler_referenced_bytes(const tide_compiler *compiler)
{
    size_t bytes = 0;
    for (int i = 0; i < compiler->queue.slot_count; i++) {
        const tide_slot *slot = &compiler->queue.slots[i];
        bytes += slot->is_fresh && slot->storage->references > 1 ? slot->bytes : 0;
    }
    return bytes;
}

/* Flushing ------------------------------------------------------------------------------------- */

static void mark_lost(const tide_trace *queue, const tide_plan *plan, int stages_run)
{
    for (int i = 0; i < queue->slot_count; i++)
        if (queue->slots[i].is_fresh && (!plan || plan->slots[i].last_write >= stages_run))
            queue->slots[i].storage->compiler = &lost;
}

/* A rough account, in bytes of results. Queueing a kernel costs what fusion saves on a result of 32 KB. */
static int64_t profit_of(const tide_plan *plan, size_t result_bytes)
{
    const int64_t cost = 32 << 10, jobs = plan->trace->job_count;
    if (plan->has_reused_weights || plan->trace->jobs[0].call->device.type != TIDE_DEVICE_CPU)
        return MUCH_MEMORY;
    return (int64_t)result_bytes + (4 * plan->spared_jobs - jobs) * cost;
}

static tide_status run_queue(tide_compiler *compiler, size_t result_bytes)
{
    tide_trace *queue = &compiler->queue;
    int position = compiler->flushes++, stages_run = 0;
    tide_status status = TIDE_OK;
    tide_cached_trace *entry = tide_cache_find(&compiler->cache, queue, position);
    if (!entry) {
        if (!compiler->reason.text[0])
            compiler->reason = tide_cache_explain(&compiler->cache, queue, position);
        status = tide_cache_add(&entry, &compiler->cache, queue, position);
        queue = status == TIDE_OK ? &entry->trace : queue;
    }
    if (status == TIDE_OK)
        status = tide_cache_choose_plan(entry, queue);
    tide_plan *plan = status == TIDE_OK ? entry->latest_plan : NULL;
    if (plan && (status = tide_plan_run(&stages_run, plan, queue)) == TIDE_OK)
        compiler->profit += profit_of(plan, result_bytes);
    else
        mark_lost(queue, plan, stages_run);
    tide_trace_release_slots(queue);
    return status;
}

tide_status tide_compiler_flush(tide_compiler *compiler)
{
    TIDE_REQUIRE(compiler != &lost,
                 "the tensor has no values, because the compiled code that made it failed");
    if (compiler->queue.job_count == 0)
        return TIDE_OK;
    for (int i = 0; i < compiler->queue.slot_count; i++)
        compiler->queue.slots[i].storage->compiler = NULL;
    compiler->may_refuse = false;
    size_t result_bytes = compiler->promised_bytes;
    compiler->held_bytes = compiler->promised_bytes = 0;

    tide_modes outer = tide_set_modes((tide_modes){.no_grad = true});
    tide_interrupt *watched = tide_interrupt_watch(NULL);
    tide_status status = run_queue(compiler, result_bytes);
    tide_interrupt_watch(watched);
    tide_set_modes(outer);
    tide_trace_reset(&compiler->queue);
    return status;
}

void tide_compiler_begin(tide_compiler *compiler)
{
    compiler->flushes = 0;
    compiler->profit = 0;
    compiler->began_at = compiler->cache.clock;
    compiler->reason.text[0] = '\0';
}

const char *tide_compiler_reason(const tide_compiler *compiler)
{
    return compiler->reason.text[0] ? compiler->reason.text : NULL;
}

bool tide_compiler_has_paid(const tide_compiler *compiler)
{
    return compiler->profit >= 0;
}
