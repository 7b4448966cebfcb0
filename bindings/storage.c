/* What storages in Lua are made of: see lua/tide/storage.lua. */
#include "tide/storage.h"

#include "arguments.h"

static tide_storage *storage_of(lua_State *L, const char *what)
{
    tide_storage *storage;
    TIDE_WITH_RETRY(L, tide_tensor_storage(&storage, tide_lua_check_tensor(L, 1, what)));
    return storage;
}

/* Pushes a tensor on the storage of argument 1. With no strides, it is a vector of all that fits. */
static int push_window(lua_State *L, const char *name, tide_geometry geometry)
{
    tide_tensor **window = tide_lua_new_tensor(L);
    tide_storage *storage = storage_of(L, "a storage's source");
    if (!geometry.strides)
        geometry.shape =
            (tide_shape){1, {(int64_t)(tide_storage_bytes(storage) / tide_dtype_size(geometry.dtype))}};
    tide_status status = tide_tensor_from_storage(window, storage, &geometry);
    tide_storage_release(storage);
    tide_lua_check(L, tide_lua_blame(name, status));
    return 1;
}

/* whole_storage(x, dtype) */
static int whole_storage(lua_State *L)
{
    return push_window(L, "storage", (tide_geometry){.dtype = tide_lua_check_dtype(L, 2)});
}

static tide_shape check_sizes(lua_State *L, int index, const char *name)
{
    size_t count;
    tide_lua_check(L, tide_lua_blame("set_", tide_lua_list_length(&count, L, index, name)));
    if (count > TIDE_MAX_DIMS)
        tide_lua_raise(L, "set_: %s has %zu dims, but the limit is %d", name, count, TIDE_MAX_DIMS);
    tide_shape sizes = {.rank = (int)count};
    for (int dim = 0; dim < sizes.rank; dim++) {
        lua_rawgeti(L, index, dim + 1);
        if (!tide_lua_to_integer(&sizes.dims[dim], L, -1))
            tide_lua_raise(L, "set_: %s must hold integers, not %s", name, tide_lua_describe(L, -1).text);
        lua_pop(L, 1);
    }
    return sizes;
}

/* storage_window(x, dtype, offset, size, stride) */
static int storage_window(lua_State *L)
{
    luaL_checktype(L, 4, LUA_TTABLE);
    luaL_checktype(L, 5, LUA_TTABLE);
    tide_shape shape = check_sizes(L, 4, "size"), strides = check_sizes(L, 5, "stride");
    if (shape.rank != strides.rank)
        tide_lua_raise(L, "set_: the size %s and the stride %s must be equally long",
                       tide_shape_describe(&shape).text, tide_shape_describe(&strides).text);
    return push_window(
        L, "set_", (tide_geometry){tide_lua_check_dtype(L, 2), shape, strides.dims, luaL_checkinteger(L, 3)});
}

int tide_lua_open_storage(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(
        L, (luaL_Reg[]){{"whole_storage", whole_storage}, {"storage_window", storage_window}, {0}});
    return 0;
}
