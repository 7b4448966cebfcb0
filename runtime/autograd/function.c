/* Recording a computation whose gradient the caller supplies. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "autograd/node.h"
#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"

/* `list.count` if it is not there. */
static size_t index_of(const tide_tensor *tensor, tide_tensors list)
{
    size_t i = 0;
    while (i < list.count && list.items[i] != tensor)
        i++;
    return i;
}

static tide_status save_tensors(tide_node *node, const tide_function *function)
{
    tide_tensors inputs = function->inputs, outputs = function->outputs;
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i])
            continue;
        TIDE_TRY(tide_tape_refresh(inputs.items[i]));
        TIDE_TRY(tide_node_save(&node->inputs[i], inputs.items[i], false));
    }
    /* A saved output gets its history from this node, unless it is also an input that is unchanged. */
    for (size_t k = 0; k < function->saved.count; k++) {
        tide_tensor *tensor = function->saved.items[k];
        size_t result = tensor ? index_of(tensor, outputs) : outputs.count;
        if (result < outputs.count && index_of(tensor, inputs) < inputs.count &&
            !function->overwrites[result])
            result = outputs.count;
        node->saved_results[k] = result;
        tide_saved *saved =
            result < outputs.count ? &node->results[result].saved : &node->inputs[inputs.count + k];
        if (tensor && !saved->tensor)
            TIDE_TRY(tide_node_save(saved, tensor, true));
    }
    for (size_t i = 0; i < outputs.count; i++)
        if (node->results[i].saved.tensor)
            tide_set_history(node->results[i].saved.tensor, NULL, 0);
    return TIDE_OK;
}

static tide_status new_node(tide_node **out, const tide_function *function)
{
    size_t saved_count = function->saved.count, name_bytes = strlen(function->name) + 1;
    TIDE_REQUIRE(function->outputs.count <= INT_MAX, "has too many results");
    void *spare;
    TIDE_TRY(tide_node_allocate(out, &spare, function->inputs.count + saved_count, function->outputs.count,
                                saved_count * sizeof(size_t) + name_bytes));
    tide_node *node = *out;
    node->kind = TIDE_NODE_FUNCTION;
    node->saved_count = saved_count;
    node->saved_results = spare;
    node->name = memcpy(&node->saved_results[saved_count], function->name, name_bytes);
    return save_tensors(node, function);
}

static tide_tensor *input_under(const tide_tensor *output, const tide_function *function)
{
    for (size_t k = 0; k < function->inputs.count; k++)
        if (function->inputs.items[k] && function->inputs.items[k]->storage == output->storage)
            return function->inputs.items[k];
    return NULL;
}

/* Gives `target` the history of `written`, as a recorded write would. */
static tide_status redirect(tide_tensor *target, tide_tensor *written)
{
    TIDE_TRY(tide_tape_check_writable(target));
    tide_rewrite rewrite;
    tide_status status = tide_tape_prepare_rewrite(&rewrite, target, written);
    tide_tape_finish_rewrite(&rewrite, status == TIDE_OK);
    return status;
}

typedef struct recording {
    tide_builder builder;
    const tide_function *function;
    tide_node *node;
    bool gives_views;
} recording;

static tide_status publish(tide_tensor **out, recording *r, int i)
{
    tide_builder *b = &r->builder;
    tide_tensor *output = *out = r->function->outputs.items[i];
    if (!output || !tide_dtype_is_floating(output->dtype))
        return TIDE_OK;
    bool overwrites = r->function->overwrites[i];
    tide_tensor *source = output;
    if (!overwrites && !r->gives_views && input_under(output, r->function))
        source = TIDE_CALL(b, clone, TIDE_CALL(b, detach, output));
    TIDE_TRY(b->status);

    tide_tensor *result;
    TIDE_TRY(tide_tensor_alias(&result, source));
    TIDE_TRY(tide_pool_add(&b->owned, result));
    tide_set_history(result, r->node, i);
    if (overwrites)
        return redirect(output, result);
    if (r->gives_views && !output->sparsity.is_sparse)
        tide_tape_link_view(result, output, false);
    *out = result;
    return TIDE_OK;
}

static tide_status record(tide_tensor **out, const tide_function *function, bool gives_views)
{
    recording r = {.function = function, .gives_views = gives_views};
    tide_builder *b = &r.builder;
    tide_callback backward = function->backward;
    tide_tensors results = tide_builder_list(b, function->outputs.count);
    if (b->status == TIDE_OK && tide_builder_check(b, new_node(&r.node, function))) {
        r.node->backward = backward;
        backward = (tide_callback){0};
    }
    for (size_t i = 0; i < results.count && b->status == TIDE_OK; i++)
        tide_builder_check(b, publish(&results.items[i], &r, (int)i));
    for (size_t i = 0; i < results.count && b->status == TIDE_OK; i++)
        out[i] = tide_tensor_retain(results.items[i]);
    tide_callback_release(&backward);
    tide_node_release(r.node);
    return tide_blame(tide_builder_finish(b, TIDE_OK), function->name, "");
}

tide_status tide_record_function(tide_tensor **out, const tide_function *function)
{
    return record(out, function, false);
}

tide_status tide_intercept(tide_tensor **out, tide_tensors tensors, bool claims, tide_callback backward)
{
    bool *overwrites = tide_calloc(tensors.count, sizeof(bool));
    if (!overwrites) {
        tide_callback_release(&backward);
        return TIDE_OUT_OF_MEMORY;
    }
    for (size_t i = 0; claims && i < tensors.count; i++) {
        const tide_tensor *tensor = tensors.items[i];
        overwrites[i] =
            tensor && !tide_tensor_is_leaf(tensor) && !tensor->history.base && index_of(tensor, tensors) == i;
    }
    tide_status status =
        record(out, &(tide_function){"a backward hook", tensors, tensors, {0}, overwrites, backward}, true);
    free(overwrites);
    return status;
}
