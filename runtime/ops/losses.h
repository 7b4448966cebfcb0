/* What the loss ops share, with each other and with their kernels. */
#pragma once

#include "dispatch/op.h"

#define TIDE_LOSS_REDUCTION "{none|mean|sum} reduction"

typedef enum tide_loss_reduction { TIDE_LOSS_NONE, TIDE_LOSS_MEAN, TIDE_LOSS_SUM } tide_loss_reduction;

/* PyTorch's older flags, size_average and reduce, override `reduction` if either is given. */
int64_t tide_chosen_reduction(tide_value size_average, tide_value reduces, tide_value reduction);

/* Most losses have the three in a row. */
#define TIDE_LEGACY_REDUCTION "bool? size_average=nil, bool? reduce=nil, " TIDE_LOSS_REDUCTION "=mean"

static inline int64_t tide_legacy_reduction(const tide_value *args)
{
    return tide_chosen_reduction(args[0], args[1], args[2]);
}

/* `name` is what the message calls `other`. */
tide_status tide_check_same_shape(const tide_tensor *x, const tide_tensor *other, const char *name);

/* Reduces `losses`, and returns that in the common dtype of the call's first two arguments. */
tide_status tide_return_loss(tide_builder *b, tide_call *call, tide_tensor *losses, int64_t reduction);

/* The largest of some lengths, or 0 if there are none, for a shape that depends on it. */
tide_status tide_longest_of(int64_t *out, tide_builder *b, tide_tensor *lengths);

/* The arguments of _label_loss. Its backward op has the same, and then the gradient. */
enum {
    TIDE_LABEL_LOSS_INPUT,
    TIDE_LABEL_LOSS_TARGET,
    TIDE_LABEL_LOSS_IGNORE_INDEX,
    TIDE_LABEL_LOSS_REDUCTION,
    TIDE_LABEL_LOSS_FROM_LOGITS,
    TIDE_LABEL_LOSS_GRAD,
};

TIDE_BEGIN_API

/* Fails with the message for `label`, found at `index` in the target, which is not one of `classes`. */
tide_status tide_refuse_label(int64_t label, int64_t index, int64_t classes);

TIDE_END_API
