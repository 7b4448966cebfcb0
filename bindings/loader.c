/* The threads behind ImageFolder and RecordDataset. lua/tide/data/threads.lua drives them. */
#include "tide/loader.h"

#include "data.h"
#include "images.h"

static const char loader_class[] = "tide.Loader";

static int close_loader(lua_State *L)
{
    tide_loader **loader = luaL_checkudata(L, 1, loader_class);
    tide_loader_close(*loader);
    *loader = NULL;
    return 0;
}

static tide_loader *check_loader(lua_State *L)
{
    tide_loader **loader = luaL_checkudata(L, 1, loader_class);
    if (!*loader)
        tide_lua_raise(L, "the loader has been closed");
    return *loader;
}

/* Borrows the string at `key` of the table at `index`. */
static const char *text_at(lua_State *L, int index, lua_Integer key, const char *what)
{
    luaL_argcheck(L, lua_rawgeti(L, index, key) == LUA_TSTRING, index, "a string is missing");
    const char *text = tide_lua_check_text(L, -1, what);
    lua_pop(L, 1);
    return text;
}

static int64_t integer_at(lua_State *L, int index, lua_Integer key)
{
    lua_rawgeti(L, index, key);
    int64_t value = luaL_checkinteger(L, -1);
    lua_pop(L, 1);
    return value;
}

/* The table at `index` is { name, raw decoder?, recipe? }. */
static tide_field read_field(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    tide_field field = {.name = text_at(L, index, 1, "the feature's name")};
    if (lua_rawgeti(L, index, 2) != LUA_TNIL) {
        field.kind = TIDE_FIELD_RAW;
        field.raw = tide_lua_check_raw_decoder(L, -1);
    }
    if (lua_rawgeti(L, index, 3) != LUA_TNIL) {
        field.kind = TIDE_FIELD_IMAGE;
        field.recipe = tide_lua_check_recipe(L, lua_gettop(L));
    }
    lua_pop(L, 2);
    return field;
}

/* open_loader(fields, threads, skips_damage, pins) gives a loader, and whether each field is stacked. */
static int open_loader(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    tide_loader_options options = {luaL_checkinteger(L, 2), lua_toboolean(L, 3), lua_toboolean(L, 4)};
    size_t count = lua_rawlen(L, 1);
    tide_field *fields = lua_newuserdatauv(L, count * sizeof *fields, 0);
    tide_loader **loader = tide_lua_new_owner(L, loader_class, sizeof(tide_loader *));
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, (lua_Integer)i + 1);
        fields[i] = read_field(L, lua_gettop(L));
        lua_pushboolean(L, tide_field_is_stacked(&fields[i]));
        lua_rawseti(L, -3, (lua_Integer)i + 1);
        lua_pop(L, 1);
    }
    tide_lua_check(L, tide_loader_open(loader, fields, count, options));
    return 2;
}

/* request_batch(loader, samples, seed, stream): each sample is its path, index and offset in turn. */
static int request_batch(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_generator key = {(uint64_t)luaL_checkinteger(L, 3), (uint64_t)luaL_checkinteger(L, 4)};
    size_t count = lua_rawlen(L, 2) / 3;
    tide_collector_check(&tide_lua_context(L)->collector, L);
    tide_sample *samples = lua_newuserdatauv(L, count * sizeof *samples, 0);
    for (size_t i = 0; i < count; i++) {
        lua_Integer first = 3 * (lua_Integer)i + 1;
        samples[i] = (tide_sample){text_at(L, 2, first, "a sample's path"), integer_at(L, 2, first + 1),
                                   integer_at(L, 2, first + 2)};
    }
    TIDE_WITH_RETRY(L, tide_loader_request(check_loader(L), samples, count, key));
    return 0;
}

/* take_batch(loader, owner): the list that tide_loader_take describes. `owner` starts the messages. */
static int take_batch(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "loading a batch");
    const char *owner = luaL_checkstring(L, 2);
    tide_results *results = tide_lua_new_results(L);
    TIDE_WITH_RETRY(L, tide_lua_blame(owner, tide_loader_take(results, check_loader(L))));
    tide_lua_take_list(L, results->list);
    return 1;
}

int tide_lua_open_loader(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"close_loader", close_loader},
        {"open_loader", open_loader},
        {"request_batch", request_batch},
        {"take_batch", take_batch},
        {0},
    };
    tide_lua_new_class(L, loader_class, (luaL_Reg[]){{"__gc", close_loader}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
