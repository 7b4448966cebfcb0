#include "graph/aliases.h"

static bool is_used(const tide_ir_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i]->uses.count > 0)
            return true;
    return false;
}

static tide_status trim_branch_results(tide_ir_node *node)
{
    for (size_t i = node->outputs.count; i-- > 0;) {
        if (node->outputs.items[i]->uses.count > 0)
            continue;
        TIDE_TRY(tide_ir_erase_output(node, i));
        for (size_t k = 0; k < node->blocks.count; k++)
            TIDE_TRY(tide_ir_remove_input(node->blocks.items[k]->ret, i));
    }
    return TIDE_OK;
}

/* Backwards, so that a node's users have gone before it is judged. */
static tide_status sweep(size_t *removed, tide_ir_block *block)
{
    for (tide_ir_node *node = block->ret->prev, *prev; node != block->ret; node = prev) {
        prev = node->prev;
        if (!is_used(node) && tide_ir_is_pure(node)) {
            TIDE_TRY(tide_ir_destroy(node));
            ++*removed;
        } else if (tide_ir_is(node, "prim::If") && tide_ir_check_meaning(node) == TIDE_OK) {
            TIDE_TRY(trim_branch_results(node));
        }
        for (size_t i = 0; i < node->blocks.count; i++)
            TIDE_TRY(sweep(removed, node->blocks.items[i]));
    }
    return TIDE_OK;
}

tide_status tide_graph_eliminate_dead_code(size_t *removed, tide_graph *graph)
{
    size_t count = 0;
    TIDE_TRY(tide_graph_lint(graph, false));
    TIDE_TRY(sweep(&count, graph->block));
    *removed = count;
    return TIDE_OK;
}
