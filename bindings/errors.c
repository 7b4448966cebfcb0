/* Errors that point at the user's line and say what was given. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "lua_sources.h"

tide_text tide_lua_caller(lua_State *L)
{
    tide_text place = {""};
    lua_Debug frame;
    for (int level = 1; !place.text[0] && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0 && strncmp(frame.source, TIDE_CHUNK_PREFIX, strlen(TIDE_CHUNK_PREFIX)) != 0)
            snprintf(place.text, sizeof place.text, "%s:%d", frame.short_src, frame.currentline);
    }
    return place;
}

/* Raises the message on top of the stack. */
static int raise_at_caller(lua_State *L)
{
    tide_text place = tide_lua_caller(L);
    lua_pushfstring(L, "%s%s", place.text, place.text[0] ? ": " : "");
    lua_insert(L, -2);
    lua_pushstring(L, tide_lua_module_path(L).text);
    lua_concat(L, 3);
    return lua_error(L);
}

void tide_lua_raise(lua_State *L, const char *format, ...)
{
    char message[2400];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    luaL_checkstack(L, 4, NULL);
    lua_pushstring(L, message);
    raise_at_caller(L);
    __builtin_unreachable();
}

bool tide_lua_retry(lua_State *L, tide_status status, bool *collected)
{
    if (status != TIDE_OUT_OF_MEMORY || *collected) {
        tide_lua_check(L, status);
        return false;
    }
    *collected = true;
    lua_gc(L, LUA_GCCOLLECT);
    return true;
}

tide_text tide_lua_describe(lua_State *L, int index)
{
    tide_text out;
    int type = lua_type(L, index);
    if (tide_lua_to_tensor(L, index))
        return tide_tensor_describe(tide_lua_to_tensor(L, index));
    if (tide_lua_is_handle(L, index))
        return (tide_text){"a tensor that has been closed"};
    if (type == LUA_TNIL || type == LUA_TNONE)
        return (tide_text){"nil"};

    if (type == LUA_TTABLE && lua_checkstack(L, 2) &&
        luaL_getmetafield(L, index, "__description") != LUA_TNIL) {
        snprintf(out.text, sizeof out.text, "%.60s", lua_isstring(L, -1) ? lua_tostring(L, -1) : "a table");
        lua_pop(L, 1);
    } else if (type == LUA_TBOOLEAN)
        snprintf(out.text, sizeof out.text, "%s", lua_toboolean(L, index) ? "true" : "false");
    else if (tide_lua_to_module(L, index))
        snprintf(out.text, sizeof out.text, "the module %.60s",
                 tide_module_class_name(tide_lua_to_module(L, index)));
    else if (lua_isinteger(L, index))
        snprintf(out.text, sizeof out.text, LUA_INTEGER_FMT, lua_tointeger(L, index));
    else if (type == LUA_TNUMBER)
        snprintf(out.text, sizeof out.text, LUA_NUMBER_FMT, lua_tonumber(L, index));
    else if (type == LUA_TSTRING)
        snprintf(out.text, sizeof out.text,
                 tide_lua_to_text(L, index) ? "the string \"%.60s\""
                                            : "a string with a zero byte after \"%.60s\"",
                 lua_tostring(L, index));
    else
        snprintf(out.text, sizeof out.text, "a %s", lua_typename(L, type));
    return out;
}

/* Suggestions ---------------------------------------------------------------------------------- */

enum { LONGEST_NAME = 63 };

/* Insertions, deletions and substitutions. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_NAME + 1], length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (*a != b[j - 1]);
            size_t skip = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replace < skip ? replace : skip;
        }
    }
    return row[length];
}

void tide_suggestion_consider(tide_suggestion *suggestion, const char *known)
{
    size_t length = strlen(suggestion->wrong);
    if (length > LONGEST_NAME || strlen(known) > LONGEST_NAME)
        return;
    size_t distance = edit_distance(suggestion->wrong, known);
    bool is_better = !suggestion->best || distance < suggestion->distance ||
                     (distance == suggestion->distance && strcmp(known, suggestion->best) < 0);
    if (distance <= (length + 1) / 2 && is_better) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

void tide_suggestion_consider_keys(tide_suggestion *suggestion, lua_State *L, int index)
{
    index = lua_absindex(L, index);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        if (lua_type(L, -2) == LUA_TSTRING)
            tide_suggestion_consider(suggestion, lua_tostring(L, -2));
}

tide_text tide_suggestion_hint(const tide_suggestion *suggestion)
{
    tide_text hint = {""};
    if (suggestion->best)
        snprintf(hint.text, sizeof hint.text, "\n  hint: did you mean \"%s\"?", suggestion->best);
    return hint;
}

/* For tide's Lua half -------------------------------------------------------------------------- */

static int raise_message(lua_State *L)
{
    luaL_checkstring(L, 1);
    lua_settop(L, 1);
    return raise_at_caller(L);
}

static int module_path(lua_State *L)
{
    lua_pushstring(L, tide_lua_module_path(L).text);
    return 1;
}

static int describe(lua_State *L)
{
    lua_pushstring(L, tide_lua_describe(L, 1).text);
    return 1;
}

static int suggest(lua_State *L)
{
    tide_suggestion suggestion = {.wrong = luaL_checkstring(L, 1)};
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_suggestion_consider_keys(&suggestion, L, 2);
    lua_pushstring(L, tide_suggestion_hint(&suggestion).text);
    return 1;
}

int tide_lua_open_errors(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"raise", raise_message},
                                           {"describe", describe},
                                           {"suggest", suggest},
                                           {"module_path", module_path},
                                           {0}});
    return 0;
}
