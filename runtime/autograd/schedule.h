/* The order in which one backward pass visits the tape, and what it knows about each node. The
 * nodes themselves hold nothing about a pass, so passes may nest. */
#pragma once

#include "autograd/node.h"

typedef struct tide_step {
    tide_node *node;
    size_t first_grad;    /* where its results start in the schedule's `grads` */
    bool is_target;       /* the caller wants a gradient that arrives here */
    bool leads_to_target; /* so its gradient function has to run */
    size_t next_input;    /* while the tape is searched */
    size_t caller;
    struct tide_step *first_piece, *next_piece; /* see pieces.h */
    int64_t piece_lengths;
} tide_step;

/* All zeros is an empty schedule. */
typedef struct tide_schedule {
    tide_step *steps; /* as they were found */
    size_t *order;    /* of steps: every node comes after those that made its inputs */
    size_t count, ordered, capacity;
    size_t grad_count;
    tide_tensor **grads; /* the sums so far, owned */
    size_t *slots;       /* a hash table from node to step number + 1, twice `capacity` long */
} tide_schedule;

/* Lists the histories of `roots` and everything behind them, but looks past no node older than `mark`. */
tide_status tide_schedule_build(tide_schedule *schedule, tide_tensors roots, uint64_t mark);

/* NULL if the node is NULL or is not behind any root. */
tide_step *tide_schedule_find(const tide_schedule *schedule, const tide_node *node);

void tide_schedule_release(tide_schedule *schedule);
