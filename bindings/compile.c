/* Compilers, for lua/tide/compile.lua. */
#include "tide/compile.h"

#include "graph.h"

static const char compiler_class[] = "tide.compiler";

tide_lua_compiler *tide_lua_check_compiler(lua_State *L, int index)
{
    tide_lua_compiler *own = luaL_checkudata(L, index, compiler_class);
    if (!own->compiler)
        tide_lua_raise(L, "the compiled function has been collected");
    return own;
}

/* A collection may finalise the compiler. */
static size_t referenced_bytes(const tide_lua_compiler *own)
{
    return own->compiler ? tide_compiler_referenced_bytes(own->compiler) : 0;
}

/* A result that Lua has dropped need not be stored, but only the collector can tell. A step finds the young
 * ones, unless the bytes are those that it left last time, when it would only age them. A full collection is
 * worth its time when it may spare many bytes that the last one did not find in use. A GPU always gets the
 * step, which keeps addresses steady for its graphs. */
static void collect_temporaries(lua_State *L, tide_lua_compiler *own)
{
    enum { WORTH_A_STEP = 1 << 18, WORTH_A_COLLECTION = 8 << 20 };
    size_t referenced = referenced_bytes(own);
    bool is_worth_it =
        tide_gpu_bytes_in_use() || (referenced >= WORTH_A_STEP && referenced != own->bytes_left);
    if (!is_worth_it || lua_gc(L, LUA_GCISRUNNING) != 1)
        return;
    lua_gc(L, LUA_GCSTEP, 0);
    size_t heap = 1024 * (size_t)lua_gc(L, LUA_GCCOUNT);
    own->bytes_left = referenced_bytes(own);
    if (own->bytes_left < own->bytes_in_use + WORTH_A_COLLECTION + 16 * heap)
        return;
    lua_gc(L, LUA_GCCOLLECT);
    own->bytes_left = referenced_bytes(own);
    if (own->bytes_left > own->bytes_in_use)
        own->bytes_in_use = own->bytes_left;
}

void tide_lua_flush(lua_State *L, tide_lua_compiler *own, const char *blamed)
{
    collect_temporaries(L, own);
    if (own->compiler && tide_compiler_flush(own->compiler) != TIDE_OK)
        tide_lua_raise(L, "%s%s%s", blamed, blamed[0] ? ": " : "", tide_error_message());
}

void tide_lua_flush_if_due(lua_State *L, const char *blamed)
{
    tide_lua_compiler *own = tide_lua_active_compiler(L);
    if (own && tide_compiler_is_due(own->compiler))
        tide_lua_flush(L, own, blamed);
}

void tide_lua_flush_for(lua_State *L, int index)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, index);
    tide_lua_compiler *own = tensor && tide_tensor_is_queued(tensor) ? tide_lua_active_compiler(L) : NULL;
    if (own)
        tide_lua_flush(L, own, "");
}

static int new_compiler(lua_State *L)
{
    tide_lua_compiler *own = lua_newuserdatauv(L, sizeof *own, 0);
    *own = (tide_lua_compiler){0};
    luaL_setmetatable(L, compiler_class);
    tide_lua_check(L, tide_compiler_new(&own->compiler));
    return 1;
}

static int collect_compiler(lua_State *L)
{
    tide_lua_compiler *own = luaL_checkudata(L, 1, compiler_class);
    tide_compiler_free(own->compiler);
    own->compiler = NULL;
    return 0;
}

/* compiler_reason(compiler): why its latest run needed a new plan, or nil; and whether it paid. */
static int compiler_reason(lua_State *L)
{
    const tide_compiler *compiler = tide_lua_check_compiler(L, 1)->compiler;
    bool has_paid = tide_compiler_has_paid(compiler);
    lua_pushstring(L, tide_compiler_reason(compiler));
    lua_pushboolean(L, has_paid);
    return 2;
}

static int compiler_graph(lua_State *L)
{
    tide_graph **graph = tide_lua_new_graph_owner(L);
    tide_lua_check(L, tide_compiler_graph(graph, tide_lua_check_compiler(L, 1)->compiler));
    tide_lua_take_graph(L, graph);
    return 1;
}

int tide_lua_open_compile(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"new_compiler", new_compiler},
                                           {"compiler_graph", compiler_graph},
                                           {"compiler_reason", compiler_reason},
                                           {0}});
    tide_lua_new_class(L, compiler_class, (luaL_Reg[]){{"__gc", collect_compiler}, {0}});
    return 0;
}
