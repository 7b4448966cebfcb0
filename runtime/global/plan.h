/* Choosing the layouts in which a call runs, by its op's tide_sharding. */
#pragma once

#include "dispatch/op.h"
#include "global/shard.h"

/* A tensor that the call takes or gives, or a Size. */
typedef struct tide_operand {
    tide_tensor *tensor; /* NULL for a Size */
    tide_shape shape;
    int param;                           /* -1 for a result */
    size_t item;                         /* its place in a list, or among the results */
    int term;                            /* which of the rule's patterns it has */
    bool is_model;                       /* only its shape and layout matter */
    bool is_addend;                      /* it is added to the sum over a label */
    bool is_common;                      /* a result that each rank computes whole */
    unsigned char labels[TIDE_MAX_DIMS]; /* 0 where it cannot be split */
    tide_sbp held;                       /* its count is 0 if it has no layout to keep */
    tide_sbp sbp;                        /* for the kernel */
} tide_operand;

typedef struct tide_sharding_plan {
    const tide_placement *placement;
    tide_operand *operands; /* the arguments in order, and then the results */
    size_t argument_count, count;
    bool goes_across; /* it runs as its rule's composite */
} tide_sharding_plan;

/* The call's results are described, and have storage only if it runs in place. Every rank makes the same
 * plan. */
tide_status tide_plan_sharding(tide_sharding_plan *out, tide_pool *pool, const tide_call *call);
