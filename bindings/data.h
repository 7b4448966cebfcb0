/* What the bindings of files, records and tensor buffers share. */
#pragma once

#include <string.h>

#include "arguments.h"
#include "tide/records.h"

/* Pushes a zeroed userdata of a class, to own what the runtime is about to make. */
static inline void *tide_lua_new_owner(lua_State *L, const char *class_name, size_t size)
{
    tide_collector_check(&tide_lua_context(L)->collector, L);
    void *owner = memset(lua_newuserdatauv(L, size, 0), 0, size);
    luaL_setmetatable(L, class_name);
    return owner;
}

/* A string that C will see whole. `what` starts the message: "load: the path". */
static inline const char *tide_lua_check_text(lua_State *L, int index, const char *what)
{
    size_t length;
    const char *text = luaL_checklstring(L, index, &length);
    if (strlen(text) != length)
        tide_lua_raise(L, "%s has a zero byte after \"%.200s\"", what, text);
    return text;
}

/* The folder, prefix, count and digits, in arguments 1 to 4. */
static inline tide_parts tide_lua_check_parts(lua_State *L)
{
    return (tide_parts){tide_lua_check_text(L, 1, "the folder's path"),
                        tide_lua_check_text(L, 2, "the prefix"), luaL_checkinteger(L, 3),
                        luaL_checkinteger(L, 4)};
}

/* What core.raw_decoder made. Its name lasts as long as the value at `index` (records.c). */
tide_raw_decoder tide_lua_check_raw_decoder(lua_State *L, int index);

/* Starts the message of a failed `status` with the name of what the user called. */
static inline tide_status tide_lua_blame(const char *name, tide_status status)
{
    return status == TIDE_OK ? status : TIDE_FAIL(status, "%s: %s", name, tide_error_message());
}

/* Pushes an empty tensor buffer, whose tensors are to go in the returned `list` (tensor_buffer.c). */
tide_results *tide_lua_new_buffer(lua_State *L);
/* Borrows the tensors of the buffer at `index`. */
tide_tensors tide_lua_check_buffer(lua_State *L, int index);

/* Borrows the batch of records at `index`, for the decoder of that name (records.c). */
tide_records tide_lua_check_batch(lua_State *L, int index, const char *decoder);
