/* Conversions that other ops share. */
#pragma once

#include "dispatch/builder.h"

/* An Operand as a tensor with the dtype and device of `target`. */
tide_tensor *tide_operand_for(tide_builder *b, tide_value operand, const tide_tensor *target);

/* Fails unless an Operand is a number or a tensor with no dims. */
tide_status tide_require_one_value(tide_value value);

/* `x` in the dtype that arithmetic on it is done in, so that a composite rounds only once. */
static inline tide_tensor *tide_widened(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, to_dtype, x, tide_dtype_for_math(x->dtype));
}

/* Returns `result` in the dtype of the call's first argument, which tide_widened may have widened. */
static inline tide_status tide_return_narrowed(tide_builder *b, tide_call *call, tide_tensor *result)
{
    return tide_return(call, TIDE_CALL(b, to_dtype, result, call->args[0].tensor->dtype));
}
