/* Refusing values that an op has no meaning for. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/walk.cuh"

typedef struct tide_cuda_range {
    const void *data;
    double low, high;
    const char *rule; /* on the host */
    tide_cuda_check check;
    tide_cuda_walk walk;
} tide_cuda_range;

#ifdef __CUDACC__

template <class T> __global__ void require_within(ARGUMENTS tide_cuda_range a)
{
    EACH_INDEX (int64_t, i, a.walk.numel) {
        double value = convert<double>(((const T *)a.data)[locate<1>(a.walk, i).of[0]]);
        if (!(value >= a.low && value <= a.high))
            refuse(a.check, a.rule, i, value);
    }
}

#endif
