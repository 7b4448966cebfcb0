/* Modes such as no_grad. A mode covers the coroutine that opened it and those that it resumes, and
 * lapses while that coroutine is suspended. Lua has no hook for a switch of coroutines, so each
 * call looks at the few scopes that are open and works out which one covers it. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "tide/autocast.h"
#include "tide/compile.h"
#include "tide/profiler.h"

static const char scope_class[] = "tide.mode";

/* What a scope of autocast sets. */
typedef struct casting {
    tide_device_type device_type;
    tide_dtype dtype;
    tide_autocast *autocast; /* owned; NULL if the scope switches it off */
} casting;

/* A userdata; its user values keep `owner` and `compiler` alive. */
typedef struct mode_scope {
    struct mode_scope *older;
    lua_State *owner;
    int depth; /* among those of its list that its owner opened in a row */
    tide_modes modes;
    lua_Integer choice;          /* see tide_lua_grad_choice */
    tide_lua_compiler *compiler; /* for a compiled call, which sets no other mode */
    bool is_autocast;            /* likewise */
    casting casting;
    char opened_at[sizeof((tide_lua *)NULL)->dropped_scope_at];
} mode_scope;

/* Whether it is running, or waiting for a coroutine that it resumed. */
static bool is_active(lua_State *thread)
{
    lua_Debug frame;
    return lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &frame);
}

/* A waiting coroutine is inside coroutine.resume, which has the other as its argument, or a function
 * from coroutine.wrap, which has it as its upvalue. NULL if the host resumed from C. */
static lua_State *resumed_by(lua_State *thread)
{
    lua_Debug frame;
    if (!is_active(thread) || !lua_checkstack(thread, 2) || !lua_getstack(thread, 0, &frame))
        return NULL;
    int top = lua_gettop(thread);
    lua_getinfo(thread, "f", &frame);
    bool has_value = lua_getupvalue(thread, -1, 1) || top > 0;
    if (has_value && lua_gettop(thread) == top + 1)
        lua_pushvalue(thread, 1);
    lua_State *resumed = has_value ? lua_tothread(thread, -1) : NULL;
    lua_settop(thread, top);
    return resumed;
}

/* How many resumptions lie between an active coroutine and the running one, L. */
static int distance_to(lua_State *L, lua_State *thread)
{
    enum { UNKNOWN = 256 }; /* Lua nests fewer than this */
    int distance = 0;
    for (; thread && thread != L && distance < UNKNOWN; distance++)
        thread = resumed_by(thread);
    return thread ? distance : UNKNOWN;
}

bool tide_lua_covers(lua_State *L, lua_State *owner)
{
    return owner == L || is_active(owner);
}

/* In the list that starts at `newest`. Scopes that are for no type of device count as the CPU's. */
static mode_scope *nearest_for(lua_State *L, mode_scope *newest, tide_device_type type)
{
    mode_scope *found = NULL;
    int nearest = INT_MAX;
    for (mode_scope *scope = newest; scope && nearest > 0; scope = scope->older) {
        if (scope->casting.device_type != type)
            continue;
        int distance = tide_lua_covers(L, scope->owner) ? distance_to(L, scope->owner) : INT_MAX;
        if (distance < nearest) {
            nearest = distance;
            found = scope;
        }
    }
    return found;
}

static mode_scope *nearest_scope(lua_State *L, const tide_lua *context)
{
    return nearest_for(L, context->scopes, TIDE_DEVICE_CPU);
}

lua_Integer tide_lua_grad_choice(lua_State *L, bool *no_grad)
{
    const mode_scope *scope = nearest_scope(L, tide_lua_context(L));
    if (no_grad)
        *no_grad = scope && scope->modes.no_grad;
    return scope ? scope->choice : 0;
}

tide_lua_compiler *tide_lua_active_compiler(lua_State *L)
{
    tide_lua_compiler *outermost = NULL;
    for (const mode_scope *scope = tide_lua_context(L)->compilations; scope; scope = scope->older)
        if (scope->compiler->compiler && tide_lua_covers(L, scope->owner))
            outermost = scope->compiler;
    return outermost;
}

tide_modes tide_lua_modes(lua_State *L)
{
    tide_lua *context = tide_lua_context(L);
    if (context->dropped_scope_at[0]) {
        tide_set_error("%s", context->dropped_scope_at);
        context->dropped_scope_at[0] = '\0';
        tide_lua_raise(L,
                       "the mode opened at %s was never closed, so it ended at an arbitrary point\n"
                       "  hint: write `local _ <close> = tide.no_grad()` or `tide.no_grad(f)`",
                       tide_error_message());
    }

    const mode_scope *scope = nearest_scope(L, context);
    tide_modes modes = scope ? scope->modes : (tide_modes){0};
    modes.journal = context->traces ? tide_lua_journal(L) : NULL;
    modes.no_grad |= modes.journal != NULL;
    const tide_lua_compiler *compiler = context->compilations ? tide_lua_active_compiler(L) : NULL;
    modes.compiler = compiler ? compiler->compiler : NULL;
    for (tide_device_type type = 0; context->autocasts && type < TIDE_DEVICE_GLOBAL; type++) {
        scope = nearest_for(L, context->autocasts, type);
        modes.autocast[type] = scope ? scope->casting.autocast : NULL;
    }
    if (context->is_profiled)
        tide_profile_set_scope(tide_lua_module_scope(L).text);
    if (context->detects_anomalies)
        context->origin = tide_lua_caller(L);
    modes.origin = context->detects_anomalies ? context->origin.text : NULL;
    return modes;
}

static mode_scope **list_for(tide_lua *context, const mode_scope *scope)
{
    if (scope->is_autocast)
        return &context->autocasts;
    return scope->compiler ? &context->compilations : &context->scopes;
}

/* Returns whether the scope was open. */
static bool unlink_scope(tide_lua *context, mode_scope *scope)
{
    for (mode_scope **link = list_for(context, scope); *link; link = &(*link)->older) {
        if (*link == scope) {
            *link = scope->older;
            tide_autocast_free(scope->casting.autocast);
            return true;
        }
    }
    return false;
}

static int close_scope(lua_State *L)
{
    mode_scope *scope = luaL_checkudata(L, 1, scope_class);
    if (unlink_scope(tide_lua_context(L), scope) && scope->compiler)
        tide_lua_flush(L, scope->compiler, "");
    return 0;
}

/* A coroutine may be abandoned inside a scope. Any other that is collected open lacked <close>. */
static int collect_scope(lua_State *L)
{
    tide_lua *context = tide_lua_context(L);
    mode_scope *scope = luaL_checkudata(L, 1, scope_class);
    if (unlink_scope(context, scope) && is_active(scope->owner))
        snprintf(context->dropped_scope_at, sizeof context->dropped_scope_at, "%s", scope->opened_at);
    return 0;
}

/* Each call walks the lists, so without a limit a runaway recursion would take minutes to overflow Lua's
 * stack. */
static int depth_within(lua_State *L, const mode_scope *newest)
{
    enum { DEEPEST = 2000 };
    int depth = newest && newest->owner == L ? newest->depth + 1 : 1;
    if (depth > DEEPEST)
        tide_lua_raise(L, "stack overflow: modes or compiled calls are nested more than %d deep", DEEPEST);
    return depth;
}

/* Opens the scope on top of the stack. */
static int open_scope(lua_State *L, mode_scope *scope)
{
    lua_pushthread(L);
    lua_setiuservalue(L, -2, 1);
    luaL_setmetatable(L, scope_class);
    mode_scope **list = list_for(tide_lua_context(L), scope);
    scope->older = *list;
    *list = scope;
    return 1;
}

/* open_mode(name, value, is_users): a scope that changes one field of tide_modes. A user may forget to close
 * it, so theirs notes where it was opened. */
static int open_mode(lua_State *L)
{
    enum { NO_GRAD, USE_REFERENCE };
    int field = luaL_checkoption(L, 1, NULL, (const char *[]){"no_grad", "use_reference", NULL});
    bool value = lua_toboolean(L, 2), is_users = lua_toboolean(L, 3);
    mode_scope *scope = lua_newuserdatauv(L, sizeof *scope, 1);
    *scope = (mode_scope){.owner = L,
                          .depth = depth_within(L, tide_lua_context(L)->scopes),
                          .modes = tide_lua_modes(L),
                          .choice = ++tide_lua_context(L)->choice_count};
    memset(scope->modes.autocast, 0, sizeof scope->modes.autocast); /* those scopes may close first */
    *(field == NO_GRAD ? &scope->modes.no_grad : &scope->modes.use_reference) = value;
    if (is_users)
        snprintf(scope->opened_at, sizeof scope->opened_at, "%.100s", tide_lua_caller(L).text);
    return open_scope(L, scope);
}

/* set_own_no_grad(flag, choice): changes the innermost scope that this coroutine has open, and returns the
 * arguments that would change it back; or nothing if there is none. */
static int set_own_no_grad(lua_State *L)
{
    mode_scope *scope = nearest_scope(L, tide_lua_context(L));
    if (!scope || scope->owner != L)
        return 0;
    bool flag = lua_toboolean(L, 1);
    lua_Integer choice = luaL_optinteger(L, 2, ++tide_lua_context(L)->choice_count);
    lua_pushboolean(L, scope->modes.no_grad);
    lua_pushinteger(L, scope->choice);
    scope->modes.no_grad = flag;
    scope->choice = choice;
    return 2;
}

static tide_device_type check_device_type(lua_State *L, int index)
{
    return (tide_device_type)luaL_checkoption(L, index, NULL, (const char *[]){"cpu", "cuda", NULL});
}

/* open_autocast(device_type, dtype, keeps_weights): without a dtype, the scope switches autocast off. */
static int open_autocast(lua_State *L)
{
    casting wanted = {.device_type = check_device_type(L, 1)};
    bool is_on = lua_toboolean(L, 2), keeps_weights = lua_toboolean(L, 3);
    if (is_on)
        wanted.dtype = tide_lua_check_dtype(L, 2);
    mode_scope *scope = lua_newuserdatauv(L, sizeof *scope, 1);
    *scope = (mode_scope){.owner = L,
                          .depth = depth_within(L, tide_lua_context(L)->autocasts),
                          .is_autocast = true,
                          .casting = wanted};
    snprintf(scope->opened_at, sizeof scope->opened_at, "%.100s", tide_lua_caller(L).text);
    if (is_on)
        tide_lua_check(L, tide_autocast_new(&scope->casting.autocast, wanted.dtype, keeps_weights));
    return open_scope(L, scope);
}

/* autocast_dtype(device_type): nil where autocast is off. */
static int autocast_dtype(lua_State *L)
{
    const mode_scope *scope = nearest_for(L, tide_lua_context(L)->autocasts, check_device_type(L, 1));
    lua_pushstring(L, scope && scope->casting.autocast ? tide_dtype_name(scope->casting.dtype) : NULL);
    return 1;
}

/* open_compilation(compiler): a scope in which kernels are queued, and which runs them when it is closed. */
static int open_compilation(lua_State *L)
{
    mode_scope *scope = lua_newuserdatauv(L, sizeof *scope, 2);
    *scope = (mode_scope){.owner = L,
                          .depth = depth_within(L, tide_lua_context(L)->compilations),
                          .compiler = tide_lua_check_compiler(L, 1)};
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 2);
    tide_compiler_begin(scope->compiler->compiler);
    return open_scope(L, scope);
}

static int is_grad_enabled(lua_State *L)
{
    bool no_grad = tide_lua_modes(L).no_grad;
    if (tide_lua_is_recording(L)) /* a rehearsed block must decide as it would if it were entered */
        tide_lua_grad_choice(L, &no_grad);
    lua_pushboolean(L, !no_grad);
    return 1;
}

/* detect_anomalies(flag): for the whole state. Returns the earlier setting; nil changes nothing. */
static int detect_anomalies(lua_State *L)
{
    tide_lua *context = tide_lua_context(L);
    bool earlier = context->detects_anomalies;
    context->detects_anomalies = lua_isnoneornil(L, 1) ? earlier : lua_toboolean(L, 1);
    lua_pushboolean(L, earlier);
    return 1;
}

int tide_lua_open_modes(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"open_mode", open_mode},
                                           {"set_own_no_grad", set_own_no_grad},
                                           {"open_autocast", open_autocast},
                                           {"autocast_dtype", autocast_dtype},
                                           {"open_compilation", open_compilation},
                                           {"is_grad_enabled", is_grad_enabled},
                                           {"detect_anomalies", detect_anomalies},
                                           {0}});
    tide_lua_new_class(L, scope_class, (luaL_Reg[]){{"__close", close_scope}, {"__gc", collect_scope}, {0}});
    return 0;
}
