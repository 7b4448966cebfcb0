#include "graph/aliases.h"

#include "dispatch/op.h"

enum { OUTSIDE = 0 };

/* Purity --------------------------------------------------------------------------------------- */

static bool is_known(const tide_ir_node *node)
{
    return !tide_ir_has_side_effects(node) && !tide_ir_is(node, "prim::FusionGroup") &&
           tide_ir_check_meaning(node) == TIDE_OK;
}

/* Whether a bool parameter, given by its place or -1, may be true. */
static bool may_be_set(const tide_ir_node *node, int param)
{
    tide_value value;
    if (param < 0 || (size_t)param >= node->inputs.count)
        return false;
    return tide_ir_constant(&value, node->inputs.items[param]->node) != TIDE_OK || value.integer;
}

static bool writes_first_input(const tide_ir_node *node, const tide_op *op, bool in_place)
{
    return in_place || may_be_set(node, op->schema.in_place_param);
}

static bool writes_input(const tide_ir_node *node, const tide_op *op, bool in_place, size_t i)
{
    return (i == 0 && writes_first_input(node, op, in_place)) ||
           (op->schema.params[i].written && node->inputs.items[i]->type->kind != TIDE_IR_NONE);
}

bool tide_ir_is_pure(const tide_ir_node *node)
{
    if (!is_known(node) || tide_ir_is_nondeterministic(node))
        return false;
    for (size_t i = 0; i < node->blocks.count; i++)
        TIDE_IR_EACH_NODE (inner, node->blocks.items[i])
            if (!tide_ir_is_pure(inner))
                return false;
    bool in_place;
    const tide_op *op = tide_ir_op(node, &in_place);
    for (size_t i = 0; op && i < node->inputs.count; i++)
        if (writes_input(node, op, in_place, i))
            return false;
    /* An op without results is a check, and each new leaf gathers a gradient of its own. */
    return !op || (node->outputs.count > 0 && !may_be_set(node, op->requires_grad_param));
}

/* Sets ----------------------------------------------------------------------------------------- */

static bool may_hold_tensors(const tide_ir_type *type)
{
    bool may =
        type->kind == TIDE_IR_VARIABLE || tide_ir_type_is_subtype(type, tide_ir_type_leaf(TIDE_IR_TENSOR));
    for (size_t i = 0; !may && i < type->count; i++)
        may = may_hold_tensors(type->contained[i]);
    return may;
}

static tide_ir_alias_set *root_of(tide_ir_aliases *aliases, size_t index)
{
    tide_ir_alias_set *sets = aliases->items;
    while (sets[index].parent != index)
        index = sets[index].parent = sets[sets[index].parent].parent;
    return &sets[index];
}

static tide_ir_alias_set *set_of(tide_ir_aliases *aliases, const tide_ir_value *value)
{
    return root_of(aliases, 1 + value->unique);
}

static void join(tide_ir_aliases *aliases, size_t index, const tide_ir_value *value)
{
    if (!may_hold_tensors(value->type))
        return;
    tide_ir_alias_set *kept = root_of(aliases, index), *merged = set_of(aliases, value);
    kept->is_written |= merged->is_written;
    kept->is_returned |= merged->is_returned;
    merged->parent = kept->parent;
}

static void join_all(tide_ir_aliases *aliases, size_t index, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        join(aliases, index, values->items[i]);
}

static tide_status cover(tide_ir_aliases *aliases, const tide_graph *graph)
{
    TIDE_TRY(TIDE_IR_RESERVE(*aliases, 1 + graph->value_count - aliases->count));
    for (; aliases->count <= graph->value_count; aliases->count++)
        aliases->items[aliases->count] = (tide_ir_alias_set){.parent = aliases->count};
    return TIDE_OK;
}

/* A composite may hand back an argument or a view of one, as `contiguous` and `reshape` do. */
static bool gives_new_memory(const tide_op *op)
{
    return op->infer && !(op->traits & (TIDE_VIEW | TIDE_SPARSE));
}

static void visit_block(tide_ir_aliases *aliases, const tide_ir_block *block);

static void visit_node(tide_ir_aliases *aliases, const tide_ir_node *node)
{
    bool in_place, is_opaque = !is_known(node);
    const tide_op *op = is_opaque ? NULL : tide_ir_op(node, &in_place);
    for (size_t i = 0; op && i < node->inputs.count; i++)
        set_of(aliases, node->inputs.items[i])->is_written |= writes_input(node, op, in_place, i);
    if (op && gives_new_memory(op) && !writes_first_input(node, op, in_place))
        return;

    size_t shared = OUTSIDE;
    for (size_t i = 0; i < node->outputs.count && !is_opaque && !tide_ir_is(node, "prim::Constant"); i++)
        shared = may_hold_tensors(node->outputs.items[i]->type) ? 1 + node->outputs.items[i]->unique : shared;
    root_of(aliases, OUTSIDE)->is_written |= is_opaque;
    join_all(aliases, shared, &node->inputs);
    join_all(aliases, shared, &node->outputs);
    for (size_t i = 0; i < node->blocks.count; i++) {
        join_all(aliases, shared, &node->blocks.items[i]->param->outputs);
        join_all(aliases, shared, &node->blocks.items[i]->ret->inputs);
        visit_block(aliases, node->blocks.items[i]);
    }
}

static void visit_block(tide_ir_aliases *aliases, const tide_ir_block *block)
{
    TIDE_IR_EACH_NODE (node, block)
        visit_node(aliases, node);
}

tide_status tide_ir_find_aliases(tide_ir_aliases *aliases, const tide_graph *graph)
{
    TIDE_TRY(tide_graph_lint(graph, false));
    TIDE_TRY(cover(aliases, graph));
    join_all(aliases, OUTSIDE, &graph->block->param->outputs);
    visit_block(aliases, graph->block);
    const tide_ir_values *results = &graph->block->ret->inputs;
    for (size_t i = 0; i < results->count; i++)
        set_of(aliases, results->items[i])->is_returned |= may_hold_tensors(results->items[i]->type);
    return TIDE_OK;
}

bool tide_ir_any_written(tide_ir_aliases *aliases, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (set_of(aliases, values->items[i])->is_written)
            return true;
    return false;
}

bool tide_ir_any_returned(tide_ir_aliases *aliases, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (set_of(aliases, values->items[i])->is_returned)
            return true;
    return false;
}

tide_status tide_ir_substitute(tide_ir_aliases *aliases, tide_ir_value *value, tide_ir_value *replacement)
{
    TIDE_TRY(cover(aliases, value->node->graph));
    join(aliases, 1 + replacement->unique, value);
    return tide_ir_replace_uses(value, replacement);
}
