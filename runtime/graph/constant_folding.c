#include <stdlib.h>

#include "dispatch/op.h"
#include "graph/aliases.h"

/* A result with more elements than this, and than its inputs have, is cheaper to make than to keep. */
enum { SMALL_RESULT = 65536 };

typedef struct folder {
    tide_ir_aliases aliases;
    size_t removed;
} folder;

/* Adds the number of its elements to `elements`. */
static bool read_frozen(tide_value *out, int64_t *elements, const tide_ir_value *value)
{
    if (tide_ir_constant(out, value->node) != TIDE_OK)
        return false;
    tide_tensors tensors = tide_value_tensors(out);
    for (size_t i = 0; i < tensors.count; i++) {
        if (tensors.items[i]->is_parameter || tensors.items[i]->history.node)
            return false;
        *elements += tensors.items[i]->numel;
    }
    return true;
}

static tide_status replace_with_constant(folder *f, tide_ir_value *value, tide_value constant)
{
    tide_ir_value *replacement;
    tide_ir_node *node = value->node;
    TIDE_TRY(tide_graph_set_insert_point(node->graph, node));
    TIDE_TRY(tide_graph_insert_constant(&replacement, node->graph, constant));
    TIDE_TRY(tide_ir_set_scope(replacement->node, node->scope));
    TIDE_TRY(tide_ir_set_location(replacement->node, node->location));
    return tide_ir_substitute(&f->aliases, value, replacement);
}

static tide_status remove_node(folder *f, tide_ir_node *node)
{
    f->removed++;
    return tide_ir_destroy(node);
}

/* `results` are the node's outputs: one list, or a tensor each. */
static tide_status replace_node(folder *f, tide_ir_node *node, tide_tensors results, bool is_list)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        tide_value constant = {TIDE_VALUE_TENSORS, .tensors = results};
        if (!is_list)
            constant = (tide_value){results.items[i] ? TIDE_VALUE_TENSOR : TIDE_VALUE_NONE,
                                    .tensor = results.items[i]};
        TIDE_TRY(replace_with_constant(f, node->outputs.items[i], constant));
    }
    return remove_node(f, node);
}

/* An op that fails stays, to fail when the graph runs. */
static tide_status fold_op(folder *f, tide_ir_node *node, const tide_op *op)
{
    tide_value args[TIDE_MAX_ARGS];
    int64_t dims[TIDE_MAX_ARGS][TIDE_MAX_DIMS], budget = SMALL_RESULT;
    for (size_t i = 0; i < node->inputs.count; i++)
        if (!read_frozen(&args[i], &budget, node->inputs.items[i]) ||
            tide_ir_to_argument(&args[i], &op->schema.params[i], dims[i]) != TIDE_OK)
            return TIDE_OK;
    tide_results results;
    if (op->traits & TIDE_UNSPECIFIED || tide_apply(&results, op, args, (int)node->inputs.count) != TIDE_OK)
        return TIDE_OK;
    tide_tensors made =
        op->schema.returns_list ? results.list : (tide_tensors){results.tensors, TIDE_MAX_RESULTS};
    for (size_t i = 0; i < made.count && budget >= 0; i++)
        budget -= made.items[i] ? made.items[i]->numel : 0;
    tide_status status = budget >= 0 ? replace_node(f, node, made, op->schema.returns_list) : TIDE_OK;
    tide_results_release(&results);
    return status;
}

static tide_status fold_list_construct(folder *f, tide_ir_node *node)
{
    tide_tensors list = {tide_malloc(node->inputs.count, sizeof *list.items), 0};
    if (!list.items)
        return TIDE_OUT_OF_MEMORY;
    tide_value item;
    while (list.count < node->inputs.count &&
           read_frozen(&item, &(int64_t){0}, node->inputs.items[list.count]) &&
           item.kind == TIDE_VALUE_TENSOR)
        list.items[list.count++] = item.tensor;
    tide_status status =
        list.count > 0 && list.count == node->inputs.count ? replace_node(f, node, list, true) : TIDE_OK;
    free(list.items);
    return status;
}

static tide_status fold_list_unpack(folder *f, tide_ir_node *node)
{
    tide_value list;
    bool is_known = read_frozen(&list, &(int64_t){0}, node->inputs.items[0]) &&
                    list.kind == TIDE_VALUE_TENSORS && list.tensors.count == node->outputs.count;
    return is_known ? replace_node(f, node, list.tensors, false) : TIDE_OK;
}

/* The block that a prim::If is sure to take, or NULL. */
static tide_ir_block *certain_branch(folder *f, const tide_ir_node *node)
{
    tide_value condition;
    if (!tide_ir_is(node, "prim::If") || tide_ir_check_meaning(node) != TIDE_OK ||
        !read_frozen(&condition, &(int64_t){0}, node->inputs.items[0]))
        return NULL;
    bool holds = condition.integer;
    bool is_known = condition.kind == TIDE_VALUE_BOOL ||
                    (condition.kind == TIDE_VALUE_TENSOR && condition.tensor->numel == 1 &&
                     !tide_ir_any_written(&f->aliases, &node->inputs) &&
                     tide_tensor_to_host(&holds, condition.tensor, TIDE_BOOL) == TIDE_OK);
    return is_known ? node->blocks.items[!holds] : NULL;
}

static tide_status inline_branch(folder *f, tide_ir_node *node, const tide_ir_block *branch)
{
    const tide_ir_attribute *mode = tide_ir_find_attribute(node, "no_grad");
    TIDE_IR_EACH_NODE (inner, branch)
        if (mode && !tide_ir_find_attribute(inner, "no_grad"))
            TIDE_TRY(tide_ir_set_attribute(inner, mode));
    while (branch->ret->next != branch->ret)
        TIDE_TRY(tide_ir_place_before(branch->ret->next, node));
    for (size_t i = 0; i < node->outputs.count; i++)
        TIDE_TRY(tide_ir_substitute(&f->aliases, node->outputs.items[i], branch->ret->inputs.items[i]));
    return remove_node(f, node);
}

static tide_status fold_node(folder *f, tide_ir_node *node)
{
    /* A constant is one tensor for every run, so neither the graph nor its caller may get to write to it. */
    if (node->blocks.count > 0 || !tide_ir_is_pure(node) || tide_ir_any_written(&f->aliases, &node->inputs) ||
        tide_ir_any_written(&f->aliases, &node->outputs) || tide_ir_any_returned(&f->aliases, &node->outputs))
        return TIDE_OK;
    if (tide_ir_is(node, "prim::ListConstruct"))
        return fold_list_construct(f, node);
    if (tide_ir_is(node, "prim::ListUnpack"))
        return fold_list_unpack(f, node);
    const tide_op *op = tide_ir_op(node, NULL);
    return op ? fold_op(f, node, op) : TIDE_OK;
}

static tide_status fold_block(folder *f, const tide_ir_block *block)
{
    for (tide_ir_node *node = block->ret->next, *next; node != block->ret; node = next) {
        next = node->next;
        for (size_t i = 0; i < node->blocks.count; i++)
            TIDE_TRY(fold_block(f, node->blocks.items[i]));
        const tide_ir_block *branch = certain_branch(f, node);
        TIDE_TRY(branch ? inline_branch(f, node, branch) : fold_node(f, node));
    }
    return TIDE_OK;
}

tide_status tide_graph_fold_constants(size_t *removed, tide_graph *graph)
{
    folder f = {0};
    tide_ir_node *insert_point = graph->insert_point;
    tide_status status = tide_ir_find_aliases(&f.aliases, graph);
    if (status == TIDE_OK)
        status = fold_block(&f, graph->block);
    graph->insert_point = insert_point->is_destroyed ? graph->block->ret : insert_point;
    free(f.aliases.sets.items);
    if (status == TIDE_OK)
        *removed = f.removed;
    return status;
}
