/* Which value of the graph each handle stands for, and what Lua may learn about it. */
#include <string.h>

#include "trace.h"

/* Handles -------------------------------------------------------------------------------------- */

static tide_ir_value *look_up(lua_State *L, int tracer, int index)
{
    lua_getiuservalue(L, tracer, TIDE_TRACER_VALUES);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    tide_ir_value *value = lua_touserdata(L, -1);
    lua_pop(L, 2);
    return value;
}

void tide_lua_bind_handle(lua_State *L, int tracer, int index, tide_ir_value *value)
{
    index = lua_absindex(L, index);
    lua_getiuservalue(L, tracer, TIDE_TRACER_VALUES);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, value);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

static bool is_younger(lua_State *L, int tracer, int index)
{
    return tide_lua_handle_birth(L, index) >= ((const tide_lua_tracer *)lua_touserdata(L, tracer))->serial;
}

/* It goes in the graph's own block, where any later node can use it. */
static tide_ir_value *capture(lua_State *L, tide_graph *graph, tide_tensor *tensor)
{
    tide_ir_value *value;
    tide_lua_check(
        L, tide_graph_insert_constant(&value, graph, (tide_value){TIDE_VALUE_TENSOR, .tensor = tensor}));
    while (value->node->block->owner)
        tide_lua_check(L, tide_ir_place_before(value->node, value->node->block->owner));
    return value;
}

tide_ir_value *tide_lua_traced_value(lua_State *L, int tracer, int index)
{
    index = lua_absindex(L, index);
    tide_graph *graph = ((tide_lua_tracer *)lua_touserdata(L, tracer))->graph;
    tide_ir_value *value = look_up(L, tracer, index);
    if (value && !tide_ir_is_visible(value, graph->insert_point))
        tide_lua_raise(L,
                       "%s was made in a branch or a loop's body that has ended\n"
                       "  hint: return it from there",
                       tide_lua_describe(L, index).text);
    if (value)
        return value;
    if (!tide_lua_to_tensor(L, index))
        tide_lua_raise(L, "a trace cannot record %s", tide_lua_describe(L, index).text);
    if (is_younger(L, tracer, index))
        tide_lua_raise(
            L,
            "%s was made during the trace, but out of its sight, so the graph could not make it again\n"
            "  hint: a Lua op or a loop's body must return such a tensor",
            tide_lua_describe(L, index).text);
    value = capture(L, graph, tide_lua_to_tensor(L, index));
    tide_lua_bind_handle(L, tracer, index, value);
    return value;
}

bool tide_lua_is_traced(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    if (!tide_lua_push_tracer(L, TIDE_TRACE_RECORDING))
        return false;
    bool is_traced = look_up(L, lua_gettop(L), index) != NULL;
    lua_pop(L, 1);
    return is_traced;
}

void tide_lua_check_lua_op_may_use(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    if (!tide_lua_push_tracer(L, TIDE_TRACE_IN_LUA_OP))
        return;
    if (look_up(L, lua_gettop(L), index) && is_younger(L, lua_gettop(L), index))
        tide_lua_raise(
            L,
            "a Lua op uses the traced tensor %s without having been given it, so every run would see "
            "this one's values\n  hint: pass it as an argument",
            tide_lua_describe(L, index).text);
    lua_pop(L, 1);
}

/* Nodes ---------------------------------------------------------------------------------------- */

void tide_lua_locate_nodes(lua_State *L, const tide_lua_tracer *tracer)
{
    if (tracer->open_op.text[0])
        tide_lua_raise(L, "the traced code went on after an error at %s, which other inputs might not cause",
                       tracer->open_op.text);
    tide_lua_check(L, tide_graph_set_location(tracer->graph, tide_lua_caller(L).text));
    tide_lua_check(L, tide_graph_set_scope(tracer->graph, tide_lua_module_scope(L).text));
}

static void set_ints(lua_State *L, tide_ir_node *node, const char *name, const int64_t *ints, int count)
{
    tide_ir_attribute attribute = {name, TIDE_IR_ATTRIBUTE_INT, true, (size_t)count, .ints = ints};
    tide_lua_check(L, tide_ir_set_attribute(node, &attribute));
}

static void set_int(lua_State *L, tide_ir_node *node, const char *name, int64_t value)
{
    tide_ir_attribute attribute = {name, TIDE_IR_ATTRIBUTE_INT, .count = 1, .ints = &value};
    tide_lua_check(L, tide_ir_set_attribute(node, &attribute));
}

void tide_lua_fix_grad_mode(lua_State *L, const tide_lua_tracer *tracer, tide_ir_node *node)
{
    bool no_grad = false;
    if (tide_lua_grad_choice(L, &no_grad) != tracer->outer_grad_choice &&
        !tide_ir_find_attribute(node, "no_grad"))
        set_int(L, node, "no_grad", no_grad);
}

/* Guards --------------------------------------------------------------------------------------- */

static bool is_guarded(const tide_ir_value *value, const tide_ir_block *block, tide_lua_fact fact)
{
    static const char *const attributes[] = {
        [TIDE_FACT_KIND] = "dtype", [TIDE_FACT_SIZES] = "size", [TIDE_FACT_STRIDES] = "stride"};
    for (size_t i = 0; i < value->uses.count; i++) {
        const tide_ir_node *user = value->uses.items[i].user;
        if (user->block == block && tide_ir_is(user, "prim::Guard") &&
            tide_ir_find_attribute(user, attributes[fact]))
            return true;
    }
    return value->type->tensor && fact != TIDE_FACT_STRIDES;
}

static void insert_guard(lua_State *L, tide_graph *graph, tide_ir_value *value, tide_tensor *tensor,
                         tide_lua_fact fact)
{
    tide_layout layout = {0};
    if (fact == TIDE_FACT_STRIDES)
        tide_lua_check(L, tide_tensor_strides(&layout, tensor));
    tide_ir_node *guard;
    tide_lua_check(L, tide_graph_insert(&guard, graph, "prim::Guard", &value, 1, 0));
    const tide_shape *shape = tide_tensor_shape(tensor);
    const char *dtype = tide_dtype_name(tide_tensor_dtype(tensor));
    tide_ir_string name = {dtype, strlen(dtype)};
    tide_lua_check(L, tide_ir_set_attribute(guard, &(tide_ir_attribute){"dtype", TIDE_IR_ATTRIBUTE_STRING,
                                                                        .count = 1, .strings = &name}));
    if (tide_tensor_is_sparse(tensor))
        set_int(L, guard, "coalesced", tide_tensor_is_coalesced(tensor));
    if (fact == TIDE_FACT_KIND)
        set_int(L, guard, "rank", shape->rank);
    else
        set_ints(L, guard, "size", shape->dims, shape->rank);
    if (fact == TIDE_FACT_STRIDES)
        set_ints(L, guard, "stride", layout.strides, shape->rank);
}

void tide_lua_guard_fact(lua_State *L, int index, tide_lua_fact fact)
{
    tide_lua_check_lua_op_may_use(L, index);
    tide_lua_tracer *tracer =
        tide_lua_to_tensor(L, index) ? tide_lua_push_tracer(L, TIDE_TRACE_RECORDING) : NULL;
    if (!tracer)
        return;
    int place = lua_gettop(L);
    if (look_up(L, place, index) || is_younger(L, place, index)) {
        tide_ir_value *value = tide_lua_traced_value(L, place, index);
        if (!is_guarded(value, tracer->graph->insert_point->block, fact)) {
            tide_lua_locate_nodes(L, tracer);
            insert_guard(L, tracer->graph, value, tide_lua_to_tensor(L, index), fact);
        }
    }
    lua_pop(L, 1);
}

/* Literals ------------------------------------------------------------------------------------- */

void tide_lua_trace_literal(lua_State *L, int index)
{
    tide_lua_tracer *tracer = tide_lua_push_tracer(L, TIDE_TRACE_RECORDING);
    if (!tracer)
        return;
    int place = lua_gettop(L);
    tide_lua_locate_nodes(L, tracer);
    const tide_op *clone = tide_op_find("clone");
    tide_results *copy = tide_lua_new_results(L);
    tide_value literal = {TIDE_VALUE_TENSOR, .tensor = tide_lua_to_tensor(L, index)};
    tide_lua_check(L, tide_apply(copy, clone, &literal, 1));
    tide_ir_value *constant = capture(L, tracer->graph, copy->tensors[0]);
    tide_ir_node *node;
    tide_lua_check(L, tide_graph_insert_op(&node, tracer->graph, clone, false, &constant, 1));
    tide_lua_check(L, tide_ir_set_type(node->outputs.items[0], constant->type));
    tide_lua_bind_handle(L, place, index, node->outputs.items[0]);
    lua_settop(L, place - 1);
}

/* For Lua -------------------------------------------------------------------------------------- */

/* value_of(x) */
static int value_of(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_locate_nodes(L, tide_lua_push_recording_tracer(L));
    tide_lua_push_value(L, tide_lua_traced_value(L, 2, 1));
    return 1;
}

/* alias(x, value?): another handle of the same tensor, which stands for the value or for nothing. */
static int alias(lua_State *L)
{
    lua_settop(L, 2);
    const tide_lua_tracer *tracer = tide_lua_push_recording_tracer(L);
    tide_tensor **slot = tide_lua_new_handle(L, tide_lua_context(L));
    *slot = tide_tensor_retain(tide_lua_to_tensor(L, 1));
    if (!*slot)
        tide_lua_raise(L, "a trace cannot record %s", tide_lua_describe(L, 1).text);
    if (!lua_isnil(L, 2)) {
        luaL_argcheck(L, tide_lua_check_value(L, 2)->node->graph == tracer->graph, 2, "of another graph");
        tide_lua_bind_handle(L, 3, 4, tide_lua_check_value(L, 2));
    }
    return 1;
}

/* locate(): see tide_lua_locate_nodes. */
static int locate(lua_State *L)
{
    tide_lua_locate_nodes(L, tide_lua_push_recording_tracer(L));
    return 0;
}

/* fix_grad_mode(node) */
static int fix_grad_mode(lua_State *L)
{
    tide_lua_fix_grad_mode(L, tide_lua_push_recording_tracer(L), tide_lua_check_node(L, 1));
    return 0;
}

int tide_lua_open_trace_values(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"alias", alias}, {"fix_grad_mode", fix_grad_mode}, {"locate", locate}, {"value_of", value_of}, {0},
    };
    luaL_getsubtable(L, 1, "trace");
    tide_lua_set_functions(L, functions);
    return 0;
}
