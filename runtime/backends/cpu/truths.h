/* Logic on bools a byte at a time, where an op's own loop would widen each to 64 bits. */
#pragma once

#include "ops/pointwise.h"

/* A loop over arrays of bools that does what a pointwise call does, or NULL. */
tide_loop *tide_truth_loop(const tide_call *call);
