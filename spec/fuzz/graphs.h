/* What the targets for a graph's text and file do with each graph that they manage to read. */
#pragma once

#include <math.h>
#include <string.h>

#include "fuzz.h"
#include "tide/graph_run.h"

/* A sound graph may ask for any amount of work, so only those with small numbers are evaluated. */
static inline bool is_modest_number(double number)
{
    return number == 0 || (fabs(number) >= 0.125 && fabs(number) <= 8);
}

static inline bool is_modest_attribute(const tide_ir_attribute *attribute)
{
    bool is_modest = attribute->count <= 4;
    for (size_t i = 0; is_modest && i < attribute->count; i++) {
        if (attribute->kind == TIDE_IR_ATTRIBUTE_INT)
            is_modest = is_modest_number((double)attribute->ints[i]);
        else if (attribute->kind == TIDE_IR_ATTRIBUTE_FLOAT)
            is_modest = is_modest_number(attribute->floats[i]);
    }
    return is_modest;
}

/* `*budget` is of nodes, each of which counts eightfold in a loop. */
static inline bool is_modest(const tide_ir_block *block, int weight, int *budget)
{
    TIDE_IR_EACH_NODE (node, block) {
        bool fits = (*budget -= weight) > 0;
        for (size_t i = 0; fits && i < node->attributes.count; i++)
            fits = is_modest_attribute(&node->attributes.items[i]);
        for (size_t i = 0; fits && i < node->blocks.count; i++)
            fits = is_modest(node->blocks.items[i], tide_ir_is(node, "prim::Loop") ? 8 * weight : weight,
                             budget);
        if (!fits || (tide_ir_subgraph(node) && !is_modest(tide_ir_subgraph(node)->block, weight, budget)))
            return false;
    }
    return true;
}

static inline tide_value sample_input(const tide_ir_type *type)
{
    if (type->kind == TIDE_IR_INT || type->kind == TIDE_IR_BOOL)
        return (tide_value){type->kind == TIDE_IR_INT ? TIDE_VALUE_INT : TIDE_VALUE_BOOL, .integer = 1};
    static const char zeros[4096];
    tide_shape shape = type->tensor ? type->tensor->shape : (tide_shape){2, {2, 3}};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < 3 ? shape.dims[i] % 8 : 1;
    tide_value input = {TIDE_VALUE_TENSOR, .tensor = NULL};
    tide_dtype dtype = type->tensor ? type->tensor->dtype : TIDE_FLOAT32;
    require(tide_tensor_from_host(&input.tensor, zeros, &shape, dtype, TIDE_CPU) == TIDE_OK);
    return input;
}

static inline void run(tide_graph *graph)
{
    const tide_ir_values *params = &graph->block->param->outputs;
    tide_values inputs, outputs;
    require(tide_values_new(&inputs, params->count) == TIDE_OK);
    for (size_t i = 0; i < inputs.count; i++)
        inputs.items[i] = sample_input(params->items[i]->type);
    if (tide_graph_run(&outputs, graph, inputs.items, inputs.count, &(tide_generator){0}) == TIDE_OK)
        tide_values_release(&outputs);
    tide_values_release(&inputs);
}

static inline void check_text_parses_back(const tide_graph *graph)
{
    const tide_ir_text_options options = {.locations = true};
    char *text, *again;
    tide_graph *parsed;
    require(tide_graph_text(&text, graph, options) == TIDE_OK);
    require(tide_graph_parse(&parsed, text, strlen(text)) == TIDE_OK);
    require(tide_graph_text(&again, parsed, options) == TIDE_OK);
    require(strcmp(text, again) == 0);
    tide_graph_release(parsed);
    free(text);
    free(again);
}

/* Releases the graph. */
static inline void exercise(tide_graph *graph)
{
    check_text_parses_back(graph);
    bool may_evaluate = is_modest(graph->block, 1, &(int){200});
    if (may_evaluate)
        run(graph);
    size_t removed;
    if (tide_graph_eliminate_common_subexpressions(&removed, graph) == TIDE_OK) {
        require(!may_evaluate || tide_graph_fold_constants(&removed, graph) == TIDE_OK);
        require(tide_graph_eliminate_dead_code(&removed, graph) == TIDE_OK);
        require(tide_graph_lint(graph, false) == TIDE_OK);
    }
    tide_graph_release(graph);
}
