/* Constants, which are as users write them, to and from the arguments that tide_apply takes. */
#include <stdio.h>

#include "graph/store.h"

tide_status tide_ir_set_list_type(tide_ir_value *value, tide_ir_type_kind item_kind)
{
    const tide_ir_type *item = tide_ir_type_leaf(item_kind), *list;
    TIDE_TRY(tide_ir_type_container(&list, TIDE_IR_LIST, &item, NULL, 1));
    tide_status status = tide_ir_set_type(value, list);
    tide_ir_type_release(list);
    return status;
}

/* `type` is that of the output, or of its items if the attribute is a list. */
static tide_status fill(tide_ir_node *node, tide_ir_type_kind type, tide_ir_attribute attribute)
{
    attribute.name = "value";
    attribute.count += !attribute.is_list;
    TIDE_TRY(tide_ir_set_attribute(node, &attribute));
    tide_ir_value *output = node->outputs.items[0];
    return attribute.is_list ? tide_ir_set_list_type(output, type)
                             : tide_ir_set_type(output, tide_ir_type_leaf(type));
}

static tide_status fill_text(tide_ir_node *node, tide_ir_type_kind type, const char *text)
{
    tide_ir_string string = {text, strlen(text)};
    return fill(node, type, (tide_ir_attribute){.kind = TIDE_IR_ATTRIBUTE_STRING, .strings = &string});
}

static tide_status fill_list(tide_ir_node *node, tide_ir_type_kind type, tide_ir_attribute_kind kind,
                             const void *items, size_t count)
{
    return fill(node, type,
                (tide_ir_attribute){.kind = kind, .is_list = true, .count = count, .items = items});
}

static tide_status fill_constant(tide_ir_node *node, tide_value value)
{
    switch (value.kind) {
    case TIDE_VALUE_BOOL:
    case TIDE_VALUE_INT:
        return fill(node, value.kind == TIDE_VALUE_BOOL ? TIDE_IR_BOOL : TIDE_IR_INT,
                    (tide_ir_attribute){.kind = TIDE_IR_ATTRIBUTE_INT, .ints = &value.integer});
    case TIDE_VALUE_FLOAT:
        return fill(node, TIDE_IR_FLOAT,
                    (tide_ir_attribute){.kind = TIDE_IR_ATTRIBUTE_FLOAT, .floats = &value.real});
    case TIDE_VALUE_STRING:
        return fill_text(node, TIDE_IR_STRING, value.string);
    case TIDE_VALUE_DEVICE:
        return fill_text(node, TIDE_IR_DEVICE, tide_device_name(value.device).text);
    case TIDE_VALUE_TENSOR:
        TIDE_TRY(fill(node, TIDE_IR_TENSOR,
                      (tide_ir_attribute){.kind = TIDE_IR_ATTRIBUTE_TENSOR, .tensors = &value.tensor}));
        return tide_ir_set_type_of(node->outputs.items[0], value.tensor);
    case TIDE_VALUE_INTS:
        return fill_list(node, TIDE_IR_INT, TIDE_IR_ATTRIBUTE_INT, value.ints.items, value.ints.count);
    case TIDE_VALUE_FLOATS:
        return fill_list(node, TIDE_IR_FLOAT, TIDE_IR_ATTRIBUTE_FLOAT, value.floats.items,
                         value.floats.count);
    case TIDE_VALUE_TENSORS:
        return fill_list(node, TIDE_IR_TENSOR, TIDE_IR_ATTRIBUTE_TENSOR, value.tensors.items,
                         value.tensors.count);
    default:
        return tide_ir_set_type_of(node->outputs.items[0], NULL);
    }
}

/* Gives the output of a new node, or destroys the node if `status` says that filling it failed. */
static tide_status finish(tide_ir_value **out, tide_ir_node *node, tide_status status)
{
    if (status == TIDE_OK)
        *out = node->outputs.items[0];
    else
        tide_ir_destroy(node);
    return status;
}

tide_status tide_graph_insert_constant(tide_ir_value **out, tide_graph *graph, tide_value value)
{
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert(&node, graph, "prim::Constant", NULL, 0, 1));
    return finish(out, node, fill_constant(node, value));
}

tide_status tide_graph_insert_list(tide_ir_value **out, tide_graph *graph, tide_ir_value *const *items,
                                   size_t count)
{
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert(&node, graph, "prim::ListConstruct", items, count, 1));
    return finish(out, node, tide_ir_set_list_type(node->outputs.items[0], TIDE_IR_TENSOR));
}

/* Reading -------------------------------------------------------------------------------------- */

static tide_status read_tensors(tide_value *out, const tide_ir_attribute *value)
{
    for (size_t i = 0; i < value->count; i++)
        TIDE_REQUIRE(value->tensors[i], "the elements of a tensor were left out of this graph's text\n"
                                        "  hint: use graph:text({ weights = true }) or tide.jit.save");
    *out = value->is_list
               ? (tide_value){TIDE_VALUE_TENSORS, .tensors = {(tide_tensor **)value->tensors, value->count}}
               : (tide_value){TIDE_VALUE_TENSOR, .tensor = value->tensors[0]};
    return TIDE_OK;
}

static tide_status read_string(tide_value *out, tide_ir_string string, tide_ir_type_kind type)
{
    TIDE_REQUIRE(strlen(string.bytes) == string.length, "a constant string cannot hold a zero byte");
    tide_value value = {TIDE_VALUE_STRING, .string = string.bytes};
    if (type == TIDE_IR_DEVICE) {
        value.kind = TIDE_VALUE_DEVICE;
        TIDE_TRY(tide_device_parse(&value.device, string.bytes));
    }
    *out = value;
    return TIDE_OK;
}

tide_status tide_ir_constant(tide_value *out, const tide_ir_node *node)
{
    TIDE_REQUIRE(tide_ir_is(node, "prim::Constant") && node->outputs.count == 1,
                 "expected a prim::Constant with one output, not %s with %zu", node->kind,
                 node->outputs.count);
    const tide_ir_type *type = node->outputs.items[0]->type;
    tide_ir_type_kind wanted = (type->kind == TIDE_IR_OPTIONAL ? type->contained[0] : type)->kind;
    const tide_ir_attribute *value = tide_ir_find_attribute(node, "value");
    if (!value)
        *out = (tide_value){0};
    else if (value->kind == TIDE_IR_ATTRIBUTE_TENSOR)
        return read_tensors(out, value);
    else if (value->kind == TIDE_IR_ATTRIBUTE_STRING && !value->is_list)
        return read_string(out, value->strings[0], wanted);
    else if (value->kind > TIDE_IR_ATTRIBUTE_INT)
        return TIDE_FAIL(TIDE_INVALID, "a constant cannot be a graph or a list of strings");
    else if (value->is_list && value->kind == TIDE_IR_ATTRIBUTE_INT)
        *out = (tide_value){TIDE_VALUE_INTS, .ints = {value->ints, value->count}};
    else if (value->is_list)
        *out = (tide_value){TIDE_VALUE_FLOATS, .floats = {value->floats, value->count}};
    else if (value->kind == TIDE_IR_ATTRIBUTE_FLOAT)
        *out = (tide_value){TIDE_VALUE_FLOAT, .real = value->floats[0]};
    else if (wanted == TIDE_IR_FLOAT)
        *out = (tide_value){TIDE_VALUE_FLOAT, .real = (double)value->ints[0]};
    else if (wanted == TIDE_IR_BOOL)
        *out = (tide_value){TIDE_VALUE_BOOL, .integer = value->ints[0] != 0};
    else
        *out = (tide_value){TIDE_VALUE_INT, .integer = value->ints[0]};
    return TIDE_OK;
}

/* Arguments ------------------------------------------------------------------------------------ */

static bool is_place(const tide_param *param)
{
    return param->type == TIDE_PARAM_DIM || param->type == TIDE_PARAM_NEW_DIM ||
           param->type == TIDE_PARAM_POSITION;
}

static tide_status copy_dims(int64_t *dims, tide_ints *list, const tide_param *param)
{
    TIDE_REQUIRE(list->count <= TIDE_MAX_DIMS, "%s lists %zu dims; a tensor has at most %d", param->name,
                 list->count, TIDE_MAX_DIMS);
    for (size_t i = 0; i < list->count; i++)
        dims[i] = list->items[i];
    list->items = dims;
    return TIDE_OK;
}

static tide_status name_choice(tide_text *out, const tide_param *param, int64_t number)
{
    const char *choice = param->choices;
    size_t length = strcspn(choice, "|}");
    for (; number != 0; number--, length = strcspn(choice, "|}")) {
        TIDE_REQUIRE(choice[length] == '|', "%s is none of its choices", param->name);
        choice += length + 1;
    }
    snprintf(out->text, sizeof out->text, "%.*s", (int)length, choice);
    return TIDE_OK;
}

tide_status tide_graph_insert_argument(tide_ir_value **out, tide_graph *graph, const tide_param *param,
                                       tide_value argument)
{
    int64_t dims[TIDE_MAX_DIMS];
    tide_text choice;
    if (argument.kind == TIDE_VALUE_INTS && param->type == TIDE_PARAM_DIMS) {
        TIDE_TRY(copy_dims(dims, &argument.ints, param));
        for (size_t i = 0; i < argument.ints.count; i++)
            dims[i] += dims[i] >= 0;
    } else if (argument.kind == TIDE_VALUE_INT) {
        argument.integer += is_place(param) && argument.integer >= 0;
        if (param->type == TIDE_PARAM_BOOL) {
            argument = (tide_value){TIDE_VALUE_BOOL, .integer = argument.integer != 0};
        } else if (param->type == TIDE_PARAM_CHOICE) {
            TIDE_TRY(name_choice(&choice, param, argument.integer));
            argument = (tide_value){TIDE_VALUE_STRING, .string = choice.text};
        } else if (param->type == TIDE_PARAM_DTYPE) {
            TIDE_REQUIRE((uint64_t)argument.integer < TIDE_DTYPE_COUNT, "%s is not a dtype", param->name);
            argument =
                (tide_value){TIDE_VALUE_STRING, .string = tide_dtype_name((tide_dtype)argument.integer)};
        }
    }
    return tide_graph_insert_constant(out, graph, argument);
}

static tide_status count_from_zero(int64_t *place, const tide_param *param)
{
    TIDE_REQUIRE(*place != 0, "%s is 0\n  dims and positions count from 1, and -1 is the last", param->name);
    *place -= *place > 0;
    return TIDE_OK;
}

static tide_status look_up_name(tide_value *value, const tide_param *param)
{
    const char *name = value->string;
    if (param->type == TIDE_PARAM_DEVICE) {
        value->kind = TIDE_VALUE_DEVICE;
        return tide_device_parse(&value->device, name);
    }
    if (param->type == TIDE_PARAM_DTYPE) {
        tide_dtype dtype;
        TIDE_TRY(tide_dtype_parse(&dtype, name));
        *value = (tide_value){TIDE_VALUE_INT, .integer = dtype};
    } else if (param->type == TIDE_PARAM_CHOICE) {
        *value = (tide_value){TIDE_VALUE_INT, .integer = tide_param_choice(param, name)};
        TIDE_REQUIRE(value->integer >= 0, "%s must be one of %.*s, not \"%.60s\"", param->name,
                     (int)strcspn(param->choices, "}"), param->choices, name);
    }
    return TIDE_OK;
}

tide_status tide_ir_to_argument(tide_value *value, const tide_param *param, int64_t dims[TIDE_MAX_DIMS])
{
    if (value->kind == TIDE_VALUE_STRING)
        return look_up_name(value, param);
    if (value->kind == TIDE_VALUE_INT && is_place(param))
        return count_from_zero(&value->integer, param);
    if (value->kind == TIDE_VALUE_INT && tide_ir_takes_lone_int(param)) {
        dims[0] = value->integer;
        *value = (tide_value){TIDE_VALUE_INTS, .ints = {dims, 1}};
    }
    if (value->kind != TIDE_VALUE_INTS || param->type != TIDE_PARAM_DIMS)
        return TIDE_OK;
    TIDE_TRY(copy_dims(dims, &value->ints, param));
    for (size_t i = 0; i < value->ints.count; i++)
        TIDE_TRY(count_from_zero(&dims[i], param));
    return TIDE_OK;
}
