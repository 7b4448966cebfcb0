/* Opening tide in a Lua state. */
#include "tide/lua.h"

#include <string.h>

#include "binding.h"
#include "lua_sources.h"

static const lua_CFunction parts[] = {
    tide_lua_open_autograd,      tide_lua_open_callbacks,     tide_lua_open_compile,
    tide_lua_open_cuda,          tide_lua_open_errors,        tide_lua_open_files,
    tide_lua_open_generator,     tide_lua_open_global,        tide_lua_open_graph_attributes,
    tide_lua_open_graph_handles, tide_lua_open_graph_nodes,   tide_lua_open_graph_run,
    tide_lua_open_graph_types,   tide_lua_open_graphs,        tide_lua_open_handles,
    tide_lua_open_hooks,         tide_lua_open_host,          tide_lua_open_images,
    tide_lua_open_loader,        tide_lua_open_modes,         tide_lua_open_module,
    tide_lua_open_ops,           tide_lua_open_process,       tide_lua_open_profiler,
    tide_lua_open_record_file,   tide_lua_open_record_writer, tide_lua_open_records,
    tide_lua_open_registry,      tide_lua_open_storage,       tide_lua_open_tensor,
    tide_lua_open_tensor_buffer, tide_lua_open_text,          tide_lua_open_trace_scopes,
    tide_lua_open_trace_values,  tide_lua_open_values,
};

void tide_lua_push_function(lua_State *L, lua_CFunction function, int extra)
{
    for (int i = 1; i <= TIDE_UPVALUES; i++)
        lua_pushvalue(L, lua_upvalueindex(i));
    lua_rotate(L, -(TIDE_UPVALUES + extra), TIDE_UPVALUES);
    lua_pushcclosure(L, function, TIDE_UPVALUES + extra);
}

void tide_lua_set_functions(lua_State *L, const luaL_Reg *functions)
{
    for (; functions->name; functions++) {
        tide_lua_push_function(L, functions->func, 0);
        lua_setfield(L, -2, functions->name);
    }
}

void tide_lua_new_class(lua_State *L, const char *name, const luaL_Reg *metamethods)
{
    luaL_newmetatable(L, name);
    tide_lua_set_functions(L, metamethods);
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__metatable");
}

void *tide_lua_new_owner(lua_State *L, const char *class_name, size_t size)
{
    tide_collector_check(&tide_lua_context(L)->collector, L);
    void *owner = memset(lua_newuserdatauv(L, size, 0), 0, size);
    luaL_setmetatable(L, class_name);
    return owner;
}

void tide_lua_new_weak_table(lua_State *L, const char *mode)
{
    lua_newtable(L);
    lua_newtable(L);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

static int run_source(lua_State *L)
{
    const tide_lua_source *source = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbufferx(L, source->text, strlen(source->text), source->chunk_name, "t") != LUA_OK)
        return lua_error(L);
    lua_pushstring(L, source->module);
    lua_call(L, 1, 1);
    return 1;
}

static void preload_sources(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    for (const tide_lua_source *source = tide_lua_sources; source->module; source++) {
        lua_pushlightuserdata(L, (void *)source);
        lua_pushcclosure(L, run_source, 1);
        lua_setfield(L, -2, source->module);
    }
    lua_pop(L, 1);
}

static int open_parts(lua_State *L)
{
    lua_newtable(L);
    lua_newtable(L);
    lua_pushvalue(L, 2);
    lua_setfield(L, 1, "Tensor");
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        tide_lua_push_function(L, parts[i], 0);
        lua_pushvalue(L, 1);
        lua_pushvalue(L, 2);
        lua_call(L, 2, 0);
    }
    lua_settop(L, 1);
    return 1;
}

/* A state gets one context, however often a host that reloads its scripts asks for the module. */
int luaopen_tide_core(lua_State *L)
{
    luaL_checkversion(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, "tide.core") != LUA_TNIL)
        return 1;
    preload_sources(L);

    tide_lua *context = lua_newuserdatauv(L, sizeof *context, 0);
    *context = (tide_lua){.generator = tide_generator_from_entropy(), .collector = tide_collector_new()};
    lua_createtable(L, 0, 32);
    lua_pushcclosure(L, open_parts, TIDE_UPVALUES);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, "tide.core");
    return 1;
}

int luaopen_tide(lua_State *L)
{
    luaL_requiref(L, "tide.core", luaopen_tide_core, 0);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, "tide");
    lua_call(L, 0, 1);
    return 1;
}
