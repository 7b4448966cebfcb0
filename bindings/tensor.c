/* A tensor's fields, and the methods that describe it. */
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "tide/autograd.h"

enum { UPVALUE_METHODS = TIDE_UPVALUES + 1, UPVALUE_GETTERS, UPVALUE_SETTERS };

static const char shape_class[] = "tide.Shape";

static tide_tensor *self(lua_State *L)
{
    if (tide_lua_is_handle(L, 1) && !tide_lua_to_tensor(L, 1))
        tide_lua_raise(L, "the tensor has been closed");
    tide_tensor *tensor = tide_lua_to_tensor(L, 1);
    return tensor ? tensor : tide_lua_check_tensor(L, 1, "a tensor method's receiver (call it with a colon)");
}

/* For a method that tells Lua a fact on which a trace may come to depend. */
static tide_tensor *observed(lua_State *L, tide_lua_fact fact)
{
    if (tide_lua_context(L)->traces)
        tide_lua_guard_fact(L, 1, fact);
    return self(L);
}

static void expect_at_most(lua_State *L, int count, const char *method)
{
    for (int i = lua_gettop(L); i > count; i--)
        if (!lua_isnil(L, i))
            tide_lua_raise(L, "%s: got %d arguments, but takes at most %d", method, i, count);
}

static int push_sizes(lua_State *L, tide_shape sizes)
{
    tide_lua_push_integers(L, sizes.dims, sizes.rank);
    luaL_setmetatable(L, shape_class);
    return 1;
}

/* Pushes the value under "dim" in the table of options at `index`, which may have no other key. */
static void push_dim_option(lua_State *L, int index, const char *method)
{
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        tide_suggestion suggestion = {.wrong = tide_lua_to_text(L, -2)};
        if (!suggestion.wrong)
            tide_lua_raise(L, "%s: dim must be an integer, not a list", method);
        if (strcmp(suggestion.wrong, "dim") == 0)
            continue;
        tide_suggestion_consider(&suggestion, "dim");
        tide_lua_raise(L, "%s: unknown option \"%s\"%s", method, suggestion.wrong,
                       tide_suggestion_hint(&suggestion).text);
    }
    lua_pushliteral(L, "dim");
    lua_rawget(L, index);
}

/* All of `sizes`, or the one for the dim in argument 2, which may be { dim = d }. */
static int push_sizes_or_one(lua_State *L, tide_shape sizes, const char *method)
{
    expect_at_most(L, 2, method);
    lua_settop(L, 2);
    if (lua_istable(L, 2))
        push_dim_option(L, 2, method);
    if (lua_isnil(L, -1))
        return push_sizes(L, sizes);
    int64_t dim;
    if (!tide_lua_to_integer(&dim, L, -1))
        tide_lua_raise(L, "%s: dim must be an integer, not %s", method, tide_lua_describe(L, -1).text);
    if (dim == 0 || dim > sizes.rank || dim < -sizes.rank)
        tide_lua_raise(L, "%s: dim %lld is out of range for %s\n  dims count from 1, and -1 is the last",
                       method, (long long)dim, tide_lua_describe(L, 1).text);
    lua_pushinteger(L, sizes.dims[dim > 0 ? dim - 1 : dim + sizes.rank]);
    return 1;
}

static tide_layout read_layout(lua_State *L, tide_status (*read)(tide_layout *out, tide_tensor *tensor))
{
    tide_layout layout;
    TIDE_WITH_RETRY(L, read(&layout, observed(L, TIDE_FACT_STRIDES)));
    return layout;
}

/* Without the address, which would have to wait for a compiler's queue. */
static tide_layout layout_of(lua_State *L)
{
    return read_layout(L, tide_tensor_strides);
}

/* Methods -------------------------------------------------------------------------------------- */

static int size(lua_State *L)
{
    return push_sizes_or_one(L, *tide_tensor_shape(observed(L, TIDE_FACT_SIZES)), "size");
}

static int stride(lua_State *L)
{
    tide_layout layout = layout_of(L);
    tide_shape strides = {.rank = tide_tensor_shape(self(L))->rank};
    memcpy(strides.dims, layout.strides, sizeof strides.dims);
    return push_sizes_or_one(L, strides, "stride");
}

static int dim(lua_State *L)
{
    expect_at_most(L, 1, "dim");
    lua_pushinteger(L, tide_tensor_shape(observed(L, TIDE_FACT_KIND))->rank);
    return 1;
}

static int numel(lua_State *L)
{
    expect_at_most(L, 1, "numel");
    lua_pushinteger(L, tide_tensor_numel(observed(L, TIDE_FACT_SIZES)));
    return 1;
}

static int element_size(lua_State *L)
{
    expect_at_most(L, 1, "element_size");
    lua_pushinteger(L, (lua_Integer)tide_dtype_size(tide_tensor_dtype(observed(L, TIDE_FACT_KIND))));
    return 1;
}

static int storage_offset(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's offset");
    expect_at_most(L, 1, "storage_offset");
    lua_pushinteger(L, layout_of(L).offset);
    return 1;
}

static int data_ptr(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's address");
    expect_at_most(L, 1, "data_ptr");
    lua_pushinteger(L, (lua_Integer)(uintptr_t)read_layout(L, tide_tensor_layout).data);
    return 1;
}

static int is_floating_point(lua_State *L)
{
    expect_at_most(L, 1, "is_floating_point");
    lua_pushboolean(L, tide_dtype_is_floating(tide_tensor_dtype(observed(L, TIDE_FACT_KIND))));
    return 1;
}

/* gapless_orders(x): whether it is row-major, and whether it is channels-last. */
static int gapless_orders(lua_State *L)
{
    tide_layout layout = layout_of(L);
    lua_pushboolean(L, layout.row_major);
    lua_pushboolean(L, layout.channels_last);
    return 2;
}

static int repeats_elements(lua_State *L)
{
    lua_pushboolean(L, layout_of(L).repeats_elements);
    return 1;
}

static int length(lua_State *L)
{
    const tide_shape *shape = tide_tensor_shape(observed(L, TIDE_FACT_SIZES));
    if (shape->rank == 0)
        tide_lua_raise(L, "%s has no dims, so it has no length", tide_lua_describe(L, 1).text);
    lua_pushinteger(L, shape->dims[0]);
    return 1;
}

/* Fields: a getter takes the tensor, and a setter the tensor and the value ---------------------- */

static int get_dtype(lua_State *L)
{
    lua_pushstring(L, tide_dtype_name(tide_tensor_dtype(observed(L, TIDE_FACT_KIND))));
    return 1;
}

static int get_device(lua_State *L)
{
    lua_pushstring(L, tide_device_name(tide_tensor_device(self(L))).text);
    return 1;
}

static int get_requires_grad(lua_State *L)
{
    lua_pushboolean(L, tide_tensor_requires_grad(self(L)));
    return 1;
}

static int get_is_leaf(lua_State *L)
{
    lua_pushboolean(L, tide_tensor_is_leaf(self(L)));
    return 1;
}

static int get_grad_fn(lua_State *L)
{
    char name[64] = "";
    if (tide_tensor_maker(self(L)))
        snprintf(name, sizeof name, "%s", tide_tensor_maker(self(L)));
    return name[0] && lua_pushstring(L, name);
}

static int get_is_sparse(lua_State *L)
{
    lua_pushboolean(L, tide_tensor_is_sparse(observed(L, TIDE_FACT_KIND)));
    return 1;
}

static int is_coalesced(lua_State *L)
{
    lua_pushboolean(L, tide_tensor_is_coalesced(observed(L, TIDE_FACT_KIND)));
    return 1;
}

static int get_version(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)tide_tensor_version(self(L)));
    return 1;
}

static int get_grad(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's grad");
    if (!tide_tensor_grad(self(L)))
        return 0;
    tide_tensor **grad = tide_lua_new_tensor(L);
    *grad = tide_tensor_retain(tide_tensor_grad(self(L)));
    return *grad != NULL;
}

/* borrow_grad(x, spare): see lua/types/core.lua. A new handle would cost an optimiser more than a small
 * update. */
static int borrow_grad(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's grad");
    lua_settop(L, 2);
    if (!tide_tensor_grad(self(L)))
        return 0;
    tide_tensor **grad = tide_lua_reopen_handle(L, 2);
    grad = grad ? grad : tide_lua_new_tensor(L);
    const tide_tensor *x = self(L);
    tide_device device = tide_tensor_device(x);
    *grad = tide_tensor_retain(tide_tensor_grad(x));
    lua_pushinteger(L, (lua_Integer)device.index << 16 | device.type << 8 | tide_tensor_dtype(x));
    return *grad ? 2 : 0;
}

static int set_grad(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "setting a tensor's grad");
    tide_tensor *grad = lua_isnoneornil(L, 2) ? NULL : tide_lua_check_tensor(L, 2, "grad");
    tide_lua_check(L, tide_tensor_set_grad(self(L), grad));
    return 0;
}

static int set_requires_grad(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "setting requires_grad");
    if (!lua_isboolean(L, 2))
        tide_lua_raise(L, "requires_grad must be true or false, not %s", tide_lua_describe(L, 2).text);
    tide_lua_check(L, tide_tensor_set_requires_grad(self(L), lua_toboolean(L, 2)));
    return 0;
}

static int set_data(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "replacing a tensor's data");
    expect_at_most(L, 2, "set_data");
    tide_lua_check(L, tide_tensor_set_data(self(L), tide_lua_check_tensor(L, 2, "data")));
    return 0;
}

static int retain_grad(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "retain_grad");
    expect_at_most(L, 1, "retain_grad");
    tide_lua_check(L, tide_tensor_retain_grad(self(L)));
    return 0;
}

static bool is_field_name(lua_State *L)
{
    return lua_type(L, 2) == LUA_TSTRING && lua_tostring(L, 2)[0] != '.';
}

static bool push_member(lua_State *L, int upvalue)
{
    lua_pushvalue(L, 2);
    return lua_rawget(L, lua_upvalueindex(upvalue)) != LUA_TNIL;
}

static int get_member(lua_State *L)
{
    if (!is_field_name(L))
        return tide_lua_subscript_get(L);
    if (push_member(L, UPVALUE_METHODS))
        return 1;
    if (push_member(L, UPVALUE_GETTERS)) {
        lua_pushvalue(L, 1);
        lua_call(L, 1, 1);
        return 1;
    }
    tide_suggestion suggestion = {.wrong = lua_tostring(L, 2)};
    tide_suggestion_consider_keys(&suggestion, L, lua_upvalueindex(UPVALUE_METHODS));
    tide_suggestion_consider_keys(&suggestion, L, lua_upvalueindex(UPVALUE_GETTERS));
    tide_lua_raise(L, "a tensor has no field or method \"%s\"%s", suggestion.wrong,
                   tide_suggestion_hint(&suggestion).text);
}

static int set_member(lua_State *L)
{
    if (!is_field_name(L))
        return tide_lua_subscript_set(L);
    if (!push_member(L, UPVALUE_SETTERS))
        tide_lua_raise(L,
                       "cannot assign to a tensor's \"%s\"\n  only data, grad and requires_grad can be set",
                       lua_tostring(L, 2));
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    lua_call(L, 2, 0);
    return 0;
}

/* Parameters ----------------------------------------------------------------------------------- */

static int new_parameter(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "making a parameter");
    lua_settop(L, 2);
    tide_tensor **parameter = tide_lua_new_tensor(L);
    tide_lua_check(L, tide_parameter_new(parameter, self(L), lua_toboolean(L, 2)));
    return 1;
}

static int is_parameter(lua_State *L)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, 1);
    lua_pushboolean(L, tensor && tide_tensor_is_parameter(tensor));
    return 1;
}

/* Opening -------------------------------------------------------------------------------------- */

static const luaL_Reg methods[] = {
    {"data_ptr", data_ptr},
    {"dim", dim},
    {"element_size", element_size},
    {"is_floating_point", is_floating_point},
    {"numel", numel},
    {"retain_grad", retain_grad},
    {"set_data", set_data},
    {"size", size},
    {"storage_offset", storage_offset},
    {"stride", stride},
    {0},
};

static const luaL_Reg getters[] = {
    {"_version", get_version},
    {"grad_fn", get_grad_fn},
    {"is_sparse", get_is_sparse},
    {"device", get_device},
    {"dtype", get_dtype},
    {"grad", get_grad},
    {"is_leaf", get_is_leaf},
    {"ndim", dim},
    {"requires_grad", get_requires_grad},
    {"shape", size},
    {0},
};

static const luaL_Reg setters[] = {
    {"data", set_data},
    {"grad", set_grad},
    {"requires_grad", set_requires_grad},
    {0},
};

static const luaL_Reg functions[] = {
    {"gapless_orders", gapless_orders},
    {"is_coalesced", is_coalesced},
    {"is_parameter", is_parameter},
    {"new_parameter", new_parameter},
    {"repeats_elements", repeats_elements},
    {"borrow_grad", borrow_grad},
    {0},
};

static void remember_ipairs_step(lua_State *L)
{
    if (lua_getglobal(L, "ipairs") == LUA_TFUNCTION) {
        lua_newtable(L);
        lua_call(L, 1, 1);
        tide_lua_context(L)->ipairs_step = lua_tocfunction(L, -1);
    }
    lua_pop(L, 1);
}

int tide_lua_open_tensor(lua_State *L)
{
    enum { CORE = 1, METHODS, GETTERS, SETTERS };
    tide_lua_set_functions(L, methods);
    lua_newtable(L);
    tide_lua_set_functions(L, getters);
    lua_newtable(L);
    tide_lua_set_functions(L, setters);

    const luaL_Reg metamethods[] = {{"__index", get_member}, {"__newindex", set_member}, {"__len", length}};
    for (size_t i = 0; i < sizeof metamethods / sizeof *metamethods; i++) {
        for (int table = METHODS; table <= SETTERS; table++)
            lua_pushvalue(L, table);
        tide_lua_push_function(L, metamethods[i].func, 3);
        lua_setfield(L, lua_upvalueindex(TIDE_UPVALUE_TENSOR_METATABLE), metamethods[i].name);
    }
    lua_settop(L, GETTERS);
    lua_setfield(L, CORE, "tensor_getters");
    luaL_newmetatable(L, shape_class);
    lua_setfield(L, CORE, "Shape");
    lua_settop(L, CORE);
    tide_lua_set_functions(L, functions);
    remember_ipairs_step(L);
    return 0;
}
