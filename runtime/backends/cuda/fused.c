#include "backends/cuda/fused.h"

#include <string.h>

#include "backends/cuda/program.h"

/* A link's tensors in the layout of `model`. Links may differ in shape, as across a flatten, so this fails
 * for an operand that is broadcast to a shape other than the model's. */
static bool relay(tide_tensor *out, const tide_tensor *tensor, const tide_tensor *result,
                  const tide_tensor *model)
{
    *out = *tensor;
    if (!tide_tensor_same_layout(tensor, result))
        return tide_tensor_same_layout(result, model);
    out->shape = model->shape;
    for (int dim = 0; dim < model->shape.rank; dim++)
        out->strides[dim] = model->strides[dim];
    return true;
}

/* The layout that has a say: the reduction's input, or the result of a link that broadcasts. */
static const tide_tensor *model_of(const tide_fusion *fusion)
{
    if (fusion->tail)
        return fusion->tail->args[0].tensor;
    for (int i = 0; i < fusion->chain_length; i++) {
        const tide_call *call = fusion->chain[i];
        for (int k = 0; k < call->op->pointwise->arity; k++)
            if (call->args[k].kind == TIDE_VALUE_TENSOR &&
                !tide_tensor_same_layout(call->args[k].tensor, call->results.tensors[0]))
                return call->results.tensors[0];
    }
    return fusion->chain[0]->results.tensors[0];
}

/* The link before `end` that last wrote argument `k` of that link, or -1. */
static int producer_of(const tide_fusion *fusion, int end, int k)
{
    const tide_value *arg = &fusion->chain[end]->args[k];
    int link = arg->kind == TIDE_VALUE_TENSOR ? end - 1 : -1;
    while (link >= 0 && fusion->chain[link]->results.tensors[0]->storage != arg->tensor->storage)
        link--;
    return link;
}

/* Returns false if one kernel cannot run the chain. */
static bool write_chain(tide_cuda_program *program, tide_cuda_value *values, const tide_fusion *fusion)
{
    const tide_tensor *model = model_of(fusion);
    tide_tensor relaid;
    tide_cuda_program_begin(program, model);
    for (int i = 0; i < fusion->chain_length; i++) {
        const tide_call *call = fusion->chain[i];
        const tide_tensor *result = call->results.tensors[0];
        tide_cuda_value inputs[TIDE_MAX_OPERANDS];
        for (int k = 0; k < call->op->pointwise->arity; k++) {
            int producer = producer_of(fusion, i, k);
            if (producer >= 0)
                inputs[k] = values[producer];
            else if (call->args[k].kind != TIDE_VALUE_TENSOR)
                inputs[k] = tide_cuda_load_operand(program, call, k);
            else if (relay(&relaid, call->args[k].tensor, result, model))
                inputs[k] = tide_cuda_load_tensor(program, &relaid);
            else
                return false;
        }
        values[i] = tide_cuda_apply(program, call->op->pointwise, tide_dtype_for_math(call->promoted),
                                    result->dtype, inputs);
        if (fusion->stores[i] && relay(&relaid, result, result, model))
            tide_cuda_store(program, &relaid, values[i]);
    }
    /* A reduction adds a conversion and a layout. */
    return !program->is_too_long && program->length < TIDE_CUDA_MAX_INSTRUCTIONS &&
           program->walk.array_count < TIDE_WALK_ARRAYS;
}

/* One kernel for each call, with temporaries for the results that have no memory. */
static tide_status run_apart(const tide_fusion *fusion, tide_pool *pool)
{
    tide_tensor *results[TIDE_MAX_CHAIN], operands[TIDE_MAX_OPERANDS];
    for (int i = 0; i < fusion->chain_length; i++) {
        tide_call call = *fusion->chain[i];
        tide_tensor *result = results[i] = call.results.tensors[0];
        if (!fusion->stores[i])
            TIDE_TRY(tide_cuda_temporary(&results[i], pool, &result->shape, result->strides, result->dtype));
        call.results.tensors[0] = results[i];
        for (int k = 0; k < call.op->pointwise->arity; k++) {
            int producer = producer_of(fusion, i, k);
            if (producer < 0)
                continue;
            operands[k] = *call.args[k].tensor;
            operands[k].storage = results[producer]->storage;
            operands[k].offset = results[producer]->offset;
            call.args[k].tensor = &operands[k];
        }
        TIDE_TRY(tide_cuda_pointwise(&call, pool));
    }
    if (!fusion->tail)
        return TIDE_OK;
    tide_call tail = *fusion->tail;
    operands[0] = *tail.args[0].tensor;
    operands[0].storage = results[fusion->chain_length - 1]->storage;
    operands[0].offset = results[fusion->chain_length - 1]->offset;
    tail.args[0].tensor = &operands[0];
    return tide_cuda_reduction(&tail, pool);
}

/* The planner gives a result its operand's memory when nothing else needs that operand. */
static bool only_rectifies_head(const tide_fusion *fusion)
{
    const tide_call *link = fusion->chain[0];
    if (fusion->chain_length > 1 || !fusion->stores[0] || strcmp(link->op->id, "relu") != 0)
        return false;
    const tide_tensor *made = fusion->head->results.tensors[0], *result = link->results.tensors[0];
    return result->numel == made->numel && tide_tensor_data(result) == tide_tensor_data(made) &&
           tide_tensor_data(link->args[0].tensor) == tide_tensor_data(made);
}

tide_status tide_cuda_fuse(const tide_fusion *fusion, tide_pool *pool)
{
    if (fusion->head && !(fusion->head->op->traits & TIDE_UNSPECIFIED)) {
        bool offers_relu = only_rectifies_head(fusion);
        fusion->head->epilogue = offers_relu ? fusion : NULL;
        tide_status status = tide_cuda_run_kernel(fusion->head, pool);
        bool is_done = offers_relu && !tide_cuda_offers_relu(fusion->head);
        fusion->head->epilogue = NULL;
        if (is_done || status != TIDE_OK)
            return status;
    }
    tide_cuda_program program;
    tide_cuda_value values[TIDE_MAX_CHAIN];
    if (!write_chain(&program, values, fusion))
        return run_apart(fusion, pool);
    const tide_call *tail = fusion->tail;
    if (!tail)
        return tide_cuda_map(&program);
    return tide_cuda_reduce(&program, values[fusion->chain_length - 1], tail->op->reduction,
                            tide_reduced_dims(tail->args[1], tail->args[0].tensor->shape.rank),
                            tail->results.tensors[0], pool);
}
