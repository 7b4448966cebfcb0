/* Backward passes, for lua/tide/autograd.lua. */
#include "tide/autograd.h"

#include <stdlib.h>

#include "binding.h"

enum { ROOTS = 1, SEEDS, RETAIN_GRAPH, CREATE_GRAPH, INPUTS, ALLOW_UNUSED };

/* Pushes room for `count` tensors. */
static tide_tensors reserve(lua_State *L, size_t count)
{
    if (count > SIZE_MAX / 64)
        tide_lua_raise(L, "a list of %zu tensors is too long", count);
    return (tide_tensors){lua_newuserdatauv(L, count * sizeof(tide_tensor *), 0), count};
}

static void borrow(tide_tensors out, lua_State *L, int index, const char *what, bool may_be_nil)
{
    luaL_checktype(L, index, LUA_TTABLE);
    for (size_t i = 0; i < out.count; i++) {
        bool is_absent = lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TNIL && may_be_nil;
        out.items[i] = is_absent ? NULL : tide_lua_check_tensor(L, -1, what);
        lua_pop(L, 1);
    }
}

/* Call this after the last allocation. */
static tide_backward_options read_pass(lua_State *L, tide_tensors roots, tide_tensors seeds)
{
    borrow(roots, L, ROOTS, "backward: each output", false);
    borrow(seeds, L, SEEDS, "backward: each gradient", true);
    return (tide_backward_options){
        .seeds = seeds.items,
        .retain_graph = lua_toboolean(L, RETAIN_GRAPH),
        .create_graph = lua_toboolean(L, CREATE_GRAPH),
        .allow_unused = lua_toboolean(L, ALLOW_UNUSED),
    };
}

/* backward(roots, seeds, retain_graph, create_graph) */
static int backward(lua_State *L)
{
    lua_settop(L, ALLOW_UNUSED);
    tide_collector_before_backward(&tide_lua_context(L)->collector, L);
    tide_tensors roots = reserve(L, lua_rawlen(L, ROOTS)), seeds = reserve(L, roots.count);
    tide_backward_options options = read_pass(L, roots, seeds);
    tide_lua_check(L, TIDE_IN_LUA_MODES(L, tide_backward(roots, &options)));
    return 0;
}

/* grad(roots, seeds, retain_graph, create_graph, inputs, allow_unused): an array with holes. */
static int grad(lua_State *L)
{
    lua_settop(L, ALLOW_UNUSED);
    tide_collector_before_backward(&tide_lua_context(L)->collector, L);
    tide_tensors roots = reserve(L, lua_rawlen(L, ROOTS)), seeds = reserve(L, roots.count);
    tide_tensors inputs = reserve(L, lua_rawlen(L, INPUTS));
    tide_results *results = tide_lua_new_results(L);
    tide_tensor **grads = calloc(inputs.count + 1, sizeof(tide_tensor *));
    if (!grads)
        tide_lua_raise(L, "grad: out of memory");
    results->list = (tide_tensors){grads, inputs.count};

    tide_backward_options options = read_pass(L, roots, seeds);
    borrow(inputs, L, INPUTS, "grad: each input", false);
    tide_lua_check(L, TIDE_IN_LUA_MODES(L, tide_grad(grads, roots, inputs, &options)));
    tide_lua_take_list(L, results->list);
    return 1;
}

int tide_lua_open_autograd(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"backward", backward}, {"grad", grad}, {0}});
    return 0;
}
