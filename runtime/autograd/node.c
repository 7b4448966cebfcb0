#include "autograd/node.h"

#include <stdlib.h>
#include <string.h>

#include "autograd/tape.h"
#include "core/placement.h"
#include "core/recycler.h"

enum { RECYCLED_BYTES = 384 }; /* enough for an op with five parameters */

/* Other ranks may not have collected a global keeper yet, and will expect help in summing its gradient. If
 * there is no memory for an heir, they report that this one is out of step. */
static void forget_history(tide_tensor *tensor)
{
    tide_node_result *place = &tensor->history.node->results[tensor->history.result];
    if (place->keeper == tensor && tide_is_global(tensor->device) && !place->heir)
        (void)tide_tensor_alias(&place->heir, tensor);
    tide_set_history(tensor, NULL, 0);
}

void tide_set_history(tide_tensor *tensor, tide_node *node, int result)
{
    tide_history *history = &tensor->history;
    tide_node *previous = history->node;
    bool is_keeper = previous && previous->results[history->result].keeper == tensor;
    if (is_keeper) {
        previous->results[history->result].keeper = NULL;
        if (node)
            node->results[result].keeper = tensor;
    }
    history->node = tide_node_retain(node);
    history->result = result;
    history->forget = forget_history;
    tide_node_release(previous);
}

tide_status tide_alias_with_history(tide_tensor **out, const tide_tensor *tensor)
{
    TIDE_TRY(tide_tensor_alias(out, tensor));
    tide_set_history(*out, tensor->history.node, tensor->history.result);
    return TIDE_OK;
}

tide_node *tide_node_retain(tide_node *node)
{
    if (node)
        tide_add_reference(&node->references);
    return node;
}

void tide_callback_release(tide_callback *callback)
{
    tide_callback released = *callback;
    *callback = (tide_callback){0};
    if (released.release)
        released.release(released.context);
}

static void release_callbacks(tide_node *node)
{
    tide_callback_release(&node->backward);
    for (size_t i = 0; i < node->result_count; i++)
        tide_callback_release(&node->results[i].hook);
}

/* Freeing a node frees the one before it. A queue keeps a long tape off the C stack. */
void tide_node_release(tide_node *node)
{
    static _Thread_local struct {
        tide_node *first;
        bool is_draining;
    } queue;

    if (!node || !tide_drop_reference(&node->references))
        return;
    node->next_to_free = queue.first;
    queue.first = node;
    if (queue.is_draining)
        return;

    queue.is_draining = true;
    while ((node = queue.first)) {
        queue.first = node->next_to_free;
        release_callbacks(node);
        for (size_t i = 0; i < node->input_count; i++)
            tide_tensor_release(node->inputs[i].tensor);
        for (size_t i = 0; i < node->result_count; i++) {
            tide_tensor_release(node->results[i].saved.tensor);
            tide_tensor_release(node->results[i].heir);
        }
        if (node->is_recycled)
            tide_recycler_give(TIDE_RECYCLED_NODE, node);
        else
            free(node);
    }
    queue.is_draining = false;
}

static _Thread_local uint64_t nodes_made;

uint64_t tide_tape_mark(void)
{
    return nodes_made;
}

tide_status tide_node_allocate(tide_node **out, void **spare, size_t input_count, size_t result_count,
                               size_t spare_bytes)
{
    const char *origin = tide_get_modes().origin;
    size_t origin_bytes = origin ? strlen(origin) + 1 : 0;
    size_t bytes = sizeof(tide_node) + input_count * sizeof(tide_saved) +
                   result_count * sizeof(tide_node_result) + spare_bytes + origin_bytes;
    bool is_recycled = bytes <= RECYCLED_BYTES;
    tide_node *node =
        is_recycled ? tide_recycler_take(TIDE_RECYCLED_NODE, RECYCLED_BYTES) : tide_malloc(1, bytes);
    if (!node)
        return TIDE_OUT_OF_MEMORY;
    memset(node, 0, bytes);
    node->is_recycled = is_recycled;
    atomic_init(&node->references, 1);
    node->sequence = nodes_made++;
    node->input_count = input_count;
    node->result_count = result_count;
    node->results = (tide_node_result *)&node->inputs[input_count];
    *spare = &node->results[result_count];
    node->origin = origin ? memcpy((char *)*spare + spare_bytes, origin, origin_bytes) : NULL;
    *out = node;
    return TIDE_OK;
}

unsigned tide_tape_reads(const tide_call *call)
{
    unsigned reads = 0;
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            reads |= tensors.items[k]->history.node ? call->op->reads[i] : 0;
    }
    return reads;
}

static void drop_storage(tide_tensor *tensor)
{
    tide_storage_release(tensor->storage);
    tensor->storage = NULL;
}

tide_status tide_node_save(tide_saved *saved, const tide_tensor *tensor, bool with_value)
{
    TIDE_TRY(tide_alias_with_history(&saved->tensor, tensor));
    saved->version = tide_tensor_version(tensor);
    if (!with_value)
        drop_storage(saved->tensor);
    return TIDE_OK;
}

/* `spare` has room for the items of the call's lists. */
static tide_status save_call(tide_node *node, const tide_call *call, char *spare)
{
    const tide_schema *schema = &call->op->schema;
    unsigned reads = tide_tape_reads(call);
    tide_saved *list_input = &node->inputs[schema->param_count];
    for (int i = 0; i < schema->param_count; i++) {
        tide_value *arg = &node->args[i];
        *arg = call->args[i];
        if (arg->kind == TIDE_VALUE_TENSOR) {
            TIDE_TRY(tide_node_save(&node->inputs[i], arg->tensor, reads & TIDE_ARG(i)));
            arg->tensor = node->inputs[i].tensor;
        } else if (arg->kind == TIDE_VALUE_TENSORS) {
            tide_tensor **items = (tide_tensor **)spare;
            for (size_t k = 0; k < arg->tensors.count; k++, list_input++) {
                TIDE_TRY(tide_node_save(list_input, arg->tensors.items[k], reads & TIDE_ARG(i)));
                items[k] = list_input->tensor;
            }
            arg->tensors.items = items;
            spare += arg->tensors.count * sizeof(int64_t);
        } else if (arg->kind == TIDE_VALUE_INTS && arg->ints.count > 0) {
            arg->ints.items = memcpy(spare, arg->ints.items, arg->ints.count * sizeof(int64_t));
            spare += arg->ints.count * sizeof(int64_t);
        }
    }
    for (int i = 0; i < schema->result_count; i++)
        if (call->results.tensors[i])
            TIDE_TRY(
                tide_node_save(&node->results[i].saved, call->results.tensors[i], reads & TIDE_RESULT(i)));
    return TIDE_OK;
}

tide_status tide_node_new(tide_node **out, const tide_call *call)
{
    size_t arg_count = (size_t)call->op->schema.param_count;
    size_t input_count = arg_count, int_count = 0;
    for (size_t i = 0; i < arg_count; i++) {
        input_count += call->args[i].kind == TIDE_VALUE_TENSORS ? call->args[i].tensors.count : 0;
        int_count += call->args[i].kind == TIDE_VALUE_INTS ? call->args[i].ints.count : 0;
    }
    size_t item_count = input_count - arg_count + int_count;
    tide_node *node;
    void *spare;
    TIDE_TRY(tide_node_allocate(&node, &spare, input_count, (size_t)call->op->schema.result_count,
                                arg_count * sizeof(tide_value) + item_count * sizeof(int64_t)));
    node->kind = TIDE_NODE_OP;
    node->name = call->op->schema.name;
    node->op = call->op;
    node->args = spare;

    tide_status status = save_call(node, call, (char *)&node->args[arg_count]);
    if (status != TIDE_OK) {
        tide_node_release(node);
        return status;
    }
    *out = node;
    return TIDE_OK;
}

static bool carries_gradient(const tide_call *call, int result)
{
    const tide_tensor *tensor = call->results.tensors[result];
    return tensor && tide_dtype_is_floating(tensor->dtype) && !(call->op->auxiliary & TIDE_RESULT(result));
}

tide_status tide_tape_record(tide_call *call)
{
    tide_node *node = NULL;
    for (int i = 0; i < call->op->schema.result_count; i++) {
        if (!carries_gradient(call, i))
            continue;
        if (!node)
            TIDE_TRY(tide_node_new(&node, call));
        tide_set_history(call->results.tensors[i], node, i);
    }
    tide_node_release(node);
    return TIDE_OK;
}

static bool holds_value(const tide_saved *saved)
{
    return saved->tensor && saved->tensor->storage;
}

static tide_status check_version(const tide_saved *saved, const char *role)
{
    TIDE_REQUIRE(!holds_value(saved) || saved->tensor->storage->version == saved->version,
                 "its %s %s was changed in place after it was saved for the gradient\n"
                 "  it is at version %" PRIu64 ", and was saved at version %" PRIu64,
                 role, TIDE_SHOW(saved->tensor), saved->tensor->storage->version, saved->version);
    return TIDE_OK;
}

tide_status tide_node_check_saved(const tide_node *node)
{
    TIDE_REQUIRE(!node->is_spent, "its saved tensors were freed by an earlier backward pass\n"
                                  "  hint: give that pass { retain_graph = true }");
    for (size_t i = 0; i < node->input_count; i++)
        TIDE_TRY(check_version(&node->inputs[i], "argument"));
    for (size_t i = 0; i < node->result_count; i++)
        TIDE_TRY(check_version(&node->results[i].saved, "result"));
    return TIDE_OK;
}

static void spend(tide_node *node, const tide_saved *saved)
{
    if (holds_value(saved)) {
        drop_storage(saved->tensor);
        node->is_spent = true;
    }
}

void tide_node_spend(tide_node *node)
{
    node->is_spent |= node->kind == TIDE_NODE_FUNCTION;
    release_callbacks(node);
    for (size_t i = 0; i < node->input_count; i++)
        spend(node, &node->inputs[i]);
    for (size_t i = 0; i < node->result_count; i++)
        spend(node, &node->results[i].saved);
}
