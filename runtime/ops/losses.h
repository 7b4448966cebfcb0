/* What the loss ops share with their kernels. */
#pragma once

#include "dispatch/op.h"

#define TIDE_LOSS_REDUCTION "{none|mean|sum} reduction"

typedef enum tide_loss_reduction { TIDE_LOSS_NONE, TIDE_LOSS_MEAN, TIDE_LOSS_SUM } tide_loss_reduction;

/* The arguments of _label_loss. Its backward op has the same, and then the gradient. */
enum {
    TIDE_LABEL_LOSS_INPUT,
    TIDE_LABEL_LOSS_TARGET,
    TIDE_LABEL_LOSS_IGNORE_INDEX,
    TIDE_LABEL_LOSS_REDUCTION,
    TIDE_LABEL_LOSS_FROM_LOGITS,
    TIDE_LABEL_LOSS_GRAD,
};

/* Fails with the message for `label`, found at `index` in the target, which is not one of `classes`. */
tide_status tide_refuse_label(int64_t label, int64_t index, int64_t classes);
