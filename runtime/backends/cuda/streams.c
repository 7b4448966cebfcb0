#include "backends/cuda/streams.h"

#include <stdlib.h>

struct tide_cuda_event {
    CUevent handle;
    int index, stream;
    uint64_t uses; /* of that stream, before it */
};

typedef struct stream_state {
    CUstream handle; /* NULL for the default stream, and until another is first used */
    uint64_t uses;
    uint64_t awaited[TIDE_CUDA_STREAMS]; /* how many uses of each other stream it is known to follow */
} stream_state;

static struct {
    stream_state streams[TIDE_CUDA_STREAMS];
    atomic_bool has_side_streams;
} states[TIDE_CUDA_MAX_DEVICES];

static _Thread_local uint8_t chosen[TIDE_CUDA_MAX_DEVICES];

static stream_state *state_of(int stream)
{
    return &states[tide_cuda_here->index].streams[stream];
}

int tide_cuda_stream_number(int index)
{
    return chosen[index];
}

CUstream tide_cuda_stream(void)
{
    return tide_cuda_here->capturer ? tide_cuda_here->capturer
                                    : state_of(chosen[tide_cuda_here->index])->handle;
}

bool tide_cuda_has_side_streams(int index)
{
    return states[index].has_side_streams;
}

static tide_status open_stream(int stream)
{
    TIDE_REQUIRE(stream >= 0 && stream < TIDE_CUDA_STREAMS, "there is no stream %d; they are 0..%d", stream,
                 TIDE_CUDA_STREAMS - 1);
    if (stream == 0 || state_of(stream)->handle)
        return TIDE_OK;
    states[tide_cuda_here->index].has_side_streams = true;
    return TIDE_DRIVER(cuStreamCreate, &state_of(stream)->handle, CU_STREAM_NON_BLOCKING);
}

tide_status tide_cuda_get_stream(int *out, int index)
{
    TIDE_CUDA_VISIT(index);
    *out = chosen[index];
    return TIDE_OK;
}

tide_status tide_cuda_set_stream(int index, int stream)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(open_stream(stream));
    chosen[index] = (uint8_t)stream;
    return TIDE_OK;
}

tide_status tide_cuda_stream_handle(void **out, int index, int stream)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(open_stream(stream));
    *out = state_of(stream)->handle;
    return TIDE_OK;
}

/* Events --------------------------------------------------------------------------------------- */

static tide_status record(tide_cuda_event **out, int stream, unsigned flags)
{
    int index = tide_cuda_here->index;
    tide_cuda_event *event = tide_malloc(1, sizeof *event);
    if (!event)
        return TIDE_OUT_OF_MEMORY;
    /* While uses go unnoted, their count says nothing about what is behind the event. */
    *event = (tide_cuda_event){NULL, index, stream,
                               tide_cuda_has_side_streams(index) ? state_of(stream)->uses : 0};
    tide_status status = TIDE_DRIVER(cuEventCreate, &event->handle, flags);
    if (status == TIDE_OK)
        status = TIDE_DRIVER(cuEventRecord, event->handle, state_of(stream)->handle);
    if (status == TIDE_OK)
        *out = event;
    else
        tide_cuda_release_event(event);
    return status;
}

tide_status tide_cuda_record(tide_cuda_event **out, int index, int stream)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(open_stream(stream));
    return record(out, stream, CU_EVENT_DEFAULT);
}

tide_status tide_cuda_mark(tide_cuda_event **out)
{
    TIDE_TRY(record(out, chosen[tide_cuda_here->index], CU_EVENT_DISABLE_TIMING));
    (*out)->uses = 0; /* in the middle of an op, some that have been noted are yet to be queued */
    return TIDE_OK;
}

/* Without a visit, so that any thread may do it at any time. */
static CUresult in_its_context(CUresult (*function)(CUevent), const tide_cuda_event *event)
{
    CUresult result = cuCtxPushCurrent(tide_cuda_devices[event->index].context);
    if (result != CUDA_SUCCESS)
        return result;
    result = function(event->handle);
    cuCtxPopCurrent(&(CUcontext){NULL});
    return result;
}

void tide_cuda_release_event(tide_cuda_event *event)
{
    if (event && event->handle)
        in_its_context(cuEventDestroy, event);
    free(event);
}

tide_status tide_cuda_has_passed(bool *out, const tide_cuda_event *event)
{
    CUresult result = in_its_context(cuEventQuery, event);
    if (result != CUDA_ERROR_NOT_READY)
        TIDE_TRY(tide_cuda_status(result, "cuEventQuery"));
    *out = result == CUDA_SUCCESS;
    return TIDE_OK;
}

tide_status tide_cuda_wait_quietly(const tide_cuda_event *event)
{
    return tide_cuda_status(in_its_context(cuEventSynchronize, event), "cuEventSynchronize");
}

tide_status tide_cuda_wait(const tide_cuda_event *event)
{
    TIDE_TRY(tide_cuda_wait_quietly(event));
    TIDE_CUDA_VISIT(event->index);
    return tide_cuda_report_refusal();
}

tide_status tide_cuda_wait_in_stream(int index, int stream, const tide_cuda_event *event)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(open_stream(stream));
    TIDE_TRY(TIDE_DRIVER(cuStreamWaitEvent, state_of(stream)->handle, event->handle, CU_EVENT_WAIT_DEFAULT));
    uint64_t *awaited = &state_of(stream)->awaited[event->stream];
    if (event->index == index && event->uses > *awaited)
        *awaited = event->uses;
    return TIDE_OK;
}

tide_status tide_cuda_seconds_between(double *out, const tide_cuda_event *start, const tide_cuda_event *end)
{
    TIDE_REQUIRE(start->index == end->index, "one event is of cuda:%d and the other of cuda:%d", start->index,
                 end->index);
    TIDE_CUDA_VISIT(start->index);
    float milliseconds;
    TIDE_TRY(tide_cuda_wait(start));
    TIDE_TRY(tide_cuda_wait(end));
    TIDE_TRY(TIDE_DRIVER(cuEventElapsedTime, &milliseconds, start->handle, end->handle));
    *out = (double)milliseconds / 1000;
    return TIDE_OK;
}

/* Uses ----------------------------------------------------------------------------------------- */

tide_cuda_uses tide_cuda_first_use(int index, int stream)
{
    tide_cuda_uses uses = {.written = ++states[index].streams[stream].uses, .writer = stream};
    uses.latest[stream] = uses.written;
    return uses;
}

static tide_status follow(int stream, int other)
{
    tide_cuda_event *event;
    TIDE_TRY(record(&event, other, CU_EVENT_DISABLE_TIMING));
    tide_status status = tide_cuda_wait_in_stream(tide_cuda_here->index, stream, event);
    tide_cuda_release_event(event);
    return status;
}

tide_status tide_cuda_note_use(tide_cuda_uses *uses, int stream, bool writes)
{
    stream_state *own = state_of(stream);
    for (int other = 0; other < TIDE_CUDA_STREAMS; other++) {
        uint64_t conflict = writes ? uses->latest[other] : other == uses->writer ? uses->written : 0;
        if (other != stream && conflict > own->awaited[other])
            TIDE_TRY(follow(stream, other));
    }
    if (writes)
        *uses = tide_cuda_first_use(tide_cuda_here->index, stream);
    else
        uses->latest[stream] = ++own->uses;
    return TIDE_OK;
}
