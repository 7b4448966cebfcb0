#include <stdlib.h>

#include "graph/store.h"

/* `copies` holds the copy of each value, by its `unique`. */
static tide_status copy_block(tide_ir_block *block, const tide_ir_block *source, tide_ir_value **copies);

static tide_status copy_contents(tide_ir_node *node, const tide_ir_node *source, tide_ir_value **copies)
{
    TIDE_TRY(tide_ir_clone_from(node, source));
    for (size_t i = 0; i < source->inputs.count; i++) {
        tide_ir_value *input = copies[source->inputs.items[i]->unique];
        TIDE_REQUIRE(input, "input %zu of the %s node is used before it is defined", i + 1, source->kind);
        TIDE_TRY(tide_ir_insert_input(node, i, input));
    }
    for (size_t i = 0; i < source->blocks.count; i++) {
        tide_ir_block *block;
        TIDE_TRY(tide_ir_add_block(&block, node));
        TIDE_TRY(copy_block(block, source->blocks.items[i], copies));
    }
    for (size_t i = 0; i < source->outputs.count; i++) {
        const tide_ir_value *output = source->outputs.items[i];
        TIDE_TRY(tide_ir_insert_output(&copies[output->unique], node, i));
        TIDE_TRY(tide_ir_set_type(copies[output->unique], output->type));
        TIDE_TRY(tide_ir_set_name(copies[output->unique], output->name));
        copies[output->unique]->number = output->number;
    }
    return TIDE_OK;
}

static tide_status copy_block(tide_ir_block *block, const tide_ir_block *source, tide_ir_value **copies)
{
    TIDE_TRY(copy_contents(block->param, source->param, copies));
    TIDE_IR_EACH_NODE (original, source) {
        tide_ir_node *node;
        TIDE_TRY(tide_ir_new_node(&node, block->ret->graph, original->kind));
        TIDE_TRY(tide_ir_place_before(node, block->ret));
        TIDE_TRY(copy_contents(node, original, copies));
    }
    return copy_contents(block->ret, source->ret, copies);
}

tide_status tide_graph_copy(tide_graph **out, const tide_graph *graph)
{
    tide_graph *copy;
    TIDE_TRY(tide_graph_new(&copy));
    tide_ir_value **copies = tide_calloc(graph->value_count, sizeof *copies);
    tide_status status = copies ? copy_block(copy->block, graph->block, copies) : TIDE_OUT_OF_MEMORY;
    free(copies);
    if (status != TIDE_OK) {
        tide_graph_release(copy);
        return status;
    }
    copy->store->next_number = graph->store->next_number;
    *out = copy;
    return TIDE_OK;
}
