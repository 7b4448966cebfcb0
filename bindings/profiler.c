/* The profiler, for lua/tide/profiler.lua. */
#include "tide/profiler.h"

#include "binding.h"

static const char session_class[] = "tide.profiler.session";

typedef struct session {
    bool is_running;
    tide_profile profile;
} session;

static tide_status stop(lua_State *L, session *s)
{
    if (!s->is_running)
        return TIDE_OK;
    s->is_running = tide_lua_context(L)->is_profiled = false;
    return tide_profile_stop(&s->profile);
}

static int close_session(lua_State *L)
{
    session *s = luaL_checkudata(L, 1, session_class);
    stop(L, s);
    tide_profile_release(&s->profile);
    return 0;
}

/* start_profile(): a session, for a <close> variable. */
static int start_profile(lua_State *L)
{
    session *s = lua_newuserdatauv(L, sizeof *s, 0);
    *s = (session){0};
    luaL_setmetatable(L, session_class);
    if (tide_profile_start() != TIDE_OK)
        tide_lua_raise(L, "profile: %s", tide_error_message());
    s->is_running = tide_lua_context(L)->is_profiled = true;
    return 1;
}

static void push_event(lua_State *L, const tide_profile *profile, const tide_profile_event *event)
{
    lua_createtable(L, 0, 8);
    lua_pushstring(L, event->name);
    lua_setfield(L, -2, "name");
    lua_pushstring(L, event->account.scope ? profile->scopes[event->account.scope - 1] : "");
    lua_setfield(L, -2, "module");
    lua_pushboolean(L, event->account.is_backward);
    lua_setfield(L, -2, "is_backward");
    lua_pushboolean(L, event->is_compiled);
    lua_setfield(L, -2, "is_compiled");
    lua_pushnumber(L, event->start);
    lua_setfield(L, -2, "start");
    lua_pushnumber(L, event->seconds);
    lua_setfield(L, -2, "seconds");
    lua_pushnumber(L, event->own_seconds);
    lua_setfield(L, -2, "own_seconds");
    lua_pushinteger(L, event->own_bytes);
    lua_setfield(L, -2, "bytes");
}

/* stop_profile(session): its events, and how long it ran. */
static int stop_profile(lua_State *L)
{
    session *s = luaL_checkudata(L, 1, session_class);
    tide_lua_check(L, stop(L, s));
    lua_newtable(L);
    for (size_t i = 0; i < s->profile.event_count; i++) {
        push_event(L, &s->profile, &s->profile.events[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pushnumber(L, s->profile.seconds);
    return 2;
}

int tide_lua_open_profiler(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(
        L, (luaL_Reg[]){{"start_profile", start_profile}, {"stop_profile", stop_profile}, {0}});
    tide_lua_new_class(L, session_class,
                       (luaL_Reg[]){{"__close", close_session}, {"__gc", close_session}, {0}});
    return 0;
}
