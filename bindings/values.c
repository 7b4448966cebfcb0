/* Tensors from Lua's numbers, tables and strings, and back. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "arguments.h"

/* Lua's own types hold every value of a dtype exactly in one of these. */
static tide_dtype widest_like(tide_dtype dtype)
{
    return tide_dtype_is_floating(dtype) ? TIDE_FLOAT64 : TIDE_INT64;
}

typedef union element {
    double real;
    int64_t integer;
} element;

/* Gives `*slot` a host tensor, and returns its memory. */
static void *allocate(lua_State *L, tide_tensor **slot, const tide_shape *shape, tide_dtype dtype)
{
    TIDE_WITH_RETRY(L, tide_tensor_empty(slot, shape, dtype, TIDE_CPU));
    tide_layout layout;
    tide_lua_check(L, tide_tensor_layout(&layout, *slot));
    return layout.data;
}

/* From nested tables --------------------------------------------------------------------------- */

typedef struct nest {
    lua_State *L;
    tide_shape shape;
    int64_t path[TIDE_MAX_DIMS];
    tide_dtype dtype;
    element *next; /* NULL while the values are only inspected, to choose `dtype` */
} nest;

/* The first item at each depth decides, and the others are checked against it. */
static tide_shape shape_of_nest(lua_State *L, int index)
{
    tide_shape shape = {0};
    lua_pushvalue(L, index);
    while (lua_istable(L, -1)) {
        if (shape.rank == TIDE_MAX_DIMS)
            tide_lua_raise(L, "tensor: the tables nest more than %d deep, which is the limit", TIDE_MAX_DIMS);
        shape.dims[shape.rank++] = (int64_t)lua_rawlen(L, -1);
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    }
    lua_pop(L, 1);
    return shape;
}

static tide_status read_element(nest *n)
{
    tide_value value;
    TIDE_REQUIRE(tide_lua_to_scalar(&value, n->L, -1), "expected a number or a boolean, but found %s%s",
                 tide_lua_describe(n->L, -1).text,
                 tide_lua_is_handle(n->L, -1) ? "\n  hint: tide.stack joins tensors" : "");
    bool is_float = value.kind == TIDE_VALUE_FLOAT;
    if (!n->next) {
        tide_dtype own = is_float ? TIDE_FLOAT32 : value.kind == TIDE_VALUE_INT ? TIDE_INT64 : TIDE_BOOL;
        n->dtype = tide_dtype_promote(n->dtype, own);
        return TIDE_OK;
    }
    TIDE_TRY(tide_check_scalar_fits(value, n->dtype));
    if (tide_dtype_is_floating(n->dtype))
        n->next++->real = is_float ? value.real : (double)value.integer;
    else if (is_float)
        n->next++->integer = n->dtype == TIDE_BOOL ? value.real != 0 : (int64_t)value.real;
    else
        n->next++->integer = value.integer;
    return TIDE_OK;
}

static tide_status check_row(const nest *n, int dim)
{
    size_t length;
    TIDE_REQUIRE(lua_istable(n->L, -1), "expected a table, but found %s", tide_lua_describe(n->L, -1).text);
    TIDE_TRY(tide_lua_list_length(&length, n->L, -1, "the table"));
    TIDE_REQUIRE((int64_t)length == n->shape.dims[dim],
                 "the table has %zu items, but the first at its depth has %" PRId64, length,
                 n->shape.dims[dim]);
    return TIDE_OK;
}

/* Reads the value on top of the stack, which is `dim` tables deep. */
static void read_nest(nest *n, int dim)
{
    if ((dim < n->shape.rank ? check_row(n, dim) : read_element(n)) != TIDE_OK) {
        char path[24 * TIDE_MAX_DIMS + 1] = "";
        for (int d = 0, length = 0; d < dim; d++)
            length += snprintf(path + length, sizeof path - (size_t)length, "[%" PRId64 "]", n->path[d]);
        tide_lua_raise(n->L, "tensor: at data%s: %s", path, tide_error_message());
    }
    for (int64_t i = 1; dim < n->shape.rank && i <= n->shape.dims[dim]; i++) {
        n->path[dim] = i;
        lua_rawgeti(n->L, -1, i);
        read_nest(n, dim + 1);
        lua_pop(n->L, 1);
    }
}

/* from_nest(data, dtype?): the values in the widest dtype of their kind, and the dtype meant. */
static int from_nest(lua_State *L)
{
    lua_settop(L, 2);
    luaL_checkstack(L, TIDE_MAX_DIMS + 8, NULL);
    tide_tensor **slot = tide_lua_new_handle(L, tide_lua_context(L));
    nest n = {.L = L, .shape = shape_of_nest(L, 1)};
    lua_pushvalue(L, 1);
    if (lua_isnil(L, 2)) {
        /* Tables that repeat each other can describe far more than memory holds. */
        allocate(L, slot, &n.shape, TIDE_INT64);
        n.dtype = tide_tensor_numel(*slot) > 0 ? TIDE_BOOL : TIDE_FLOAT32;
        tide_lua_close_tensor(L, 3);
        read_nest(&n, 0);
    } else {
        n.dtype = tide_lua_check_dtype(L, 2);
    }
    n.next = allocate(L, slot, &n.shape, widest_like(n.dtype));
    read_nest(&n, 0);
    lua_pop(L, 1);
    tide_lua_trace_literal(L, 3);
    lua_pushstring(L, tide_dtype_name(n.dtype));
    return 2;
}

/* from_bytes(bytes, dtype) */
static int from_bytes(lua_State *L)
{
    size_t length;
    const char *bytes = luaL_checklstring(L, 1, &length);
    tide_dtype dtype = tide_lua_check_dtype(L, 2);
    size_t size = tide_dtype_size(dtype);
    if (length % size != 0)
        tide_lua_raise(L, "frombuffer: %zu bytes are not a whole number of %s elements, which take %zu each",
                       length, tide_dtype_name(dtype), size);
    tide_tensor **slot = tide_lua_new_handle(L, tide_lua_context(L));
    tide_shape shape = {1, {(int64_t)(length / size)}};
    TIDE_WITH_RETRY(L, tide_tensor_from_host(slot, bytes, &shape, dtype, TIDE_CPU));
    tide_lua_trace_literal(L, lua_gettop(L));
    return 1;
}

/* To Lua --------------------------------------------------------------------------------------- */

static void push_element(lua_State *L, element value, tide_dtype dtype)
{
    if (dtype == TIDE_BOOL)
        lua_pushboolean(L, value.integer != 0);
    else if (tide_dtype_is_floating(dtype))
        lua_pushnumber(L, value.real);
    else
        lua_pushinteger(L, value.integer);
}

static int item(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's value");
    tide_lua_flush_for(L, 1);
    tide_tensor *tensor = tide_lua_check_tensor(L, 1, "item: the argument");
    if (lua_gettop(L) > 1)
        tide_lua_raise(L, "item: takes no argument but the tensor");
    if (tide_tensor_numel(tensor) != 1)
        tide_lua_raise(L, "item: %s has %" PRId64 " elements, not one", tide_tensor_describe(tensor).text,
                       tide_tensor_numel(tensor));
    element value;
    tide_lua_check(L, tide_tensor_to_host(&value, tensor, widest_like(tide_tensor_dtype(tensor))));
    push_element(L, value, tide_tensor_dtype(tensor));
    return 1;
}

/* A row-major copy that no finaliser can reach. */
typedef struct snapshot {
    tide_shape shape;
    tide_dtype dtype; /* of the original */
    const void *data;
    size_t bytes;
} snapshot;

/* Copies argument 1 into a new handle at index 2. */
static snapshot take_snapshot(lua_State *L, bool widen, const char *method)
{
    tide_lua_refuse_in_trace(L, "reading a tensor's values");
    if (lua_gettop(L) != 1 || !tide_lua_to_tensor(L, 1))
        tide_lua_raise(L, "%s: takes a tensor and nothing else, but got %s", method,
                       tide_lua_describe(L, lua_gettop(L) > 1 ? 2 : 1).text);
    tide_lua_flush_for(L, 1);
    tide_tensor **copy = tide_lua_new_tensor(L), *tensor;
    tide_dtype dtype;
    bool collected = false;
    do {
        tensor = tide_lua_check_tensor(L, 1, method);
        dtype = widen ? widest_like(tide_tensor_dtype(tensor)) : tide_tensor_dtype(tensor);
    } while (
        tide_lua_retry(L, tide_tensor_empty(copy, tide_tensor_shape(tensor), dtype, TIDE_CPU), &collected));

    tide_layout layout;
    tide_lua_check(L, tide_tensor_layout(&layout, *copy));
    tide_lua_check(L, tide_tensor_to_host(layout.data, tensor, dtype));
    return (snapshot){*tide_tensor_shape(tensor), tide_tensor_dtype(tensor), layout.data,
                      (size_t)tide_tensor_numel(tensor) * tide_dtype_size(dtype)};
}

/* Returns the first element that it has not used. */
static const element *push_nest(lua_State *L, const snapshot *s, const element *next, int dim)
{
    if (dim == s->shape.rank) {
        push_element(L, *next, s->dtype);
        return next + 1;
    }
    if (s->shape.dims[dim] > INT_MAX)
        tide_lua_raise(L, "tolist: the size %" PRId64 " is more than a table can hold", s->shape.dims[dim]);
    lua_createtable(L, (int)s->shape.dims[dim], 0);
    for (int64_t i = 1; i <= s->shape.dims[dim]; i++) {
        next = push_nest(L, s, next, dim + 1);
        lua_rawseti(L, -2, i);
    }
    return next;
}

/* An empty tensor's snapshot takes no memory, so it does not show whether the tables could fit. */
static void check_room_for_tables(lua_State *L, const tide_shape *shape)
{
    enum { TABLE_BYTES = 56 };
    double tables = 1;
    for (int dim = 0; dim < shape->rank && shape->dims[dim] > 0; dim++)
        tables *= (double)shape->dims[dim];
    tide_memory_stats stats;
    tide_lua_check(L, tide_get_memory_stats(&stats, TIDE_CPU));
    if (tables * TABLE_BYTES > (double)stats.capacity)
        tide_lua_raise(L, "tolist: out of memory: there is no room for %.0f empty tables", tables);
}

static int tolist(lua_State *L)
{
    snapshot s = take_snapshot(L, true, "tolist");
    if (s.bytes == 0)
        check_room_for_tables(L, &s.shape);
    luaL_checkstack(L, TIDE_MAX_DIMS + 2, NULL);
    push_nest(L, &s, s.data, 0);
    tide_lua_close_tensor(L, 2);
    return 1;
}

static int tobytes(lua_State *L)
{
    snapshot s = take_snapshot(L, false, "tobytes");
    lua_pushlstring(L, s.data, s.bytes);
    tide_lua_close_tensor(L, 2);
    return 1;
}

int tide_lua_open_values(lua_State *L)
{
    tide_lua_set_functions(L, (luaL_Reg[]){{"item", item}, {"tolist", tolist}, {"tobytes", tobytes}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"from_nest", from_nest}, {"from_bytes", from_bytes}, {0}});
    return 0;
}
