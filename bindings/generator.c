/* Random number generators as userdata. Their methods are in lua/tide/random.lua. */
#include "binding.h"

static const char generator_class[] = "tide.Generator";

typedef struct handle {
    tide_generator *generator; /* `own`, or the Lua state's default */
    tide_generator own;
} handle;

tide_generator *tide_lua_to_generator(lua_State *L, int index)
{
    const handle *found = luaL_testudata(L, index, generator_class);
    return found ? found->generator : NULL;
}

static tide_generator *check_generator(lua_State *L)
{
    tide_generator *generator = tide_lua_to_generator(L, 1);
    if (!generator)
        tide_lua_raise(L, "expected a tide.Generator, not %s\n  hint: call methods with a colon",
                       tide_lua_describe(L, 1).text);
    return generator;
}

static handle *push_handle(lua_State *L)
{
    handle *created = lua_newuserdatauv(L, sizeof *created, 0);
    *created = (handle){.generator = &created->own};
    luaL_setmetatable(L, generator_class);
    return created;
}

static int new_generator(lua_State *L)
{
    push_handle(L);
    return 1;
}

/* read_generator(generator) gives its seed and its next stream. */
static int read_generator(lua_State *L)
{
    const tide_generator *generator = check_generator(L);
    lua_pushinteger(L, (lua_Integer)generator->seed);
    lua_pushinteger(L, (lua_Integer)generator->stream);
    return 2;
}

/* write_generator(generator, seed, stream) */
static int write_generator(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "seeding a generator, or setting its state");
    tide_generator *generator = check_generator(L);
    *generator = (tide_generator){(uint64_t)luaL_checkinteger(L, 2), (uint64_t)luaL_checkinteger(L, 3)};
    return 0;
}

static int entropy(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)tide_generator_from_entropy().seed);
    return 1;
}

int tide_lua_open_generator(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"entropy", entropy},
        {"new_generator", new_generator},
        {"read_generator", read_generator},
        {"write_generator", write_generator},
        {0},
    };
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    tide_lua_new_class(L, generator_class, (luaL_Reg[]){{0}});
    lua_setfield(L, 1, "generator_metatable");
    push_handle(L)->generator = &tide_lua_context(L)->generator;
    lua_setfield(L, 1, "default_generator");
    return 0;
}
