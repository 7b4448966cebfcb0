/* Only the op that a user calls is autocast, never the ops that it is made of. The conversions are ordinary
 * ops, so the tape, the compiler and global tensors need to know nothing of them. */
#include "dispatch/autocast.h"

#include <stdlib.h>

#include "autograd/node.h"
#include "core/placement.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"

/* It owns all three tensors. */
typedef struct kept_weight {
    tide_tensor *weight;
    tide_tensor *seen; /* an alias of the weight as it was converted */
    tide_tensor *converted;
    uint64_t version, converted_version;
} kept_weight;

struct tide_autocast {
    tide_dtype dtype;
    bool keeps_weights;
    kept_weight *kept;
    size_t count, capacity;
};

tide_status tide_autocast_new(tide_autocast **out, tide_dtype dtype, bool keeps_weights)
{
    TIDE_REQUIRE(dtype == TIDE_FLOAT16 || dtype == TIDE_BFLOAT16,
                 "autocast: the dtype must be float16 or bfloat16");
    tide_autocast *autocast = tide_malloc(1, sizeof *autocast);
    if (!autocast)
        return TIDE_OUT_OF_MEMORY;
    *autocast = (tide_autocast){.dtype = dtype, .keeps_weights = keeps_weights};
    *out = autocast;
    return TIDE_OK;
}

static void forget(tide_autocast *autocast, size_t index)
{
    kept_weight gone = autocast->kept[index];
    autocast->kept[index] = autocast->kept[--autocast->count];
    tide_tensor_release(gone.converted);
    tide_tensor_release(gone.seen);
    tide_tensor_release(gone.weight);
}

void tide_autocast_free(tide_autocast *autocast)
{
    if (!autocast)
        return;
    while (autocast->count > 0)
        forget(autocast, 0);
    free(autocast->kept);
    free(autocast);
}

/* The rules ------------------------------------------------------------------------------------ */

static tide_device_type type_of(tide_device device)
{
    const tide_placement *placement = tide_is_global(device) ? tide_placement_of(device) : NULL;
    return placement ? placement->local_device.type : device.type;
}

bool tide_is_autocast(tide_device device)
{
    return tide_get_modes().autocast[type_of(device)] != NULL;
}

static bool is_eligible(const tide_tensor *tensor)
{
    return tensor && tide_dtype_is_floating(tensor->dtype) && tensor->dtype != TIDE_FLOAT64;
}

static bool names_a_dtype(const tide_op *op, const tide_value *args, int count)
{
    for (int i = 0; i < count && i < op->schema.param_count; i++)
        if (op->schema.params[i].type == TIDE_PARAM_DTYPE && !tide_is_none(args[i]))
            return true;
    return false;
}

static tide_dtype widest(tide_dtype dtype, const tide_value *args, int count)
{
    for (int i = 0; i < count; i++) {
        tide_tensors tensors = tide_value_tensors(&args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            if (is_eligible(tensors.items[k]))
                dtype = tide_dtype_promote(dtype, tensors.items[k]->dtype);
    }
    return dtype;
}

tide_dtype tide_autocast_dtype(const tide_tensor *tensor, const tide_modes *modes, const tide_op *op,
                               const tide_value *args, int count)
{
    tide_device_type type = type_of(tensor->device);
    if (!modes->autocast[type] || !is_eligible(tensor) || names_a_dtype(op, args, count))
        return tensor->dtype;
    switch (op->autocast[type]) {
    case TIDE_CAST_LOWER:
        return modes->autocast[type]->dtype;
    case TIDE_CAST_FLOAT32:
    case TIDE_CAST_WIDENS_ITSELF:
        return TIDE_FLOAT32;
    case TIDE_CAST_WIDEST:
        return widest(tensor->dtype, args, count);
    default:
        return tensor->dtype;
    }
}

/* Weights -------------------------------------------------------------------------------------- */

/* Only if every change to it is sure to show in its version. */
static bool may_keep(const tide_tensor *tensor, const tide_modes *modes)
{
    const tide_node *node = tensor->history.node;
    return (node ? node->kind == TIDE_NODE_LEAF : tensor->is_parameter) && tensor->storage &&
           !tensor->storage->is_exposed && !tensor->sparsity.is_sparse && !tide_is_global(tensor->device) &&
           !modes->journal;
}

static bool is_fresh(const kept_weight *kept, const tide_modes *modes)
{
    const tide_tensor *weight = kept->weight, *seen = kept->seen;
    const tide_storage *copy = kept->converted->storage;
    bool is_same = weight->storage == seen->storage && weight->storage->version == kept->version &&
                   weight->dtype == seen->dtype && weight->offset == seen->offset &&
                   tide_tensor_same_layout(weight, seen) && weight->history.node == seen->history.node;
    bool lacks_history = weight->history.node && !modes->no_grad && !kept->converted->history.node;
    bool is_intact =
        copy->version == kept->converted_version && (!copy->compiler || copy->compiler == modes->compiler);
    return is_same && is_intact && !lacks_history;
}

/* Drops on the way what is stale, or is for a weight that nobody else has. */
static tide_tensor *recall(tide_autocast *autocast, const tide_tensor *weight, const tide_modes *modes)
{
    for (size_t i = autocast->count; i-- > 0;) {
        const kept_weight *kept = &autocast->kept[i];
        if (kept->weight == weight && is_fresh(kept, modes))
            return kept->converted;
        if (kept->weight == weight || kept->weight->references == 1)
            forget(autocast, i);
    }
    return NULL;
}

static tide_status keep(tide_autocast *autocast, tide_tensor *weight, tide_tensor *converted)
{
    if (autocast->count == autocast->capacity) {
        size_t capacity = 2 * autocast->capacity + 16;
        kept_weight *grown = tide_realloc(autocast->kept, capacity, sizeof *grown);
        if (!grown)
            return TIDE_OUT_OF_MEMORY;
        autocast->kept = grown;
        autocast->capacity = capacity;
    }
    tide_tensor *seen;
    TIDE_TRY(tide_alias_with_history(&seen, weight));
    autocast->kept[autocast->count++] =
        (kept_weight){tide_tensor_retain(weight), seen, tide_tensor_retain(converted),
                      weight->storage->version, converted->storage->version};
    return TIDE_OK;
}

/* Converting ----------------------------------------------------------------------------------- */

static tide_tensor *convert(tide_builder *b, tide_tensor *tensor, const tide_op *op, const tide_value *args,
                            int count)
{
    if (!tensor)
        return NULL;
    tide_modes modes = tide_get_modes();
    tide_device_type type = type_of(tensor->device);
    tide_dtype dtype = tide_autocast_dtype(tensor, &modes, op, args, count);
    if (dtype == tensor->dtype || op->autocast[type] == TIDE_CAST_WIDENS_ITSELF)
        return tensor;
    tide_autocast *autocast = modes.autocast[type];
    if (!autocast->keeps_weights || dtype != autocast->dtype || !may_keep(tensor, &modes))
        return TIDE_CALL(b, to_dtype, tensor, dtype);

    tide_tensor *converted = recall(autocast, tensor, &modes);
    if (converted)
        return converted;
    converted = TIDE_CALL(b, to_dtype, tensor, dtype);
    if (b->status == TIDE_OK)
        tide_builder_check(b, keep(autocast, tensor, converted));
    return converted;
}

tide_status tide_dispatch_autocast(tide_results *out, const tide_op *op, const tide_value *args, int count)
{
    if (count > op->schema.param_count)
        return tide_dispatch(out, op, args, count); /* which refuses them */
    tide_builder builder = {0}, *b = &builder;
    tide_value converted[TIDE_MAX_ARGS];
    for (int i = 0; i < count; i++) {
        converted[i] = args[i];
        if (args[i].kind == TIDE_VALUE_TENSOR)
            converted[i].tensor = convert(b, args[i].tensor, op, args, count);
        if (args[i].kind != TIDE_VALUE_TENSORS)
            continue;
        converted[i].tensors = tide_builder_list(b, args[i].tensors.count);
        for (size_t k = 0; k < converted[i].tensors.count; k++)
            converted[i].tensors.items[k] = convert(b, args[i].tensors.items[k], op, args, count);
    }
    return tide_builder_finish(b, b->status == TIDE_OK ? tide_dispatch(out, op, converted, count) : TIDE_OK);
}
