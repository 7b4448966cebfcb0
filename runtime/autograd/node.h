/* A node of the tape: one recorded call, or the end point of a leaf.
 *
 * Tensors own nodes and nodes own earlier nodes, but a node never owns a user's tensor: it keeps
 * aliases. So there are no cycles, and later changes to a tensor cannot disturb the record. */
#pragma once

#include "dispatch/op.h"

/* An alias of a tensor as the call saw it. Its history is the edge to the earlier node, and it has
 * storage only if a gradient reads it. */
typedef struct tide_saved {
    tide_tensor *tensor;
    uint64_t version;
} tide_saved;

typedef struct tide_node {
    atomic_int references;
    const tide_op *op; /* NULL for a leaf */
    bool is_spent;     /* a backward pass has freed values that it needs */
    struct tide_node *next_to_free;

    /* The tensors whose gradients are kept: a leaf, or one that asked. Not owned. */
    tide_tensor *keepers[TIDE_MAX_RESULTS];
    tide_saved results[TIDE_MAX_RESULTS]; /* without their history, which is this node */
    tide_value *args;                     /* their tensors are those of `inputs` */
    size_t input_count;
    tide_saved inputs[]; /* numbered as tide_vjp numbers them */
} tide_node;

tide_status tide_node_new(tide_node **out, const tide_call *call);
tide_status tide_node_new_leaf(tide_node **out);
tide_node *tide_node_retain(tide_node *node);
void tide_node_release(tide_node *node);

/* The earlier node behind input `i`, or NULL. */
static inline tide_node *tide_node_edge(const tide_node *node, size_t i)
{
    return node->inputs[i].tensor ? node->inputs[i].tensor->history.node : NULL;
}

/* Fails if a saved value has been freed or overwritten. */
tide_status tide_node_check_saved(const tide_node *node);
void tide_node_free_saved(tide_node *node);

/* Makes `tensor` a result of `node`, which it retains. NULL ends its history. */
void tide_set_history(tide_tensor *tensor, tide_node *node, int result);

/* An alias that stands at the same place on the tape. */
tide_status tide_alias_with_history(tide_tensor **out, const tide_tensor *tensor);
