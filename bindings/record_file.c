/* The parts of a data set, one by one. lua/tide/data gives these their public forms. */
#include "data.h"

static const char file_class[] = "tide.RecordFile";

typedef struct open_file {
    tide_record_file *file; /* NULL once closed */
    tide_record *record;    /* the one that is being copied into Lua */
} open_file;

static int close_file(lua_State *L)
{
    open_file *open = luaL_checkudata(L, 1, file_class);
    tide_record_file_close(open->file);
    tide_record_release(open->record);
    *open = (open_file){0};
    return 0;
}

static void push_feature(lua_State *L, const tide_feature *feature)
{
    if (feature->has_numbers) {
        tide_tensor **slot = tide_lua_new_tensor(L);
        tide_shape shape = {1, {(int64_t)feature->count}};
        TIDE_WITH_RETRY(L, tide_tensor_from_host(slot, feature->numbers, &shape, feature->dtype, TIDE_CPU));
        return;
    }
    lua_newtable(L);
    for (size_t i = 0; i < feature->count; i++) {
        lua_pushlstring(L, feature->strings[i].data, feature->strings[i].count);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

/* Calling a file gives its next record, or closes it at the end. */
static int next_record(lua_State *L)
{
    open_file *open = luaL_checkudata(L, 1, file_class);
    /* The record gets an owner of its own, since a finaliser might close the file. */
    open_file *held = tide_lua_new_owner(L, file_class, sizeof *held);
    lua_toclose(L, -1);
    bool collected = false;
    while (open->file && tide_lua_retry(L, tide_record_file_next(&held->record, open->file), &collected))
        continue;
    if (!held->record)
        return close_file(L);

    lua_newtable(L);
    for (size_t i = 0; i < held->record->feature_count; i++) {
        const tide_feature *feature = &held->record->features[i];
        lua_pushlstring(L, feature->name.data, feature->name.count);
        push_feature(L, feature);
        lua_rawset(L, -3);
    }
    return 1;
}

/* open_records(path) */
static int open_records(lua_State *L)
{
    const char *path = tide_lua_check_text(L, 1, "records: the path");
    open_file *open = tide_lua_new_owner(L, file_class, sizeof *open);
    tide_lua_check(L, tide_lua_blame("records", tide_record_file_open(&open->file, path)));
    return 1;
}

/* record_offsets(path) gives each record's offset as 8 bytes of one string, and then the message if a
 * wrong length hid the rest. */
static int record_offsets(lua_State *L)
{
    open_file *open = tide_lua_new_owner(L, file_class, sizeof *open);
    lua_toclose(L, -1);
    tide_lua_check(L, tide_record_file_open(&open->file, tide_lua_check_text(L, 1, "the path")));
    luaL_Buffer offsets;
    luaL_buffinit(L, &offsets);
    int64_t offset;
    tide_status status;
    while ((status = tide_record_file_pass(&offset, open->file)) == TIDE_OK && offset >= 0)
        luaL_addlstring(&offsets, (const char *)&offset, sizeof offset);
    if (status != TIDE_BAD_FILE)
        tide_lua_check(L, status);
    lua_pushstring(L, status == TIDE_OK ? NULL : tide_error_message());
    lua_replace(L, 1);
    luaL_pushresult(&offsets);
    lua_pushvalue(L, 1);
    return 2;
}

/* seek_record(file, index, offset), where the index counts from 0. */
static int seek_record(lua_State *L)
{
    const open_file *open = luaL_checkudata(L, 1, file_class);
    int64_t index = luaL_checkinteger(L, 2), offset = luaL_checkinteger(L, 3);
    luaL_argcheck(L, open->file && index >= 0 && offset >= 0, 1, "there is no such record");
    tide_record_file_seek(open->file, index, offset);
    return 0;
}

/* list_parts(folder, prefix, count, digits): their paths in one uint8 vector, each ended by a zero byte. */
static int list_parts(lua_State *L)
{
    tide_parts parts = tide_lua_check_parts(L);
    tide_tensor **list = tide_lua_new_tensor(L);
    tide_lua_check(L, tide_parts_list(list, &parts));
    return 1;
}

int tide_lua_open_record_file(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"list_parts", list_parts},
        {"open_records", open_records},
        {"record_offsets", record_offsets},
        {"seek_record", seek_record},
        {0},
    };
    tide_lua_new_class(
        L, file_class,
        (luaL_Reg[]){{"__call", next_record}, {"__close", close_file}, {"__gc", close_file}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
