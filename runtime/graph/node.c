/* The inputs and outputs of nodes, and the values that join them. */
#include <stdio.h>

#include "graph/store.h"

bool tide_ir_is(const tide_ir_node *node, const char *kind)
{
    return strcmp(node->kind, kind) == 0;
}

static tide_status check_value(const tide_ir_value *value, const tide_graph *graph)
{
    TIDE_REQUIRE(!value->is_destroyed, "the value has been destroyed");
    TIDE_REQUIRE(value->node->graph == graph, "the value belongs to another graph");
    return TIDE_OK;
}

/* `room` is 1 if the item is yet to be inserted. */
static tide_status check_index(const tide_ir_node *node, const char *what, size_t index, size_t count,
                               size_t room)
{
    TIDE_REQUIRE(index < count + room, "%s %zu is out of range: the %s node has %zu", what, index + 1,
                 node->kind, count);
    TIDE_REQUIRE(count + room <= TIDE_IR_MAX_ARITY, "a node has at most %d %ss", TIDE_IR_MAX_ARITY, what);
    return TIDE_OK;
}

/* Inputs --------------------------------------------------------------------------------------- */

/* Searches from both ends, because passes walk one way or the other. */
static size_t find_use(const tide_ir_node *node, size_t index)
{
    const tide_ir_value *value = node->inputs.items[index];
    for (size_t step = 0;; step++) {
        size_t i = step % 2 ? step / 2 : value->uses.count - 1 - step / 2;
        if (value->uses.items[i].user == node && value->uses.items[i].offset == index)
            return i;
    }
}

static void drop_use(const tide_ir_node *node, size_t index)
{
    size_t use = find_use(node, index);
    TIDE_IR_REMOVE(node->inputs.items[index]->uses, use);
}

static void renumber_use(const tide_ir_node *node, size_t index, size_t offset)
{
    node->inputs.items[index]->uses.items[find_use(node, index)].offset = offset;
}

tide_status tide_ir_insert_input(tide_ir_node *node, size_t index, tide_ir_value *value)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_value(value, node->graph));
    TIDE_TRY(check_index(node, "input", index, node->inputs.count, 1));
    TIDE_TRY(TIDE_IR_RESERVE(node->inputs, 1));
    TIDE_TRY(TIDE_IR_RESERVE(value->uses, 1));
    for (size_t i = node->inputs.count; i > index; i--)
        renumber_use(node, i - 1, i);
    TIDE_IR_INSERT(node->inputs, index, value);
    value->uses.items[value->uses.count++] = (tide_ir_use){node, index};
    return TIDE_OK;
}

tide_status tide_ir_replace_input(tide_ir_node *node, size_t index, tide_ir_value *value)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_value(value, node->graph));
    TIDE_TRY(check_index(node, "input", index, node->inputs.count, 0));
    TIDE_TRY(TIDE_IR_RESERVE(value->uses, 1));
    drop_use(node, index);
    node->inputs.items[index] = value;
    value->uses.items[value->uses.count++] = (tide_ir_use){node, index};
    return TIDE_OK;
}

tide_status tide_ir_remove_input(tide_ir_node *node, size_t index)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_index(node, "input", index, node->inputs.count, 0));
    drop_use(node, index);
    for (size_t i = index + 1; i < node->inputs.count; i++)
        renumber_use(node, i, i - 1);
    TIDE_IR_REMOVE(node->inputs, index);
    return TIDE_OK;
}

/* Outputs -------------------------------------------------------------------------------------- */

static void renumber_outputs(const tide_ir_node *node, size_t first)
{
    for (size_t i = first; i < node->outputs.count; i++)
        node->outputs.items[i]->offset = i;
}

tide_status tide_ir_insert_output(tide_ir_value **out, tide_ir_node *node, size_t index)
{
    tide_ir_value *value;
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_index(node, "output", index, node->outputs.count, 1));
    TIDE_TRY(TIDE_IR_RESERVE(node->outputs, 1));
    TIDE_TRY(tide_ir_new_value(&value, node));
    TIDE_IR_INSERT(node->outputs, index, value);
    renumber_outputs(node, index);
    if (out)
        *out = value;
    return TIDE_OK;
}

tide_status tide_ir_erase_output(tide_ir_node *node, size_t index)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_index(node, "output", index, node->outputs.count, 0));
    tide_ir_value *value = node->outputs.items[index];
    TIDE_REQUIRE(value->uses.count == 0, "output %zu of the %s node is still used by %s", index + 1,
                 node->kind, value->uses.items[0].user->kind);
    tide_ir_bury_value(value);
    TIDE_IR_REMOVE(node->outputs, index);
    renumber_outputs(node, index);
    return TIDE_OK;
}

tide_status tide_ir_block_add_input(tide_ir_value **out, tide_ir_block *block)
{
    return tide_ir_insert_output(out, block->param, block->param->outputs.count);
}

tide_status tide_ir_block_add_output(tide_ir_block *block, tide_ir_value *value)
{
    return tide_ir_insert_input(block->ret, block->ret->inputs.count, value);
}

/* Making nodes --------------------------------------------------------------------------------- */

tide_status tide_ir_check_kind(const char *kind)
{
    size_t length = tide_ir_identifier_length(kind, false);
    TIDE_REQUIRE(length > 0 && strncmp(kind + length, "::", 2) == 0 &&
                     tide_ir_is_identifier(kind + length + 2, true),
                 "a node's kind is a namespace and a name, as in \"tide::add\", not \"%.80s\"", kind);
    return TIDE_OK;
}

tide_status tide_graph_create(tide_ir_node **out, tide_graph *graph, const char *kind,
                              tide_ir_value *const *inputs, size_t input_count, size_t output_count)
{
    tide_ir_node *node;
    TIDE_TRY(tide_ir_check_kind(kind));
    TIDE_REQUIRE(output_count <= TIDE_IR_MAX_ARITY, "a node has at most %d outputs, not %zu",
                 TIDE_IR_MAX_ARITY, output_count);
    TIDE_TRY(tide_ir_new_node(&node, graph, kind));
    tide_status status = tide_ir_begin_edit(node);
    for (size_t i = 0; i < input_count && status == TIDE_OK; i++)
        status = tide_ir_insert_input(node, i, inputs[i]);
    for (size_t i = 0; i < output_count && status == TIDE_OK; i++)
        status = tide_ir_insert_output(NULL, node, i);
    if (status != TIDE_OK) {
        tide_ir_destroy(node);
        return status;
    }
    *out = node;
    return TIDE_OK;
}

tide_status tide_graph_insert(tide_ir_node **out, tide_graph *graph, const char *kind,
                              tide_ir_value *const *inputs, size_t input_count, size_t output_count)
{
    TIDE_TRY(tide_graph_create(out, graph, kind, inputs, input_count, output_count));
    return tide_ir_place_before(*out, graph->insert_point);
}

tide_status tide_ir_set_scope(tide_ir_node *node, const char *scope)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    return tide_ir_intern_text(&node->scope, node->graph, scope);
}

tide_status tide_ir_set_location(tide_ir_node *node, const char *location)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    return tide_ir_intern_text(&node->location, node->graph, location);
}

/* Values --------------------------------------------------------------------------------------- */

static tide_status begin_value_edit(tide_ir_value *value)
{
    TIDE_TRY(check_value(value, value->node->graph));
    return tide_ir_begin_edit(value->node);
}

tide_status tide_ir_set_type(tide_ir_value *value, const tide_ir_type *type)
{
    TIDE_TRY(begin_value_edit(value));
    const tide_ir_type *previous = value->type;
    value->type = tide_ir_type_retain(type);
    tide_ir_type_release(previous);
    return TIDE_OK;
}

tide_status tide_ir_set_type_of(tide_ir_value *value, const tide_tensor *tensor)
{
    const tide_ir_type *type = tide_ir_type_leaf(TIDE_IR_NONE);
    if (tensor)
        TIDE_TRY(tide_ir_type_of(&type, tensor));
    tide_status status = tide_ir_set_type(value, type);
    tide_ir_type_release(type);
    return status;
}

enum { LONGEST_NAME = 255 };

static bool is_number(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0';
}

/* Gives the value that holds the name `taken` the first free one with another suffix. */
static tide_status evict(tide_graph *graph, tide_ir_symbol *taken)
{
    const char *dot = strrchr(taken->text, '.');
    int stem = (int)(dot && is_number(dot + 1) ? (size_t)(dot - taken->text) : strlen(taken->text));
    tide_ir_symbol *spare;
    do {
        char name[LONGEST_NAME + 1];
        snprintf(name, sizeof name, "%.*s.%zu", (int)tide_min(stem, LONGEST_NAME - 21), taken->text,
                 ++taken->suffix);
        TIDE_TRY(tide_ir_intern(&spare, graph, name));
    } while (spare->value);
    spare->value = taken->value;
    spare->value->name = spare->text;
    taken->value = NULL;
    return TIDE_OK;
}

tide_status tide_ir_set_name(tide_ir_value *value, const char *name)
{
    TIDE_TRY(begin_value_edit(value));
    tide_graph *graph = value->node->graph;
    tide_ir_symbol *previous = NULL, *symbol = NULL;
    if (value->name)
        TIDE_TRY(tide_ir_intern(&previous, graph, value->name));
    if (name) {
        TIDE_REQUIRE(tide_ir_is_identifier(name, true) && !is_number(name) && strlen(name) <= LONGEST_NAME,
                     "\"%.80s\" cannot name a value\n"
                     "  a name has up to %d letters, digits, underscores and dots, and is not all digits",
                     name, LONGEST_NAME);
        TIDE_TRY(tide_ir_intern(&symbol, graph, name));
        if (symbol->value && symbol->value != value)
            TIDE_TRY(evict(graph, symbol));
    }
    if (previous)
        previous->value = NULL;
    if (symbol)
        symbol->value = value;
    value->name = symbol ? symbol->text : NULL;
    return TIDE_OK;
}

tide_status tide_ir_replace_uses(tide_ir_value *value, tide_ir_value *replacement)
{
    TIDE_TRY(begin_value_edit(value));
    TIDE_TRY(check_value(replacement, value->node->graph));
    if (replacement == value)
        return TIDE_OK;
    TIDE_TRY(TIDE_IR_RESERVE(replacement->uses, value->uses.count));
    for (size_t i = 0; i < value->uses.count; i++) {
        tide_ir_use use = value->uses.items[i];
        use.user->inputs.items[use.offset] = replacement;
        replacement->uses.items[replacement->uses.count++] = use;
    }
    value->uses.count = 0;
    return TIDE_OK;
}
