/* Convolution by cuDNN. */
#pragma once

#include "backends/cuda/cuda.h"
#include "ops/convolution.h"

/* cuDNN does not come with the toolkit, and all but convolution works without it. */
#if __has_include(<cudnn_graph.h>)
#define TIDE_HAS_CUDNN 1
#else
#define TIDE_HAS_CUDNN 0
#endif

typedef enum tide_cuda_conv_role {
    TIDE_CUDA_CONV_INPUT,
    TIDE_CUDA_CONV_WEIGHT,
    TIDE_CUDA_CONV_OUTPUT,
    TIDE_CUDA_CONV_ROLES
} tide_cuda_conv_role;

/* One of the tensors is made from the other two. None is empty. */
typedef struct tide_cuda_convolution {
    tide_cuda_conv_role made;
    tide_tensor *tensors[TIDE_CUDA_CONV_ROLES];
    int64_t stride[TIDE_MAX_SPATIAL_DIMS], padding[TIDE_MAX_SPATIAL_DIMS], dilation[TIDE_MAX_SPATIAL_DIMS];
} tide_cuda_convolution;

/* The library has few engines for float64 with channels last. */
static inline tide_memory_format tide_cudnn_format(tide_dtype dtype)
{
    return dtype == TIDE_FLOAT64 ? TIDE_ROW_MAJOR : TIDE_CHANNELS_LAST;
}

/* The tensors must be gapless in that format, and the output's size the one that equal padding at both ends
 * gives. `*is_done` is false if the library has no way. The first call with each shape waits for the
 * device. */
tide_status tide_cudnn_convolve(bool *is_done, const tide_cuda_convolution *c);
