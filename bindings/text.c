/* What Lua's strings lack for file names and spreadsheets. */
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "arguments.h"

static const char converter_class[] = "tide.Converter";

/* bytes_precede(a, b) orders names, where `<` would depend on the host's locale. */
static int bytes_precede(lua_State *L)
{
    size_t a_size, b_size;
    const char *a = luaL_checklstring(L, 1, &a_size), *b = luaL_checklstring(L, 2, &b_size);
    int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
    lua_pushboolean(L, order < 0 || (order == 0 && a_size < b_size));
    return 1;
}

static int close_converter(lua_State *L)
{
    iconv_t *converter = luaL_checkudata(L, 1, converter_class);
    if (*converter)
        iconv_close(*converter);
    *converter = NULL;
    return 0;
}

/* to_utf8(bytes, encoding) gives the text as far as it is valid and whether that is all of it, or
 * nothing if the encoding is unknown. */
static int to_utf8(lua_State *L)
{
    size_t left;
    char *bytes = (char *)luaL_checklstring(L, 1, &left);
    const char *encoding = tide_lua_check_text(L, 2, "the encoding");
    iconv_t *converter = tide_lua_new_owner(L, converter_class, sizeof *converter);
    lua_toclose(L, -1);
    iconv_t opened = iconv_open("UTF-8", encoding);
    if ((intptr_t)opened == -1)
        return 0;
    *converter = opened;

    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (bool is_full = true; is_full;) {
        size_t size = left + 16, room = size;
        char *end = luaL_prepbuffsize(&text, size);
        is_full = iconv(opened, &bytes, &left, &end, &room) == (size_t)-1 && errno == E2BIG;
        luaL_addsize(&text, size - room);
    }
    luaL_pushresult(&text);
    lua_pushboolean(L, left == 0);
    return 2;
}

int tide_lua_open_text(lua_State *L)
{
    tide_lua_new_class(L, converter_class,
                       (luaL_Reg[]){{"__close", close_converter}, {"__gc", close_converter}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"bytes_precede", bytes_precede}, {"to_utf8", to_utf8}, {0}});
    return 0;
}
