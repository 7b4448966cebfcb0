/* A node of the tape: one recorded op or function, or the end point of a leaf.
 *
 * Tensors own nodes and nodes own earlier nodes, but a node never owns a user's tensor: it keeps
 * aliases. So there are no cycles, and later changes to a tensor cannot disturb the record. */
#pragma once

#include "dispatch/op.h"
#include "tide/autograd.h"

/* An alias of a tensor as the call saw it. Its history is the edge to the earlier node, and it has
 * storage only if a gradient reads it. */
typedef struct tide_saved {
    tide_tensor *tensor;
    uint64_t version;
} tide_saved;

typedef struct tide_node_result {
    tide_saved saved;    /* without its history, which is this node */
    tide_tensor *keeper; /* whose gradient is kept: a leaf, or a tensor that asked. Not owned. */
    tide_tensor *heir;   /* an alias of a global keeper that has died, without its history */
    tide_callback hook;
} tide_node_result;

typedef enum tide_node_kind { TIDE_NODE_LEAF, TIDE_NODE_OP, TIDE_NODE_FUNCTION } tide_node_kind;

typedef struct tide_node {
    atomic_int references;
    tide_node_kind kind;
    bool is_spent;     /* a backward pass has freed something that it needs */
    bool is_recycled;  /* or else from malloc */
    uint64_t sequence; /* as tide_tape_mark counts */
    const char *name, *origin;
    struct tide_node *next_to_free;

    const tide_op *op;
    tide_value *args; /* an op's; their tensors are those of `inputs` */

    /* A function's saved tensors are its last inputs. One that is a result is NULL there, and
     * `saved_results` has its number. */
    tide_callback backward;
    size_t saved_count;
    size_t *saved_results;

    size_t result_count, input_count;
    tide_node_result *results;
    tide_saved inputs[]; /* an op's are numbered as tide_vjp numbers them */
} tide_node;

/* A node with empty inputs and results, and `spare_bytes` of its own at `*spare`. */
tide_status tide_node_allocate(tide_node **out, void **spare, size_t input_count, size_t result_count,
                               size_t spare_bytes);
tide_status tide_node_new(tide_node **out, const tide_call *call);
tide_node *tide_node_retain(tide_node *node);
void tide_node_release(tide_node *node);

tide_status tide_node_save(tide_saved *saved, const tide_tensor *tensor, bool with_value);

/* The earlier node behind input `i`, or NULL. */
static inline tide_node *tide_node_edge(const tide_node *node, size_t i)
{
    return node->inputs[i].tensor ? node->inputs[i].tensor->history.node : NULL;
}

/* Fails if a saved value has been freed or overwritten. */
tide_status tide_node_check_saved(const tide_node *node);
/* Frees the saved values, and the callbacks, which may hold more. */
void tide_node_spend(tide_node *node);

/* Releases it, and leaves it empty. */
void tide_callback_release(tide_callback *callback);

/* Makes `tensor` a result of `node`, which it retains. NULL ends its history. */
void tide_set_history(tide_tensor *tensor, tide_node *node, int result);

/* An alias that stands at the same place on the tape. */
tide_status tide_alias_with_history(tide_tensor **out, const tide_tensor *tensor);
