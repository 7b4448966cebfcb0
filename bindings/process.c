/* The clock, threads, instruction sets, memory figures and the terminal. */
#include <limits.h>
#include <sys/ioctl.h>

#include "arguments.h"

static int64_t check_integer(lua_State *L, const char *what)
{
    int64_t value;
    if (!tide_lua_to_integer(&value, L, 1))
        tide_lua_raise(L, "%s must be an integer, not %s", what, tide_lua_describe(L, 1).text);
    return value;
}

static tide_device optional_device(lua_State *L)
{
    tide_device device = TIDE_CPU;
    if (lua_isnoneornil(L, 1))
        return device;
    if (lua_type(L, 1) != LUA_TSTRING)
        tide_lua_raise(L, "device must be the name of a device, not %s", tide_lua_describe(L, 1).text);
    tide_lua_check(L, tide_device_parse(&device, lua_tostring(L, 1)));
    return device;
}

static int now(lua_State *L)
{
    lua_pushnumber(L, tide_seconds());
    return 1;
}

static int get_num_threads(lua_State *L)
{
    lua_pushinteger(L, tide_get_num_threads());
    return 1;
}

static int set_num_threads(lua_State *L)
{
    int64_t count = check_integer(L, "set_num_threads: the count");
    tide_lua_check(L, tide_set_num_threads(count > INT_MAX   ? INT_MAX
                                           : count < INT_MIN ? INT_MIN
                                                             : (int)count));
    return 0;
}

/* The instruction set in use, and an array of those that this processor has. */
static int get_isa(lua_State *L)
{
    lua_pushstring(L, tide_isa_name(tide_get_isa()));
    lua_newtable(L);
    for (int isa = 0; isa < TIDE_ISA_COUNT && tide_isa_is_available((tide_isa)isa); isa++) {
        lua_pushstring(L, tide_isa_name((tide_isa)isa));
        lua_rawseti(L, -2, isa + 1);
    }
    return 2;
}

static int set_isa(lua_State *L)
{
    const char *names[TIDE_ISA_COUNT + 1] = {0};
    for (int isa = 0; isa < TIDE_ISA_COUNT; isa++)
        names[isa] = tide_isa_name((tide_isa)isa);
    tide_lua_check(L, tide_set_isa((tide_isa)luaL_checkoption(L, 1, NULL, names)));
    return 0;
}

static void set_bytes(lua_State *L, const char *name, size_t bytes)
{
    lua_pushinteger(L, (lua_Integer)bytes);
    lua_setfield(L, -2, name);
}

static int memory_stats(lua_State *L)
{
    tide_memory_stats stats;
    tide_lua_check(L, tide_get_memory_stats(&stats, optional_device(L)));
    lua_createtable(L, 0, 3);
    set_bytes(L, "allocated", stats.allocated);
    set_bytes(L, "peak", stats.peak);
    set_bytes(L, "reserved", stats.reserved);
    return 1;
}

static int reset_peak_memory_stats(lua_State *L)
{
    tide_lua_check(L, tide_reset_peak_memory(optional_device(L)));
    return 0;
}

static int empty_cache(lua_State *L)
{
    tide_lua_check(L, tide_empty_cache(optional_device(L)));
    return 0;
}

/* The width of the terminal that a Lua file writes to; nil if it is not a terminal. */
static int terminal_columns(lua_State *L)
{
    const luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    struct winsize size;
    if (!stream->closef || ioctl(fileno(stream->f), TIOCGWINSZ, &size) != 0)
        return 0;
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    return 1;
}

int tide_lua_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"empty_cache", empty_cache},
        {"get_isa", get_isa},
        {"get_num_threads", get_num_threads},
        {"memory_stats", memory_stats},
        {"reset_peak_memory_stats", reset_peak_memory_stats},
        {"set_isa", set_isa},
        {"set_num_threads", set_num_threads},
        {"terminal_columns", terminal_columns},
        {"time", now},
        {0},
    };
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    lua_pushliteral(L, TIDE_VERSION);
    lua_setfield(L, 1, "version");
    return 0;
}
