/* The tide command: a Lua state with tide built in, handed to lua/tide/cli. */
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "command/command.h"
#include "tide/lua.h"

static lua_State *interruptible;

static void raise_interrupt(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted!");
}

/* lua_sethook is the one function that Lua makes safe in a signal handler. */
static void on_interrupt(int number)
{
    (void)number;
    lua_sethook(interruptible, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

/* The first Ctrl-C becomes a Lua error, so that files get closed. The second ends the process, for code
 * that is stuck in a kernel or a coroutine. */
static void catch_one_interrupt(lua_State *L)
{
    interruptible = L;
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
}

/* Takes argc and argv, and returns the exit status. */
static int run(lua_State *L)
{
    int count = (int)lua_tointeger(L, 1);
    char **words = lua_touserdata(L, 2);
    luaL_openlibs(L);
    lua_gc(L, LUA_GCGEN, 0, 0); /* as lua5.4 does */
    luaL_requiref(L, "tide.core", luaopen_tide_core, 0);
    luaL_requiref(L, "tide.command", luaopen_tide_command, 0);

    lua_getglobal(L, "require");
    lua_pushliteral(L, "tide.cli");
    lua_call(L, 1, 1);
    lua_createtable(L, count, 1);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, words[i]);
        lua_rawseti(L, -2, i);
    }
    catch_one_interrupt(L);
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
    signal(SIGINT, SIG_DFL);
    lua_close(L);
    return status;
}
