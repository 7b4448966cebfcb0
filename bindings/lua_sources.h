/* The files under lua/, as tools/embed-lua builds them into the binding. */
#pragma once

/* Starts the chunk name of each, which is how an error tells tide's lines from the user's. */
#define TIDE_CHUNK_PREFIX "@[tide]/"

typedef struct tide_lua_source {
    const char *module; /* NULL after the last */
    const char *chunk_name;
    const char *text;
} tide_lua_source;

extern const tide_lua_source tide_lua_sources[];
