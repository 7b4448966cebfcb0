/* Checking arguments against a schema. */
#pragma once

#include "dispatch/op.h"

/* Sets `call` up as tide_call promises, with no results yet. `*tracked` says whether any tensor
 * among the arguments requires a gradient. */
tide_status tide_bind(tide_call *call, bool *tracked, const tide_op *op, const tide_value *args, int count);

/* Makes `dim` non-negative, among those of `tensor` and `extra_dims` more. A scalar counts as having one. */
tide_status tide_wrap_dim(int64_t *dim, const tide_tensor *tensor, int extra_dims);
