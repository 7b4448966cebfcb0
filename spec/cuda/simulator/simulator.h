/* What the simulated driver offers beyond cuda.h, to specs and to the stand-ins for NVIDIA's libraries. */
#pragma once

#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

/* Runs in a stream's order under the driver's lock, and may call only simulator_host_pointer. An error
 * becomes the context's sticky error. CUDA_ERROR_NOT_READY holds the stream up instead: the work is tried
 * again after the other streams have advanced. */
typedef CUresult simulator_work(void *arguments);

/* Queues `work` on a stream of the current context, or records it if the stream is capturing. It receives a
 * copy of the `size` bytes at `arguments`. */
CUresult simulator_enqueue(CUstream stream, simulator_work *work, const void *arguments, size_t size);

/* The memory behind a range that a kernel could reach, on the device whose work is running or else the
 * current one. NULL, with a report on stderr, unless the range lies within one live allocation. */
void *simulator_host_pointer(CUdeviceptr address, size_t size);

/* Totals since the process began. At exit they go to the file that TIDE_SIMULATOR_COUNTS names, as a Lua
 * chunk that returns a table with these fields. */
typedef struct {
    uint64_t launches;       /* kernels and stand-ins' work given to a stream, outside capture */
    uint64_t graph_launches; /* of whole graphs */
    uint64_t copies;         /* and memsets */
    uint64_t waits;          /* calls that block the host until the device has caught up */
    uint64_t allocations;    /* of device memory */
} simulator_counts;

simulator_counts simulator_count(void);
