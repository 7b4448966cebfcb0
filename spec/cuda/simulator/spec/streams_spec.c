/* Queued work runs as late as the documentation allows, and misuse of the driver fails as it says. */
#include "support.h"

static const char source[] = "extern \"C\" __global__ void append(int *number, int digit)"
                             "{ *number = *number * 10 + digit; }";

/* A zero in pinned memory, where the host sees what has run without waiting for it. */
static int *new_number(void)
{
    int *number = NULL;
    OK(cuMemHostAlloc((void **)&number, sizeof *number, CU_MEMHOSTALLOC_DEVICEMAP));
    *number = 0;
    return number;
}

static CUresult append(int *number, int digit, CUstream stream)
{
    return cuLaunchKernel(kernel("append"), 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&number, &digit}, NULL);
}

static CUstream new_stream(unsigned flags)
{
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static CUevent recorded_on(CUstream stream)
{
    CUevent event = NULL;
    OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
    OK(cuEventRecord(event, stream));
    return event;
}

SPEC(work_runs_only_as_far_as_something_waits)
{
    int *number = new_number();
    CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
    simulator_counts before = simulator_count();
    OK(append(number, 1, first));
    OK(cuStreamWaitEvent(second, recorded_on(first), 0));
    OK(append(number, 3, first));
    OK(append(number, 2, second));
    OK(cuStreamSynchronize(NULL));
    assert_int_equal(*number, 0);
    OK(cuStreamSynchronize(second));
    assert_int_equal(*number, 12);
    OK(cuCtxSynchronize());
    assert_int_equal(*number, 123);
    assert_int_equal(simulator_count().launches - before.launches, 3);
    assert_int_equal(simulator_count().waits - before.waits, 3);
}

SPEC(the_legacy_stream_takes_turns_with_blocking_streams)
{
    int *number = new_number();
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    OK(append(number, 1, blocking));
    OK(append(number, 2, NULL));
    OK(append(number, 3, blocking));
    OK(cuStreamSynchronize(blocking));
    assert_int_equal(*number, 123);
}

SPEC(polling_gets_there_but_not_at_once)
{
    int *number = new_number();
    float milliseconds = -1;
    CUevent start = recorded_on(NULL);
    OK(append(number, 1, NULL));
    CUevent end = recorded_on(NULL);
    OK(append(number, 2, NULL));
    FAILS(cuEventElapsedTime(&milliseconds, start, end), NOT_READY);
    FAILS(cuEventQuery(end), NOT_READY);
    OK(cuEventQuery(end));
    assert_int_equal(*number, 1);
    OK(cuEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds >= 0);
    FAILS(cuStreamQuery(NULL), NOT_READY);
    OK(cuStreamQuery(NULL));
    assert_int_equal(*number, 12);
}

SPEC(pageable_memory_is_read_at_once_and_pinned_memory_later)
{
    int pageable = 1, *pinned = new_number(), copied[4];
    CUdeviceptr device = allocate(sizeof copied);
    OK(cuMemcpyHtoDAsync(device, &pageable, 4, NULL));
    OK(cuMemcpyHtoDAsync(device + 4, pinned, 4, NULL));
    OK(cuMemsetD32Async(device + 8, 7, 1, NULL));
    pageable = *pinned = 2;
    OK(cuMemcpyDtoHAsync(copied, device, sizeof copied, NULL));
    assert_memory_equal(copied, ((int[]){1, 2, 7, -1 /* poison */}), sizeof copied);
    OK(cuMemcpyDtoHAsync(pinned, device, 4, NULL));
    assert_int_equal(*pinned, 2);
    OK(cuMemFree(device));
    assert_int_equal(*pinned, 1);
}

SPEC(device_memory_is_bounded_and_out_of_the_hosts_reach)
{
    CUdeviceptr device = allocate(8);
    char bytes[9];
    FAILS(cuMemcpyDtoH(bytes, device, 9), INVALID_VALUE);
    FAILS(cuMemFree(device + 4), INVALID_VALUE);
    FAILS(cuMemAlloc(&(CUdeviceptr){0}, (size_t)2 << 30), OUT_OF_MEMORY);
    char line[256], *rest = "";
    FILE *mappings = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, mappings))
        if (strtoull(line, &rest, 16) <= device && strtoull(rest + 1, &rest, 16) > device)
            break;
    fclose(mappings);
    assert_memory_equal(rest, " ---", 4);
}

SPEC(handles_belong_to_their_context)
{
    CUstream stream = new_stream(CU_STREAM_DEFAULT);
    CUevent event = recorded_on(stream);
    CUdeviceptr here = allocate(4);
    CUcontext home, other;
    OK(cuMemsetD8(here, 5, 4));
    OK(cuCtxPopCurrent(&home));
    FAILS(cuMemAlloc(&(CUdeviceptr){0}, 1), INVALID_CONTEXT);

    OK(cuDevicePrimaryCtxRetain(&other, 1));
    OK(cuCtxPushCurrent(other));
    FAILS(append(NULL, 1, NULL), INVALID_HANDLE);
    FAILS(cuEventRecord(event, NULL), INVALID_HANDLE);
    FAILS(cuMemsetD8(here, 0, 4), INVALID_VALUE);
    CUdeviceptr there = allocate(4);
    int copied = 0;
    OK(cuMemcpyPeer(there, other, here, home, 4));
    OK(cuMemcpyDtoH(&copied, there, 4));
    assert_int_equal(copied, 0x05050505);
    OK(cuDevicePrimaryCtxRelease(1));
}

static CUresult double_it(void *address)
{
    int *number = simulator_host_pointer(*(CUdeviceptr *)address, sizeof *number);
    *number *= 2;
    return CUDA_SUCCESS;
}

/* Appends `digit` on a forked stream, and then doubles. */
static CUgraph capture(int *number, int digit, CUstream stream)
{
    CUstream forked = new_stream(CU_STREAM_NON_BLOCKING);
    CUgraph graph = NULL;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamWaitEvent(forked, recorded_on(stream), 0));
    OK(append(number, digit, forked));
    OK(cuStreamWaitEvent(stream, recorded_on(forked), 0));
    OK(simulator_enqueue(stream, double_it, &number, sizeof number));
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

SPEC(a_graph_replays_what_was_captured_until_it_is_updated)
{
    int *number = new_number();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUgraph graph = capture(number, 1, stream);
    CUgraphExec executable;
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecUpdate(executable, capture(number, 3, stream), &(CUgraphExecUpdateResultInfo){0}));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecDestroy(executable));
    OK(cuStreamSynchronize(stream));
    assert_int_equal(*number, 846);
}

#define SPOILS_CAPTURE(call, error) \
    do { \
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); \
        FAILS(call, error); \
        FAILS(cuStreamEndCapture(stream, &(CUgraph){0}), STREAM_CAPTURE_INVALIDATED); \
    } while (0)

SPEC(illegal_calls_spoil_a_capture)
{
    int *number = new_number();
    CUstream stream = new_stream(CU_STREAM_DEFAULT), forked = new_stream(CU_STREAM_DEFAULT);
    CUevent outside = recorded_on(forked);
    FAILS(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS_CAPTURE(cuMemAlloc(&(CUdeviceptr){0}, 1), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS_CAPTURE(cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS_CAPTURE(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS_CAPTURE(append(number, 1, NULL), STREAM_CAPTURE_IMPLICIT);
    SPOILS_CAPTURE(cuStreamWaitEvent(stream, outside, 0), STREAM_CAPTURE_ISOLATION);
    SPOILS_CAPTURE(cuEventQuery(recorded_on(stream)), CAPTURED_EVENT);

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    allocate(1);
    OK(cuStreamWaitEvent(forked, recorded_on(stream), 0));
    OK(append(number, 1, forked));
    FAILS(cuStreamEndCapture(stream, &(CUgraph){0}), STREAM_CAPTURE_UNJOINED);
}

static CUresult await_nonzero(void *number)
{
    return **(int **)number ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

SPEC(a_stream_that_is_held_up_lets_the_others_run)
{
    int *number = new_number();
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING);
    OK(simulator_enqueue(held, await_nonzero, &number, sizeof number));
    OK(append(number, 2, held));
    OK(append(number, 1, NULL));
    OK(cuStreamSynchronize(held));
    assert_int_equal(*number, 12);
}

int main(void)
{
    compile(source);
    const struct CMUnitTest specs[] = {
        IN_CONTEXT(work_runs_only_as_far_as_something_waits),
        IN_CONTEXT(the_legacy_stream_takes_turns_with_blocking_streams),
        IN_CONTEXT(polling_gets_there_but_not_at_once),
        IN_CONTEXT(pageable_memory_is_read_at_once_and_pinned_memory_later),
        IN_CONTEXT(device_memory_is_bounded_and_out_of_the_hosts_reach),
        IN_CONTEXT(handles_belong_to_their_context),
        IN_CONTEXT(a_graph_replays_what_was_captured_until_it_is_updated),
        IN_CONTEXT(illegal_calls_spoil_a_capture),
        IN_CONTEXT(a_stream_that_is_held_up_lets_the_others_run),
    };
    return cmocka_run_group_tests(specs, NULL, NULL);
}
