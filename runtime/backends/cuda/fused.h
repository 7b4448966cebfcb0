/* Running a compiler's group of calls. */
#pragma once

#include "backends/cuda/cuda.h"

/* Whether the call heads a group that only rectifies its first result in place. A kernel that does so too,
 * with the very values of a separate ReLU, says so by setting the call's `epilogue` to NULL. */
static inline bool tide_cuda_offers_relu(const tide_call *call)
{
    return call->epilogue != NULL;
}

/* These are in backend.c, and need a visit. A group may be a single call of any kind. */
tide_status tide_cuda_run_kernel(tide_call *call, tide_pool *pool);
/* Orders the group after the work on other streams that it would race with. */
tide_status tide_cuda_use_group(const tide_fusion *fusion);
tide_status tide_cuda_run_group(const tide_fusion *fusion);

/* For a group of several calls. */
tide_status tide_cuda_fuse(const tide_fusion *fusion, tide_pool *pool);
