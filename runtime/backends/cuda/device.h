/* A GPU, and being on it. */
#pragma once

#include <cuda.h>
#include <pthread.h>

#include "backends/cuda/kernels/check.cuh"
#include "core/cuda.h"
#include "core/library.h"

/* A file keeps what it has for each device in an array of this size, which a visit makes safe to use. */
enum { TIDE_CUDA_MAX_DEVICES = 64 };

typedef struct tide_cuda_device {
    int index;
    int capability; /* 90 for 9.0 */
    int multiprocessors;
    int most_shared_bytes; /* for a block */

    CUdevice handle;
    CUcontext context; /* NULL until the first visit */
    CUstream capturer; /* takes all work, while a graph is being recorded */
    pthread_mutex_t lock;
    tide_cuda_refusal *refusal, *refusal_on_device; /* one piece of pinned memory */
    const char *_Atomic failure; /* why work was cut short, which spoils all that follows */
} tide_cuda_device;

extern tide_cuda_device tide_cuda_devices[TIDE_CUDA_MAX_DEVICES];

/* The device of the innermost visit. */
extern _Thread_local tide_cuda_device *tide_cuda_here;

tide_status tide_cuda_start(void);

/* For work that any context will do for: the device visited last, so that no other is woken. */
int tide_cuda_device_in_use(void);

/* Until the block ends, this thread alone uses the device, whose context is current. The host's own context
 * comes back afterwards. Returns on failure. A visit may hold another only to the same device. */
#define TIDE_CUDA_VISIT(index) \
    __attribute__((cleanup(tide_cuda_leave))) tide_cuda_visit visit = {0}; \
    TIDE_TRY(tide_cuda_enter(&visit, index))

typedef struct tide_cuda_visit {
    tide_cuda_device *device, *outer;
    bool has_pushed;
} tide_cuda_visit;

tide_status tide_cuda_enter(tide_cuda_visit *visit, int index);
void tide_cuda_leave(tide_cuda_visit *visit);

/* A driver call as a status: TIDE_TRY(TIDE_DRIVER(cuMemAlloc, &address, size)). */
#define TIDE_DRIVER(function, ...) tide_cuda_status(function(__VA_ARGS__), #function)

tide_status tide_cuda_status(CUresult result, const char *function);

/* Waits for every stream of the visit's device, and reports no refusal. */
tide_status tide_cuda_drain(void);

/* The driver takes device addresses as integers, and tide keeps them as pointers. */
static inline void *tide_cuda_pointer(CUdeviceptr address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The stream that work goes to, on this visit. */
CUstream tide_cuda_stream(void);

/* What a kernel needs in order to refuse a value. `explain` sets the message from what the kernel passed. */
tide_cuda_check tide_cuda_check_for(void (*explain)(const tide_cuda_word *details));

/* Fails if a kernel has refused a value. Call it after every wait for the device. */
tide_status tide_cuda_report_refusal(void);

tide_status tide_cuda_properties_of(tide_cuda_properties *out, int index);
tide_status tide_cuda_synchronize(int index);
