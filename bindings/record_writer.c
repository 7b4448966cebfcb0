/* Writing records. lua/tide/data/writer.lua gives it its public form. */
#include "data.h"

static const char writer_class[] = "tide.RecordWriter";

static int discard_writer(lua_State *L)
{
    tide_record_writer **writer = luaL_checkudata(L, 1, writer_class);
    tide_record_writer_close(*writer);
    *writer = NULL;
    return 0;
}

static tide_record_writer *check_writer(lua_State *L)
{
    tide_record_writer **writer = luaL_checkudata(L, 1, writer_class);
    if (!*writer)
        tide_lua_raise(L, "RecordWriter: the writer has been closed");
    return *writer;
}

/* open_writer(folder, prefix, count, digits) */
static int open_writer(lua_State *L)
{
    tide_parts parts = tide_lua_check_parts(L);
    tide_record_writer **writer = tide_lua_new_owner(L, writer_class, sizeof(tide_record_writer *));
    tide_lua_check(L, tide_lua_blame("RecordWriter", tide_record_writer_open(writer, &parts)));
    return 1;
}

static int commit_writer(lua_State *L)
{
    tide_status status = tide_record_writer_commit(check_writer(L));
    discard_writer(L);
    tide_lua_check(L, tide_lua_blame("RecordWriter", status));
    return 0;
}

static tide_bytes pop_string(lua_State *L)
{
    luaL_checktype(L, -1, LUA_TSTRING);
    tide_bytes bytes = {lua_tostring(L, -1), lua_rawlen(L, -1)};
    lua_pop(L, 1);
    return bytes;
}

/* Borrows the numbers of the tensor on top of the stack. */
static void read_numbers(tide_feature *feature, lua_State *L)
{
    tide_tensor *tensor = tide_lua_check_tensor(L, -1, "a feature");
    tide_layout layout;
    tide_lua_check(L, tide_tensor_layout(&layout, tensor));
    luaL_argcheck(L, layout.row_major && tide_tensor_device(tensor).type == TIDE_DEVICE_CPU, 2,
                  "a feature must be contiguous on the CPU");
    feature->has_numbers = true;
    feature->dtype = tide_tensor_dtype(tensor);
    feature->count = (size_t)tide_tensor_numel(tensor);
    feature->numbers = layout.data;
}

/* write_record(writer, fields, string_count): the fields are names and values in turn, and each value
 * is a tensor or an array of strings. */
static int write_record(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    size_t count = lua_rawlen(L, 2) / 2, room = (uint32_t)luaL_checkinteger(L, 3);
    tide_feature *features = lua_newuserdatauv(L, count * sizeof *features, 0);
    tide_bytes *strings = lua_newuserdatauv(L, room * sizeof *strings, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, 2 * (lua_Integer)i + 1);
        tide_feature *feature = &features[i];
        *feature = (tide_feature){.name = pop_string(L), .strings = strings};
        if (lua_rawgeti(L, 2, 2 * (lua_Integer)i + 2) != LUA_TTABLE)
            read_numbers(feature, L);
        for (; !feature->has_numbers && feature->count < lua_rawlen(L, -1); room--) {
            luaL_argcheck(L, room > 0, 3, "there are more strings than that");
            lua_rawgeti(L, -1, (lua_Integer)++feature->count);
            *strings++ = pop_string(L);
        }
        lua_pop(L, 1);
    }
    tide_lua_check(
        L, tide_lua_blame("RecordWriter", tide_record_writer_write(check_writer(L), features, count)));
    return 0;
}

int tide_lua_open_record_writer(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"commit_writer", commit_writer},
        {"discard_writer", discard_writer},
        {"open_writer", open_writer},
        {"write_record", write_record},
        {0},
    };
    tide_lua_new_class(L, writer_class, (luaL_Reg[]){{"__gc", discard_writer}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
