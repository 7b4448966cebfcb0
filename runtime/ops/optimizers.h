/* The arguments of the optimisers' ops, by position. */
#pragma once

/* Each starts with lists that have one item per parameter. The steps are int64 scalars that count the
 * updates made. The steps, or a list of state, may be empty where the settings do not need them. */
enum { TIDE_STEP_PARAMS, TIDE_STEP_GRADS, TIDE_STEP_COUNTS, TIDE_STEP_STATE, TIDE_STEP_MAX_LISTS = 6 };

enum {
    TIDE_SGD_MOMENTUM_BUFFER = TIDE_STEP_STATE,
    TIDE_SGD_LR,
    TIDE_SGD_WEIGHT_DECAY,
    TIDE_SGD_MAXIMIZE,
    TIDE_SGD_MOMENTUM,
    TIDE_SGD_DAMPENING,
    TIDE_SGD_NESTEROV,
};

enum {
    TIDE_ADAM_EXP_AVG = TIDE_STEP_STATE,
    TIDE_ADAM_EXP_AVG_SQ,
    TIDE_ADAM_MAX_EXP_AVG_SQ,
    TIDE_ADAM_LR,
    TIDE_ADAM_WEIGHT_DECAY,
    TIDE_ADAM_MAXIMIZE,
    TIDE_ADAM_BETA1,
    TIDE_ADAM_BETA2,
    TIDE_ADAM_EPS,
    TIDE_ADAM_DECOUPLED,
};
