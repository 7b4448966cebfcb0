/* Running a compiler's group of calls. */
#pragma once

#include "backends/cuda/cuda.h"

/* Needs a visit to its device. */
tide_status tide_cuda_run_group(const tide_fusion *fusion, tide_pool *pool);

/* Whether the call heads a group that only rectifies its first result in place. A kernel that does so too,
 * with the very values of a separate ReLU, says so by setting the call's `epilogue` to NULL. */
static inline bool tide_cuda_offers_relu(const tide_call *call)
{
    return call->epilogue != NULL;
}

/* The kernel of one call, in backend.c. */
tide_status tide_cuda_run_kernel(tide_call *call, tide_pool *pool);
