/* A stand-in for NCCL, between processes on one machine that share a mapped file.
 *
 * Every call becomes messages, and a send is over only when all of it has been received, so sends and
 * receives that ought to be grouped deadlock. Calls that do not match are a sticky error. With
 * TIDE_SIMULATOR_NCCL set to "refuses" no communicator can be made, and with "breaks" nothing arrives. */
#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../simulator.h"
#include "core/half.h"

/* nccl.h has these two with empty parentheses, which in C is no prototype. */
ncclResult_t ncclGroupStart(void), ncclGroupEnd(void); /* NOLINT(readability-redundant-declaration) */

enum { MOST_RANKS = 8, MOST_MESSAGES = 2 * MOST_RANKS, CHUNK = 1 << 18, PATIENCE_MILLISECONDS = 60000 };

/* What the two ends of a message must agree on. */
typedef struct label {
    enum { POINT_TO_POINT, BROADCAST, ALL_REDUCE } kind;
    ncclDataType_t type;
    size_t count, root;
} label;

typedef struct mailbox {
    atomic_bool is_full;
    label label;
    char bytes[CHUNK];
} mailbox;

typedef struct meeting {
    atomic_int arrived;
    struct {
        CUuuid gpu;
        int count;
    } ranks[MOST_RANKS];
    mailbox mail[MOST_RANKS][MOST_RANKS]; /* by sender and receiver */
} meeting;

struct ncclComm {
    meeting *meeting;
    int count, rank;
    CUcontext context;
    pthread_t mover;
    _Atomic(CUstream) stream; /* of the latest call */
    atomic_int queued;
    atomic_bool is_closed, is_broken;
};

typedef struct message {
    bool is_send;
    int peer;
    label label;
    const void *buffer; /* on the device; NULL for a term of a sum */
    size_t done;
} message;

typedef struct job {
    ncclComm_t comm;
    message messages[MOST_MESSAGES];
    int message_count;
    label label;
    const void *source; /* of a collective: this rank's elements, where it has any */
    void *target;
    char *terms; /* of an all-reduce: room for each rank's elements */
} job;

static _Thread_local struct {
    int depth;
    job job;
    CUstream stream;
} group;

static const char *_Atomic last_error = "";

static ncclResult_t refuse(ncclResult_t result, const char *why)
{
    last_error = why;
    return result;
}

#define REQUIRE(condition, result, why) \
    do { \
        if (!(condition)) \
            return refuse(result, why); \
    } while (0)

static bool has_trait(const char *name)
{
    const char *trait = getenv("TIDE_SIMULATOR_NCCL");
    return trait && strcmp(trait, name) == 0;
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess       ? "no error"
           : result == ncclSystemError ? "unhandled system error"
           : result == ncclRemoteError ? "remote process exited or there was a network error"
                                       : "invalid usage";
}

/* Communicators -------------------------------------------------------------------------------- */

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    *uniqueId = (ncclUniqueId){P_tmpdir "/simulated-nccl-XXXXXX"};
    int file = mkstemp(uniqueId->internal);
    REQUIRE(file >= 0, ncclSystemError, "cannot make a file");
    bool has_room = ftruncate(file, sizeof(meeting)) == 0;
    close(file);
    return has_room ? ncclSuccess : refuse(ncclSystemError, "cannot make a file");
}

static meeting *meet(const char *path, int count, int rank, CUuuid gpu)
{
    int file = open(path, O_RDWR);
    if (file < 0)
        return NULL;
    meeting *m = mmap(NULL, sizeof *m, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (m == MAP_FAILED)
        return NULL;
    m->ranks[rank].gpu = gpu;
    m->ranks[rank].count = count;
    if (++m->arrived == count)
        unlink(path);
    for (int waited = 0; m->arrived < count && waited < PATIENCE_MILLISECONDS; waited++)
        usleep(1000);
    return m;
}

/* A simulated stream runs only when its own process asks after it, but other ranks depend on this one. */
static void *keep_moving(void *argument)
{
    ncclComm_t comm = argument;
    cuCtxSetCurrent(comm->context);
    for (; !comm->is_closed; usleep(500))
        if (comm->queued > 0)
            cuStreamQuery(comm->stream);
    return NULL;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    CUcontext context;
    CUdevice device;
    CUuuid gpu;
    REQUIRE(nranks <= MOST_RANKS && rank >= 0 && rank < nranks, ncclInvalidArgument, "invalid rank");
    REQUIRE(!cuCtxGetCurrent(&context) && !cuCtxGetDevice(&device) && !cuDeviceGetUuid(&gpu, device),
            ncclUnhandledCudaError, "no device is current");
    meeting *m = meet(commId.internal, nranks, rank, gpu);
    REQUIRE(m && !has_trait("refuses"), ncclSystemError, "cannot reach the other ranks");
    for (int other = 0; other < nranks; other++) {
        REQUIRE(m->ranks[other].count == nranks, ncclInvalidUsage, "a rank is missing, or counts otherwise");
        REQUIRE(other == rank || memcmp(&m->ranks[other].gpu, &gpu, sizeof gpu) != 0, ncclInvalidUsage,
                "two ranks have the same GPU");
    }
    *comm = malloc(sizeof **comm);
    REQUIRE(*comm, ncclSystemError, "out of memory");
    **comm = (struct ncclComm){m, nranks, rank, .context = context};
    return pthread_create(&(*comm)->mover, NULL, keep_moving, *comm) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    REQUIRE(!comm->is_closed, ncclInvalidArgument, "the communicator is closed");
    *asyncError = comm->is_broken ? refuse(ncclRemoteError, "the connection was lost") : ncclSuccess;
    return ncclSuccess;
}

/* Work that is still queued then does nothing. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    comm->is_closed = true;
    pthread_join(comm->mover, NULL);
    return ncclSuccess;
}

/* It waits for the other ranks, as the real one may. */
ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    comm->meeting->arrived++;
    while (comm->queued > 0 || comm->meeting->arrived < 2 * comm->count)
        usleep(1000);
    ncclCommAbort(comm);
    munmap(comm->meeting, sizeof(meeting));
    free(comm);
    return ncclSuccess;
}

/* On the device -------------------------------------------------------------------------------- */

static size_t bytes_of(label l)
{
    static const size_t sizes[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return l.count * sizes[l.type];
}

static CUresult advance(message *m, ncclComm_t comm, char *bytes)
{
    mailbox *box = &comm->meeting->mail[m->is_send ? comm->rank : m->peer][m->is_send ? m->peer : comm->rank];
    size_t left = bytes_of(m->label) - m->done, length = left < CHUNK ? left : CHUNK;
    if (m->is_send ? box->is_full : left > 0 && !box->is_full)
        return CUDA_ERROR_NOT_READY;
    if (left == 0)
        return CUDA_SUCCESS;
    if (m->is_send) {
        box->label = m->label;
        memcpy(box->bytes, bytes + m->done, length);
    } else if (memcmp(&box->label, &m->label, sizeof(label)) == 0) {
        memcpy(bytes + m->done, box->bytes, length);
    } else {
        fprintf(stderr, "simulated NCCL: the calls of ranks %d and %d do not match\n", comm->rank, m->peer);
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    m->done += length;
    box->is_full = m->is_send;
    return advance(m, comm, bytes);
}

#define ADD(type, sum) \
    for (type *a = total, *b = term, *end = a + count; a < end; a++, b++) \
        *a = (type)(sum); \
    break

static void add(void *total, void *term, size_t count, ncclDataType_t type)
{
    switch (type) {
    case ncclFloat16:
        ADD(uint16_t, tide_float_to_float16(tide_float16_to_float(*a) + tide_float16_to_float(*b)));
    case ncclBfloat16:
        ADD(uint16_t, tide_float_to_bfloat16(tide_bfloat16_to_float(*a) + tide_bfloat16_to_float(*b)));
    case ncclFloat32:
        ADD(float, *a + *b);
    case ncclFloat64:
        ADD(double, *a + *b);
    case ncclInt32:
    case ncclUint32:
        ADD(uint32_t, *a + *b);
    case ncclInt64:
    case ncclUint64:
        ADD(uint64_t, *a + *b);
    default:
        ADD(uint8_t, *a + *b);
    }
}

static char *reach(const void *buffer, label l)
{
    return simulator_host_pointer((CUdeviceptr)buffer, bytes_of(l));
}

/* All ranks add in the same order, and so get the same bits. */
static CUresult conclude(const job *j)
{
    size_t bytes = bytes_of(j->label);
    char *source = reach(j->source, j->label), *target = reach(j->target, j->label);
    if (!source || !target)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (j->terms) {
        memcpy(j->terms + j->comm->rank * bytes, source, bytes);
        for (int rank = 1; rank < j->comm->count; rank++)
            add(j->terms, j->terms + rank * bytes, j->label.count, j->label.type);
    }
    memmove(target, j->terms ? j->terms : source, bytes);
    free(j->terms);
    return CUDA_SUCCESS;
}

static CUresult run(void *arguments)
{
    job *j = arguments;
    ncclComm_t comm = j->comm;
    comm->is_broken = has_trait("breaks");
    if (comm->is_closed || comm->is_broken)
        return comm->is_closed ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    for (int i = 0; i < j->message_count; i++) {
        message *m = &j->messages[i];
        char *bytes = m->buffer ? reach(m->buffer, m->label) : j->terms + m->peer * bytes_of(m->label);
        CUresult result = bytes ? advance(m, comm, bytes) : CUDA_ERROR_ILLEGAL_ADDRESS;
        if (result == CUDA_SUCCESS)
            j->messages[i--] = j->messages[--j->message_count];
        else if (result != CUDA_ERROR_NOT_READY)
            return result;
    }
    if (j->message_count > 0)
        return CUDA_ERROR_NOT_READY;
    comm->queued--;
    return j->source ? conclude(j) : CUDA_SUCCESS;
}

/* Calls ---------------------------------------------------------------------------------------- */

static ncclResult_t check(ncclComm_t comm, label l, const void *buffer, int peer)
{
    REQUIRE(comm && !comm->is_closed, ncclInvalidArgument, "the communicator is closed");
    REQUIRE(peer >= 0 && peer < comm->count, ncclInvalidArgument, "no such rank in the communicator");
    REQUIRE((unsigned)l.type <= ncclBfloat16, ncclInvalidArgument, "invalid type");
    REQUIRE(buffer && (uintptr_t)buffer % bytes_of((label){.type = l.type, .count = 1}) == 0,
            ncclInvalidArgument, "a buffer is missing or misaligned");
    REQUIRE(l.kind == POINT_TO_POINT || group.depth == 0, ncclInvalidUsage,
            "collectives in a group are not simulated");
    return ncclSuccess;
}

static ncclResult_t launch(const job *j, CUstream stream)
{
    cuCtxPushCurrent(j->comm->context);
    j->comm->stream = stream;
    j->comm->queued++;
    CUresult result = simulator_enqueue(stream, run, j, sizeof *j);
    cuCtxPopCurrent(&(CUcontext){NULL});
    return result == CUDA_SUCCESS ? ncclSuccess : refuse(ncclUnhandledCudaError, "cannot use the stream");
}

ncclResult_t ncclGroupStart(void)
{
    if (group.depth++ == 0)
        group.job = (job){0};
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    REQUIRE(group.depth > 0, ncclInvalidUsage, "not in a group");
    return --group.depth == 0 && group.job.comm ? launch(&group.job, group.stream) : ncclSuccess;
}

static ncclResult_t post(message m, ncclComm_t comm, CUstream stream)
{
    ncclResult_t result = check(comm, m.label, m.buffer, m.peer);
    if (result != ncclSuccess)
        return result;
    job *j = &group.job;
    REQUIRE(group.depth == 0 || !j->comm ||
                (j->comm == comm && group.stream == stream && j->message_count < MOST_MESSAGES),
            ncclInvalidUsage, "so large a group is not simulated");
    ncclGroupStart();
    j->comm = comm;
    j->messages[j->message_count++] = m;
    group.stream = stream;
    return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return post((message){true, peer, {POINT_TO_POINT, datatype, count, 0}, sendbuff, 0}, comm, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return post((message){false, peer, {POINT_TO_POINT, datatype, count, 0}, recvbuff, 0}, comm, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    job j = {comm, .label = {BROADCAST, datatype, count, (size_t)root}, .target = recvbuff};
    ncclResult_t result = check(comm, j.label, recvbuff, root);
    if (result != ncclSuccess)
        return result;
    bool is_root = comm->rank == root;
    j.source = is_root ? sendbuff : NULL;
    for (int peer = 0; peer < comm->count; peer++)
        if (is_root != (peer == root))
            j.messages[j.message_count++] =
                (message){is_root, peer, j.label, is_root ? sendbuff : recvbuff, 0};
    return launch(&j, stream);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    job j = {comm, .label = {ALL_REDUCE, datatype, count, 0}, .source = sendbuff, .target = recvbuff};
    ncclResult_t result = check(comm, j.label, sendbuff, 0);
    if (result != ncclSuccess)
        return result;
    REQUIRE(op == ncclSum, ncclInvalidUsage, "only sums are simulated");
    j.terms = malloc(comm->count * bytes_of(j.label));
    REQUIRE(j.terms, ncclSystemError, "out of memory");
    for (int peer = 0; peer < comm->count; peer++)
        for (int is_send = 0; peer != comm->rank && is_send < 2; is_send++)
            j.messages[j.message_count++] = (message){is_send, peer, j.label, is_send ? sendbuff : NULL, 0};
    return launch(&j, stream);
}
