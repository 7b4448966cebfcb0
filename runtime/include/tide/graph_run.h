/* Running graphs. Besides the kinds that tide/graph.h lists, a traced graph may have:
 *   prim::Guard      Fails unless its input has its `dtype`, and any `rank`, `size` and `stride`.
 *   prim::Signature  Does nothing. It tells a binding how tables of tensors were flattened.
 * A node with the int attribute `no_grad` runs in that mode, and any other in the caller's. */
#pragma once

#include "tide/graph.h"

TIDE_BEGIN_API

/* Values that own what they point to. */
typedef struct tide_values {
    tide_value *items;
    size_t count;
} tide_values;

/* `count` Nones. */
tide_status tide_values_new(tide_values *out, size_t count);
/* Leaves `values` empty. */
void tide_values_release(tide_values *values);

/* One that owns what it points to. */
tide_status tide_value_copy(tide_value *out, tide_value value);
/* Leaves it None. */
void tide_value_release(tide_value *value);

/* A list of `items`, whose element type is `type`. */
tide_status tide_value_pack(tide_value *out, const tide_ir_type *type, const tide_value *items, size_t count);
/* The length of a list; 0 for anything else. */
size_t tide_value_length(tide_value list);
/* Borrowed from the list. */
tide_value tide_value_item(tide_value list, size_t index);

/* Applies the graph's ops in the caller's modes, so the results are differentiable. The graph must lint, and
 * the inputs must have its inputs' types, apart from strides and requires_grad. Random ops draw from
 * `generator`, which may be NULL if there are none. A host op may edit or release the graph: this run is not
 * affected. */
tide_status tide_graph_run(tide_values *out, tide_graph *graph, const tide_value *inputs, size_t count,
                           tide_generator *generator);

/* The graph's prim::Signature, or NULL. Valid until the graph is edited and then asked or run again. */
tide_status tide_graph_signature(const tide_ir_node **out, tide_graph *graph);

TIDE_END_API
