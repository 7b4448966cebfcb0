/* Lua keys as subscripts: x[2], x[mask], x[{ 2, { 1, 3 }, {}, "..." }]. */
#include "tide/subscript.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"

enum { TENSOR = 1, KEY, VALUE };

typedef struct subscripts {
    int count;
    tide_subscript items[TIDE_MAX_DIMS + 1];
} subscripts;

static tide_status read_range(tide_subscript *out, lua_State *L, int index)
{
    size_t length;
    TIDE_TRY(tide_lua_list_length(&length, L, index, "a range"));
    *out = (tide_subscript){length ? TIDE_SUBSCRIPT_RANGE : TIDE_SUBSCRIPT_ALL, .step = 1};
    TIDE_REQUIRE(length != 1 && length <= 3,
                 "a range is {}, { first, last } or { first, last, step }, not a list of %zu\n"
                 "  hint: to pick several positions, index with a tensor",
                 length);
    int64_t *bounds[] = {&out->first, &out->last, &out->step};
    for (size_t i = 0; i < length; i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        TIDE_REQUIRE(tide_lua_to_integer(bounds[i], L, -1), "a range holds integers, not %s",
                     tide_lua_describe(L, -1).text);
        lua_pop(L, 1);
    }
    return TIDE_OK;
}

static tide_status read_subscript(tide_subscript *out, lua_State *L, int index)
{
    *out = (tide_subscript){TIDE_SUBSCRIPT_TENSOR, .tensor = tide_lua_to_tensor(L, index)};
    if (out->tensor)
        return TIDE_OK;
    if (lua_istable(L, index))
        return read_range(out, L, index);
    bool is_ellipsis = tide_lua_to_text(L, index) && strcmp(lua_tostring(L, index), "...") == 0;
    out->kind = is_ellipsis ? TIDE_SUBSCRIPT_ELLIPSIS : TIDE_SUBSCRIPT_POSITION;
    TIDE_REQUIRE(is_ellipsis || tide_lua_to_integer(&out->first, L, index),
                 "a subscript is an integer, a range, a tensor or \"...\", not %s",
                 tide_lua_describe(L, index).text);
    return TIDE_OK;
}

static tide_status read_key(subscripts *out, lua_State *L)
{
    out->count = 1;
    if (!lua_istable(L, KEY))
        return read_subscript(&out->items[0], L, KEY);

    size_t length;
    TIDE_TRY(tide_lua_list_length(&length, L, KEY, "the list of subscripts"));
    TIDE_REQUIRE(length <= TIDE_MAX_DIMS + 1, "%zu subscripts are too many for any tensor", length);
    out->count = (int)length;
    for (int i = 0; i < out->count; i++) {
        lua_rawgeti(L, KEY, i + 1);
        TIDE_TRY(read_subscript(&out->items[i], L, lua_gettop(L)));
        lua_pop(L, 1);
    }
    return TIDE_OK;
}

static tide_tensor *check_subscripts(subscripts *out, lua_State *L)
{
    if (read_key(out, L) != TIDE_OK)
        tide_lua_raise(L, "index: %s", tide_error_message());
    tide_tensor *tensor = tide_lua_to_tensor(L, TENSOR);
    return tensor ? tensor : tide_lua_check_tensor(L, TENSOR, "index: what is indexed");
}

/* As runtime/ops/subscript_keys.c reads it. */
static tide_text spell(const tide_subscript *item)
{
    tide_text text = {"?"};
    if (item->kind == TIDE_SUBSCRIPT_POSITION)
        snprintf(text.text, sizeof text.text, "%" PRId64, item->first);
    else if (item->kind == TIDE_SUBSCRIPT_RANGE && item->step == 1)
        snprintf(text.text, sizeof text.text, "{%" PRId64 ", %" PRId64 "}", item->first, item->last);
    else if (item->kind == TIDE_SUBSCRIPT_RANGE)
        snprintf(text.text, sizeof text.text, "{%" PRId64 ", %" PRId64 ", %" PRId64 "}", item->first,
                 item->last, item->step);
    else if (item->kind != TIDE_SUBSCRIPT_TENSOR)
        snprintf(text.text, sizeof text.text, "%s", item->kind == TIDE_SUBSCRIPT_ALL ? "{}" : "...");
    return text;
}

/* Under a trace, a subscript is the call of an op. */
static int call_as_op(lua_State *L, bool assigns)
{
    enum { INDICES = VALUE + 1, TEXT };
    subscripts key;
    check_subscripts(&key, L);
    lua_settop(L, VALUE);
    lua_newtable(L);
    lua_pushliteral(L, "");
    lua_Integer tensors = 0;
    for (int i = 0; i < key.count; i++) {
        lua_pushfstring(L, "%s%s", i ? ", " : "", spell(&key.items[i]).text);
        lua_concat(L, 2);
        if (key.items[i].kind != TIDE_SUBSCRIPT_TENSOR)
            continue;
        if (lua_istable(L, KEY))
            lua_rawgeti(L, KEY, i + 1);
        else
            lua_pushvalue(L, KEY);
        lua_rawseti(L, INDICES, ++tensors);
    }
    tide_lua_push_op(L, assigns ? "assignment" : tensors ? "index_tensors" : "index_view");
    lua_pushvalue(L, TENSOR);
    lua_pushvalue(L, TEXT);
    if (assigns)
        lua_pushvalue(L, VALUE);
    if (tensors)
        lua_pushvalue(L, INDICES);
    lua_call(L, 2 + assigns + (tensors > 0), !assigns);
    return !assigns;
}

/* ipairs stops at the first nil, but for anyone else the position past the end is an error. */
static bool ends_ipairs(lua_State *L)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, TENSOR);
    if (!tensor || !lua_isinteger(L, KEY) || tide_tensor_shape(tensor)->rank == 0 ||
        lua_tointeger(L, KEY) <= tide_tensor_shape(tensor)->dims[0])
        return false;
    lua_Debug frame;
    return lua_getstack(L, 1, &frame) && lua_getinfo(L, "f", &frame) && lua_iscfunction(L, -1) &&
           lua_tocfunction(L, -1) == tide_lua_context(L)->ipairs_step;
}

int tide_lua_subscript_get(lua_State *L)
{
    if (ends_ipairs(L)) {
        tide_lua_guard_fact(L, TENSOR, TIDE_FACT_SIZES);
        return 0;
    }
    if (tide_lua_context(L)->traces)
        return call_as_op(L, false);
    tide_tensor **part = tide_lua_new_tensor(L);
    tide_status status;
    bool collected = false;
    do {
        subscripts key;
        tide_tensor *tensor = check_subscripts(&key, L);
        status = TIDE_IN_LUA_MODES(L, tide_subscript_get(part, tensor, key.items, key.count));
    } while (tide_lua_retry(L, status, &collected));
    tide_lua_flush_if_due(L, "index");
    return 1;
}

int tide_lua_subscript_set(lua_State *L)
{
    if (tide_lua_context(L)->traces)
        return call_as_op(L, true);
    tide_status status;
    bool collected = false;
    do {
        subscripts key;
        tide_tensor *tensor = check_subscripts(&key, L);
        tide_value value = {TIDE_VALUE_TENSOR, .tensor = tide_lua_to_tensor(L, VALUE)};
        if (!value.tensor && !tide_lua_to_scalar(&value, L, VALUE))
            tide_lua_raise(L, "assignment: the value must be a tensor or a number, not %s",
                           tide_lua_describe(L, VALUE).text);
        status = TIDE_IN_LUA_MODES(L, tide_subscript_set(tensor, key.items, key.count, value));
    } while (tide_lua_retry(L, status, &collected));
    tide_lua_flush_if_due(L, "index");
    return 0;
}
