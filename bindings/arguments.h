/* Lua values as an op's arguments, by its schema. This is where dims and positions that count from
 * 1 become the runtime's, which count from 0.
 *
 * Only the three checks at the end raise. Nothing else allocates in Lua, so the tensors stay borrowed. */
#pragma once

#include "binding.h"

typedef struct tide_lua_arguments {
    tide_value values[TIDE_MAX_ARGS];
    int progress; /* how far a failed reading got, to tell which overload was meant */

    /* Room for the items of lists. */
    size_t used;
    int64_t room[48];
    int block_count;
    void *blocks[TIDE_MAX_ARGS];
} tide_lua_arguments;

/* Reads stack slots 1 to `count`. Follow it with tide_lua_release_arguments, whatever it returns. */
tide_status tide_lua_read_arguments(tide_lua_arguments *arguments, lua_State *L, int count,
                                    const tide_schema *schema);
void tide_lua_release_arguments(tide_lua_arguments *arguments);

/* A number or a boolean. */
bool tide_lua_to_scalar(tide_value *out, lua_State *L, int index);
/* An integer, or a float with a whole value; never a string. */
bool tide_lua_to_integer(int64_t *out, lua_State *L, int index);
/* A string that C will see whole; NULL for one with a zero byte, and for any other value. */
const char *tide_lua_to_text(lua_State *L, int index);
/* The length of a table with the keys 1..n and no others; fails for any other table. */
tide_status tide_lua_list_length(size_t *out, lua_State *L, int index, const char *name);

/* What the string at `index` names. These raise for any other value. */
tide_dtype tide_lua_check_dtype(lua_State *L, int index);
tide_device tide_lua_check_device(lua_State *L, int index);

/* A string that C will see whole. `what` starts the message: "load: the path". */
const char *tide_lua_check_text(lua_State *L, int index, const char *what);
