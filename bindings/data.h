/* What the bindings of records, images and tensor buffers share. */
#pragma once

#include "arguments.h"
#include "tide/records.h"

/* The folder, prefix, count and digits, in arguments 1 to 4. */
static inline tide_parts tide_lua_check_parts(lua_State *L)
{
    return (tide_parts){tide_lua_check_text(L, 1, "the folder's path"),
                        tide_lua_check_text(L, 2, "the prefix"), luaL_checkinteger(L, 3),
                        luaL_checkinteger(L, 4)};
}

/* What core.raw_decoder made. Its name lasts as long as the value at `index` (records.c). */
tide_raw_decoder tide_lua_check_raw_decoder(lua_State *L, int index);

/* Pushes an empty tensor buffer, whose tensors are to go in the returned `list` (tensor_buffer.c). */
tide_results *tide_lua_new_buffer(lua_State *L);
/* Borrows the tensors of the buffer at `index`. */
tide_tensors tide_lua_check_buffer(lua_State *L, int index);

/* Borrows the batch of records at `index`, for the decoder of that name (records.c). */
tide_records tide_lua_check_batch(lua_State *L, int index, const char *decoder);
