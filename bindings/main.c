/* The tide command: a Lua state with tide built in, handed to lua/tide/cli. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

/* Takes argc and argv, and returns the exit status. */
static int run(lua_State *L)
{
    int count = (int)lua_tointeger(L, 1);
    char **words = lua_touserdata(L, 2);
    luaL_openlibs(L);
    lua_gc(L, LUA_GCGEN, 0, 0); /* as lua5.4 does */
    luaL_requiref(L, "tide.core", luaopen_tide_core, 0);

    lua_getglobal(L, "require");
    lua_pushliteral(L, "tide.cli");
    lua_call(L, 1, 1);
    lua_createtable(L, count, 1);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, words[i]);
        lua_rawseti(L, -2, i);
    }
    lua_call(L, 1, 1);
    return 1;
}

int main(int argc, char **argv)
{
    lua_State *L = luaL_newstate();
    if (!L) {
        fputs("tide: not enough memory to start\n", stderr);
        return EXIT_FAILURE;
    }
    lua_pushcfunction(L, run);
    lua_pushinteger(L, argc);
    lua_pushlightuserdata(L, argv);
    int status = EXIT_FAILURE;
    if (lua_pcall(L, 2, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(L, -1);
    else
        fprintf(stderr, "tide: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "unknown error");
    lua_close(L);
    return status;
}
