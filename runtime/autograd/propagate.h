/* One node's part in a backward pass: from the gradients of its results to those of its inputs. */
#pragma once

#include "autograd/node.h"
#include "dispatch/builder.h"

/* Fills `grad_in`, which has an item for each input and starts out NULL, with tensors that `b` owns or
 * that are among `grad_out`. They broadcast from their input's shape, and may have another dtype. */
tide_status tide_node_propagate(tide_tensor **grad_in, tide_builder *b, tide_node *node,
                                tide_tensor **grad_out, const bool *wanted);

/* Shows each gradient in `grads`, which owns them, to its hook. */
tide_status tide_node_run_hooks(tide_tensor **grads, const tide_node *node);

/* Readies a gradient that the user gave for `input`. It may be on another device only as a number may: on the
 * CPU, without dims. Then `*grad` becomes a copy that the builder owns. */
tide_status tide_bring_gradient(tide_tensor **grad, tide_builder *b, const tide_tensor *input);
