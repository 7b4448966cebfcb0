#include "callbacks.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A state's callbacks. It lasts until the state has closed and the last of them has been released. */
typedef struct callback_table {
    atomic_int references;
    _Atomic(struct lua_callback *) released; /* whose registry entries have yet to go */
} callback_table;

typedef struct lua_callback {
    callback_table *table;
    int reference;
    struct lua_callback *next;
} lua_callback;

static const char table_class[] = "tide.callbacks", owner_class[] = "tide.callback";

static _Thread_local tide_lua_pass *current_pass;

/* Lifetimes ------------------------------------------------------------------------------------ */

/* `L` is NULL once the state has closed. */
static void forget_released(callback_table *table, lua_State *L)
{
    for (lua_callback *callback = atomic_exchange(&table->released, NULL), *next; callback; callback = next) {
        next = callback->next;
        if (L)
            luaL_unref(L, LUA_REGISTRYINDEX, callback->reference);
        free(callback);
    }
}

void tide_lua_forget_callbacks(lua_State *L)
{
    callback_table *table = tide_lua_context(L)->callbacks;
    if (table && atomic_load_explicit(&table->released, memory_order_relaxed))
        forget_released(table, L);
}

static void release_table(callback_table *table)
{
    if (table && atomic_fetch_sub(&table->references, 1) == 1) {
        forget_released(table, NULL);
        free(table);
    }
}

static void release_callback(void *context)
{
    lua_callback *callback = context;
    callback_table *table = callback->table;
    callback->next = atomic_load(&table->released);
    while (!atomic_compare_exchange_weak(&table->released, &callback->next, callback))
        continue;
    release_table(table);
}

static int close_table(lua_State *L)
{
    tide_lua *context = tide_lua_context(L);
    release_table(context->callbacks);
    context->callbacks = NULL;
    return 0;
}

static int collect_owner(lua_State *L)
{
    tide_callback callback = tide_lua_take_callback(luaL_checkudata(L, 1, owner_class));
    if (callback.release)
        callback.release(callback.context);
    return 0;
}

/* Calling -------------------------------------------------------------------------------------- */

typedef struct invocation {
    const lua_callback *callback;
    tide_tensors out, grads, saved;
    bool records;
} invocation;

static void push_tensors(lua_State *L, tide_tensors tensors)
{
    lua_newtable(L);
    for (size_t i = 0; i < tensors.count; i++) {
        if (!tensors.items[i])
            continue;
        tide_tensor **slot = tide_lua_new_tensor(L);
        *slot = tide_tensor_retain(tensors.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pushinteger(L, (lua_Integer)tensors.count);
    lua_setfield(L, -2, "n");
}

static int trampoline(lua_State *L)
{
    const invocation *call = lua_touserdata(L, 1);
    if (!call || call->callback->table != tide_lua_context(L)->callbacks)
        tide_lua_raise(L, "backward: the tape holds a function of another Lua state");
    lua_rawgeti(L, LUA_REGISTRYINDEX, call->callback->reference);
    lua_pushboolean(L, call->records);
    push_tensors(L, call->grads);
    push_tensors(L, call->saved);
    lua_call(L, 3, 1);
    for (size_t i = 0; lua_istable(L, -1) && i < call->out.count; i++) {
        if (lua_rawgeti(L, -1, (lua_Integer)i + 1) != LUA_TNIL)
            call->out.items[i] = tide_tensor_retain(tide_lua_check_tensor(L, -1, "backward: each gradient"));
        lua_pop(L, 1);
    }
    return 0;
}

static tide_status call_callback(void *context, tide_tensors out, tide_tensors grads, tide_tensors saved)
{
    tide_lua_pass *pass = current_pass;
    if (!pass || pass->has_raised) {
        tide_set_error("the tape holds a Lua function, so the pass must start from Lua");
        return TIDE_INVALID;
    }
    /* The Lua may call C that starts a pass of its own, and that one has no room on this stack. */
    current_pass = NULL;
    lua_pushvalue(pass->L, pass->trampoline);
    tide_modes modes = tide_set_modes((tide_modes){0});
    lua_pushlightuserdata(pass->L, &(invocation){context, out, grads, saved, !modes.no_grad});
    pass->has_raised = lua_pcall(pass->L, 1, 0, 0) != LUA_OK;
    tide_set_modes(modes);
    current_pass = pass;
    if (pass->has_raised)
        tide_set_error("a Lua function raised an error");
    return pass->has_raised ? TIDE_INVALID : TIDE_OK;
}

tide_lua_pass tide_lua_prepare_pass(lua_State *L)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    tide_lua_push_function(L, trampoline, 0);
    return (tide_lua_pass){.L = L, .trampoline = lua_gettop(L)};
}

void tide_lua_enter_pass(tide_lua_pass *pass)
{
    pass->outer = current_pass;
    current_pass = pass;
}

void tide_lua_leave_pass(tide_lua_pass *pass, tide_status status)
{
    current_pass = pass->outer;
    tide_lua_forget_callbacks(pass->L);
    if (pass->has_raised)
        lua_error(pass->L);
    tide_lua_check(pass->L, status);
}

/* Making --------------------------------------------------------------------------------------- */

tide_callback *tide_lua_new_callback(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    tide_callback *owner = lua_newuserdatauv(L, sizeof *owner, 0);
    *owner = (tide_callback){0};
    luaL_setmetatable(L, owner_class);

    callback_table *table = tide_lua_context(L)->callbacks;
    lua_callback *callback = table ? malloc(sizeof *callback) : NULL;
    if (!callback)
        tide_lua_raise(L, table ? "out of memory" : "the Lua state is closing");
    *callback = (lua_callback){.table = table, .reference = LUA_NOREF};
    atomic_fetch_add(&table->references, 1);
    *owner = (tide_callback){call_callback, release_callback, callback};

    forget_released(table, L);
    lua_pushvalue(L, index);
    callback->reference = luaL_ref(L, LUA_REGISTRYINDEX);
    return owner;
}

int tide_lua_callback_reference(lua_State *L, tide_callback callback)
{
    const lua_callback *own = callback.call == call_callback ? callback.context : NULL;
    return own && own->table == tide_lua_context(L)->callbacks ? own->reference : LUA_NOREF;
}

int tide_lua_open_callbacks(lua_State *L)
{
    tide_lua_new_class(L, owner_class, (luaL_Reg[]){{"__gc", collect_owner}, {0}});
    lua_newuserdatauv(L, 0, 0);
    tide_lua_new_class(L, table_class, (luaL_Reg[]){{"__gc", close_table}, {0}});
    lua_setmetatable(L, -2);
    luaL_ref(L, LUA_REGISTRYINDEX);

    callback_table *table = tide_lua_context(L)->callbacks = malloc(sizeof *table);
    if (!table)
        tide_lua_raise(L, "out of memory");
    *table = (callback_table){.references = 1};
    return 0;
}
