/* Record files, readers and decoders. lua/tide/data gives them their public forms. */
#include "tide/records.h"

#include "data.h"

static const char file_class[] = "tide.RecordFile", batch_class[] = "tide.RecordBatch";
static const char reader_class[] = "tide.RecordReader", raw_class[] = "tide.RawDecoder";

/* One file ------------------------------------------------------------------------------------- */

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
        bool collected = false;
        while (tide_lua_retry(
            L, tide_tensor_from_host(slot, feature->numbers, &shape, feature->dtype, TIDE_CPU), &collected))
            continue;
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

/* list_parts(folder, prefix, count, digits) gives their paths in one uint8 vector, each ended by a zero byte.
 */
static int list_parts(lua_State *L)
{
    tide_parts parts = tide_lua_check_parts(L);
    tide_tensor **list = tide_lua_new_tensor(L);
    tide_lua_check(L, tide_parts_list(list, &parts));
    return 1;
}

/* Readers and their batches -------------------------------------------------------------------- */

static int close_reader(lua_State *L)
{
    tide_record_reader **reader = luaL_checkudata(L, 1, reader_class);
    tide_record_reader_close(*reader);
    *reader = NULL;
    return 0;
}

static tide_record_reader *check_reader(lua_State *L)
{
    tide_record_reader **reader = luaL_checkudata(L, 1, reader_class);
    if (!*reader)
        tide_lua_raise(L, "OFRecordReader: the reader has been closed");
    return *reader;
}

/* open_reader(folder, prefix, count, digits, batch_size, shuffle_buffer_size, shuffle_parts, seed?, rank,
 * world_size, skips_damage, image_feature?) */
static int open_reader(lua_State *L)
{
    tide_parts parts = tide_lua_check_parts(L);
    tide_generator own = {.seed = (uint64_t)luaL_optinteger(L, 8, 0)};
    tide_reader_options options = {
        .batch_size = luaL_checkinteger(L, 5),
        .shuffle_buffer_size = luaL_checkinteger(L, 6),
        .shuffle_parts = lua_toboolean(L, 7),
        .generator = lua_isnoneornil(L, 8) ? &tide_lua_context(L)->generator : &own,
        .rank = luaL_checkinteger(L, 9),
        .world_size = luaL_checkinteger(L, 10),
        .skips_damage = lua_toboolean(L, 11),
        .image_feature = lua_isnoneornil(L, 12) ? NULL : tide_lua_check_text(L, 12, "the feature's name"),
    };
    tide_record_reader **reader = tide_lua_new_owner(L, reader_class, sizeof(tide_record_reader *));
    tide_lua_check(L, tide_lua_blame("OFRecordReader", tide_record_reader_open(reader, &parts, &options)));
    return 1;
}

static int await_batch(lua_State *L)
{
    bool collected = false;
    while (tide_lua_retry(L, tide_lua_blame("OFRecordReader", tide_record_reader_await(check_reader(L))),
                          &collected))
        continue;
    return 0;
}

/* next_batch(reader, skipped, count, batch?) adds that part of the reader's next batch to one, or to a new
 * one. */
static int next_batch(lua_State *L)
{
    size_t skipped = (size_t)luaL_checkinteger(L, 2), count = (size_t)luaL_checkinteger(L, 3);
    lua_settop(L, 4);
    tide_records *batch = lua_isnil(L, 4) ? tide_lua_new_owner(L, batch_class, sizeof *batch)
                                          : luaL_checkudata(L, 4, batch_class);
    tide_records whole = {0};
    tide_status status = tide_record_reader_next(&whole, check_reader(L));
    if (status == TIDE_OK)
        status = tide_records_move(batch, &whole, skipped, count);
    tide_records_release(&whole);
    tide_lua_check(L, tide_lua_blame("OFRecordReader", status));
    return 1;
}

static int count_records(lua_State *L)
{
    int64_t count;
    tide_lua_check(L, tide_lua_blame("OFRecordReader", tide_record_reader_count(&count, check_reader(L))));
    lua_pushinteger(L, count);
    return 1;
}

static int count_skipped(lua_State *L)
{
    lua_pushinteger(L, tide_record_reader_skipped(check_reader(L)));
    return 1;
}

static int save_reader(lua_State *L)
{
    tide_tensor **position = tide_lua_new_tensor(L);
    tide_lua_check(L, tide_record_reader_save(position, check_reader(L)));
    return 1;
}

/* restore_reader(reader, position) gives the message if the position does not fit. */
static int restore_reader(lua_State *L)
{
    tide_tensor *position = tide_lua_to_tensor(L, 2);
    tide_status status =
        position ? tide_record_reader_restore(check_reader(L), position)
                 : TIDE_FAIL(TIDE_INVALID, "%s is not a reader's position", tide_lua_describe(L, 2).text);
    lua_pushstring(L, status == TIDE_OK ? NULL : tide_error_message());
    return 1;
}

static int release_batch(lua_State *L)
{
    tide_records_release(luaL_checkudata(L, 1, batch_class));
    return 0;
}

static int batch_length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)((tide_records *)luaL_checkudata(L, 1, batch_class))->count);
    return 1;
}

static int show_batch(lua_State *L)
{
    lua_pushfstring(L, "a batch of %I records", luaL_len(L, 1));
    return 1;
}

/* Decoders ------------------------------------------------------------------------------------- */

tide_records tide_lua_check_batch(lua_State *L, int index, const char *decoder)
{
    const tide_records *batch = luaL_testudata(L, index, batch_class);
    if (!batch || batch->count == 0)
        tide_lua_raise(L, "%s: the input must be a batch from an OFRecordReader, not %s", decoder,
                       batch ? "one that has been closed" : tide_lua_describe(L, index).text);
    return *batch;
}

/* decode_bytes(batch, name) */
static int decode_bytes(lua_State *L)
{
    static const char self[] = "OFRecordBytesDecoder";
    const char *name = tide_lua_check_text(L, 2, "the feature's name");
    tide_results *buffer = tide_lua_new_buffer(L);
    bool collected = false;
    while (tide_lua_retry(
        L, tide_lua_blame(self, tide_decode_bytes(buffer, tide_lua_check_batch(L, 1, self), name)),
        &collected))
        continue;
    return 1;
}

tide_raw_decoder tide_lua_check_raw_decoder(lua_State *L, int index)
{
    return *(tide_raw_decoder *)luaL_checkudata(L, index, raw_class);
}

/* decode_raw(batch, decoder) */
static int decode_raw(lua_State *L)
{
    static const char self[] = "OFRecordRawDecoder";
    tide_raw_decoder decoder = tide_lua_check_raw_decoder(L, 2);
    tide_tensor **rows = tide_lua_new_tensor(L);
    bool collected = false;
    while (tide_lua_retry(
        L, tide_lua_blame(self, tide_decode_raw(rows, tide_lua_check_batch(L, 1, self), &decoder)),
        &collected))
        continue;
    return 1;
}

/* Leaves a dim for the batch. */
static tide_status read_row_shape(tide_shape *shape, lua_State *L, int index)
{
    TIDE_REQUIRE(lua_rawlen(L, index) < TIDE_MAX_DIMS, "shape has %zu dims, but the limit is %d",
                 (size_t)lua_rawlen(L, index), TIDE_MAX_DIMS - 1);
    shape->rank = (int)lua_rawlen(L, index);
    for (int dim = 0; dim < shape->rank; dim++) {
        lua_rawgeti(L, index, dim + 1);
        TIDE_REQUIRE(tide_lua_to_integer(&shape->dims[dim], L, -1) && shape->dims[dim] >= 0,
                     "item %d of shape must be a size, not %s", dim + 1, tide_lua_describe(L, -1).text);
        lua_pop(L, 1);
    }
    return TIDE_OK;
}

/* raw_decoder(name, shape, dtype, pads, truncates, owner), where `owner` starts the messages. */
static int raw_decoder(lua_State *L)
{
    const char *owner = luaL_checkstring(L, 6);
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_raw_decoder *decoder = lua_newuserdatauv(L, sizeof *decoder, 1);
    *decoder = (tide_raw_decoder){
        .name = tide_lua_check_text(L, 1, "the feature's name"),
        .pads = lua_toboolean(L, 4),
        .truncates = lua_toboolean(L, 5),
    };
    tide_lua_check(L, tide_lua_blame(owner, read_row_shape(&decoder->shape, L, 2)));
    tide_lua_check(L, tide_lua_blame(owner, tide_dtype_parse(&decoder->dtype, luaL_checkstring(L, 3))));
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    luaL_setmetatable(L, raw_class);
    return 1;
}

int tide_lua_open_records(lua_State *L)
{
    static const luaL_Reg batch_metamethods[] = {
        {"__close", release_batch},
        {"__gc", release_batch},
        {"__len", batch_length},
        {"__tostring", show_batch},
        {0},
    };
    static const luaL_Reg functions[] = {
        {"await_batch", await_batch},
        {"count_records", count_records},
        {"count_skipped", count_skipped},
        {"decode_bytes", decode_bytes},
        {"decode_raw", decode_raw},
        {"list_parts", list_parts},
        {"next_batch", next_batch},
        {"open_reader", open_reader},
        {"open_records", open_records},
        {"raw_decoder", raw_decoder},
        {"record_offsets", record_offsets},
        {"restore_reader", restore_reader},
        {"save_reader", save_reader},
        {"seek_record", seek_record},
        {0},
    };
    tide_lua_new_class(
        L, file_class,
        (luaL_Reg[]){{"__call", next_record}, {"__close", close_file}, {"__gc", close_file}, {0}});
    tide_lua_new_class(L, batch_class, batch_metamethods);
    tide_lua_new_class(L, reader_class, (luaL_Reg[]){{"__gc", close_reader}, {0}});
    tide_lua_new_class(L, raw_class, (luaL_Reg[]){{0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
