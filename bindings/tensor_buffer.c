/* Tensor buffers: batches whose items each have their own shape and dtype. */
#include <stdlib.h>

#include "data.h"

static const char buffer_class[] = "tide.TensorBuffer";

tide_results *tide_lua_new_buffer(lua_State *L)
{
    return tide_lua_new_owner(L, buffer_class, sizeof(tide_results));
}

tide_tensors tide_lua_check_buffer(lua_State *L, int index)
{
    return ((tide_results *)luaL_checkudata(L, index, buffer_class))->list;
}

static tide_results *check_buffer(lua_State *L)
{
    return luaL_checkudata(L, 1, buffer_class);
}

static int release_buffer(lua_State *L)
{
    tide_results_release(check_buffer(L));
    return 0;
}

static int buffer_length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)check_buffer(L)->list.count);
    return 1;
}

/* Past the end is nil, as in an array, so that ipairs works. */
static int buffer_item(lua_State *L)
{
    int64_t position;
    if (!tide_lua_to_integer(&position, L, 2) || position == 0)
        tide_lua_raise(L,
                       "cannot index a tensor buffer with %s\n  positions count from 1, and -1 is the last",
                       tide_lua_describe(L, 2).text);
    tide_tensor **slot = tide_lua_new_tensor(L);
    tide_tensors items = check_buffer(L)->list;
    uint64_t index = position > 0 ? (uint64_t)position - 1 : items.count + (uint64_t)position;
    if (index >= items.count)
        return 0;
    *slot = tide_tensor_retain(items.items[index]);
    return 1;
}

static int show_buffer(lua_State *L)
{
    enum { SHOWN = 4 };
    const tide_tensors *items = &check_buffer(L)->list;
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    lua_pushfstring(L, "tensor_buffer of %I", (lua_Integer)items->count);
    luaL_addvalue(&text);
    for (size_t i = 0; i < items->count && i <= SHOWN; i++) {
        tide_text item = i < SHOWN ? tide_tensor_describe(items->items[i]) : (tide_text){"..."};
        luaL_addstring(&text, i == 0 ? ": " : ", ");
        luaL_addstring(&text, item.text);
    }
    luaL_pushresult(&text);
    return 1;
}

/* tensor_buffer(list) */
static int tensor_buffer(lua_State *L)
{
    if (lua_gettop(L) != 1 || !lua_istable(L, 1))
        tide_lua_raise(L, "tensor_buffer: takes a list of tensors and nothing else, but got %s",
                       tide_lua_describe(L, lua_istable(L, 1) ? 2 : 1).text);
    tide_tensors *items = &tide_lua_new_buffer(L)->list;
    size_t count;
    tide_lua_check(L, tide_lua_blame("tensor_buffer", tide_lua_list_length(&count, L, 1, "the list")));
    items->items = calloc(count + 1, sizeof(tide_tensor *));
    if (!items->items)
        tide_lua_raise(L, "tensor_buffer: out of memory");
    for (; items->count < count; items->count++) {
        lua_rawgeti(L, 1, (lua_Integer)items->count + 1);
        tide_tensor *tensor = tide_lua_to_tensor(L, -1);
        if (!tensor || tide_tensor_device(tensor).type != TIDE_DEVICE_CPU)
            tide_lua_raise(L, "tensor_buffer: item %zu must be a tensor on the CPU, not %s%s%s",
                           items->count + 1, tide_lua_describe(L, -1).text, tensor ? " on " : "",
                           tensor ? tide_device_name(tide_tensor_device(tensor)).text : "");
        items->items[items->count] = tide_tensor_retain(tensor);
        lua_pop(L, 1);
    }
    return 1;
}

int tide_lua_open_tensor_buffer(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__close", release_buffer}, {"__gc", release_buffer},    {"__index", buffer_item},
        {"__len", buffer_length},    {"__tostring", show_buffer}, {0},
    };
    tide_lua_new_class(L, buffer_class, metamethods);
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"tensor_buffer", tensor_buffer}, {0}});
    return 0;
}
