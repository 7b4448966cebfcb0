/* Record files, readers, writers and decoders. lua/tide/data gives them their public forms. */
#include "tide/records.h"

#include "data.h"

static const char file_class[] = "tide.RecordFile", batch_class[] = "tide.RecordBatch";
static const char reader_class[] = "tide.RecordReader", writer_class[] = "tide.RecordWriter";

/* The folder, prefix, count and digits, in arguments 1 to 4. */
static tide_parts check_parts(lua_State *L)
{
    return (tide_parts){tide_lua_check_text(L, 1, "the folder's path"),
                        tide_lua_check_text(L, 2, "the prefix"), luaL_checkinteger(L, 3),
                        luaL_checkinteger(L, 4)};
}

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

/* open_reader(folder, prefix, count, digits, batch_size, shuffle_buffer_size, shuffle_parts, seed?) */
static int open_reader(lua_State *L)
{
    tide_parts parts = check_parts(L);
    tide_generator own = {.seed = (uint64_t)luaL_optinteger(L, 8, 0)};
    tide_reader_options options = {
        .batch_size = luaL_checkinteger(L, 5),
        .shuffle_buffer_size = luaL_checkinteger(L, 6),
        .shuffle_parts = lua_toboolean(L, 7),
        .generator = lua_isnoneornil(L, 8) ? &tide_lua_context(L)->generator : &own,
    };
    tide_record_reader **reader = tide_lua_new_owner(L, reader_class, sizeof(tide_record_reader *));
    tide_lua_check(L, tide_lua_blame("OFRecordReader", tide_record_reader_open(reader, &parts, &options)));
    return 1;
}

static int next_batch(lua_State *L)
{
    tide_records *batch = tide_lua_new_owner(L, batch_class, sizeof *batch);
    bool collected = false;
    while (tide_lua_retry(
        L, tide_lua_blame("OFRecordReader", tide_record_reader_next(batch, check_reader(L))), &collected))
        continue;
    return 1;
}

static int count_records(lua_State *L)
{
    int64_t count;
    tide_lua_check(L, tide_lua_blame("OFRecordReader", tide_record_reader_count(&count, check_reader(L))));
    lua_pushinteger(L, count);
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

static const char raw_name[] = "OFRecordRawDecoder";

/* Takes a batch. Its own upvalues are a tide_raw_decoder and the name that this points to. */
static int decode_raw(lua_State *L)
{
    const tide_raw_decoder *decoder = lua_touserdata(L, lua_upvalueindex(TIDE_UPVALUES + 1));
    lua_settop(L, 1);
    tide_tensor **rows = tide_lua_new_tensor(L);
    bool collected = false;
    while (tide_lua_retry(
        L, tide_lua_blame(raw_name, tide_decode_raw(rows, tide_lua_check_batch(L, 1, raw_name), decoder)),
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

/* raw_decoder(name, shape, dtype, pads, truncates): a function from a batch to a tensor. */
static int raw_decoder(lua_State *L)
{
    lua_settop(L, 5);
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_raw_decoder *decoder = lua_newuserdatauv(L, sizeof *decoder, 0);
    *decoder = (tide_raw_decoder){
        .name = tide_lua_check_text(L, 1, "the feature's name"),
        .pads = lua_toboolean(L, 4),
        .truncates = lua_toboolean(L, 5),
    };
    tide_lua_check(L, tide_lua_blame(raw_name, read_row_shape(&decoder->shape, L, 2)));
    tide_lua_check(L, tide_lua_blame(raw_name, tide_dtype_parse(&decoder->dtype, luaL_checkstring(L, 3))));
    lua_pushvalue(L, 1);
    tide_lua_push_function(L, decode_raw, 2);
    return 1;
}

/* Writers -------------------------------------------------------------------------------------- */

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
    tide_parts parts = check_parts(L);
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
        {"commit_writer", commit_writer},
        {"count_records", count_records},
        {"decode_bytes", decode_bytes},
        {"discard_writer", discard_writer},
        {"next_batch", next_batch},
        {"open_reader", open_reader},
        {"open_records", open_records},
        {"open_writer", open_writer},
        {"raw_decoder", raw_decoder},
        {"write_record", write_record},
        {0},
    };
    tide_lua_new_class(
        L, file_class,
        (luaL_Reg[]){{"__call", next_record}, {"__close", close_file}, {"__gc", close_file}, {0}});
    tide_lua_new_class(L, batch_class, batch_metamethods);
    tide_lua_new_class(L, reader_class, (luaL_Reg[]){{"__gc", close_reader}, {0}});
    tide_lua_new_class(L, writer_class, (luaL_Reg[]){{"__gc", discard_writer}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
