/* Checking values without waiting for them. */
#pragma once

#include "backends/cuda/cuda.h"

/* Has the device refuse, quoting `rule`, any element of the floats `x` that is not in [low, high]. */
tide_status tide_cuda_require_within(const tide_tensor *x, double low, double high, const char *rule);
