/* One step of a recurrent cell and its gradient, in ops. `previous` is as for TIDE_RECUR_PREVIOUS. */
#pragma once

#include "dispatch/builder.h"
#include "ops/recurrence.h"

/* What a kind of cell does not have is NULL. */
typedef struct tide_activity {
    tide_tensor *gates[4], *hidden, *cell, *squashed_cell;
} tide_activity;

tide_activity tide_activate(tide_builder *b, tide_cell cell, tide_tensor *gates, tide_tensor *sums,
                            tide_tensor *previous);

typedef struct tide_step_grads {
    tide_tensor *hidden, *cell, *gates, *sums;
} tide_step_grads;

/* From the gradients of the new states to those of the arguments and the old states. That of the old
 * hidden state leaves out what passes through the sums, and is NULL if that is all. */
tide_step_grads tide_differentiate_step(tide_builder *b, tide_cell cell, tide_tensor *gates,
                                        tide_tensor *sums, tide_tensor *previous, tide_step_grads grad);
