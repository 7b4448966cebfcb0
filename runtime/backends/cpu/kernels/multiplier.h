/* Convolution whose groups have one channel on one side and a few on the other: a depth multiplier.
 * With that one channel repeated, it is depthwise, and fills whole vectors. */
#pragma once

#include "backends/cpu/kernels/simd.h"

#define tide_has_multiplier PER_BUILD(tide_has_multiplier)
#define tide_run_as_depthwise PER_BUILD(tide_run_as_depthwise)

/* Both take a call of any of the three ops of ops/convolution.h, whose tensors are not empty. */
bool tide_has_multiplier(const tide_call *call);

/* `kernel` is the op's. */
tide_status tide_run_as_depthwise(tide_call *call, tide_pool *pool, tide_cpu_kernel *kernel);
