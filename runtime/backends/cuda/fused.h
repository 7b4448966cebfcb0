/* Running a compiler's group of calls. */
#pragma once

#include "backends/cuda/cuda.h"

/* Needs a visit to its device. */
tide_status tide_cuda_run_group(const tide_fusion *fusion, tide_pool *pool);

/* The kernel of one call, in backend.c. */
tide_status tide_cuda_run_kernel(tide_call *call, tide_pool *pool);
