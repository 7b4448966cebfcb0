/* Saving and loading. A table crosses as an array of its keys and values in turn, which keeps their
 * order: lua/tide/files.lua makes and unmakes those arrays. */
#include "tide/files.h"

#include "arguments.h"
#include "tide/events.h"

static const char datum_class[] = "tide.datum";

enum { STACK_NEEDED = TIDE_MAX_NESTING + 8 };

static int release_datum(lua_State *L)
{
    tide_datum_release(luaL_checkudata(L, 1, datum_class));
    return 0;
}

/* Pushes an owner that lets go when the calling C function ends, however it does. */
static tide_datum *new_datum(lua_State *L)
{
    luaL_checkstack(L, STACK_NEEDED, NULL);
    tide_datum *datum = tide_lua_new_owner(L, datum_class, sizeof *datum);
    lua_toclose(L, -1);
    return datum;
}

static tide_status read_datum(tide_datum *out, lua_State *L, int depth);

static tide_status read_table(tide_datum *out, lua_State *L, int depth)
{
    TIDE_REQUIRE(depth < TIDE_MAX_NESTING, "tables nest more than %d deep, which is the limit",
                 TIDE_MAX_NESTING);
    TIDE_TRY(tide_datum_table(out, lua_rawlen(L, -1) / 2));
    for (size_t i = 0; i < 2 * out->count; i++) {
        tide_entry *entry = &out->entries[i / 2];
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        TIDE_TRY(read_datum(i % 2 ? &entry->value : &entry->key, L, depth + 1));
        lua_pop(L, 1);
    }
    return TIDE_OK;
}

/* From the top of the stack. Allocates nothing in Lua. */
static tide_status read_datum(tide_datum *out, lua_State *L, int depth)
{
    if (lua_istable(L, -1))
        return read_table(out, L, depth);
    if (lua_type(L, -1) == LUA_TSTRING)
        return tide_datum_string(out, lua_tostring(L, -1), lua_rawlen(L, -1));

    if (lua_isboolean(L, -1))
        *out = (tide_datum){TIDE_DATUM_BOOL, .integer = lua_toboolean(L, -1)};
    else if (lua_isinteger(L, -1))
        *out = (tide_datum){TIDE_DATUM_INT, .integer = lua_tointeger(L, -1)};
    else if (lua_isnumber(L, -1))
        *out = (tide_datum){TIDE_DATUM_FLOAT, .real = lua_tonumber(L, -1)};
    else if (tide_lua_to_tensor(L, -1))
        *out = (tide_datum){TIDE_DATUM_TENSOR, .tensor = tide_tensor_retain(tide_lua_to_tensor(L, -1))};
    else
        return TIDE_FAIL(TIDE_INVALID, "cannot store %s", tide_lua_describe(L, -1).text);
    return TIDE_OK;
}

/* save(value, path) */
static int save(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "saving a file");
    const char *path = tide_lua_check_text(L, 2, "save: the path");
    tide_datum *datum = new_datum(L);
    lua_pushvalue(L, 1);
    tide_lua_check(L, tide_lua_blame("save", read_datum(datum, L, 0)));
    TIDE_WITH_RETRY(L, tide_lua_blame("save", tide_save(datum, path)));
    return 0;
}

/* Moves the tensors into their handles. */
static void push_datum(lua_State *L, tide_datum *datum)
{
    switch (datum->kind) {
    case TIDE_DATUM_NONE:
        lua_pushnil(L);
        break;
    case TIDE_DATUM_BOOL:
        lua_pushboolean(L, datum->integer != 0);
        break;
    case TIDE_DATUM_INT:
        lua_pushinteger(L, datum->integer);
        break;
    case TIDE_DATUM_FLOAT:
        lua_pushnumber(L, datum->real);
        break;
    case TIDE_DATUM_STRING:
        lua_pushlstring(L, datum->string, datum->count);
        break;
    case TIDE_DATUM_TENSOR:
        tide_lua_take_tensor(L, &datum->tensor);
        break;
    case TIDE_DATUM_TABLE:
        lua_newtable(L);
        for (size_t i = 0; i < 2 * datum->count; i++) {
            push_datum(L, i % 2 ? &datum->entries[i / 2].value : &datum->entries[i / 2].key);
            lua_rawseti(L, -2, (lua_Integer)i + 1);
        }
        break;
    }
}

/* load(path, device) */
static int load(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "loading a file");
    const char *path = tide_lua_check_text(L, 1, "load: the path");
    tide_device device;
    const char *device_name = tide_lua_check_text(L, 2, "load: the device");
    tide_lua_check(L, tide_lua_blame("load", tide_device_parse(&device, device_name)));
    tide_datum *datum = new_datum(L);
    TIDE_WITH_RETRY(L, tide_load(datum, path, device));
    push_datum(L, datum);
    return 1;
}

/* save_bytes(bytes, path) */
static int save_bytes(lua_State *L)
{
    size_t count;
    const char *bytes = luaL_checklstring(L, 1, &count);
    tide_lua_check(L, tide_save_bytes(bytes, count, tide_lua_check_text(L, 2, "the path")));
    return 0;
}

/* pack_event(wall_time, step, tag, value) */
static int pack_event(lua_State *L)
{
    tide_event event = {luaL_checknumber(L, 1), luaL_checkinteger(L, 2), luaL_optstring(L, 3, NULL),
                        (float)luaL_optnumber(L, 4, 0)};
    luaL_Buffer record;
    char *bytes = luaL_buffinitsize(L, &record, tide_event_pack(NULL, &event));
    luaL_pushresultsize(&record, tide_event_pack((uint8_t *)bytes, &event));
    return 1;
}

int tide_lua_open_files(lua_State *L)
{
    tide_lua_new_class(L, datum_class,
                       (luaL_Reg[]){{"__close", release_datum}, {"__gc", release_datum}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(
        L, (luaL_Reg[]){
               {"save", save}, {"load", load}, {"save_bytes", save_bytes}, {"pack_event", pack_event}, {0}});
    lua_pushinteger(L, TIDE_MAX_NESTING);
    lua_setfield(L, 1, "max_nesting");
    lua_pushinteger(L, TIDE_MAX_VALUES);
    lua_setfield(L, 1, "max_values");
    return 0;
}
