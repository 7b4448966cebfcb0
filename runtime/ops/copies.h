/* What ops that store a user's number share. */
#pragma once

#include "dispatch/builder.h"

/* An Operand as a tensor with the dtype and device of `target`. */
tide_tensor *tide_operand_for(tide_builder *b, tide_value operand, const tide_tensor *target);
