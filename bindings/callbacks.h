/* Lua functions on the tape.
 *
 * The tape holds one by a reference in the registry, and may let go of it on any thread, or after the state
 * has closed. It is called as f(records, grads, saved), with two arrays that carry `n`, and returns an array
 * of gradients or nothing. */
#pragma once

#include "binding.h"
#include "tide/autograd.h"

/* A callback for the value at `index`, in a userdata that this pushes and that releases it unless
 * tide_lua_take_callback has handed it on. */
tide_callback *tide_lua_new_callback(lua_State *L, int index);

static inline tide_callback tide_lua_take_callback(tide_callback *owned)
{
    tide_callback taken = *owned;
    *owned = (tide_callback){0};
    return taken;
}

/* Where the registry holds the value behind a callback of this state's, or else LUA_NOREF. */
int tide_lua_callback_reference(lua_State *L, tide_callback callback);

/* Pushes that value, or else nil. */
static inline void tide_lua_push_callback(lua_State *L, tide_callback callback)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, tide_lua_callback_reference(L, callback));
}

/* Lets the collector have the functions that the tape has let go of. Does not allocate. */
void tide_lua_forget_callbacks(lua_State *L);

/* A backward pass, during which callbacks run on the coroutine that started it. */
typedef struct tide_lua_pass {
    lua_State *L;
    int trampoline; /* its place on the stack */
    bool has_raised;
    struct tide_lua_pass *outer;
} tide_lua_pass;

/* Allocates, so call it before borrowing tensors. */
tide_lua_pass tide_lua_prepare_pass(lua_State *L);
/* Nothing between these two may raise. The second raises a callback's own error, or else the status's. */
void tide_lua_enter_pass(tide_lua_pass *pass);
void tide_lua_leave_pass(tide_lua_pass *pass, tide_status status);
