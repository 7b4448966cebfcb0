/* Hooks on tensors.
 *
 * The tape holds a hook through the registry, so one that refers to its own tensor would never be collected.
 * After each cycle of the collector, therefore, a hook that can be reached only through its tensor's handle
 * is handed to that handle. It goes back to the registry as soon as anything borrows the tensor. */
#include "callbacks.h"

/* In the registry: a table with weak keys, from each hooked handle to the hook that it keeps, or `true`. */
static const char hooked_key, sentinel_class[] = "tide.hook_sentinel";

/* The hook of the handle at `index` if only that handle, and a module that lists it, can reach it. */
static tide_callback private_hook(lua_State *L, int index)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, index);
    return tensor ? tide_tensor_private_hook(tensor, 1 + tide_lua_is_member(L, index)) : (tide_callback){0};
}

/* The finaliser of an object that nothing refers to, and that asks to be finalised again. */
static int hand_over_private_hooks(lua_State *L)
{
    enum { SENTINEL = 1, HOOKED, HANDLE, KEPT };
    lua_settop(L, SENTINEL);
    luaL_setmetatable(L, sentinel_class);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &hooked_key);
    for (lua_pushnil(L); lua_next(L, HOOKED); lua_settop(L, HANDLE)) {
        int reference =
            lua_isboolean(L, KEPT) ? tide_lua_callback_reference(L, private_hook(L, HANDLE)) : LUA_NOREF;
        if (reference == LUA_NOREF)
            continue;
        lua_pushvalue(L, HANDLE);
        lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
        lua_rawset(L, HOOKED);
        lua_pushboolean(L, false);
        lua_rawseti(L, LUA_REGISTRYINDEX, reference);
        tide_lua_note_kept_hook(L, HANDLE, reference);
    }
    return 0;
}

bool tide_lua_return_hook(lua_State *L, int index, int reference)
{
    index = lua_absindex(L, index);
    if (!lua_checkstack(L, 3))
        return false;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &hooked_key);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    lua_rawseti(L, LUA_REGISTRYINDEX, reference);
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    return true;
}

/* tensor_hook(x) gives its callback, and tensor_hook(x, callback) sets it. */
static int tensor_hook(lua_State *L)
{
    static const char what[] = "register_hook: the receiver";
    if (lua_isnoneornil(L, 2)) {
        tide_lua_push_callback(L, tide_tensor_hook(tide_lua_check_tensor(L, 1, what)));
        return 1;
    }
    tide_callback *hook = tide_lua_new_callback(L, 2);
    tide_tensor *tensor = tide_lua_check_tensor(L, 1, what);
    if (tide_tensor_set_hook(tensor, tide_lua_take_callback(hook)) != TIDE_OK)
        tide_lua_raise(L, "register_hook: %s", tide_error_message());
    lua_rawgetp(L, LUA_REGISTRYINDEX, &hooked_key);
    lua_pushvalue(L, 1);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    return 0;
}

int tide_lua_open_hooks(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"tensor_hook", tensor_hook}, {0}});
    tide_lua_new_weak_table(L, "k");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &hooked_key);

    lua_newuserdatauv(L, 0, 0);
    tide_lua_new_class(L, sentinel_class, (luaL_Reg[]){{"__gc", hand_over_private_hooks}, {0}});
    lua_setmetatable(L, -2);
    return 0;
}
