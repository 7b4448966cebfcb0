/* Integer division by zero is an error, and not whatever the hardware gives. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/walk.cuh"

typedef struct tide_cuda_divisors {
    const void *data;
    tide_cuda_check check;
    tide_cuda_walk walk;
} tide_cuda_divisors;

#ifdef __CUDACC__

template <class T> __global__ void refuse_zeros(ARGUMENTS tide_cuda_divisors a)
{
    EACH_INDEX (int64_t, i, a.walk.numel)
        if (((const T *)a.data)[locate<1>(a.walk, i).of[0]] == 0)
            refuse(a.check, i);
}

#endif
