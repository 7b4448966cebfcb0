/* Every op goes through here: bind, then either expand the composite, or infer, run and record. */
#include "dispatch/apply.h"

#include <stdlib.h>

#include "autograd/tape.h"
#include "compile/compiler.h"
#include "dispatch/autocast.h"
#include "dispatch/bind.h"
#include "dispatch/builder.h"
#include "dispatch/devices.h"
#include "dispatch/profiler.h"
#include "dispatch/sparse.h"
#include "global/global.h"
#include "global/lockstep.h"
#include "tide/autograd.h"

static _Thread_local tide_modes modes;
_Thread_local const char *tide_latest_op;

tide_modes tide_get_modes(void)
{
    return modes;
}

tide_modes tide_set_modes(tide_modes next)
{
    tide_modes previous = modes;
    modes = next;
    return previous;
}

void tide_results_release(tide_results *results)
{
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        tide_tensor_release(results->tensors[i]);
    for (size_t i = 0; i < results->list.count; i++)
        tide_tensor_release(results->list.items[i]);
    free(results->list.items);
    *results = (tide_results){0};
}

tide_status tide_blame(tide_status status, const char *name, const char *suffix)
{
    if (status != TIDE_OK)
        tide_set_error("%s%s: %s", name, suffix, tide_error_message());
    return status;
}

bool tide_call_decomposes(const tide_call *call, bool recording)
{
    const tide_op *op = call->op;
    if (!op->compose)
        return false;
    const tide_backend *backend;
    return !op->infer || modes.use_reference || (recording && !op->vjp) ||
           tide_backend_of(&backend, call->device) != TIDE_OK || !backend->can_run(call);
}

static bool shares_memory_with_args(const tide_tensor *tensor, const tide_call *call)
{
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            if (tensors.items[k]->storage == tensor->storage)
                return true;
    }
    return false;
}

static tide_status decompose(tide_call *call, tide_composite *composite)
{
    tide_results_release(&call->results); /* `infer` ran only to check the arguments */
    tide_builder builder = {0};
    tide_status status = composite(&builder, call);
    TIDE_TRY(tide_builder_finish(&builder, status));

    /* A view of one of the composite's temporaries is a tensor in its own right. */
    tide_tensor *result = call->results.tensors[0];
    if (result && !shares_memory_with_args(result, call))
        tide_tape_unlink_view(result);
    return TIDE_OK;
}

static tide_status record_as_one(tide_call *call)
{
    modes.no_grad = true;
    tide_status status = decompose(call, call->op->compose);
    modes.no_grad = false;
    return status == TIDE_OK ? tide_tape_record(call) : status;
}

static tide_status check_could_be_stored(const tide_tensor *tensor)
{
    tide_memory_stats stats;
    TIDE_TRY(tide_get_memory_stats(&stats, tensor->device));
    TIDE_REQUIRE((size_t)tensor->numel <= stats.capacity,
                 "out of memory: %s is too large to compute with\n"
                 "  even a view may not have more elements than the memory has bytes, %zu",
                 TIDE_SHOW(tensor), stats.capacity);
    return TIDE_OK;
}

/* A kernel cannot be interrupted, so memory must bound its work; but an expanded view has any number of
 * elements for nothing. Indexing alone reads no more of its input than it gives. */
static tide_status check_work_is_bounded(const tide_call *call)
{
    enum { SURELY_BRIEF = 1 << 20 };
    for (int i = call->op == TIDE_OP_REF(take_at); i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            if (tensors.items[k]->numel > SURELY_BRIEF)
                TIDE_TRY(check_could_be_stored(tensors.items[k]));
    }
    return TIDE_OK;
}

tide_status tide_call_run(tide_call *call)
{
    const tide_op *op = call->op;
    if (op->traits & TIDE_VIEW)
        return TIDE_OK;
    if (tide_is_global(call->device))
        return tide_global_run(call);
    TIDE_TRY(check_work_is_bounded(call));
    if (modes.compiler || call->has_queued_args) {
        bool is_queued;
        TIDE_TRY(tide_defer(&is_queued, modes.compiler, call));
        if (is_queued)
            return TIDE_OK;
    }

    if (!op->infer)
        tide_note_value_read();
    bool has_work = !op->infer || op->writes_args;
    for (int i = 0; i < op->schema.result_count; i++) {
        tide_tensor *result = call->results.tensors[i];
        if (result && !result->storage)
            TIDE_TRY(tide_tensor_allocate(result));
        has_work |= result && result->numel > 0;
    }
    if (!has_work || op->traits & TIDE_UNSPECIFIED)
        return TIDE_OK;

    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, call->device));
    return backend->run(call);
}

tide_status tide_check_writable(tide_tensor *tensor, bool recording)
{
    TIDE_REQUIRE(!tide_tensor_repeats_elements(tensor),
                 "cannot write to %s, because several of its elements share memory\n"
                 "  hint: clone an expanded or unfolded tensor before writing to it",
                 TIDE_SHOW(tensor));
    if (modes.journal)
        TIDE_TRY(tide_journal_note(modes.journal, tensor));
    return recording ? tide_tape_check_writable(tensor) : TIDE_OK;
}

/* A write through a `Tensor!` parameter is never recorded. */
static tide_status claim_written_args(const tide_call *call)
{
    const tide_schema *schema = &call->op->schema;
    for (int i = 0; i < schema->param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; schema->params[i].written && k < tensors.count; k++) {
            tide_tensor *tensor = tensors.items[k];
            TIDE_TRY(tide_check_writable(tensor, false));
            TIDE_REQUIRE(modes.no_grad || !tensor->history.node,
                         "%s is updated in place, so it cannot require a gradient", schema->params[i].name);
            tensor->storage->version++;
        }
    }
    return TIDE_OK;
}

static tide_status evaluate(tide_call *call, bool tracked)
{
    const tide_op *op = call->op;
    bool recording = tracked && !modes.no_grad && !(op->traits & TIDE_CONSTANT);
    if (call->has_mixed_devices)
        return decompose(call, tide_apply_on_one_device);
    if (call->has_sparse_args && !(op->traits & TIDE_SPARSE))
        return decompose(call, tide_sparse_form(op));
    if (op->infer)
        TIDE_TRY(op->infer(call));
    if (tide_call_decomposes(call, recording))
        return recording && op->vjp && !op->infer ? record_as_one(call) : decompose(call, call->op->compose);

    if (op->writes_args)
        TIDE_TRY(claim_written_args(call));
    TIDE_TRY(tide_call_run(call));
    if (recording && op->vjp)
        TIDE_TRY(tide_tape_record(call));
    if (op->traits & TIDE_VIEW && op->vjp)
        tide_tape_link_view(call->results.tensors[0], call->args[0].tensor, modes.no_grad);
    return TIDE_OK;
}

tide_status tide_dispatch(tide_results *out, const tide_op *op, const tide_value *args, int count)
{
    tide_call call;
    bool tracked;
    TIDE_TRY(tide_bind(&call, &tracked, op, args, count));
    tide_status status = evaluate(&call, tracked);
    if (status == TIDE_OK && op->requires_grad_param >= 0 && call.args[op->requires_grad_param].integer)
        status = tide_tensor_set_requires_grad(call.results.tensors[0], true);
    if (status != TIDE_OK) {
        tide_results_release(&call.results);
        return status;
    }
    *out = call.results;
    return TIDE_OK;
}

static tide_status settle_and_dispatch(tide_results *out, const tide_op *op, const tide_value *args,
                                       int count)
{
    if ((modes.autocast[TIDE_DEVICE_CPU] && op->autocast[TIDE_DEVICE_CPU]) ||
        (modes.autocast[TIDE_DEVICE_CUDA] && op->autocast[TIDE_DEVICE_CUDA]))
        return tide_dispatch_autocast(out, op, args, count);
    tide_status status = TIDE_OK;
    tide_tensors viewed = op->traits & TIDE_VIEW && count > 0 ? tide_value_tensors(args) : (tide_tensors){0};
    for (size_t i = 0; i < viewed.count && status == TIDE_OK; i++)
        status = viewed.items[i] ? tide_settle_layout(viewed.items[i]) : TIDE_OK;
    return status == TIDE_OK ? tide_dispatch(out, op, args, count) : status;
}

tide_status tide_apply(tide_results *out, const tide_op *op, const tide_value *args, int count)
{
    const char *name = tide_latest_op = op->schema.name;
    tide_status status = TIDE_IN_LOCKSTEP(TIDE_PROFILED(settle_and_dispatch(out, op, args, count), name, ""));
    return tide_blame(status, name, "");
}

tide_status tide_copy_elements(tide_tensor *target, tide_tensor *source)
{
    if (tide_is_global(target->device) || tide_is_global(source->device))
        return tide_global_copy(target, source);
    if (!tide_device_equal(target->device, source->device))
        return tide_transfer_elements(target, source, true);
    tide_call call = {
        .op = TIDE_OP_REF(copy),
        .device = target->device,
        .has_queued_args = tide_storage_is_busy(target->storage) || tide_storage_is_busy(source->storage),
        .results = {.tensors = {target}},
        .args = {TIDE_VALUE(target), TIDE_VALUE(source)},
    };
    return tide_call_run(&call);
}

tide_status tide_settle_layout(tide_tensor *tensor)
{
    if (!tensor->has_provisional_layout)
        return TIDE_OK;
    if (tide_tensor_is_contiguous(tensor, TIDE_ROW_MAJOR)) {
        tide_strides_for(tensor->strides, &tensor->shape, TIDE_ROW_MAJOR);
        tensor->has_provisional_layout = false;
        return TIDE_OK;
    }
    tide_tensor *settled;
    TIDE_TRY(tide_tensor_empty(&settled, &tensor->shape, tensor->dtype, tensor->device));
    tide_status status = tide_copy_elements(settled, tensor);
    if (status == TIDE_OK) {
        tide_tensor_adopt(tensor, settled);
        tide_tape_unlink_view(tensor);
    }
    tide_tensor_release(settled);
    return status;
}
