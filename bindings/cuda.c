/* What lua/tide/cuda is built on. Devices and streams are numbers here. */
#include "tide/cuda.h"

#include <limits.h>

#include "binding.h"

static const char event_class[] = "tide.cuda.Mark";

static const tide_cuda *open_cuda(lua_State *L)
{
    const tide_cuda *cuda;
    tide_lua_check(L, tide_cuda_open(&cuda));
    return cuda;
}

/* Gives the GPU all the work that Lua has asked for. */
static void catch_up(lua_State *L)
{
    tide_lua_compiler *own = tide_lua_active_compiler(L);
    if (own)
        tide_lua_flush(L, own, "");
}

static const tide_cuda *open_caught_up(lua_State *L)
{
    catch_up(L);
    return open_cuda(L);
}

static int check_number(lua_State *L, int arg)
{
    lua_Integer number = luaL_checkinteger(L, arg);
    luaL_argcheck(L, number >= INT_MIN && number <= INT_MAX, arg, "out of range");
    return (int)number;
}

/* Devices -------------------------------------------------------------------------------------- */

static int device_count(lua_State *L)
{
    const tide_cuda *cuda;
    lua_pushinteger(L, tide_cuda_open(&cuda) == TIDE_OK ? cuda->device_count : 0);
    return 1;
}

static int properties(lua_State *L)
{
    tide_cuda_properties found;
    tide_lua_check(L, open_cuda(L)->properties(&found, check_number(L, 1)));
    lua_pushstring(L, found.name);
    lua_pushinteger(L, found.major);
    lua_pushinteger(L, found.minor);
    lua_pushinteger(L, found.multiprocessors);
    lua_pushinteger(L, (lua_Integer)found.total_memory);
    lua_pushinteger(L, (lua_Integer)found.free_memory);
    return 6;
}

static int synchronize(lua_State *L)
{
    tide_lua_check(L, open_caught_up(L)->synchronize(check_number(L, 1)));
    return 0;
}

/* cuda_tf32(matmul, convolution) changes those that are not nil, and gives both. */
static int tf32(lua_State *L)
{
    tide_tf32 allowed = tide_get_tf32();
    if (!lua_isnoneornil(L, 1))
        allowed.matmul = lua_toboolean(L, 1);
    if (!lua_isnoneornil(L, 2))
        allowed.convolution = lua_toboolean(L, 2);
    catch_up(L);
    tide_set_tf32(allowed);
    lua_pushboolean(L, allowed.matmul);
    lua_pushboolean(L, allowed.convolution);
    return 2;
}

/* Streams and events --------------------------------------------------------------------------- */

static int get_stream(lua_State *L)
{
    int stream;
    tide_lua_check(L, open_cuda(L)->get_stream(&stream, check_number(L, 1)));
    lua_pushinteger(L, stream);
    return 1;
}

static int set_stream(lua_State *L)
{
    tide_lua_check(L, open_caught_up(L)->set_stream(check_number(L, 1), check_number(L, 2)));
    return 0;
}

static const tide_cuda_event *check_event(lua_State *L, int arg)
{
    tide_cuda_event **event = luaL_checkudata(L, arg, event_class);
    luaL_argcheck(L, *event, arg, "the event has been collected");
    return *event;
}

static int record(lua_State *L)
{
    int device = check_number(L, 1), stream = check_number(L, 2);
    const tide_cuda *cuda = open_caught_up(L);
    tide_cuda_event **event = lua_newuserdatauv(L, sizeof *event, 0);
    *event = NULL;
    luaL_setmetatable(L, event_class);
    tide_lua_check(L, cuda->record(event, device, stream));
    return 1;
}

static int release(lua_State *L)
{
    tide_cuda_event **event = luaL_checkudata(L, 1, event_class);
    if (*event)
        open_cuda(L)->release(*event);
    *event = NULL;
    return 0;
}

static int has_passed(lua_State *L)
{
    bool passed;
    tide_lua_check(L, open_cuda(L)->has_passed(&passed, check_event(L, 1)));
    lua_pushboolean(L, passed);
    return 1;
}

static int wait_for(lua_State *L)
{
    tide_lua_check(L, open_cuda(L)->wait(check_event(L, 1)));
    return 0;
}

static int wait_in_stream(lua_State *L)
{
    tide_lua_check(L,
                   open_cuda(L)->wait_in_stream(check_number(L, 1), check_number(L, 2), check_event(L, 3)));
    return 0;
}

static int seconds_between(lua_State *L)
{
    double seconds;
    tide_lua_check(L, open_cuda(L)->seconds_between(&seconds, check_event(L, 1), check_event(L, 2)));
    lua_pushnumber(L, seconds);
    return 1;
}

/* Pinned memory -------------------------------------------------------------------------------- */

static int is_pinned(lua_State *L)
{
    lua_pushboolean(L, tide_tensor_is_pinned(tide_lua_check_tensor(L, 1, "is_pinned: the receiver")));
    return 1;
}

static int pinned_like(lua_State *L)
{
    tide_tensor **slot = tide_lua_new_tensor(L);
    TIDE_WITH_RETRY(L,
                    tide_tensor_pinned_like(slot, tide_lua_check_tensor(L, 1, "pin_memory: the receiver")));
    return 1;
}

int tide_lua_open_cuda(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"cuda_device_count", device_count},
        {"cuda_get_stream", get_stream},
        {"cuda_has_passed", has_passed},
        {"cuda_properties", properties},
        {"cuda_record", record},
        {"cuda_seconds_between", seconds_between},
        {"cuda_set_stream", set_stream},
        {"cuda_synchronize", synchronize},
        {"cuda_tf32", tf32},
        {"cuda_wait", wait_for},
        {"cuda_wait_in_stream", wait_in_stream},
        {"pinned_like", pinned_like},
        {0},
    };
    tide_lua_set_functions(L, (const luaL_Reg[]){{"is_pinned", is_pinned}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    lua_pushinteger(L, TIDE_CUDA_STREAMS);
    lua_setfield(L, 1, "CUDA_STREAMS");
    tide_lua_new_class(L, event_class, (const luaL_Reg[]){{"__gc", release}, {0}});
    return 0;
}
