/* Stream capture. A graph is its tasks in the order of their capture, which respects every dependency. */
#include "driver.h"

#include <pthread.h>

struct CUgraph_st {
    task **tasks;
    size_t count;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

typedef struct capture {
    struct capture *next;
    uint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
    CUstream streams[MAX_CAPTURED_STREAMS]; /* the first began it */
    size_t stream_count;
    struct CUgraph_st graph;
} capture;

static capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUresult invalidate(capture *spoiled, CUresult error)
{
    spoiled->invalidated = true;
    return error;
}

static capture *capture_of(CUevent event)
{
    capture *found = captures;
    while (found && found->id != event->capture_id)
        found = found->next;
    return found;
}

static capture *capture_in(CUcontext context, bool only_blocking)
{
    for (capture *each = captures; each; each = each->next)
        for (size_t i = 0; i < each->stream_count; i++)
            if (each->streams[i]->context == context && (each->streams[i]->blocking || !only_blocking))
                return each;
    return NULL;
}

CUresult check_stream_not_captured(CUstream stream)
{
    return stream->capture ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                           : CUDA_SUCCESS;
}

CUresult check_event_not_captured(CUevent event)
{
    if (capture_of(event))
        return invalidate(capture_of(event), CUDA_ERROR_CAPTURED_EVENT);
    REQUIRE(!event->capture_id, INVALID_VALUE);
    return check_unsafe_call();
}

CUresult check_context_not_captured(CUcontext context)
{
    capture *found = capture_in(context, false);
    return found ? invalidate(found, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : CUDA_SUCCESS;
}

CUresult check_legacy_use(CUstream stream)
{
    capture *found = capture_in(stream->context, true);
    return found ? invalidate(found, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

/* The rules are those given for cuThreadExchangeStreamCaptureMode. */
CUresult check_unsafe_call(void)
{
    for (capture *each = captures; each && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED; each = each->next) {
        bool forbids = pthread_equal(each->thread, pthread_self())
                           ? each->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                           : each->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == each->mode;
        if (forbids)
            return invalidate(each, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static void join(capture *joined, CUstream stream)
{
    stream->capture = joined;
    stream->clock = (capture_clock){0};
    joined->streams[joined->stream_count++] = stream;
}

CUresult capture_task(CUstream stream, task *captured)
{
    capture *active = stream->capture;
    *APPEND(active->graph.tasks, active->graph.count) = captured;
    for (size_t i = 0; i < active->stream_count; i++)
        stream->clock.tasks[i] += active->streams[i] == stream;
    return active->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult capture_event(CUstream stream, CUevent event)
{
    REQUIRE(!stream->capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    event->recorded = (mark){0};
    event->capture_id = stream->capture->id;
    event->clock = stream->clock;
    return CUDA_SUCCESS;
}

CUresult capture_wait(CUstream stream, CUevent event)
{
    if (!event->capture_id)
        return event->recorded.stream ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                                      : CUDA_SUCCESS;
    capture *source = capture_of(event);
    REQUIRE(source, INVALID_VALUE);
    if (stream == stream->context->legacy_stream)
        return invalidate(source, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture) {
        REQUIRE(source->stream_count < MAX_CAPTURED_STREAMS, NOT_SUPPORTED);
        join(source, stream);
    }
    if (stream->capture != source)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    for (size_t i = 0; i < source->stream_count; i++)
        stream->clock.tasks[i] = MAX(stream->clock.tasks[i], event->clock.tasks[i]);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    ENTER();
    TRY(resolve_stream(&stream));
    REQUIRE(stream != stream->context->legacy_stream, STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    capture *begun = zeroed(sizeof *begun);
    *begun = (capture){.next = captures, .id = ++last_id, .mode = mode, .thread = pthread_self()};
    captures = begun;
    join(begun, stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    LOCK();
    TRY(resolve_stream(&stream));
    REQUIRE(stream != stream->context->legacy_stream || !capture_in(stream->context, true),
            STREAM_CAPTURE_IMPLICIT);
    *status = !stream->capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

static void free_tasks(CUgraph graph)
{
    for (size_t i = 0; i < graph->count; i++)
        free(graph->tasks[i]);
    free(graph->tasks);
    *graph = (struct CUgraph_st){0};
}

static task *duplicate(const task *original)
{
    return new_task(original->work, original->arguments, original->size);
}

static void replace_tasks(CUgraph graph, CUgraph source)
{
    free_tasks(graph);
    for (size_t i = 0; i < source->count; i++)
        *APPEND(graph->tasks, graph->count) = duplicate(source->tasks[i]);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    LOCK();
    TRY(resolve_stream(&stream));
    capture *ended = stream->capture;
    *graph = NULL;
    REQUIRE(ended, ILLEGAL_STATE);
    if (ended->streams[0] != stream)
        return invalidate(ended, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    REQUIRE(ended->mode == CU_STREAM_CAPTURE_MODE_RELAXED || pthread_equal(ended->thread, pthread_self()),
            STREAM_CAPTURE_WRONG_THREAD);

    CUresult result = ended->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    for (size_t i = 0; i < ended->stream_count; i++) {
        if (result == CUDA_SUCCESS && stream->clock.tasks[i] != ended->streams[i]->clock.tasks[i])
            result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
        ended->streams[i]->capture = NULL;
    }
    if (result == CUDA_SUCCESS) {
        *graph = zeroed(sizeof **graph);
        replace_tasks(*graph, &ended->graph);
        add_handle(GRAPH, *graph);
    }
    capture **link = &captures;
    while (*link != ended)
        link = &(*link)->next;
    *link = ended->next;
    free_tasks(&ended->graph);
    free(ended);
    return result;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    ENTER();
    (void)flags;
    REQUIRE(is_handle(GRAPH, graph), INVALID_VALUE);
    *executable = zeroed(sizeof **executable);
    replace_tasks(&(*executable)->graph, graph);
    add_handle(EXECUTABLE, *executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *info)
{
    ENTER();
    REQUIRE(is_handle(EXECUTABLE, executable) && is_handle(GRAPH, graph), INVALID_VALUE);
    *info = (CUgraphExecUpdateResultInfo){.result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
    REQUIRE(executable->graph.count == graph->count, GRAPH_EXEC_UPDATE_FAILURE);
    info->result = CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    for (size_t i = 0; i < graph->count; i++)
        REQUIRE(executable->graph.tasks[i]->work == graph->tasks[i]->work, GRAPH_EXEC_UPDATE_FAILURE);
    info->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
    replace_tasks(&executable->graph, graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
    ENTER();
    TRY(resolve_stream(&stream));
    REQUIRE(is_handle(EXECUTABLE, exec), INVALID_VALUE);
    TRY(check_stream_not_captured(stream));
    for (size_t i = 0; i < exec->graph.count; i++)
        TRY(submit(stream, duplicate(exec->graph.tasks[i]), &(uint64_t){0}));
    counts.graph_launches++;
    return CUDA_SUCCESS;
}

static CUresult destroy(handle_kind kind, void *handle)
{
    LOCK();
    REQUIRE(is_handle(kind, handle), INVALID_VALUE);
    remove_handle(kind, handle);
    free_tasks(handle);
    free(handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    return destroy(GRAPH, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    return destroy(EXECUTABLE, exec);
}
