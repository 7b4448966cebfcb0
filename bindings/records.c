/* Readers of records, and decoders. lua/tide/data gives them their public forms. */
#include "tide/records.h"

#include "data.h"

static const char batch_class[] = "tide.RecordBatch";
static const char reader_class[] = "tide.RecordReader", raw_class[] = "tide.RawDecoder";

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
    TIDE_WITH_RETRY(L, tide_lua_blame("OFRecordReader", tide_record_reader_await(check_reader(L))));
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
    TIDE_WITH_RETRY(L,
                    tide_lua_blame(self, tide_decode_bytes(buffer, tide_lua_check_batch(L, 1, self), name)));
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
    TIDE_WITH_RETRY(L,
                    tide_lua_blame(self, tide_decode_raw(rows, tide_lua_check_batch(L, 1, self), &decoder)));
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
    const char *dtype = tide_lua_check_text(L, 3, "the dtype");
    tide_lua_check(L, tide_lua_blame(owner, tide_dtype_parse(&decoder->dtype, dtype)));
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
        {"next_batch", next_batch},
        {"open_reader", open_reader},
        {"raw_decoder", raw_decoder},
        {"restore_reader", restore_reader},
        {"save_reader", save_reader},
        {0},
    };
    tide_lua_new_class(L, batch_class, batch_metamethods);
    tide_lua_new_class(L, reader_class, (luaL_Reg[]){{"__gc", close_reader}, {0}});
    tide_lua_new_class(L, raw_class, (luaL_Reg[]){{0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
