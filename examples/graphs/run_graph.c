/* Runs a saved graph on a saved tensor with libtide alone, and prints the elements of its results.
 *     cc run_graph.c -ltide -o run_graph && ./run_graph GRAPH INPUT */
#include <stdio.h>
#include <stdlib.h>

#include <tide/files.h>
#include <tide/graph_run.h>

static void check(tide_status status)
{
    if (status != TIDE_OK) {
        fprintf(stderr, "%s\n", tide_error_message());
        exit(EXIT_FAILURE);
    }
}

static tide_status print_elements(tide_value result)
{
    TIDE_REQUIRE(result.kind == TIDE_VALUE_TENSOR, "a result is not a tensor");
    size_t count = (size_t)tide_tensor_numel(result.tensor);
    double *elements = calloc(count + 1, sizeof *elements);
    TIDE_REQUIRE(elements, "no memory for %zu elements", count);
    tide_status status = tide_tensor_to_host(elements, result.tensor, TIDE_FLOAT64);
    for (size_t i = 0; status == TIDE_OK && i < count; i++)
        printf("%.4f\n", elements[i]);
    free(elements);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        check(TIDE_FAIL(TIDE_INVALID, "usage: %s GRAPH INPUT", argv[0]));

    tide_graph *graph;
    tide_datum saved;
    check(tide_graph_load(&graph, argv[1], TIDE_CPU));
    check(tide_load(&saved, argv[2], TIDE_CPU));
    if (saved.kind != TIDE_DATUM_TENSOR)
        check(TIDE_FAIL(TIDE_INVALID, "%s must hold one tensor", argv[2]));

    tide_value input = {TIDE_VALUE_TENSOR, .tensor = saved.tensor};
    tide_generator generator = tide_generator_from_entropy();
    tide_values results;
    check(tide_graph_run(&results, graph, &input, 1, &generator));
    for (size_t i = 0; i < results.count; i++)
        check(print_elements(results.items[i]));

    tide_values_release(&results);
    tide_datum_release(&saved);
    tide_graph_release(graph);
    return EXIT_SUCCESS;
}
