/* Folding and packing weights once. What is derived is kept with the weight's storage, so there is one copy
 * however many plans use it, under a fingerprint of everything that it came from. */
#include "compile/fingerprint.h"
#include "compile/plan.h"
#include "dispatch/builder.h"
#include "ops/convolution.h"

static void mix_geometry(uint64_t *print, const tide_tensor *tensor)
{
    tide_mix(print, tensor->dtype);
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        tide_mix(print, tensor->shape.dims[dim]);
        tide_mix(print, tensor->strides[dim]);
    }
}

/* Takes in the arguments of `job` after its first. Returns false if one of them is written in the trace. */
static bool mix_arguments(uint64_t *print, const tide_plan *plan, const tide_trace *queue, int job)
{
    static _Atomic uint64_t identities;
    const tide_call *call = queue->jobs[job].call;
    tide_mix(print, (int64_t)call->op->index);
    for (int i = 1, access = queue->jobs[job].first_access + 1; i < call->op->schema.param_count; i++) {
        const tide_value *arg = &call->args[i];
        tide_mix(print,
                 arg->kind == TIDE_VALUE_TENSOR || arg->kind == TIDE_VALUE_INTS ? arg->kind : arg->integer);
        for (size_t k = 0; arg->kind == TIDE_VALUE_INTS && k < arg->ints.count; k++)
            tide_mix(print, arg->ints.items[k]);
        if (arg->kind != TIDE_VALUE_TENSOR)
            continue;
        int number = plan->slot_of[access++];
        const tide_slot *slot = &queue->slots[number];
        if (plan->slots[number].last_write >= 0)
            return false;
        if (!slot->storage->identity)
            slot->storage->identity = ++identities;
        tide_mix(print, (int64_t)slot->storage->identity);
        tide_mix(print, (int64_t)slot->version);
        tide_mix(print, arg->tensor->offset);
        mix_geometry(print, arg->tensor);
    }
    return true;
}

/* cuDNN reads that order, and any other would cost a copy on every call. */
static tide_tensor *with_channels_last(tide_builder *b, tide_tensor *weight)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &weight->shape, TIDE_CHANNELS_LAST);
    tide_tensor *moved;
    if (tide_builder_check(
            b, tide_tensor_empty_strided(&moved, &weight->shape, strides, weight->dtype, weight->device)) &&
        tide_builder_check(b, tide_pool_add(&b->owned, moved)))
        return TIDE_UPDATE(b, copy, moved, weight);
    return weight;
}

/* The weight and bias of the one convolution that equals `convolution` followed by `norm`. */
static tide_status fold(tide_derived *derived, const tide_call *convolution, const tide_call *norm)
{
    const tide_value *args = norm->args;
    tide_tensor *weight = convolution->args[1].tensor, *bias = convolution->args[TIDE_CONV_BIAS].tensor;
    tide_shape each_filter = weight->shape;
    for (int dim = 1; dim < each_filter.rank; dim++)
        each_filter.dims[dim] = 1;

    tide_builder builder = {0}, *b = &builder;
    tide_tensor *scale = TIDE_CALL(b, rsqrt, TIDE_CALL(b, add, args[2], args[5]));
    scale = args[3].tensor ? TIDE_CALL(b, mul, scale, args[3]) : scale;
    weight = TIDE_CALL(b, mul, weight, TIDE_CALL(b, reshape, scale, &each_filter));
    if (b->status == TIDE_OK && weight->device.type == TIDE_DEVICE_CUDA && weight->dtype != TIDE_FLOAT64)
        weight = with_channels_last(b, weight);
    bias = TIDE_CALL(b, mul, bias ? TIDE_CALL(b, sub, bias, args[1]) : TIDE_CALL(b, neg, args[1]), scale);
    bias = args[4].tensor ? TIDE_CALL(b, add, bias, args[4]) : bias;
    if (b->status == TIDE_OK) {
        derived->weight = tide_tensor_retain(weight);
        derived->bias = tide_tensor_retain(bias);
    }
    return tide_builder_finish(b, TIDE_OK);
}

/* A packed weight is kept only once the same has come twice, which in training it seldom does. */
tide_status tide_use_derived_weights(tide_call *call, const tide_plan *plan, const tide_trace *queue, int job)
{
    int norm = plan->jobs[job].folded_norm;
    uint64_t print = (uint64_t)tide_get_num_threads() << 8 | tide_get_isa();
    if (call->op == TIDE_OP_REF(convolution))
        mix_geometry(&print, call->args[0].tensor); /* which decides the method */
    if (!mix_arguments(&print, plan, queue, job) ||
        (norm != TIDE_NO_JOB && !mix_arguments(&print, plan, queue, norm)))
        return TIDE_OK; /* a plan folds no such weights */

    tide_storage *storage = call->args[1].tensor->storage;
    if (storage->derived && storage->derived->fingerprint == print)
        call->packed_weight = &storage->derived->packed;
    else
        TIDE_TRY(tide_storage_renew_derived(storage, print));
    tide_derived *derived = storage->derived;
    if (norm == TIDE_NO_JOB)
        return TIDE_OK;
    if (!derived->weight)
        TIDE_TRY(fold(derived, call, queue->jobs[norm].call));
    call->args[1] = TIDE_VALUE(derived->weight);
    call->args[TIDE_CONV_BIAS] = TIDE_VALUE(derived->bias);
    return TIDE_OK;
}
