#include <string.h>

#include "graph.h"

typedef enum sort { GRAPH, BLOCK, NODE, VALUE, SORT_COUNT } sort;

static const struct {
    const char *class, *name;
} sorts[] = {
    [GRAPH] = {"tide.jit.Graph", "Graph"},
    [BLOCK] = {"tide.jit.Block", "Block"},
    [NODE] = {"tide.jit.Node", "Node"},
    [VALUE] = {"tide.jit.Value", "Value"},
};

static const char owner_class[] = "tide.jit.owner", handles_key[] = "tide.jit.handles";

typedef struct handle {
    tide_graph *graph; /* first, as in an owner; NULL once it has been finalised */
    void *object;
} handle;

static int release_graph(lua_State *L)
{
    tide_graph **slot = luaL_checkudata(L, 1, lua_tostring(L, lua_upvalueindex(TIDE_UPVALUES + 1)));
    tide_graph_release(*slot);
    *slot = NULL;
    return 0;
}

static bool push_known(lua_State *L, const void *object)
{
    lua_getfield(L, LUA_REGISTRYINDEX, handles_key);
    bool is_known = lua_rawgetp(L, -1, object) == LUA_TUSERDATA;
    lua_remove(L, -2);
    lua_pop(L, !is_known);
    return is_known;
}

static void push_handle(lua_State *L, sort which, tide_graph *graph, void *object)
{
    luaL_checkstack(L, 4, NULL);
    if (!object) {
        lua_pushnil(L);
        return;
    }
    if (push_known(L, object))
        return;
    handle *created = lua_newuserdatauv(L, sizeof *created, 0);
    if (push_known(L, object)) { /* a finaliser has just asked for it */
        lua_remove(L, -2);
        return;
    }
    *created = (handle){tide_graph_retain(graph), object};
    luaL_setmetatable(L, sorts[which].class);
    lua_getfield(L, LUA_REGISTRYINDEX, handles_key);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, object);
    lua_pop(L, 1);
}

void tide_lua_push_graph(lua_State *L, tide_graph *graph)
{
    push_handle(L, GRAPH, graph, graph);
}

void tide_lua_push_block(lua_State *L, tide_ir_block *block)
{
    push_handle(L, BLOCK, block ? block->ret->graph : NULL, block);
}

void tide_lua_push_node(lua_State *L, tide_ir_node *node)
{
    push_handle(L, NODE, node ? node->graph : NULL, node);
}

void tide_lua_push_value(lua_State *L, tide_ir_value *value)
{
    push_handle(L, VALUE, value ? value->node->graph : NULL, value);
}

tide_graph **tide_lua_new_graph_owner(lua_State *L)
{
    tide_graph **slot = lua_newuserdatauv(L, sizeof *slot, 0);
    *slot = NULL;
    luaL_setmetatable(L, owner_class);
    return slot;
}

void tide_lua_take_graph(lua_State *L, tide_graph **slot)
{
    tide_lua_push_graph(L, *slot);
    tide_graph_release(*slot);
    *slot = NULL;
}

tide_graph *tide_lua_new_graph(lua_State *L)
{
    tide_graph **slot = tide_lua_new_graph_owner(L);
    tide_lua_check(L, tide_graph_new(slot));
    tide_lua_take_graph(L, slot);
    lua_remove(L, -2);
    return tide_lua_to_graph(L, -1);
}

/* Checking ------------------------------------------------------------------------------------- */

static void *to_object(lua_State *L, int index, sort which)
{
    const handle *found = luaL_testudata(L, index, sorts[which].class);
    return found && found->graph ? found->object : NULL;
}

static tide_text describe(lua_State *L, int index)
{
    for (sort which = 0; which < SORT_COUNT; which++) {
        tide_text text = {"a "};
        if (luaL_testudata(L, index, sorts[which].class)) {
            stpcpy(stpcpy(text.text + 2, sorts[which].name),
                   to_object(L, index, which) ? "" : " that has been collected");
            return text;
        }
    }
    return tide_lua_describe(L, index);
}

static void *check_object(lua_State *L, int index, sort which)
{
    void *object = to_object(L, index, which);
    if (!object)
        tide_lua_raise(L, "expected a %s, not %s%s", sorts[which].name, describe(L, index).text,
                       index == 1 ? "\n  hint: call methods with a colon" : "");
    return object;
}

tide_graph *tide_lua_to_graph(lua_State *L, int index)
{
    return to_object(L, index, GRAPH);
}

tide_graph *tide_lua_check_graph(lua_State *L, int index)
{
    return check_object(L, index, GRAPH);
}

tide_ir_block *tide_lua_check_block(lua_State *L, int index)
{
    tide_ir_block *block = check_object(L, index, BLOCK);
    if (block->is_destroyed)
        tide_lua_raise(L, "the block has been destroyed");
    return block;
}

tide_ir_node *tide_lua_check_node(lua_State *L, int index)
{
    tide_ir_node *node = check_object(L, index, NODE);
    if (node->is_destroyed)
        tide_lua_raise(L, "the %s node has been destroyed", node->kind);
    return node;
}

tide_ir_value *tide_lua_check_value(lua_State *L, int index)
{
    tide_ir_value *value = check_object(L, index, VALUE);
    if (value->is_destroyed)
        tide_lua_raise(L, "the value has been destroyed");
    return value;
}

/* Classes -------------------------------------------------------------------------------------- */

/* The one question that a destroyed object still answers. */
static int is_destroyed(lua_State *L)
{
    const tide_ir_block *block = to_object(L, 1, BLOCK);
    const tide_ir_value *value = to_object(L, 1, VALUE);
    if (block || value)
        lua_pushboolean(L, block ? block->is_destroyed : value->is_destroyed);
    else
        lua_pushboolean(L, ((const tide_ir_node *)check_object(L, 1, NODE))->is_destroyed);
    return 1;
}

/* graph_class(value) gives "Graph", "Block", "Node", "Value" or nil. */
static int class_of(lua_State *L)
{
    sort which = 0;
    while (which < SORT_COUNT && !luaL_testudata(L, 1, sorts[which].class))
        which++;
    lua_pushstring(L, which < SORT_COUNT ? sorts[which].name : NULL);
    return 1;
}

static void push_class(lua_State *L, const char *class)
{
    tide_lua_new_class(L, class, (luaL_Reg[]){{0}});
    lua_pushstring(L, class);
    tide_lua_push_function(L, release_graph, 1);
    lua_setfield(L, -2, "__gc");
}

void tide_lua_add_methods(lua_State *L, const char *name, const luaL_Reg *methods)
{
    luaL_getsubtable(L, 1, "graph_classes");
    luaL_getsubtable(L, -1, name);
    tide_lua_set_functions(L, methods);
    lua_pop(L, 2);
}

int tide_lua_open_graph_handles(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"graph_class", class_of}, {0}});
    luaL_getsubtable(L, 1, "graph_classes");
    luaL_getsubtable(L, 1, "graph_metatables");
    for (sort which = 0; which < SORT_COUNT; which++) {
        push_class(L, sorts[which].class);
        luaL_getsubtable(L, 2, sorts[which].name);
        if (which != GRAPH)
            tide_lua_set_functions(L, (luaL_Reg[]){{"is_destroyed", is_destroyed}, {0}});
        lua_setfield(L, -2, "__index");
        lua_setfield(L, 3, sorts[which].name);
    }
    push_class(L, owner_class);
    lua_getfield(L, -1, "__gc");
    lua_setfield(L, -2, "__close");

    tide_lua_new_weak_table(L, "v");
    lua_setfield(L, LUA_REGISTRYINDEX, handles_key);
    return 0;
}
