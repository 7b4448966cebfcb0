/* Reading an op's signature. */
#pragma once

#include "dispatch/op.h"

/* Fills in what `op` gets at load, using `params`, which has room for TIDE_MAX_ARGS. Signatures are
 * tide's own text, so a malformed one is a bug and fails an assertion. */
void tide_schema_parse(tide_op *op, tide_param *params);
