/* The tape, for lua/tide/autograd. Lists of tensors are arrays, which may have holes if they carry `n`. */
#include <stdlib.h>

#include "callbacks.h"

/* Lists ---------------------------------------------------------------------------------------- */

static size_t length_of(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    lua_pushliteral(L, "n");
    size_t length = lua_rawget(L, index) == LUA_TNUMBER ? (size_t)lua_tointeger(L, -1) : lua_rawlen(L, index);
    lua_pop(L, 1);
    if (length > LUAI_MAXSTACK)
        tide_lua_raise(L, "a list of %zu tensors is too long", length);
    return length;
}

/* Pushes room for `count` tensors. */
static tide_tensors reserve(lua_State *L, size_t count)
{
    return (tide_tensors){lua_newuserdatauv(L, count * sizeof(tide_tensor *), 0), count};
}

/* Pushes an owner for `count` results. */
static tide_tensors reserve_results(lua_State *L, size_t count)
{
    tide_results *results = tide_lua_new_results(L);
    tide_tensor **items = calloc(count + 1, sizeof(tide_tensor *));
    if (!items)
        tide_lua_raise(L, "out of memory");
    return results->list = (tide_tensors){items, count};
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

/* Backward passes ------------------------------------------------------------------------------ */

/* backward(roots, seeds, retain_graph, create_graph), or with three more, (inputs, allow_unused,
 * stop_at_inputs), the array of the inputs' gradients. */
static int backward(lua_State *L)
{
    enum { ROOTS = 1, SEEDS, RETAIN_GRAPH, CREATE_GRAPH, INPUTS, ALLOW_UNUSED, STOP_AT_INPUTS };
    tide_lua_refuse_in_trace(L, "a backward pass");
    lua_settop(L, STOP_AT_INPUTS);
    tide_collector_before_backward(&tide_lua_context(L)->collector, L);
    bool has_inputs = !lua_isnil(L, INPUTS);
    tide_tensors roots = reserve(L, length_of(L, ROOTS)), seeds = reserve(L, roots.count);
    tide_tensors inputs = has_inputs ? reserve(L, length_of(L, INPUTS)) : (tide_tensors){0};
    tide_tensors grads = has_inputs ? reserve_results(L, inputs.count) : (tide_tensors){0};
    tide_lua_pass pass = tide_lua_prepare_pass(L);

    borrow(roots, L, ROOTS, "backward: each output", false);
    borrow(seeds, L, SEEDS, "backward: each gradient", true);
    if (has_inputs)
        borrow(inputs, L, INPUTS, "grad: each input", false);
    tide_backward_options options = {
        .seeds = seeds.items,
        .retain_graph = lua_toboolean(L, RETAIN_GRAPH),
        .create_graph = lua_toboolean(L, CREATE_GRAPH),
        .allow_unused = lua_toboolean(L, ALLOW_UNUSED),
        .stop_at_inputs = lua_toboolean(L, STOP_AT_INPUTS),
    };
    tide_modes host_modes = tide_set_modes(tide_lua_modes(L));
    tide_lua_enter_pass(&pass);
    tide_status status =
        has_inputs ? tide_grad(grads.items, roots, inputs, &options) : tide_backward(roots, &options);
    tide_set_modes(host_modes);
    tide_lua_leave_pass(&pass, status);
    tide_lua_flush_if_due(L, "backward");
    if (has_inputs)
        tide_lua_take_list(L, grads);
    return has_inputs;
}

/* Callbacks ------------------------------------------------------------------------------------ */

/* record_function(name, inputs, outputs, overwrites, saved, callback): the outputs, with their history. */
static int record_function(lua_State *L)
{
    enum { NAME = 1, INPUTS, OUTPUTS, OVERWRITES, SAVED, CALLBACK };
    lua_settop(L, CALLBACK);
    tide_function function = {.name = luaL_checkstring(L, NAME)};
    function.inputs = reserve(L, length_of(L, INPUTS));
    function.outputs = reserve(L, length_of(L, OUTPUTS));
    function.saved = reserve(L, length_of(L, SAVED));
    bool *overwrites = lua_newuserdatauv(L, function.outputs.count, 0);
    tide_tensors results = reserve_results(L, function.outputs.count);
    tide_callback *callback = tide_lua_new_callback(L, CALLBACK);

    luaL_checktype(L, OVERWRITES, LUA_TTABLE);
    for (size_t i = 0; i < function.outputs.count; i++) {
        overwrites[i] =
            lua_rawgeti(L, OVERWRITES, (lua_Integer)i + 1) == LUA_TBOOLEAN && lua_toboolean(L, -1);
        lua_pop(L, 1);
    }
    function.overwrites = overwrites;
    borrow(function.inputs, L, INPUTS, "each argument", true);
    borrow(function.outputs, L, OUTPUTS, "each result", true);
    borrow(function.saved, L, SAVED, "save_for_backward: each value", true);
    tide_modes host_modes = tide_set_modes(tide_lua_modes(L));
    function.backward = tide_lua_take_callback(callback);
    tide_status status = tide_record_function(results.items, &function);
    tide_set_modes(host_modes);
    tide_lua_check(L, status);
    tide_lua_take_list(L, results);
    return 1;
}

/* intercept(tensors, claims, callback): the tensors to use in their place. */
static int intercept(lua_State *L)
{
    enum { TENSORS = 1, CLAIMS, CALLBACK };
    lua_settop(L, CALLBACK);
    tide_tensors tensors = reserve(L, length_of(L, TENSORS)), results = reserve_results(L, tensors.count);
    tide_callback *callback = tide_lua_new_callback(L, CALLBACK);
    borrow(tensors, L, TENSORS, "each argument", true);
    bool claims = lua_toboolean(L, CLAIMS);
    tide_lua_check(L, tide_intercept(results.items, tensors, claims, tide_lua_take_callback(callback)));
    tide_lua_take_list(L, results);
    return 1;
}

/* Stretches of the tape ------------------------------------------------------------------------ */

static int tape_mark(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)tide_tape_mark());
    return 1;
}

/* tape_frontier(roots, mark) */
static int tape_frontier(lua_State *L)
{
    uint64_t mark = (uint64_t)luaL_checkinteger(L, 2);
    tide_tensors roots = reserve(L, length_of(L, 1));
    tide_results *frontier = tide_lua_new_results(L);
    borrow(roots, L, 1, "each result", false);
    tide_lua_check(L, tide_tape_frontier(frontier, roots, mark));
    tide_lua_take_list(L, frontier->list);
    return 1;
}

int tide_lua_open_autograd(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"backward", backward},   {"intercept", intercept},         {"record_function", record_function},
        {"tape_mark", tape_mark}, {"tape_frontier", tape_frontier}, {0},
    };
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}
