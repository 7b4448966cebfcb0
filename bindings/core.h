/* The entry points of the Lua module. */
#pragma once

#include <lua.h>

#include "tide/api.h"

TIDE_BEGIN_API

/* require("tide") and require("tide.core"). The Lua half of tide is built in, so the shared library
 * is all that a host needs. */
int luaopen_tide(lua_State *L);
int luaopen_tide_core(lua_State *L);

TIDE_END_API
