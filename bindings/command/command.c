#include "command.h"

#include <poll.h>
#include <stdio.h>

#include "../lua_sources.h"

/* The declarations in lua/types, which are all that describes the functions written in C. */
extern const tide_lua_source tide_lua_stubs[];

static void set_texts(lua_State *L, const tide_lua_source *source)
{
    for (; source->module; source++) {
        lua_pushstring(L, source->text);
        lua_setfield(L, -2, source->chunk_name);
    }
}

static int sources(lua_State *L)
{
    lua_newtable(L);
    set_texts(L, tide_lua_sources);
    set_texts(L, tide_lua_stubs);
    return 1;
}

static int peek_input(lua_State *L)
{
    struct pollfd input = {.fd = fileno(stdin), .events = POLLIN};
    int next = poll(&input, 1, 0) == 1 ? getchar() : EOF;
    if (next == EOF)
        return 0;
    lua_pushfstring(L, "%c", ungetc(next, stdin));
    return 1;
}

int luaopen_tide_command(lua_State *L)
{
    lua_newtable(L);
    luaL_setfuncs(L, (luaL_Reg[]){{"sources", sources}, {"peek_input", peek_input}, {0}}, 0);
    luaL_setfuncs(L, tide_editor_functions, 0);
    luaL_setfuncs(L, tide_interrupt_functions, 0);
    luaL_setfuncs(L, tide_stop_request_functions, 0);
    return 1;
}
