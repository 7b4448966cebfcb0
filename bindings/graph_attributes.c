/* What nodes hold besides values: attributes, constants and Lua functions. */
#include "arguments.h"
#include "callbacks.h"
#include "graph.h"

static const char *const kinds[] = {"f", "i", "s", "t", "g", NULL};

/* Reading -------------------------------------------------------------------------------------- */

/* A copy of a node's attributes, in a graph that this pushes. Only the caller can reach it, so no finaliser
 * can change it while its items are pushed. */
static const tide_ir_node *snapshot(lua_State *L, const tide_ir_node *node)
{
    tide_graph **graph = tide_lua_new_graph_owner(L);
    tide_ir_node *copy;
    lua_toclose(L, -1);
    tide_lua_check(L, tide_graph_new(graph));
    tide_lua_check(L, tide_graph_create(&copy, *graph, node->kind, NULL, 0, node->outputs.count == 1));
    tide_lua_check(L, tide_ir_clone_from(copy, node));
    if (copy->outputs.count)
        tide_lua_check(L, tide_ir_set_type(copy->outputs.items[0], node->outputs.items[0]->type));
    return copy;
}

static void push_item(lua_State *L, const tide_ir_attribute *attribute, size_t i)
{
    switch (attribute->kind) {
    case TIDE_IR_ATTRIBUTE_FLOAT:
        lua_pushnumber(L, attribute->floats[i]);
        break;
    case TIDE_IR_ATTRIBUTE_INT:
        lua_pushinteger(L, attribute->ints[i]);
        break;
    case TIDE_IR_ATTRIBUTE_STRING:
        lua_pushlstring(L, attribute->strings[i].bytes, attribute->strings[i].length);
        break;
    case TIDE_IR_ATTRIBUTE_TENSOR: {
        if (!attribute->tensors[i])
            tide_lua_raise(L, "the elements of \"%s\" were left out of this graph's text", attribute->name);
        tide_tensor **slot = tide_lua_new_tensor(L);
        *slot = tide_tensor_retain(attribute->tensors[i]);
        break;
    }
    case TIDE_IR_ATTRIBUTE_GRAPH:
        tide_lua_push_graph(L, attribute->graphs[i]);
        break;
    }
}

static void push_attribute(lua_State *L, const tide_ir_attribute *attribute)
{
    if (!attribute->is_list) {
        push_item(L, attribute, 0);
        return;
    }
    lua_newtable(L);
    for (size_t i = 0; i < attribute->count; i++) {
        push_item(L, attribute, i);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

/* attribute(node, name) gives its value, or nil. */
static int get_attribute(lua_State *L)
{
    const char *name = tide_lua_check_text(L, 2, "the name");
    const tide_ir_attribute *found = tide_ir_find_attribute(snapshot(L, tide_lua_check_node(L, 1)), name);
    if (found)
        push_attribute(L, found);
    return found != NULL;
}

/* attribute_kind(node, name) gives "f", "fs" and so on, or nil. */
static int get_attribute_kind(lua_State *L)
{
    const char *name = tide_lua_check_text(L, 2, "the name");
    const tide_ir_attribute *found = tide_ir_find_attribute(tide_lua_check_node(L, 1), name);
    if (found)
        lua_pushfstring(L, "%s%s", kinds[found->kind], found->is_list ? "s" : "");
    else
        lua_pushnil(L);
    return 1;
}

static int attribute_names(lua_State *L)
{
    const tide_ir_node *node = tide_lua_check_node(L, 1);
    lua_newtable(L);
    for (size_t i = 0; i < node->attributes.count; i++) {
        lua_pushstring(L, node->attributes.items[i].name);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* constant(node) gives what a prim::Constant does. */
static int get_constant(lua_State *L)
{
    const tide_ir_node *node = snapshot(L, tide_lua_check_node(L, 1));
    tide_value value;
    tide_lua_check(L, tide_ir_constant(&value, node));
    if (value.kind == TIDE_VALUE_NONE)
        lua_pushnil(L);
    else if (value.kind == TIDE_VALUE_BOOL)
        lua_pushboolean(L, value.integer != 0);
    else if (value.kind == TIDE_VALUE_FLOAT)
        lua_pushnumber(L, value.real);
    else
        push_attribute(L, tide_ir_find_attribute(node, "value"));
    return 1;
}

/* Writing -------------------------------------------------------------------------------------- */

/* From the top of the stack. Allocates nothing in Lua. */
static bool read_item(void *items, tide_ir_attribute_kind kind, size_t i, lua_State *L)
{
    switch (kind) {
    case TIDE_IR_ATTRIBUTE_FLOAT:
        ((double *)items)[i] = lua_tonumber(L, -1);
        return lua_type(L, -1) == LUA_TNUMBER;
    case TIDE_IR_ATTRIBUTE_INT:
        return tide_lua_to_integer((int64_t *)items + i, L, -1);
    case TIDE_IR_ATTRIBUTE_STRING:
        if (lua_type(L, -1) == LUA_TSTRING)
            ((tide_ir_string *)items)[i] = (tide_ir_string){lua_tostring(L, -1), lua_rawlen(L, -1)};
        return lua_type(L, -1) == LUA_TSTRING;
    case TIDE_IR_ATTRIBUTE_TENSOR:
        return (((tide_tensor **)items)[i] = tide_lua_to_tensor(L, -1)) != NULL;
    case TIDE_IR_ATTRIBUTE_GRAPH:
        return (((tide_graph **)items)[i] = tide_lua_to_graph(L, -1)) != NULL;
    }
    return false;
}

/* set_attribute(node, name, value, kind of item, is_list) */
static int set_attribute(lua_State *L)
{
    static const char *const expected[] = {"a number", "an integer", "a string", "a tensor", "a Graph"};
    tide_ir_node *node = tide_lua_check_node(L, 1);
    tide_ir_attribute attribute = {tide_lua_check_text(L, 2, "the name"), luaL_checkoption(L, 4, NULL, kinds),
                                   lua_toboolean(L, 5), .count = 1};
    if (attribute.is_list && !lua_istable(L, 3))
        tide_lua_raise(L, "the attribute \"%s\" must be a list, not %s", attribute.name,
                       tide_lua_describe(L, 3).text);
    if (attribute.is_list)
        tide_lua_check(L, tide_lua_list_length(&attribute.count, L, 3, attribute.name));
    void *items = lua_newuserdatauv(L, attribute.count * sizeof(tide_ir_string), 0);
    for (size_t i = 0; i < attribute.count; i++, lua_pop(L, 1)) {
        if (attribute.is_list)
            lua_rawgeti(L, 3, (lua_Integer)i + 1);
        else
            lua_pushvalue(L, 3);
        if (!read_item(items, attribute.kind, i, L))
            tide_lua_raise(L, "%sthe attribute \"%s\" must be %s, not %s",
                           attribute.is_list ? "each item of " : "", attribute.name, expected[attribute.kind],
                           tide_lua_describe(L, -1).text);
    }
    attribute.items = items;
    tide_lua_check(L, tide_ir_set_attribute(node, &attribute));
    return 0;
}

/* Host ops ------------------------------------------------------------------------------------- */

/* set_host_op(node, callback, name, cconv, scalars as text...) */
static int set_host_op(lua_State *L)
{
    enum { FIRST_SCALAR = 5 };
    tide_ir_node *node = tide_lua_check_node(L, 1);
    tide_ir_host_op op = {.name = tide_lua_check_text(L, 3, "the name"),
                          .cconv = tide_lua_check_text(L, 4, "the cconv")};
    op.scalar_count = (size_t)(lua_gettop(L) + 1 - FIRST_SCALAR);
    const char **scalars = lua_newuserdatauv(L, op.scalar_count * sizeof *scalars, 0);
    for (size_t i = 0; i < op.scalar_count; i++)
        scalars[i] = luaL_checkstring(L, FIRST_SCALAR + (int)i);
    op.scalars = scalars;
    op.callback = tide_lua_take_callback(tide_lua_new_callback(L, 2));
    tide_lua_check(L, tide_ir_set_host_op(node, &op));
    return 0;
}

/* host_op(node) gives the callback or nil, the name, the cconv and the scalars as text; or else nothing. */
static int get_host_op(lua_State *L)
{
    const tide_ir_host_op *op = snapshot(L, tide_lua_check_node(L, 1))->host_op;
    if (!op)
        return 0;
    tide_lua_push_callback(L, op->callback);
    lua_pushstring(L, op->name);
    lua_pushstring(L, op->cconv);
    lua_newtable(L);
    for (size_t i = 0; i < op->scalar_count; i++) {
        lua_pushstring(L, op->scalars[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 4;
}

/* ignore_on_export(node, new setting or nil) gives the setting. */
static int ignore_on_export(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    if (!lua_isnoneornil(L, 2))
        tide_lua_check(L, tide_ir_set_ignore_on_export(node, lua_toboolean(L, 2)));
    lua_pushboolean(L, node->ignore_on_export);
    return 1;
}

int tide_lua_open_graph_attributes(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"attribute", get_attribute},
        {"attribute_kind", get_attribute_kind},
        {"constant", get_constant},
        {"set_attribute", set_attribute},
        {"set_host_op", set_host_op},
        {"host_op", get_host_op},
        {"ignore_on_export", ignore_on_export},
        {0},
    };
    tide_lua_add_methods(L, "ir", functions);
    tide_lua_add_methods(L, "Node", (luaL_Reg[]){{"attribute_names", attribute_names}, {0}});
    return 0;
}
