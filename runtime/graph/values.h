/* Checking the values that pass into a running graph. */
#pragma once

#include "tide/graph_run.h"

/* Strides and requires_grad do not count. `what` and `number` start the message: "input 2". */
tide_status tide_value_check_type(tide_value value, const tide_ir_type *type, const char *what,
                                  size_t number);
