/* What is particular to NVIDIA's GPUs. Tensors and ops need none of this: a tide_device is enough.
 *
 * tide works in each device's primary context, and at first on its legacy default stream, so a host that uses
 * CUDA itself may share memory with it. Ops only queue their kernels. An error that a kernel finds, such as
 * an index out of range, is returned by the next call that waits for the device. */
#pragma once

#include "tide/storage.h"

TIDE_BEGIN_API

typedef struct tide_cuda_properties {
    char name[256];
    int major, minor; /* the compute capability */
    int multiprocessors;
    size_t total_memory, free_memory;
} tide_cuda_properties;

/* Each device has this many streams, numbered from 0, which is the default one. */
enum { TIDE_CUDA_STREAMS = 8 };

typedef struct tide_cuda_event tide_cuda_event;

/* `device` is the N of cuda:N. */
typedef struct tide_cuda {
    int device_count;
    tide_status (*properties)(tide_cuda_properties *out, int device);
    /* Waits for every stream of the device. */
    tide_status (*synchronize)(int device);

    /* The stream that the calling thread's ops go to. Work on one that needs a tensor waits for the work on
     * others that wrote it, or that must read it first. */
    tide_status (*get_stream)(int *out, int device);
    tide_status (*set_stream)(int device, int stream);
    /* Its CUstream, for the host's own kernels. */
    tide_status (*stream_handle)(void **out, int device, int stream);

    /* An event marks the work that a stream has been given so far. */
    tide_status (*record)(tide_cuda_event **out, int device, int stream);
    void (*release)(tide_cuda_event *event);
    tide_status (*has_passed)(bool *out, const tide_cuda_event *event);
    tide_status (*wait)(const tide_cuda_event *event);
    /* Holds up the stream's later work, and not the caller. */
    tide_status (*wait_in_stream)(int device, int stream, const tide_cuda_event *event);
    /* Waits for both, which must be of one device. */
    tide_status (*seconds_between)(double *out, const tide_cuda_event *start, const tide_cuda_event *end);

    /* Page-locked host memory, which a GPU reads and writes while the host goes on. An op or
     * tide_tensor_layout that needs it meanwhile waits. */
    tide_status (*pin)(tide_storage **out, size_t bytes);
} tide_cuda;

/* Loads the back end, the first time. Fails with the reason if no GPU can be used. */
tide_status tide_cuda_open(const tide_cuda **out);

/* Where float32 may be rounded to TF32's 10 bits of mantissa, for the whole process. At first, nowhere. */
typedef struct tide_tf32 {
    bool matmul, convolution;
} tide_tf32;

tide_tf32 tide_get_tf32(void);
void tide_set_tf32(tide_tf32 allowed);

/* An uninitialised, gapless tensor in pinned memory, with the shape, dtype and order of dims of `model`. */
tide_status tide_tensor_pinned_like(tide_tensor **out, const tide_tensor *model);
bool tide_tensor_is_pinned(const tide_tensor *tensor);

TIDE_END_API
