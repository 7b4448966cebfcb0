/* A stand-in for NVIDIA's driver, libcuda.so.1, that runs PTX on the CPU. It is as unforgiving as the
 * documentation allows: what a real driver may delay, reorder or leave undefined, this one does. Entry points
 * name their parameters after those in cuda.h. */
#pragma once

#pragma GCC visibility push(default)
#include "simulator.h"
#pragma GCC visibility pop

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(size, unit) (((size) + (unit)-1) / (unit) * (unit))

#define TRY(call) \
    do { \
        CUresult tried = (call); \
        if (tried != CUDA_SUCCESS) \
            return tried; \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)

enum {
    MAX_DEVICES = 16,
    WARP_SIZE = 32,
    MAX_THREADS = 1024,
    MAX_BLOCK_Z = 64,
    MAX_GRID_YZ = 65535,
    MAX_PARAMETER_BYTES = 32764,
    DEFAULT_SHARED_BYTES = 48 << 10,
    MAX_SHARED_BYTES = 227 << 10,
    POISON = 0xff, /* a NaN in every floating type */
};

#define DEVICE_BYTES ((size_t)2 << 30)

static inline void *as_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* devices.c */

/* A device and its primary context, the only one that it has. */
struct CUctx_st {
    CUdevice device;
    int references;
    CUresult error; /* sticky */
    size_t allocated;
    CUstream legacy_stream;
};

extern simulator_counts counts;

int lock_driver(void);
void unlock_driver(const int *held);
CUcontext current_context(void);
CUresult check_context(CUcontext context);

/* An entry point begins with one of these, and holds the lock until it returns. */
#define LOCK() __attribute__((cleanup(unlock_driver), unused)) int held = lock_driver()
#define ENTER() \
    LOCK(); \
    TRY(check_context(current_context()))

/* objects.c */

typedef enum { STREAM, EVENT, MODULE, FUNCTION, GRAPH, EXECUTABLE, HANDLE_KINDS } handle_kind;

void add_handle(handle_kind kind, void *handle);
void remove_handle(handle_kind kind, void *handle);
bool is_handle(handle_kind kind, const void *handle);

/* These end the process when the host has no memory. */
void *zeroed(size_t size);
void *with_room(void *items, size_t count, size_t item_size); /* for one more than `count` */
#define APPEND(items, count) ((items) = with_room(items, count, sizeof *(items)), &(items)[(count)++])

__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

/* memory.c */

typedef struct {
    CUdeviceptr address;
    size_t size;
    char *bytes;
    CUcontext owner; /* NULL for pinned host memory, which every device reaches */
} allocation;

/* The allocation that holds the whole range, until the next is made or freed. `*hint` speeds up repeats. */
const allocation *find_allocation(CUdeviceptr address, size_t size, size_t *hint);
char *reach(CUcontext context, CUdeviceptr address, size_t size, size_t *hint);
CUresult allocate_on_device(CUdeviceptr *address, CUcontext context, size_t size);
void free_allocation(CUdeviceptr address);
void free_allocations_of(CUcontext context);

/* streams.c */

typedef struct task {
    struct task *next;
    simulator_work *work;
    size_t size;
    _Alignas(16) char arguments[];
} task;

/* The moment when a stream has finished its first `count` tasks. */
typedef struct {
    CUstream stream;
    uint64_t count;
} mark;

enum { MAX_CAPTURED_STREAMS = 16 };

/* A place in a capture: how many tasks of each of its streams come before. */
typedef struct {
    uint64_t tasks[MAX_CAPTURED_STREAMS];
} capture_clock;

struct CUstream_st {
    CUstream next;
    CUcontext context;
    bool blocking, running;
    task *first, *last;
    uint64_t queued, finished, polled;
    struct capture *capture;
    capture_clock clock;
};

struct CUevent_st {
    CUcontext context;
    bool timed, polled;
    mark recorded;
    double milliseconds;
    uint64_t capture_id; /* of the capture that last recorded it, or 0 */
    capture_clock clock;
};

task *new_task(simulator_work *work, const void *arguments, size_t size);
CUstream new_stream(CUcontext context, bool blocking);
/* Checks the handle, and replaces the names of the default stream by the current context's. */
CUresult resolve_stream(CUstream *stream);
/* Takes `queued`, and adds one to `*counter` unless the task is captured or refused. */
CUresult submit(CUstream stream, task *queued, uint64_t *counter);
CUresult submit_wait(CUstream stream, mark awaited);
mark end_of(CUstream stream);
bool advance(mark goal);
CUresult wait_for(mark goal);
CUresult finish_stream(CUstream stream);
CUresult finish_context(CUcontext context); /* or all, given NULL */
CUcontext working_context(void);

/* graphs.c. A check that fails also invalidates the capture that it protects. */

CUresult capture_task(CUstream stream, task *captured);
CUresult capture_event(CUstream stream, CUevent event);
CUresult capture_wait(CUstream stream, CUevent event);
CUresult check_stream_not_captured(CUstream stream);
CUresult check_event_not_captured(CUevent event);
CUresult check_context_not_captured(CUcontext context);
CUresult check_legacy_use(CUstream stream);
CUresult check_unsafe_call(void);
