/* How libtide meets libtide-cuda.so, which it loads when a GPU is first named. */
#pragma once

#include "core/tensor.h"
#include "tide/cuda.h"

TIDE_BEGIN_API

typedef struct tide_cuda_graph tide_cuda_graph;

typedef struct tide_cuda_module {
    /* Called once. Sets `api.device_count` to at least 1, or fails. */
    tide_status (*start)(void);
    tide_cuda api;
    tide_backend backend;
    /* Copies between devices, of which at least one is a GPU, broadcasting and converting. Unless
     * `is_blocking`, a pinned target may receive its elements later. */
    tide_status (*transfer)(tide_tensor *target, tide_tensor *source, bool is_blocking);

    /* Runs the groups, and sets `*out` to a graph of their kernels, or to NULL if they cannot be recorded. */
    tide_status (*record_graph)(tide_cuda_graph **out, const tide_fusion *groups, int count);
    /* For groups with the same addresses and numbers. */
    tide_status (*launch_graph)(const tide_cuda_graph *graph, const tide_fusion *groups, int count);
    void (*release_graph)(tide_cuda_graph *graph); /* accepts NULL */

    const struct tide_gpu_transport *transport; /* NULL if it was built without NCCL's header */
} tide_cuda_module;

/* The one symbol of libtide-cuda.so. */
extern tide_cuda_module tide_cuda_exports;

/* tide_tensor_empty_strided, in pinned memory. */
tide_status tide_tensor_empty_pinned(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                     tide_dtype dtype);

TIDE_END_API

/* The CPU, or the GPU that goes with this rank's place on its machine, which may not exist. */
tide_device tide_own_device(tide_device_type type);

/* Fails unless there is a cuda:`index`. */
tide_status tide_cuda_load(const tide_cuda_module **out, int index);
