/* The world of ranks. */
#include "binding.h"
#include "tide/world.h"

/* world(): the rank, the size, and the same two among the ranks on this machine. */
static int world(lua_State *L)
{
    tide_world w = tide_get_world();
    lua_pushinteger(L, w.rank);
    lua_pushinteger(L, w.size);
    lua_pushinteger(L, w.local_rank);
    lua_pushinteger(L, w.local_size);
    return 4;
}

int tide_lua_open_global(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"world", world}, {0}});
    return 0;
}
