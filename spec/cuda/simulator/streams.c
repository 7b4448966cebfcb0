/* Streams are queues that run only when something waits for them, so a missing wait gives wrong data. */
#include "driver.h"

#include <unistd.h>

enum {
    MAX_PENDING = 1024, /* a longer queue runs its oldest task, to bound the host's memory */
    STALL_MILLISECONDS = 60000,
};

static CUstream streams; /* destroyed ones too, since marks may name them */
static CUcontext running_context;

CUcontext working_context(void)
{
    return running_context ? running_context : current_context();
}

task *new_task(simulator_work *work, const void *arguments, size_t size)
{
    task *created = zeroed(sizeof *created + size);
    created->work = work;
    created->size = size;
    if (arguments)
        memcpy(created->arguments, arguments, size);
    return created;
}

CUstream new_stream(CUcontext context, bool blocking)
{
    CUstream stream = zeroed(sizeof *stream);
    *stream = (struct CUstream_st){.next = streams, .context = context, .blocking = blocking};
    return streams = stream;
}

CUresult resolve_stream(CUstream *stream)
{
    if (*stream && *stream != CU_STREAM_LEGACY)
        return is_handle(STREAM, *stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    TRY(check_context(current_context()));
    *stream = current_context()->legacy_stream;
    return CUDA_SUCCESS;
}

mark end_of(CUstream stream)
{
    return (mark){stream, stream->queued};
}

/* After a fault, a context's tasks are dropped. Returns false if the task holds the stream up. */
static bool run_first(CUstream stream)
{
    task *first = stream->first;
    CUcontext outer = running_context;
    running_context = stream->context;
    stream->running = true;
    CUresult result = stream->context->error ? CUDA_SUCCESS : first->work(first->arguments);
    stream->running = false;
    running_context = outer;
    if (result == CUDA_ERROR_NOT_READY)
        return false;
    if (result != CUDA_SUCCESS)
        stream->context->error = result;
    stream->first = first->next;
    stream->finished++;
    free(first);
    return true;
}

/* Runs no more than it takes to get to `goal`, and returns whether it got there. */
bool advance(mark goal)
{
    while (goal.stream->finished < goal.count)
        if (goal.stream->running || !run_first(goal.stream))
            return false;
    return true;
}

/* A task that is held up needs another stream's, which another thread may have yet to queue. */
CUresult wait_for(mark goal)
{
    for (int attempt = 0; !advance(goal); attempt++) {
        if (attempt == STALL_MILLISECONDS) {
            report("a stream waits for work that never comes");
            goal.stream->context->error = CUDA_ERROR_LAUNCH_TIMEOUT;
        }
        for (CUstream other = streams; other; other = other->next)
            advance(end_of(other));
        unlock_driver(NULL);
        usleep(attempt > 0 ? 1000 : 0);
        lock_driver();
    }
    return goal.stream->context->error;
}

static void append(CUstream stream, task *queued)
{
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    if (++stream->queued - stream->finished > MAX_PENDING)
        advance((mark){stream, stream->finished + 1});
}

static CUresult run_wait(void *awaited)
{
    return advance(*(mark *)awaited) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static void append_wait(CUstream stream, mark awaited)
{
    if (awaited.stream->finished < awaited.count)
        append(stream, new_task(run_wait, &awaited, sizeof awaited));
}

/* The legacy stream and the blocking streams of its context each wait for the other's earlier work. */
static CUresult order_implicitly(CUstream stream)
{
    CUstream legacy = stream->context->legacy_stream;
    if (stream->blocking)
        append_wait(stream, end_of(legacy));
    if (stream != legacy)
        return CUDA_SUCCESS;
    TRY(check_legacy_use(stream));
    for (CUstream other = streams; other; other = other->next)
        if (other->blocking && other->context == stream->context)
            append_wait(stream, end_of(other));
    return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, task *queued, uint64_t *counter)
{
    if (stream->capture)
        return capture_task(stream, queued);
    CUresult result = order_implicitly(stream);
    if (result != CUDA_SUCCESS) {
        free(queued);
        return result;
    }
    append(stream, queued);
    ++*counter;
    return CUDA_SUCCESS;
}

CUresult submit_wait(CUstream stream, mark awaited)
{
    TRY(order_implicitly(stream));
    append_wait(stream, awaited);
    return CUDA_SUCCESS;
}

CUresult finish_stream(CUstream stream)
{
    if (!stream->blocking)
        TRY(order_implicitly(stream));
    return wait_for(end_of(stream));
}

CUresult finish_context(CUcontext context)
{
    for (CUstream stream = streams; stream; stream = stream->next)
        if (!context || stream->context == context)
            wait_for(end_of(stream));
    return context ? context->error : CUDA_SUCCESS;
}

CUresult simulator_enqueue(CUstream stream, simulator_work *work, const void *arguments, size_t size)
{
    ENTER();
    TRY(resolve_stream(&stream));
    REQUIRE(stream->context == current_context(), INVALID_HANDLE);
    return submit(stream, new_task(work, arguments, size), &counts.launches);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER();
    REQUIRE(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    *stream = new_stream(current_context(), flags == CU_STREAM_DEFAULT);
    add_handle(STREAM, *stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority;
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
    LOCK();
    REQUIRE(is_handle(STREAM, stream), INVALID_HANDLE);
    TRY(check_stream_not_captured(stream));
    remove_handle(STREAM, stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    LOCK();
    TRY(resolve_stream(&stream));
    TRY(check_stream_not_captured(stream));
    counts.waits++;
    return finish_stream(stream);
}

/* Work is never ready at the first time of asking. */
CUresult cuStreamQuery(CUstream stream)
{
    LOCK();
    TRY(resolve_stream(&stream));
    TRY(check_stream_not_captured(stream));
    advance((mark){stream, stream->polled});
    stream->polled = stream->queued;
    TRY(stream->context->error);
    return stream->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
