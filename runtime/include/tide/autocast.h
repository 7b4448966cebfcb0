/* Mixed precision. While tide_modes.autocast is set for a type of device, tide_apply converts the floats that
 * it is given there as each op's descriptor says. float64, in-place ops, gradients and graphs are left
 * alone. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

/* `dtype` is float16 or bfloat16. With `keeps_weights`, a weight is converted only once until it changes. */
tide_status tide_autocast_new(tide_autocast **out, tide_dtype dtype, bool keeps_weights);
/* Accepts NULL. */
void tide_autocast_free(tide_autocast *autocast);

/* The dtype in which a call of `op` under `modes` sees `tensor`, which is among its arguments. */
tide_dtype tide_autocast_dtype(const tide_tensor *tensor, const tide_modes *modes, const tide_op *op,
                               const tide_value *args, int count);

TIDE_END_API
