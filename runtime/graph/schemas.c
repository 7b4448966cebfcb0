/* Which registry op a node means, and what follows from that. */
#include <stdio.h>

#include "graph/store.h"

static const char op_namespace[] = "tide::";

static bool is_a(const tide_ir_type *type, tide_ir_type_kind leaf)
{
    return tide_ir_type_is_subtype(type, tide_ir_type_leaf(leaf));
}

static bool is_list_of(const tide_ir_type *type, tide_ir_type_kind leaf)
{
    return type->kind == TIDE_IR_LIST && is_a(type->contained[0], leaf);
}

static bool accepts(const tide_param *param, const tide_ir_type *type)
{
    if (type->kind == TIDE_IR_NONE)
        return param->optional || param->type == TIDE_PARAM_GENERATOR;
    if (type->kind == TIDE_IR_OPTIONAL)
        return param->optional && accepts(param, type->contained[0]);
    bool is_scalar = is_a(type, TIDE_IR_NUMBER) || is_a(type, TIDE_IR_BOOL);
    switch (param->type) {
    case TIDE_PARAM_TENSOR:
    case TIDE_PARAM_MASK:
        return is_a(type, TIDE_IR_TENSOR);
    case TIDE_PARAM_TENSORS:
        return is_list_of(type, TIDE_IR_TENSOR);
    case TIDE_PARAM_OPERAND:
        return is_scalar || is_a(type, TIDE_IR_TENSOR);
    case TIDE_PARAM_SCALAR:
        return is_scalar;
    case TIDE_PARAM_BOOL:
        return is_a(type, TIDE_IR_BOOL);
    case TIDE_PARAM_FLOAT:
        return is_a(type, TIDE_IR_NUMBER);
    case TIDE_PARAM_INT:
    case TIDE_PARAM_DIM:
    case TIDE_PARAM_NEW_DIM:
    case TIDE_PARAM_POSITION:
        return is_a(type, TIDE_IR_INT);
    case TIDE_PARAM_INTS:
    case TIDE_PARAM_SIZE:
    case TIDE_PARAM_DIMS:
        return is_list_of(type, TIDE_IR_INT) || (tide_ir_takes_lone_int(param) && is_a(type, TIDE_IR_INT));
    case TIDE_PARAM_FLOATS:
        return is_list_of(type, TIDE_IR_FLOAT);
    case TIDE_PARAM_DEVICE:
        return is_a(type, TIDE_IR_DEVICE) || is_a(type, TIDE_IR_STRING);
    case TIDE_PARAM_CHOICE:
    case TIDE_PARAM_DTYPE:
    case TIDE_PARAM_STRING:
        return is_a(type, TIDE_IR_STRING);
    case TIDE_PARAM_GENERATOR:
        return is_a(type, TIDE_IR_GENERATOR);
    }
    return false;
}

bool tide_ir_fits(const tide_ir_node *node, const tide_op *op)
{
    const tide_schema *schema = tide_op_schema(op);
    bool fits = node->inputs.count <= (size_t)schema->param_count;
    for (int i = 0; fits && i < schema->param_count; i++) {
        const tide_param *param = &schema->params[i];
        fits = (size_t)i < node->inputs.count ? accepts(param, node->inputs.items[i]->type)
                                              : param->has_default || param->optional;
    }
    return fits;
}

static const tide_schema *schema_at(size_t index)
{
    return tide_op_schema(tide_op_at(index));
}

tide_ir_overloads tide_ir_overloads_of(const tide_ir_node *node)
{
    tide_ir_overloads found = {0};
    char name[sizeof((tide_schema *)NULL)->name + 1];
    if (strncmp(node->kind, op_namespace, strlen(op_namespace)) != 0)
        return found;
    size_t length = (size_t)snprintf(name, sizeof name, "%s", node->kind + strlen(op_namespace));
    if (length >= sizeof name)
        return found;
    found.in_place = name[length - 1] == '_';
    name[length - found.in_place] = '\0';

    for (size_t end = tide_op_count(); found.first < end;) {
        size_t middle = (found.first + end) / 2;
        if (strcmp(schema_at(middle)->name, name) < 0)
            found.first = middle + 1;
        else
            end = middle;
    }
    found.end = found.first;
    while (found.end < tide_op_count() && strcmp(schema_at(found.end)->name, name) == 0)
        found.end++;
    return found;
}

/* An overload that the inputs fill comes before one that needs defaults. */
const tide_op *tide_ir_op(const tide_ir_node *node, bool *in_place)
{
    tide_ir_overloads overloads = tide_ir_overloads_of(node);
    const tide_ir_attribute *id = tide_ir_find_attribute(node, "overload");
    if (in_place)
        *in_place = overloads.in_place;
    if (id && (id->kind != TIDE_IR_ATTRIBUTE_STRING || id->is_list))
        return NULL;
    const tide_op *found = NULL;
    for (size_t i = overloads.first; i < overloads.end; i++) {
        const tide_schema *schema = schema_at(i);
        bool is_offered = overloads.in_place ? schema->has_in_place : !schema->only_in_place || id;
        if (!is_offered || (id && strcmp(id->strings[0].bytes, schema->id) != 0) ||
            !tide_ir_fits(node, tide_op_at(i)))
            continue;
        if (node->inputs.count == (size_t)schema->param_count)
            return tide_op_at(i);
        found = found ? found : tide_op_at(i);
    }
    return found;
}

static tide_status pin_overload(tide_ir_node *node, const tide_op *op, bool in_place)
{
    const tide_schema *schema = tide_op_schema(op);
    if (schema->returns_list && !in_place)
        TIDE_TRY(tide_ir_set_list_type(node->outputs.items[0], TIDE_IR_TENSOR));
    if (tide_ir_op(node, NULL) == op)
        return TIDE_OK;
    tide_ir_string id = {schema->id, strlen(schema->id)};
    TIDE_TRY(tide_ir_set_attribute(
        node, &(tide_ir_attribute){"overload", TIDE_IR_ATTRIBUTE_STRING, .count = 1, .strings = &id}));
    TIDE_REQUIRE(tide_ir_op(node, NULL) == op, "the types of the inputs do not fit %s", schema->signature);
    return TIDE_OK;
}

tide_status tide_graph_insert_op(tide_ir_node **out, tide_graph *graph, const tide_op *op, bool in_place,
                                 tide_ir_value *const *inputs, size_t count)
{
    const tide_schema *schema = tide_op_schema(op);
    char kind[sizeof op_namespace + sizeof schema->name];
    snprintf(kind, sizeof kind, "%s%s%s", op_namespace, schema->name, in_place ? "_" : "");
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert(&node, graph, kind, inputs, count, tide_ir_output_count(schema, in_place)));
    tide_status status = pin_overload(node, op, in_place);
    if (status != TIDE_OK) {
        tide_ir_destroy(node);
        return status;
    }
    *out = node;
    return TIDE_OK;
}

bool tide_ir_has_side_effects(const tide_ir_node *node)
{
    static const char *const kinds[] = {
        "prim::LuaOp",        "prim::IgnoredLuaOp", "prim::Print", "prim::RaiseException", "prim::SetAttr",
        "prim::AddStatValue", "prim::TimePoint",    "tide::warn",  "prim::Guard",          "prim::Signature",
    };
    for (size_t i = 0; i < TIDE_COUNT_OF(kinds); i++)
        if (tide_ir_is(node, kinds[i]))
            return true;
    return false;
}

static bool takes_generator(const tide_schema *schema)
{
    for (int i = 0; i < schema->param_count; i++)
        if (schema->params[i].type == TIDE_PARAM_GENERATOR)
            return true;
    return false;
}

tide_ir_switch tide_ir_switch_named(const tide_ir_node *node, const tide_schema *schema, const char *name)
{
    for (int i = 0; i < schema->param_count; i++) {
        if (strcmp(schema->params[i].name, name) != 0)
            continue;
        tide_value value = schema->params[i].default_value;
        if ((size_t)i < node->inputs.count &&
            tide_ir_constant(&value, node->inputs.items[i]->node) != TIDE_OK)
            return TIDE_IR_MAY_BE_ON;
        bool is_off = value.kind == TIDE_VALUE_NONE || (value.kind == TIDE_VALUE_BOOL && !value.integer);
        return is_off ? TIDE_IR_OFF : TIDE_IR_MAY_BE_ON;
    }
    return TIDE_IR_ABSENT;
}

bool tide_ir_is_nondeterministic(const tide_ir_node *node)
{
    const tide_op *op = tide_ir_op(node, NULL);
    if (op) {
        const tide_schema *schema = tide_op_schema(op);
        return takes_generator(schema) && tide_ir_switch_named(node, schema, "training") != TIDE_IR_OFF;
    }
    tide_ir_overloads overloads = tide_ir_overloads_of(node);
    for (size_t i = overloads.first; i < overloads.end; i++)
        if (takes_generator(schema_at(i)))
            return true;
    return false;
}
