/* Graphs and their parts as userdata. lua/tide/jit adds the rest of their methods to the tables in
 * core.graph_classes, so Lua that hands a graph to users must have required tide.jit.
 *
 * An object has one handle at a time, which keeps its graph alive. Borrowing from a handle on the stack is
 * therefore safe across allocations, though a finaliser may have edited the graph meanwhile. */
#pragma once

#include "binding.h"
#include "tide/graph.h"

/* Pushes the handle of a new, empty graph, and borrows that graph. */
tide_graph *tide_lua_new_graph(lua_State *L);

/* These push nil for NULL. The caller keeps the graph alive during the call. */
void tide_lua_push_graph(lua_State *L, tide_graph *graph);
void tide_lua_push_block(lua_State *L, tide_ir_block *block);
void tide_lua_push_node(lua_State *L, tide_ir_node *node);
void tide_lua_push_value(lua_State *L, tide_ir_value *value);

/* Pushes an owner, and returns its slot for a reference to a graph that the runtime is about to give. */
tide_graph **tide_lua_new_graph_owner(lua_State *L);
/* Pushes the handle for an owner's graph, and empties the slot. */
void tide_lua_take_graph(lua_State *L, tide_graph **slot);

/* NULL for any other value. */
tide_graph *tide_lua_to_graph(lua_State *L, int index);

/* These raise for any other value, and for what has been destroyed. */
tide_graph *tide_lua_check_graph(lua_State *L, int index);
tide_ir_block *tide_lua_check_block(lua_State *L, int index);
tide_ir_node *tide_lua_check_node(lua_State *L, int index);
tide_ir_value *tide_lua_check_value(lua_State *L, int index);

/* Pushes an empty type, and returns the slot for the reference that it will own. */
const tide_ir_type **tide_lua_new_type(lua_State *L);
const tide_ir_type *tide_lua_check_type(lua_State *L, int index);

/* Pushes an owner, and returns its slot for a text that the runtime is about to give. */
char **tide_lua_new_text(lua_State *L);
/* Pushes the owner's text if `status` is TIDE_OK, and returns 1. */
int tide_lua_take_text(lua_State *L, char **slot, tide_status status);

/* An integer from 1 as an offset from 0. `what` is "input" or the like. */
size_t tide_lua_check_offset(lua_State *L, int index, const char *what);

/* Adds `methods` to core.graph_classes[name], where core is at index 1. The class "ir" has the functions that
 * only lua/tide/jit calls. */
void tide_lua_add_methods(lua_State *L, const char *name, const luaL_Reg *methods);
