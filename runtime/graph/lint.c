#include "core/tensor.h"
#include "graph/store.h"

/* Structure ------------------------------------------------------------------------------------ */

/* Each use must lead back to its own input. With as many uses as inputs, the two then mirror each other. */
static tide_status check_outputs(const tide_ir_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        const tide_ir_value *value = node->outputs.items[i];
        TIDE_REQUIRE(value->node == node && value->offset == i &&
                         node->graph->store->values.items[value->unique] == value,
                     "output %zu does not know its place", i + 1);
        for (size_t k = 0; k < value->uses.count; k++) {
            tide_ir_use use = value->uses.items[k];
            TIDE_REQUIRE(use.offset < use.user->inputs.count && use.user->inputs.items[use.offset] == value,
                         "output %zu lists a use that %s does not make", i + 1, use.user->kind);
        }
    }
    return TIDE_OK;
}

static tide_status check_inputs(const tide_ir_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const tide_ir_node *source = node->inputs.items[i]->node;
        if (tide_ir_is_visible(node->inputs.items[i], node))
            continue;
        return TIDE_FAIL(TIDE_INVALID, "input %zu, from %s, is %s", i + 1, source->kind,
                         tide_ir_is_before(source, node) ? "out of scope: its block has ended"
                                                         : "used before it is defined");
    }
    return TIDE_OK;
}

static tide_status check_cconv(const tide_ir_node *node)
{
    const tide_ir_host_op *host = node->host_op;
    const char *cconv = host ? host->cconv : "";
    size_t inputs = 0, scalar_count = host ? host->scalar_count : 0;
    for (const char *letter = cconv; *letter; letter++)
        inputs += *letter == 'd';
    TIDE_REQUIRE(inputs == node->inputs.count && strlen(cconv) - inputs == scalar_count,
                 "the cconv \"%.80s\" does not agree with %zu inputs and %zu scalar args", cconv,
                 node->inputs.count, scalar_count);
    return TIDE_OK;
}

static tide_status check_one_device(const tide_ir_values *values, const tide_ir_tensor_detail **first)
{
    for (size_t i = 0; i < values->count; i++) {
        const tide_ir_tensor_detail *tensor = values->items[i]->type->tensor;
        *first = *first ? *first : tensor;
        TIDE_REQUIRE(!tensor || tide_device_equal(tensor->device, (*first)->device),
                     "it must use one device, not %s and %s", tide_device_name((*first)->device).text,
                     tide_device_name(tensor->device).text);
    }
    return TIDE_OK;
}

static tide_status check_structure(const tide_ir_node *node)
{
    TIDE_REQUIRE(node->block, "it is detached: insert it or destroy it");
    bool is_param = tide_ir_is(node, "prim::Param"), is_return = tide_ir_is(node, "prim::Return");
    TIDE_REQUIRE(is_param == (node == node->block->param) && is_return == (node == node->block->ret),
                 "it belongs only at the end of a block");
    TIDE_REQUIRE(is_param || is_return || node->position < node->next->position, "it is out of order");
    TIDE_REQUIRE(!(is_param || tide_ir_is(node, "prim::Constant")) || node->inputs.count == 0,
                 "it cannot have inputs");
    TIDE_REQUIRE(!is_return || node->outputs.count == 0, "it cannot have outputs");
    TIDE_TRY(check_inputs(node));
    TIDE_TRY(check_outputs(node));
    if (tide_ir_is(node, "prim::LuaOp"))
        return check_cconv(node);
    if (!tide_ir_is(node, "prim::FusionGroup"))
        return TIDE_OK;
    const tide_ir_tensor_detail *first = NULL;
    TIDE_REQUIRE(tide_ir_subgraph(node), "it has no Subgraph");
    TIDE_TRY(check_one_device(&node->inputs, &first));
    return check_one_device(&node->outputs, &first);
}

/* Meaning -------------------------------------------------------------------------------------- */

static tide_status check_block(const tide_ir_block *block, size_t inputs, size_t outputs)
{
    TIDE_REQUIRE(block->param->outputs.count == inputs && block->ret->inputs.count == outputs,
                 "a block takes %zu values and gives %zu, but should take %zu and give %zu",
                 block->param->outputs.count, block->ret->inputs.count, inputs, outputs);
    return TIDE_OK;
}

static tide_status check_op(const tide_ir_node *node)
{
    tide_ir_overloads overloads = tide_ir_overloads_of(node);
    const tide_op *op = tide_ir_op(node, NULL);
    TIDE_REQUIRE(overloads.first < overloads.end, "there is no such op");
    TIDE_REQUIRE(op, "its inputs do not fit %s", tide_op_schema(tide_op_at(overloads.first))->signature);
    size_t count = tide_ir_output_count(tide_op_schema(op), overloads.in_place);
    TIDE_REQUIRE(node->outputs.count == count, "it has %zu outputs instead of %zu", node->outputs.count,
                 count);
    return TIDE_OK;
}

tide_status tide_ir_check_meaning(const tide_ir_node *node)
{
    size_t inputs = node->inputs.count, outputs = node->outputs.count;
    size_t blocks = tide_ir_is(node, "prim::If") ? 2 : tide_ir_is(node, "prim::Loop");
    TIDE_REQUIRE(node->blocks.count == blocks, "it has %zu blocks instead of %zu", node->blocks.count,
                 blocks);
    if (tide_ir_is_block_end(node) || tide_ir_has_side_effects(node))
        return TIDE_OK;
    if (tide_ir_is(node, "prim::Constant"))
        return tide_ir_constant(&(tide_value){0}, node);
    if (tide_ir_is(node, "prim::If")) {
        TIDE_REQUIRE(inputs == 1, "it takes one condition, not %zu inputs", inputs);
        TIDE_TRY(check_block(node->blocks.items[0], 0, outputs));
        return check_block(node->blocks.items[1], 0, outputs);
    }
    if (tide_ir_is(node, "prim::Loop")) {
        TIDE_REQUIRE(inputs == outputs + 2, "it has %zu outputs, so it takes %zu inputs, not %zu", outputs,
                     outputs + 2, inputs);
        return check_block(node->blocks.items[0], outputs + 1, outputs + 1);
    }
    if (tide_ir_is(node, "prim::FusionGroup") && tide_ir_subgraph(node))
        return check_block(tide_ir_subgraph(node)->block, inputs, outputs);
    if (tide_ir_is(node, "prim::ListConstruct"))
        return outputs == 1 ? TIDE_OK
                            : TIDE_FAIL(TIDE_INVALID, "it gives one list, not %zu outputs", outputs);
    if (tide_ir_is(node, "prim::ListUnpack"))
        return inputs == 1 ? TIDE_OK : TIDE_FAIL(TIDE_INVALID, "it takes one list, not %zu inputs", inputs);
    return check_op(node);
}

/* Graphs --------------------------------------------------------------------------------------- */

static tide_status lint_one(const tide_graph *graph, bool strict)
{
    size_t inputs = 0, uses = 0;
    for (size_t i = 0; i < graph->store->nodes.count; i++) {
        const tide_ir_node *node = graph->store->nodes.items[i];
        if (node->is_destroyed)
            continue;
        tide_status status = check_structure(node);
        if (status == TIDE_OK && strict)
            status = tide_ir_check_meaning(node);
        if (status != TIDE_OK)
            return TIDE_FAIL(status, "the %s node%s%s: %s", node->kind, *node->location ? " from " : "",
                             node->location, tide_error_message());
        inputs += node->inputs.count;
        for (size_t k = 0; k < node->outputs.count; k++)
            uses += node->outputs.items[k]->uses.count;
    }
    TIDE_REQUIRE(inputs == uses, "the nodes have %zu inputs, but the values list %zu uses", inputs, uses);
    return TIDE_OK;
}

tide_status tide_graph_lint(const tide_graph *graph, bool strict)
{
    tide_ir_index family = {0};
    tide_status status = tide_graph_family(&family, graph);
    for (size_t i = 0; i < family.keys.count && status == TIDE_OK; i++)
        status = lint_one(family.keys.items[i], strict);
    tide_ir_index_release(&family);
    return status;
}
