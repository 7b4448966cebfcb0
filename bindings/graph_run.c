/* Calling a Graph. */
#include "tide/graph_run.h"

#include "arguments.h"
#include "callbacks.h"
#include "graph.h"

enum { GRAPH = 1, FIRST_INPUT };

static const char values_class[] = "tide.jit.values";

static int collect_values(lua_State *L)
{
    tide_values_release(luaL_checkudata(L, 1, values_class));
    return 0;
}

/* Inputs --------------------------------------------------------------------------------------- */

/* The declared type, without its Optional. */
static const tide_ir_type *wanted_type(const tide_graph *graph, size_t input)
{
    tide_ir_values inputs = graph->block->param->outputs;
    const tide_ir_type *type =
        input < inputs.count ? inputs.items[input]->type : tide_ir_type_leaf(TIDE_IR_NONE);
    return type->kind == TIDE_IR_OPTIONAL ? type->contained[0] : type;
}

static tide_status read_item(tide_value *out, lua_State *L, int index, tide_ir_type_kind wanted)
{
    *out = (tide_value){TIDE_VALUE_TENSOR, .tensor = tide_lua_to_tensor(L, index)};
    if (out->tensor)
        return TIDE_OK;
    if (lua_isnil(L, index))
        *out = (tide_value){0};
    else if (tide_lua_to_text(L, index))
        *out = (tide_value){TIDE_VALUE_STRING, .string = lua_tostring(L, index)};
    else if (wanted == TIDE_IR_FLOAT && lua_type(L, index) == LUA_TNUMBER)
        *out = (tide_value){TIDE_VALUE_FLOAT, .real = lua_tonumber(L, index)};
    else if (wanted == TIDE_IR_INT && tide_lua_to_integer(&out->integer, L, index))
        out->kind = TIDE_VALUE_INT;
    else
        TIDE_REQUIRE(tide_lua_to_scalar(out, L, index), "%s cannot pass into a graph",
                     tide_lua_describe(L, index).text);
    if (wanted != TIDE_IR_DEVICE || out->kind != TIDE_VALUE_STRING)
        return TIDE_OK;
    out->kind = TIDE_VALUE_DEVICE;
    return tide_device_parse(&out->device, lua_tostring(L, index));
}

/* `items` has room for the list. */
static tide_status read_list(tide_value *out, lua_State *L, int index, const tide_ir_type *type,
                             tide_value *items, size_t room)
{
    size_t length;
    TIDE_REQUIRE(type->kind == TIDE_IR_LIST, "a table does not fit its declared type");
    TIDE_TRY(tide_lua_list_length(&length, L, index, "the list"));
    TIDE_REQUIRE(length <= room, "the list has changed during the call");
    for (size_t i = 0; i < length; i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        TIDE_TRY(read_item(&items[i], L, -1, type->contained[0]->kind));
        lua_pop(L, 1);
    }
    return tide_value_pack(out, type->contained[0], items, length);
}

static tide_values *new_values(lua_State *L)
{
    tide_values *values = lua_newuserdatauv(L, sizeof *values, 0);
    *values = (tide_values){0};
    luaL_setmetatable(L, values_class);
    return values;
}

static tide_values *read_inputs(lua_State *L, size_t count)
{
    size_t room = 0;
    for (int index = FIRST_INPUT; index < FIRST_INPUT + (int)count; index++)
        room = lua_istable(L, index) && lua_rawlen(L, index) > room ? lua_rawlen(L, index) : room;
    if (room > TIDE_IR_MAX_ARITY)
        tide_lua_raise(L, "a list of %zu items is too long for a graph", room);
    tide_value *items = room ? lua_newuserdatauv(L, room * sizeof *items, 0) : NULL, item = {0};
    tide_values *inputs = new_values(L);
    tide_lua_check(L, tide_values_new(inputs, count));
    for (size_t i = 0; i < count; i++) {
        int index = FIRST_INPUT + (int)i;
        tide_lua_check_lua_op_may_use(L, index);
        const tide_ir_type *type = wanted_type(tide_lua_check_graph(L, GRAPH), i);
        tide_status status = lua_istable(L, index) ? read_list(&inputs->items[i], L, index, type, items, room)
                                                   : read_item(&item, L, index, type->kind);
        if (status == TIDE_OK && !lua_istable(L, index))
            status = tide_value_copy(&inputs->items[i], item);
        if (status != TIDE_OK)
            tide_lua_raise(L, "input %zu: %s", i + 1, tide_error_message());
    }
    return inputs;
}

/* Results -------------------------------------------------------------------------------------- */

static void push_result(lua_State *L, tide_value value)
{
    if (value.kind == TIDE_VALUE_TENSOR) {
        tide_tensor **slot = tide_lua_new_tensor(L);
        *slot = tide_tensor_retain(value.tensor);
    } else if (value.kind == TIDE_VALUE_BOOL) {
        lua_pushboolean(L, value.integer != 0);
    } else if (value.kind == TIDE_VALUE_INT) {
        lua_pushinteger(L, value.integer);
    } else if (value.kind == TIDE_VALUE_FLOAT) {
        lua_pushnumber(L, value.real);
    } else if (value.kind == TIDE_VALUE_STRING || value.kind == TIDE_VALUE_DEVICE) {
        lua_pushstring(L,
                       value.kind == TIDE_VALUE_STRING ? value.string : tide_device_name(value.device).text);
    } else if (value.kind == TIDE_VALUE_NONE || value.kind == TIDE_VALUE_GENERATOR) {
        lua_pushnil(L);
    } else {
        lua_newtable(L);
        for (size_t i = 0; i < tide_value_length(value); i++) {
            push_result(L, tide_value_item(value, i));
            lua_rawseti(L, -2, (lua_Integer)i + 1);
        }
    }
}

/* Calls ---------------------------------------------------------------------------------------- */

/* run_graph(graph, ...): with one argument for each input, and one result for each output. */
static int run_graph(lua_State *L)
{
    tide_lua_check_graph(L, GRAPH);
    size_t count = (size_t)lua_gettop(L) - 1;
    tide_values *results = new_values(L);
    tide_lua_pass pass = tide_lua_prepare_pass(L);
    tide_values *inputs = read_inputs(L, count);
    tide_graph *graph = tide_lua_check_graph(L, GRAPH);

    tide_modes host_modes = tide_set_modes(tide_lua_modes(L));
    tide_lua_enter_pass(&pass);
    tide_status status =
        tide_graph_run(results, graph, inputs->items, count, &tide_lua_context(L)->generator);
    tide_set_modes(host_modes);
    tide_values_release(inputs);
    tide_lua_leave_pass(&pass, status);

    int result_count = (int)results->count;
    luaL_checkstack(L, result_count + LUA_MINSTACK, "a graph's results");
    for (int i = 0; i < result_count; i++)
        push_result(L, results->items[i]);
    tide_values_release(results);
    return result_count;
}

/* graph_signature(graph): its prim::Signature, to be read only, or nil. */
static int graph_signature(lua_State *L)
{
    const tide_ir_node *node;
    tide_lua_check(L, tide_graph_signature(&node, tide_lua_check_graph(L, GRAPH)));
    if (!node)
        return 0;
    tide_graph **owner = tide_lua_new_graph_owner(L);
    tide_lua_check(L, tide_graph_signature(&node, tide_lua_check_graph(L, GRAPH)));
    *owner = node ? tide_graph_retain(node->graph) : NULL;
    tide_lua_push_node(L, (tide_ir_node *)node);
    return 1;
}

int tide_lua_open_graph_run(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L,
                           (luaL_Reg[]){{"run_graph", run_graph}, {"graph_signature", graph_signature}, {0}});
    tide_lua_new_class(L, values_class, (luaL_Reg[]){{"__gc", collect_values}, {0}});
    return 0;
}
