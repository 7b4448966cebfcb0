/* What lua/tide/cuda.lua is built on. */
#include "tide/cuda.h"

#include "binding.h"

/* synchronize(index) */
static int synchronize(lua_State *L)
{
    int index = (int)luaL_checkinteger(L, 1);
    const tide_cuda *cuda;
    tide_lua_check(L, tide_cuda_open(&cuda));
    tide_lua_check(L, cuda->synchronize(index));
    return 0;
}

int tide_lua_open_cuda(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (const luaL_Reg[]){{"cuda_synchronize", synchronize}, {0}});
    return 0;
}
