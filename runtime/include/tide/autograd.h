/* Gradients. Ops on tensors that require one are recorded on a tape, which these walk back. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

bool tide_tensor_requires_grad(const tide_tensor *tensor);
/* For floating-point leaves. */
tide_status tide_tensor_set_requires_grad(tide_tensor *tensor, bool requires_grad);
/* Whether no recorded op made the tensor. */
bool tide_tensor_is_leaf(const tide_tensor *tensor);

/* Borrowed; NULL if there is none. */
tide_tensor *tide_tensor_grad(const tide_tensor *tensor);
/* `grad` is NULL, or has the tensor's shape, dtype and device. */
tide_status tide_tensor_set_grad(tide_tensor *tensor, tide_tensor *grad);
/* Has tide_backward fill the gradient of a tensor that is not a leaf. */
tide_status tide_tensor_retain_grad(tide_tensor *tensor);

typedef struct tide_backward_options {
    /* The gradient fed into each root. NULL, for the array or an item, means 1 and needs a root
     * of one element. */
    tide_tensor *const *seeds;
    bool retain_graph; /* keep the saved tensors for another pass */
    bool create_graph; /* record this pass, so that its results can be differentiated */
    bool allow_unused; /* tide_grad gives NULL, not an error, for an input that plays no part */
} tide_backward_options;

/* Adds to the gradient of every leaf behind `roots`. */
tide_status tide_backward(tide_tensors roots, const tide_backward_options *options);

/* Writes one gradient per input to `out`, and touches no tensor's own gradient. */
tide_status tide_grad(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                      const tide_backward_options *options);

TIDE_END_API
