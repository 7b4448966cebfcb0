/* For a host that embeds Lua: opening tide in a state, and passing tensors to and from it. These are in
 * tide.so, the Lua module. From C++, include <lua.hpp> first. docs/embedding.md has an example. */
#pragma once

#include <lua.h>

#include "tide/tensor.h"

TIDE_BEGIN_API

/* require("tide") and require("tide.core"). The Lua half of tide is built in, so the shared library
 * is all that a host needs. */
int luaopen_tide(lua_State *L);
int luaopen_tide_core(lua_State *L);

/* Pushes a handle with a reference of its own, opening tide in the state if need be; NULL pushes nil.
 * Like Lua's own functions, it raises an error if memory runs out. */
void tide_push_tensor(lua_State *L, tide_tensor *tensor);

/* The tensor at `index`; NULL for any other value, and for a closed handle. It is borrowed until Lua next
 * runs or allocates, since a script or a finaliser may close the handle: retain it to keep it longer. */
tide_tensor *tide_to_tensor(lua_State *L, int index);

/* The same for argument `arg` of a C function, raising an error as luaL_checkudata does. */
tide_tensor *tide_check_tensor(lua_State *L, int arg);

TIDE_END_API
