/* The groups first run as usual, which compiles and tunes what they need and shows how much scratch memory
 * they take. Then they go to a capturing stream, with scratch memory that the graph keeps for itself. */
#include "backends/cuda/graphs.h"

#include <stdlib.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/fused.h"

struct tide_cuda_graph {
    int index;
    CUgraphExec executable;
    tide_storage *scratch;
};

/* The default stream cannot capture. */
static CUstream capturers[TIDE_CUDA_MAX_DEVICES];

static int index_of(const tide_fusion *group)
{
    return (group->head ? group->head : group->chain[0])->device.index;
}

static tide_status run_and_measure(size_t *scratch_bytes, const tide_fusion *groups, int count)
{
    for (int i = 0; i < count; i++) {
        size_t before = tide_cuda_bytes_handed_out();
        TIDE_TRY(tide_cuda_use_group(&groups[i]));
        TIDE_TRY(tide_cuda_run_group(&groups[i]));
        size_t bytes = tide_cuda_bytes_handed_out() - before;
        *scratch_bytes = bytes > *scratch_bytes ? bytes : *scratch_bytes;
    }
    return TIDE_OK;
}

static tide_status capture(tide_cuda_graph *graph, const tide_fusion *groups, int count)
{
    CUstream *stream = &capturers[graph->index];
    if (!*stream)
        TIDE_TRY(TIDE_DRIVER(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING));
    TIDE_TRY(TIDE_DRIVER(cuStreamBeginCapture, *stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    tide_cuda_here->capturer = *stream;
    tide_status status = TIDE_OK;
    for (int i = 0; i < count && status == TIDE_OK; i++) {
        tide_cuda_allocate_from(graph->scratch);
        status = tide_cuda_run_group(&groups[i]);
    }
    tide_cuda_allocate_from(NULL);
    tide_cuda_here->capturer = NULL;

    CUgraph nodes;
    TIDE_TRY(TIDE_DRIVER(cuStreamEndCapture, *stream, &nodes));
    if (status == TIDE_OK)
        status = TIDE_DRIVER(cuGraphInstantiate, &graph->executable, nodes, 0);
    cuGraphDestroy(nodes);
    return status;
}

tide_status tide_cuda_record_graph(tide_cuda_graph **out, const tide_fusion *groups, int count)
{
    int index = index_of(groups);
    size_t scratch_bytes = 0;
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(run_and_measure(&scratch_bytes, groups, count));

    tide_cuda_graph *graph = *out = calloc(1, sizeof *graph);
    if (!graph)
        return TIDE_OK;
    graph->index = index;
    if (tide_storage_new(&graph->scratch, scratch_bytes, (tide_device){TIDE_DEVICE_CUDA, index}) != TIDE_OK ||
        capture(graph, groups, count) != TIDE_OK) {
        tide_cuda_release_graph(graph);
        *out = NULL;
    }
    return TIDE_OK;
}

tide_status tide_cuda_launch_graph(const tide_cuda_graph *graph, const tide_fusion *groups, int count)
{
    TIDE_CUDA_VISIT(graph->index);
    for (int i = 0; i < count; i++)
        TIDE_TRY(tide_cuda_use_group(&groups[i]));
    return TIDE_DRIVER(cuGraphLaunch, graph->executable, tide_cuda_stream());
}

/* The driver lets a launch that is under way finish. */
static tide_status destroy(const tide_cuda_graph *graph)
{
    TIDE_CUDA_VISIT(graph->index);
    return TIDE_DRIVER(cuGraphExecDestroy, graph->executable);
}

void tide_cuda_release_graph(tide_cuda_graph *graph)
{
    if (!graph)
        return;
    if (graph->executable)
        destroy(graph);
    tide_storage_release(graph->scratch);
    free(graph);
}
