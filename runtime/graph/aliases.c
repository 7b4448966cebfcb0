#include "graph/aliases.h"

#include "dispatch/op.h"

/* Purity --------------------------------------------------------------------------------------- */

static bool is_known(const tide_ir_node *node)
{
    return !tide_ir_has_side_effects(node) && !tide_ir_is(node, "prim::FusionGroup") &&
           tide_ir_check_meaning(node) == TIDE_OK;
}

/* These have to stay, but they neither write to a tensor nor keep one. */
static bool only_looks(const tide_ir_node *node)
{
    return tide_ir_is(node, "prim::Guard") || tide_ir_is(node, "prim::Signature");
}

static bool may_be_on(const tide_ir_node *node, const tide_op *op, const char *name)
{
    return tide_ir_switch_named(node, &op->schema, name) == TIDE_IR_MAY_BE_ON;
}

static bool writes_first_input(const tide_ir_node *node, const tide_op *op, bool in_place)
{
    return in_place || may_be_on(node, op, "inplace");
}

/* Running statistics change only in training, and an embedding's `max_norm` rescales its table. */
static bool writes_input(const tide_ir_node *node, const tide_op *op, bool in_place, size_t i)
{
    const tide_param *param = &op->schema.params[i];
    if (param->written)
        return may_be_on(node, op, param->name) &&
               tide_ir_switch_named(node, &op->schema, "training") != TIDE_IR_OFF;
    if (strcmp(param->name, "weight") == 0 && may_be_on(node, op, "max_norm"))
        return true;
    return i == 0 && writes_first_input(node, op, in_place);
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
    return !op || (node->outputs.count > 0 && !may_be_on(node, op, "requires_grad"));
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

static tide_ir_alias_set *set_of(tide_ir_aliases *aliases, const tide_ir_value *value)
{
    tide_ir_alias_set *sets = aliases->sets.items;
    size_t index = value->unique;
    while (sets[index].parent != index)
        index = sets[index].parent = sets[sets[index].parent].parent;
    return &sets[index];
}

/* Puts `value` in the set of `*member`, or makes it the member if there is none yet. */
static void join(tide_ir_aliases *aliases, const tide_ir_value **member, const tide_ir_value *value)
{
    if (!may_hold_tensors(value->type))
        return;
    *member = *member ? *member : value;
    tide_ir_alias_set *kept = set_of(aliases, *member), *merged = set_of(aliases, value);
    kept->is_written |= merged->is_written;
    kept->is_returned |= merged->is_returned;
    kept->is_outside |= merged->is_outside;
    merged->parent = kept->parent;
}

static void join_all(tide_ir_aliases *aliases, const tide_ir_value **member, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        join(aliases, member, values->items[i]);
}

static void expose(tide_ir_aliases *aliases, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        set_of(aliases, values->items[i])->is_outside |= may_hold_tensors(values->items[i]->type);
}

static tide_status cover(tide_ir_aliases *aliases, const tide_graph *graph)
{
    TIDE_TRY(TIDE_IR_RESERVE(aliases->sets, graph->value_count - aliases->sets.count));
    for (size_t i = aliases->sets.count; i < graph->value_count; i++)
        aliases->sets.items[aliases->sets.count++] = (tide_ir_alias_set){.parent = i};
    return TIDE_OK;
}

/* A composite may hand back its first tensor or a view of it, as `contiguous` and `reshape` do. */
static void visit_op(tide_ir_aliases *aliases, const tide_ir_node *node, const tide_op *op, bool in_place)
{
    const tide_ir_value *first = NULL;
    for (size_t i = 0; i < node->inputs.count; i++) {
        set_of(aliases, node->inputs.items[i])->is_written |= writes_input(node, op, in_place, i);
        if (!first || op->traits & TIDE_SPARSE)
            join(aliases, &first, node->inputs.items[i]);
    }
    if (!op->infer || op->traits & (TIDE_VIEW | TIDE_SPARSE) || writes_first_input(node, op, in_place))
        join_all(aliases, &first, &node->outputs);
}

static void visit_node(tide_ir_aliases *aliases, const tide_ir_node *node)
{
    bool in_place, is_opaque = !is_known(node) && !only_looks(node);
    const tide_op *op = is_opaque ? NULL : tide_ir_op(node, &in_place);
    if (op) {
        visit_op(aliases, node, op, in_place);
        return;
    }
    const tide_ir_value *member = NULL;
    join_all(aliases, &member, &node->inputs);
    join_all(aliases, &member, &node->outputs);
    for (size_t i = 0; i < node->blocks.count; i++) {
        join_all(aliases, &member, &node->blocks.items[i]->param->outputs);
        join_all(aliases, &member, &node->blocks.items[i]->ret->inputs);
        TIDE_IR_EACH_NODE (inner, node->blocks.items[i])
            visit_node(aliases, inner);
    }
    if (member && (is_opaque || tide_ir_is(node, "prim::Constant")))
        set_of(aliases, member)->is_outside = true;
    aliases->writes_outside |= is_opaque;
}

tide_status tide_ir_find_aliases(tide_ir_aliases *aliases, const tide_graph *graph)
{
    TIDE_TRY(tide_graph_lint(graph, false));
    TIDE_TRY(cover(aliases, graph));
    expose(aliases, &graph->block->param->outputs);
    TIDE_IR_EACH_NODE (node, graph->block)
        visit_node(aliases, node);
    const tide_ir_values *results = &graph->block->ret->inputs;
    for (size_t i = 0; i < results->count; i++)
        set_of(aliases, results->items[i])->is_returned |= may_hold_tensors(results->items[i]->type);
    for (size_t i = 0; i < aliases->sets.count; i++)
        aliases->writes_outside |= aliases->sets.items[i].is_outside && aliases->sets.items[i].is_written;
    return TIDE_OK;
}

bool tide_ir_any_written(tide_ir_aliases *aliases, const tide_ir_values *values)
{
    for (size_t i = 0; i < values->count; i++) {
        const tide_ir_alias_set *set = set_of(aliases, values->items[i]);
        if (set->is_written || (set->is_outside && aliases->writes_outside))
            return true;
    }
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
    join(aliases, &(const tide_ir_value *){replacement}, value);
    return tide_ir_replace_uses(value, replacement);
}
