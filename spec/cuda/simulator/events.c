/* Events. */
#include "driver.h"

#include <time.h>

static CUresult check_event(CUevent event)
{
    REQUIRE(is_handle(EVENT, event), INVALID_HANDLE);
    return check_context(event->context);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER();
    REQUIRE(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
    *event = zeroed(sizeof **event);
    (*event)->context = current_context();
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    add_handle(EVENT, *event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    LOCK();
    REQUIRE(is_handle(EVENT, event), INVALID_HANDLE);
    remove_handle(EVENT, event);
    free(event);
    return CUDA_SUCCESS;
}

/* The event may have been destroyed, or recorded elsewhere, by the time that its stream gets here. */
static CUresult stamp(void *arguments)
{
    CUevent event = *(CUevent *)arguments;
    if (!is_handle(EVENT, event) || !event->recorded.stream || !event->recorded.stream->running)
        return CUDA_SUCCESS;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    LOCK();
    TRY(resolve_stream(&stream));
    TRY(check_event(event));
    REQUIRE(event->context == stream->context, INVALID_HANDLE);
    if (stream->capture)
        return capture_event(stream, event);
    TRY(submit(stream, new_task(stamp, &event, sizeof event), &(uint64_t){0}));
    event->recorded = end_of(stream);
    event->capture_id = 0;
    event->polled = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    LOCK();
    TRY(resolve_stream(&stream));
    TRY(check_event(event));
    REQUIRE(flags == CU_EVENT_WAIT_DEFAULT, INVALID_VALUE);
    if (stream->capture || event->capture_id)
        return capture_wait(stream, event);
    return event->recorded.stream ? submit_wait(stream, event->recorded) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    LOCK();
    TRY(check_event(event));
    TRY(check_event_not_captured(event));
    counts.waits++;
    return event->recorded.stream ? wait_for(event->recorded) : CUDA_SUCCESS;
}

static bool has_happened(CUevent event)
{
    return !event->recorded.stream || event->recorded.stream->finished >= event->recorded.count;
}

/* Work is never ready at the first time of asking. */
CUresult cuEventQuery(CUevent event)
{
    LOCK();
    TRY(check_event(event));
    TRY(check_event_not_captured(event));
    if (event->polled && !has_happened(event))
        advance(event->recorded);
    event->polled = true;
    TRY(event->context->error);
    return has_happened(event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    LOCK();
    TRY(check_event(start));
    TRY(check_event(end));
    REQUIRE(start->timed && end->timed && start->context == end->context, INVALID_HANDLE);
    REQUIRE(start->recorded.stream && end->recorded.stream, INVALID_HANDLE);
    REQUIRE(has_happened(start) && has_happened(end), NOT_READY);
    *milliseconds = (float)(end->milliseconds - start->milliseconds);
    return CUDA_SUCCESS;
}
