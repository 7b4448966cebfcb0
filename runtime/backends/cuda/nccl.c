/* Moving tensors between the GPUs of different ranks, with NCCL.
 *
 * All its kernels go to one stream of their own. There they overlap other work, and those of different
 * communicators run in the order that the ranks have agreed on, without which they could deadlock. */
#include "backends/cuda/cuda.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backends/cuda/allocator.h"
#include "global/gpu_transport.h"

#define NCCL_FUNCTIONS(F) \
    F(ncclGetUniqueId) \
    F(ncclCommInitRank) \
    F(ncclCommDestroy) \
    F(ncclCommAbort) \
    F(ncclCommGetAsyncError) \
    F(ncclGetErrorString) \
    F(ncclGetLastError) \
    F(ncclAllReduce) \
    F(ncclBroadcast) \
    F(ncclSend) \
    F(ncclRecv) \
    F(ncclGroupStart) \
    F(ncclGroupEnd)
TIDE_CUDA_LIBRARY(nccl, "NCCL", "libnccl.so.2", NCCL_FUNCTIONS)

_Static_assert(sizeof(tide_link_key) == sizeof(ncclUniqueId), "a key is NCCL's id");
_Static_assert(sizeof(tide_gpu_id) == sizeof(CUuuid), "a GPU goes by its UUID");

struct tide_link {
    tide_link *next;
    ncclComm_t communicator;
};

struct tide_gpu_work {
    CUevent done;
    tide_tensor *tensor;
};

/* A rank links one GPU only. */
static struct {
    tide_cuda_device *device;
    CUstream stream;
    CUevent ready, done;

    pthread_t watchdog;
    pthread_mutex_t calling; /* during a call on a communicator */
    pthread_mutex_t lock;    /* for the rest */
    pthread_cond_t closing;
    tide_link *links; /* the oldest first */
    tide_text failure;
} state = {.calling = PTHREAD_MUTEX_INITIALIZER,
           .lock = PTHREAD_MUTEX_INITIALIZER,
           .closing = PTHREAD_COND_INITIALIZER};

#define NCCL(function, ...) status_of(nccl.function(__VA_ARGS__), #function)

static tide_status status_of(ncclResult_t result, const char *what)
{
    if (result == ncclSuccess)
        return TIDE_OK;
    return TIDE_FAIL(TIDE_IO_ERROR, "%s failed: %s\n  %s", what, nccl.ncclGetErrorString(result),
                     nccl.ncclGetLastError(NULL));
}

/* Failures that come later --------------------------------------------------------------------- */

static bool has_failed(void)
{
    return state.device && state.device->failure;
}

static struct timespec in_a_second(void)
{
    struct timespec then;
    clock_gettime(CLOCK_REALTIME, &then);
    then.tv_sec++;
    return then;
}

/* When the network fails, NCCL's kernels spin for ever, and so would whoever waits for the GPU. */
static void abort_if_broken(void)
{
    ncclResult_t found = ncclSuccess;
    for (tide_link *link = state.links; link && found == ncclSuccess; link = link->next)
        nccl.ncclCommGetAsyncError(link->communicator, &found);
    if (status_of(found, "NCCL's work between the GPUs") == TIDE_OK)
        return;
    snprintf(state.failure.text, sizeof state.failure.text, "%s", tide_error_message());
    state.device->failure = state.failure.text;

    /* A call that has not ended by then is stuck behind those kernels too. */
    struct timespec then = in_a_second();
    if (pthread_mutex_timedlock(&state.calling, &then) == 0)
        pthread_mutex_unlock(&state.calling);
    nccl.ncclGroupStart(); /* one at a time, each would wait for the others' kernels */
    for (tide_link *link = state.links; link; link = link->next)
        nccl.ncclCommAbort(link->communicator);
    nccl.ncclGroupEnd();
}

/* It makes no visit, since a thread that waits for the device is on one. */
static void *watch(void *unused)
{
    cuCtxSetCurrent(state.device->context);
    pthread_mutex_lock(&state.lock);
    while (state.links && !has_failed()) {
        abort_if_broken();
        struct timespec then = in_a_second();
        pthread_cond_timedwait(&state.closing, &state.lock, &then);
    }
    pthread_mutex_unlock(&state.lock);
    return unused;
}

/* Opening and closing -------------------------------------------------------------------------- */

static tide_status identify(tide_gpu_id *out, int index)
{
    return TIDE_DRIVER(cuDeviceGetUuid, (CUuuid *)out, tide_cuda_devices[index].handle);
}

static tide_status new_key(tide_link_key *out, int index)
{
    TIDE_TRY(tide_library_require(&nccl_library));
    TIDE_CUDA_VISIT(index);
    return NCCL(ncclGetUniqueId, (ncclUniqueId *)out);
}

/* Its priority lets NCCL's few blocks start while large kernels fill the GPU. */
static tide_status open_stream(void)
{
    TIDE_TRY(TIDE_DRIVER(cuEventCreate, &state.ready, CU_EVENT_DISABLE_TIMING));
    TIDE_TRY(TIDE_DRIVER(cuEventCreate, &state.done, CU_EVENT_DISABLE_TIMING));
    TIDE_TRY(TIDE_DRIVER(cuStreamCreateWithPriority, &state.stream, CU_STREAM_NON_BLOCKING, -1));
    state.device = tide_cuda_here;
    return TIDE_OK;
}

static tide_status keep(tide_link **out, ncclComm_t communicator)
{
    tide_link *link = tide_malloc(1, sizeof *link), **end = &state.links;
    if (!link)
        return TIDE_OUT_OF_MEMORY;
    *link = (tide_link){NULL, communicator};
    pthread_mutex_lock(&state.lock);
    while (*end)
        end = &(*end)->next;
    *out = *end = link;
    pthread_mutex_unlock(&state.lock);
    int error = end == &state.links ? pthread_create(&state.watchdog, NULL, watch, NULL) : 0;
    return error ? TIDE_FAIL(TIDE_IO_ERROR, "cannot start a thread: %s", strerror(error)) : TIDE_OK;
}

static tide_status connect_group(tide_link **out, const tide_link_key *key, int count, int own, int index)
{
    TIDE_TRY(tide_library_require(&nccl_library));
    TIDE_CUDA_VISIT(index);
    if (!state.device)
        TIDE_TRY(open_stream());
    ncclComm_t communicator;
    ncclUniqueId id;
    memcpy(&id, key, sizeof id);
    TIDE_TRY(NCCL(ncclCommInitRank, &communicator, count, id, own));
    return keep(out, communicator);
}

/* Each may wait for its other ranks, which go through theirs in the same order. */
static tide_status destroy(tide_link *links)
{
    TIDE_CUDA_VISIT(state.device->index);
    TIDE_TRY(TIDE_DRIVER(cuStreamSynchronize, state.stream));
    for (tide_link *next; links; links = next) {
        next = links->next;
        nccl.ncclCommDestroy(links->communicator);
        free(links);
    }
    return TIDE_OK;
}

static void close_links(void)
{
    pthread_mutex_lock(&state.lock);
    tide_link *links = state.links;
    state.links = NULL;
    pthread_cond_signal(&state.closing);
    pthread_mutex_unlock(&state.lock);
    pthread_join(state.watchdog, NULL);
    if (!has_failed())
        destroy(links);
}

/* Queueing ------------------------------------------------------------------------------------- */

typedef struct request request;

struct request {
    tide_status (*call)(const request *r);
    tide_link *link;
    tide_tensor *read, *written; /* either may be NULL */
    int to, from;
};

static size_t bytes_of(const tide_tensor *tensor)
{
    return (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
}

/* Queues the request behind the caller's stream, and `done` behind the request. Needs a visit. */
static tide_status start(const request *r, CUevent done)
{
    if (r->read)
        TIDE_TRY(tide_cuda_use(r->read, false));
    if (r->written)
        TIDE_TRY(tide_cuda_use(r->written, true));
    TIDE_TRY(TIDE_DRIVER(cuEventRecord, state.ready, tide_cuda_stream()));
    TIDE_TRY(TIDE_DRIVER(cuStreamWaitEvent, state.stream, state.ready, CU_EVENT_WAIT_DEFAULT));
    pthread_mutex_lock(&state.calling);
    tide_status status = has_failed() ? TIDE_FAIL(TIDE_IO_ERROR, "%s", state.failure.text) : r->call(r);
    pthread_mutex_unlock(&state.calling);
    TIDE_TRY(status);
    return TIDE_DRIVER(cuEventRecord, done, state.stream);
}

/* To the allocator and to other streams, it is then the caller's stream that has used the tensors. */
static tide_status run(const request *r)
{
    TIDE_CUDA_VISIT(state.device->index);
    TIDE_TRY(start(r, state.done));
    return TIDE_DRIVER(cuStreamWaitEvent, tide_cuda_stream(), state.done, CU_EVENT_WAIT_DEFAULT);
}

/* A send lasts until it is received, so ranks that swap must start both as a group. */
static tide_status call_swap(const request *r)
{
    ncclComm_t communicator = r->link->communicator;
    tide_status status = TIDE_OK;
    TIDE_TRY(status_of(nccl.ncclGroupStart(), "ncclGroupStart"));
    if (r->read)
        status = NCCL(ncclSend, tide_tensor_data(r->read), bytes_of(r->read), ncclUint8, r->to, communicator,
                      state.stream);
    if (r->written && status == TIDE_OK)
        status = NCCL(ncclRecv, tide_tensor_data(r->written), bytes_of(r->written), ncclUint8, r->from,
                      communicator, state.stream);
    ncclResult_t ended = nccl.ncclGroupEnd();
    return status == TIDE_OK ? status_of(ended, "ncclGroupEnd") : status;
}

static tide_status swap(tide_link *link, tide_tensor *sent, int to, tide_tensor *received, int from)
{
    return run(&(request){call_swap, link, sent, received, to, from});
}

static tide_status call_broadcast(const request *r)
{
    void *data = tide_tensor_data(r->written);
    return NCCL(ncclBroadcast, data, data, bytes_of(r->written), ncclUint8, r->from, r->link->communicator,
                state.stream);
}

__attribute__((nonnull)) static tide_status broadcast(tide_link *link, tide_tensor *tensor, int source)
{
    return run(&(request){call_broadcast, link, .written = tensor, .from = source});
}

static tide_status call_sum(const request *r)
{
    static const ncclDataType_t types[TIDE_DTYPE_COUNT] = {
        [TIDE_UINT8] = ncclUint8,     [TIDE_INT8] = ncclInt8,       [TIDE_INT32] = ncclInt32,
        [TIDE_INT64] = ncclInt64,     [TIDE_FLOAT16] = ncclFloat16, [TIDE_BFLOAT16] = ncclBfloat16,
        [TIDE_FLOAT32] = ncclFloat32, [TIDE_FLOAT64] = ncclFloat64,
    };
    void *data = tide_tensor_data(r->written);
    return NCCL(ncclAllReduce, data, data, (size_t)r->written->numel, types[r->written->dtype], ncclSum,
                r->link->communicator, state.stream);
}

static void release_work(tide_gpu_work *work)
{
    if (work->done)
        cuEventDestroy(work->done);
    tide_tensor_release(work->tensor);
    free(work);
}

__attribute__((nonnull(3))) static tide_status sum(tide_gpu_work **pending, tide_link *link,
                                                   tide_tensor *tensor)
{
    request r = {call_sum, link, .written = tensor};
    if (!pending)
        return run(&r);
    TIDE_CUDA_VISIT(state.device->index);
    tide_gpu_work *work = tide_malloc(1, sizeof *work);
    if (!work)
        return TIDE_OUT_OF_MEMORY;
    *work = (tide_gpu_work){NULL, tide_tensor_retain(tensor)};
    tide_status status = TIDE_DRIVER(cuEventCreate, &work->done, CU_EVENT_DISABLE_TIMING);
    if (status == TIDE_OK)
        status = start(&r, work->done);
    if (status == TIDE_OK)
        *pending = work;
    else
        release_work(work);
    return status;
}

static tide_status follow(const tide_gpu_work *work)
{
    TIDE_CUDA_VISIT(state.device->index);
    TIDE_TRY(TIDE_DRIVER(cuStreamWaitEvent, tide_cuda_stream(), work->done, CU_EVENT_WAIT_DEFAULT));
    return tide_cuda_use(work->tensor, true);
}

static tide_status finish(tide_gpu_work *pending)
{
    tide_status status = follow(pending);
    release_work(pending);
    return status;
}

__attribute__((constructor)) static void offer_transport(void)
{
    static const tide_gpu_transport transport = {
        .identify = identify,
        .new_key = new_key,
        .connect = connect_group,
        .swap = swap,
        .broadcast = broadcast,
        .sum = sum,
        .finish = finish,
        .has_failed = has_failed,
        .close = close_links,
    };
    tide_cuda_exports.transport = &transport;
}
#endif
