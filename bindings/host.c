/* Tensors for a host's own C functions, which lack the upvalues that the binding's have. */
#include "binding.h"
#include "tide/lua.h"

static const char pusher_key[] = "tide.push_tensor";

static int push_pointer(lua_State *L)
{
    tide_tensor **slot = tide_lua_new_tensor(L);
    *slot = tide_tensor_retain(lua_touserdata(L, 1));
    return 1;
}

void tide_push_tensor(lua_State *L, tide_tensor *tensor)
{
    luaL_checkstack(L, 4, NULL);
    if (!tensor) {
        lua_pushnil(L);
        return;
    }
    luaL_requiref(L, "tide", luaopen_tide, 0);
    lua_pop(L, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, pusher_key);
    lua_pushlightuserdata(L, tensor);
    lua_call(L, 1, 1);
}

tide_tensor *tide_to_tensor(lua_State *L, int index)
{
    return tide_lua_to_tensor(L, index);
}

tide_tensor *tide_check_tensor(lua_State *L, int arg)
{
    tide_tensor *tensor = tide_lua_to_tensor(L, arg);
    luaL_argexpected(L, tide_lua_is_handle(L, arg), arg, "tensor");
    luaL_argcheck(L, tensor, arg, "the tensor has been closed");
    return tensor;
}

int tide_lua_open_host(lua_State *L)
{
    tide_lua_push_function(L, push_pointer, 0);
    lua_setfield(L, LUA_REGISTRYINDEX, pusher_key);
    return 0;
}
