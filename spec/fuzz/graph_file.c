/* tide_graph_load, and what can be done with its result. */
#include "graphs.h"

static void load_graph(const char *path)
{
    tide_graph *graph;
    if (tide_graph_load(&graph, path, TIDE_CPU) == TIDE_OK)
        exercise(graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_file(load_graph, data, size);
    return 0;
}
