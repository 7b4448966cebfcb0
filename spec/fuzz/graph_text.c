/* tide_graph_parse, and what can be done with its result. */
#include "graphs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    tide_graph *graph;
    require(text);
    if (tide_graph_parse(&graph, memcpy(text, data, size), size) == TIDE_OK)
        exercise(graph);
    free(text);
    require(tide_host_bytes_in_use() == 0);
    return 0;
}
