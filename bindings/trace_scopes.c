/* Where a trace applies. Like a mode, it covers the coroutine that opened it and those that it resumes. */
#include "tide/journal.h"
#include "trace.h"

static const char tracer_class[] = "tide.jit.tracer", scope_class[] = "tide.jit.scope",
                  tracers_key[] = "tide.jit.tracers";

/* A userdata; its user values keep `owner` and `tracer` alive. */
typedef struct trace_scope {
    struct trace_scope *older;
    lua_State *owner;
    tide_lua_tracer *tracer;
    tide_trace_phase phase;
    /* For a rehearsal, whose writes and draws are undone when it ends. */
    tide_journal *journal;
    tide_generator generator;
} trace_scope;

static const trace_scope *covering(lua_State *L, const trace_scope *scope)
{
    while (scope && !tide_lua_covers(L, scope->owner))
        scope = scope->older;
    return scope;
}

tide_journal *tide_lua_journal(lua_State *L)
{
    const trace_scope *scope = covering(L, tide_lua_context(L)->traces);
    while (scope && !scope->journal)
        scope = covering(L, scope->older);
    return scope ? scope->journal : NULL;
}

static tide_lua_tracer *tracer_in(lua_State *L, tide_trace_phase phase)
{
    const trace_scope *scope = covering(L, tide_lua_context(L)->traces);
    return scope && scope->phase == phase ? scope->tracer : NULL;
}

bool tide_lua_is_recording(lua_State *L)
{
    return tracer_in(L, TIDE_TRACE_RECORDING) != NULL;
}

tide_lua_tracer *tide_lua_push_tracer(lua_State *L, tide_trace_phase phase)
{
    tide_lua_tracer *tracer = tracer_in(L, phase);
    if (!tracer)
        return NULL;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_getfield(L, LUA_REGISTRYINDEX, tracers_key);
    lua_rawgetp(L, -1, tracer);
    lua_remove(L, -2);
    if (!lua_isnil(L, -1))
        return tracer;
    lua_pop(L, 1); /* its coroutine was abandoned, and is being finalised */
    return NULL;
}

tide_lua_tracer *tide_lua_push_recording_tracer(lua_State *L)
{
    tide_lua_tracer *tracer = tide_lua_push_tracer(L, TIDE_TRACE_RECORDING);
    if (!tracer)
        tide_lua_raise(L, "no trace is being recorded");
    return tracer;
}

void tide_lua_refuse_in_trace(lua_State *L, const char *what)
{
    if (tide_lua_context(L)->traces && tide_lua_is_recording(L))
        tide_lua_raise(
            L,
            "a trace cannot record %s\n"
            "  hint: a graph keeps tide.cond and tide.while_loop, and calls a tide.jit.op on every run;\n"
            "  tide.compile takes any code",
            what);
}

/* Opening and closing -------------------------------------------------------------------------- */

/* Returns whether the scope was open. */
static bool unlink_scope(lua_State *L, const trace_scope *scope)
{
    trace_scope **link = &tide_lua_context(L)->traces;
    while (*link && *link != scope)
        link = &(*link)->older;
    if (!*link)
        return false;
    *link = scope->older;
    return true;
}

static int close_scope(lua_State *L)
{
    trace_scope *scope = luaL_checkudata(L, 1, scope_class);
    tide_journal *journal = scope->journal;
    if (!unlink_scope(L, scope))
        return 0;
    if (journal) {
        scope->journal = NULL;
        tide_lua_context(L)->generator = scope->generator;
        tide_lua_check(L, tide_journal_roll_back(journal));
    }
    tide_lua_check(L, tide_graph_set_scope(scope->tracer->graph, ""));
    tide_lua_check(L, tide_graph_set_location(scope->tracer->graph, ""));
    return 0;
}

static int collect_scope(lua_State *L)
{
    trace_scope *scope = luaL_checkudata(L, 1, scope_class);
    unlink_scope(L, scope);
    tide_journal_free(scope->journal);
    scope->journal = NULL;
    return 0;
}

/* Pushes an open scope for the tracer on top of the stack. */
static trace_scope *open_scope(lua_State *L, tide_trace_phase phase)
{
    tide_lua *context = tide_lua_context(L);
    trace_scope *scope = lua_newuserdatauv(L, sizeof *scope, 2);
    *scope = (trace_scope){context->traces, L, lua_touserdata(L, -2), phase, NULL, context->generator};
    lua_pushthread(L);
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, -2);
    lua_setiuservalue(L, -2, 2);
    luaL_setmetatable(L, scope_class);
    return context->traces = scope;
}

/* open(graph): a scope in which ops are appended to the graph. */
static int open_trace(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_tracer *tracer = lua_newuserdatauv(L, sizeof *tracer, 2);
    *tracer = (tide_lua_tracer){.graph = tide_lua_check_graph(L, 1),
                                .serial = ++tide_lua_context(L)->trace_count,
                                .outer_grad_choice = tide_lua_grad_choice(L, NULL)};
    luaL_setmetatable(L, tracer_class);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, 2, TIDE_TRACER_GRAPH);
    tide_lua_new_weak_table(L, "k");
    lua_setiuservalue(L, 2, TIDE_TRACER_VALUES);
    lua_getfield(L, LUA_REGISTRYINDEX, tracers_key);
    lua_pushvalue(L, 2);
    lua_rawsetp(L, -2, tracer);
    lua_settop(L, 2);
    open_scope(L, TIDE_TRACE_RECORDING);
    return 1;
}

/* pause(for_lua_op): a scope in which nothing is recorded. */
static int pause_trace(lua_State *L)
{
    tide_trace_phase phase = lua_toboolean(L, 1) ? TIDE_TRACE_IN_LUA_OP : TIDE_TRACE_PAUSED;
    tide_lua_push_recording_tracer(L);
    open_scope(L, phase);
    return 1;
}

/* rehearse(): a scope that is recorded, but leaves tensors, the tape and the generator as they were. */
static int rehearse(lua_State *L)
{
    tide_lua_push_recording_tracer(L);
    trace_scope *scope = open_scope(L, TIDE_TRACE_RECORDING);
    tide_status status = tide_journal_new(&scope->journal);
    if (status != TIDE_OK)
        unlink_scope(L, scope);
    tide_lua_check(L, status);
    return 1;
}

static int is_rehearsing(lua_State *L)
{
    lua_pushboolean(L, tide_lua_journal(L) != NULL);
    return 1;
}

/* The graph that is being recorded, or nil. */
static int traced_graph(lua_State *L)
{
    if (tide_lua_push_tracer(L, TIDE_TRACE_RECORDING))
        lua_getiuservalue(L, -1, TIDE_TRACER_GRAPH);
    else
        lua_pushnil(L);
    return 1;
}

int tide_lua_open_trace_scopes(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"traced_graph", traced_graph}, {0}});
    luaL_getsubtable(L, 1, "trace");
    tide_lua_set_functions(L, (luaL_Reg[]){{"open", open_trace},
                                           {"pause", pause_trace},
                                           {"rehearse", rehearse},
                                           {"is_rehearsing", is_rehearsing},
                                           {0}});
    tide_lua_new_class(L, tracer_class, (luaL_Reg[]){{0}});
    tide_lua_new_class(L, scope_class, (luaL_Reg[]){{"__close", close_scope}, {"__gc", collect_scope}, {0}});
    tide_lua_new_weak_table(L, "v");
    lua_setfield(L, LUA_REGISTRYINDEX, tracers_key);
    return 0;
}
