/* The arguments of the optimisers' ops, for their kernels on any device. */
#pragma once

#include <stdbool.h>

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

enum {
    TIDE_RMSPROP_SQUARE_AVG = TIDE_STEP_STATE,
    TIDE_RMSPROP_GRAD_AVG,
    TIDE_RMSPROP_MOMENTUM_BUFFER,
    TIDE_RMSPROP_LR,
    TIDE_RMSPROP_WEIGHT_DECAY,
    TIDE_RMSPROP_MAXIMIZE,
    TIDE_RMSPROP_ALPHA,
    TIDE_RMSPROP_EPS,
    TIDE_RMSPROP_MOMENTUM,
};

enum {
    TIDE_ADAGRAD_SUM = TIDE_STEP_STATE,
    TIDE_ADAGRAD_LR,
    TIDE_ADAGRAD_WEIGHT_DECAY,
    TIDE_ADAGRAD_MAXIMIZE,
    TIDE_ADAGRAD_LR_DECAY,
    TIDE_ADAGRAD_EPS,
};

typedef enum tide_update_rule { TIDE_SGD, TIDE_ADAM, TIDE_RMSPROP, TIDE_ADAGRAD } tide_update_rule;

/* What a rule does not use is 0. */
typedef struct tide_update_settings {
    double lr, weight_decay, eps, lr_decay;
    double sign;     /* of the gradient: -1 to maximise */
    double shrink;   /* of the parameter, by a weight decay that is decoupled */
    double momentum; /* of a buffer, which takes 1 - dampening of each gradient */
    double dampening;
    double mean_kept, square_kept; /* of the averages of the gradient and of its square */
    double root_correction;        /* for an average of squares that started at zero */
    bool nesterov;
} tide_update_settings;

#ifndef __CUDACC__

#include "dispatch/op.h"

TIDE_BEGIN_API

tide_update_settings tide_update_settings_of(tide_update_rule rule, const tide_call *call);

TIDE_END_API

/* Item `i` of a list. NULL if the argument is no list, or an empty one. */
static inline tide_tensor *tide_update_item(const tide_value *args, int list, size_t i)
{
    tide_tensors items = tide_value_tensors(&args[list]);
    return items.count > 0 ? items.items[i] : NULL;
}

#endif
