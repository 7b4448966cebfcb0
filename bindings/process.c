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

static int check_count(lua_State *L, const char *what)
{
    int64_t count = check_integer(L, what);
    return count > INT_MAX ? INT_MAX : count < INT_MIN ? INT_MIN : (int)count;
}

static tide_device optional_device(lua_State *L, int arg)
{
    if (lua_isnoneornil(L, arg))
        return TIDE_CPU;
    if (lua_type(L, arg) != LUA_TSTRING)
        tide_lua_raise(L, "device must be the name of a device, not %s", tide_lua_describe(L, arg).text);
    return tide_lua_check_device(L, arg);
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
    tide_lua_check(L, tide_set_num_threads(check_count(L, "set_num_threads: the count")));
    return 0;
}

/* Lua may only lower this limit and the next, so that a script cannot undo its host's. */
static int limit_threads(lua_State *L)
{
    int count = check_count(L, "limit_threads: the count");
    if (count < tide_get_thread_limit())
        tide_lua_check(L, tide_set_thread_limit(count));
    lua_pushinteger(L, tide_get_thread_limit());
    return 1;
}

static int limit_memory(lua_State *L)
{
    int64_t bytes = check_integer(L, "limit_memory: the number of bytes");
    if (bytes < 1)
        tide_lua_raise(L, "limit_memory: the number of bytes must be positive, not %s", lua_tostring(L, 1));
    tide_device device = optional_device(L, 2);
    tide_memory_stats stats;
    tide_lua_check(L, tide_get_memory_stats(&stats, device));
    bool is_lower = (size_t)bytes < stats.capacity;
    if (is_lower)
        tide_lua_check(L, tide_set_memory_limit(device, (size_t)bytes));
    lua_pushinteger(L, is_lower ? bytes : (lua_Integer)stats.capacity);
    return 1;
}

/* Gives what tide_load_library reports, or nothing after the last. */
static int load_library(lua_State *L)
{
    tide_library_report report;
    int position = check_count(L, "load_library: the position");
    if (position < 1 || !tide_load_library(&report, position - 1))
        return 0;
    lua_pushstring(L, report.name);
    lua_pushboolean(L, report.is_loaded);
    lua_pushstring(L, report.outcome);
    return 3;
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
    tide_lua_check(L, tide_get_memory_stats(&stats, optional_device(L, 1)));
    lua_createtable(L, 0, 3);
    set_bytes(L, "allocated", stats.allocated);
    set_bytes(L, "peak", stats.peak);
    set_bytes(L, "reserved", stats.reserved);
    return 1;
}

static int reset_peak_memory_stats(lua_State *L)
{
    tide_lua_check(L, tide_reset_peak_memory(optional_device(L, 1)));
    return 0;
}

static int empty_cache(lua_State *L)
{
    tide_lua_check(L, tide_empty_cache(optional_device(L, 1)));
    return 0;
}

/* The columns and rows of the terminal that a Lua file writes to; nil if it is not a terminal. */
static int terminal_columns(lua_State *L)
{
    const luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    struct winsize size;
    if (!stream->closef || ioctl(fileno(stream->f), TIOCGWINSZ, &size) != 0)
        return 0;
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
    return 2;
}

int tide_lua_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"empty_cache", empty_cache},
        {"get_isa", get_isa},
        {"get_num_threads", get_num_threads},
        {"limit_memory", limit_memory},
        {"limit_threads", limit_threads},
        {"load_library", load_library},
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
