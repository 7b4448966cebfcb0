#include "arguments.h"

#include <stdlib.h>
#include <string.h>

bool tide_lua_to_scalar(tide_value *out, lua_State *L, int index)
{
    int type = lua_type(L, index);
    if (type == LUA_TBOOLEAN)
        *out = (tide_value){TIDE_VALUE_BOOL, .integer = lua_toboolean(L, index)};
    else if (type != LUA_TNUMBER)
        return false;
    else if (lua_isinteger(L, index))
        *out = (tide_value){TIDE_VALUE_INT, .integer = lua_tointeger(L, index)};
    else
        *out = (tide_value){TIDE_VALUE_FLOAT, .real = lua_tonumber(L, index)};
    return true;
}

bool tide_lua_to_integer(int64_t *out, lua_State *L, int index)
{
    int is_whole = 0;
    *out = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_whole) : 0;
    return is_whole;
}

const char *tide_lua_to_text(lua_State *L, int index)
{
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : NULL;
    return text && strlen(text) == lua_rawlen(L, index) ? text : NULL;
}

tide_status tide_lua_list_length(size_t *out, lua_State *L, int index, const char *name)
{
    index = lua_absindex(L, index);
    size_t count = 0;
    lua_Integer highest = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
        lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (key < 1) {
            tide_set_error("%s must be a plain list, but has %s as a key", name,
                           tide_lua_describe(L, -2).text);
            lua_pop(L, 2);
            return TIDE_INVALID;
        }
        highest = key > highest ? key : highest;
    }
    TIDE_REQUIRE((size_t)highest == count, "%s has a hole: it reaches item " LUA_INTEGER_FMT " but holds %zu",
                 name, highest, count);
    *out = count;
    return TIDE_OK;
}

tide_dtype tide_lua_check_dtype(lua_State *L, int index)
{
    tide_dtype dtype;
    tide_lua_check(L, tide_dtype_parse(&dtype, tide_lua_check_text(L, index, "the dtype")));
    return dtype;
}

tide_device tide_lua_check_device(lua_State *L, int index)
{
    tide_device device;
    tide_lua_check(L, tide_device_parse(&device, tide_lua_check_text(L, index, "the device")));
    return device;
}

const char *tide_lua_check_text(lua_State *L, int index, const char *what)
{
    size_t length;
    const char *text = luaL_checklstring(L, index, &length);
    if (strlen(text) != length)
        tide_lua_raise(L, "%s has a zero byte after \"%.200s\"", what, text);
    return text;
}

/* Converts a dim or a position. */
static tide_status from_one(int64_t *place, const char *name)
{
    TIDE_REQUIRE(*place != 0, "%s is 0\n  dims and positions count from 1, and -1 is the last", name);
    *place -= *place > 0;
    return TIDE_OK;
}

/* One parameter -------------------------------------------------------------------------------- */

typedef struct reader {
    lua_State *L;
    tide_lua_arguments *arguments;
    const tide_param *param;
} reader;

static tide_status wrong_type(const reader *r, int index)
{
    static const char *const expected[] = {
        [TIDE_PARAM_TENSOR] = "a tensor",
        [TIDE_PARAM_TENSORS] = "a list of tensors",
        [TIDE_PARAM_MASK] = "a bool tensor",
        [TIDE_PARAM_OPERAND] = "a tensor or a number",
        [TIDE_PARAM_SCALAR] = "a number",
        [TIDE_PARAM_BOOL] = "true or false",
        [TIDE_PARAM_INT] = "an integer",
        [TIDE_PARAM_FLOAT] = "a number",
        [TIDE_PARAM_INTS] = "a list of integers",
        [TIDE_PARAM_FLOATS] = "a number or a list of numbers",
        [TIDE_PARAM_SIZE] = "a list of integers",
        [TIDE_PARAM_DIM] = "an integer",
        [TIDE_PARAM_NEW_DIM] = "an integer",
        [TIDE_PARAM_DIMS] = "an integer or a list of integers",
        [TIDE_PARAM_POSITION] = "an integer",
        [TIDE_PARAM_CHOICE] = "one of ",
        [TIDE_PARAM_DTYPE] = "the name of a dtype",
        [TIDE_PARAM_DEVICE] = "the name of a device",
        [TIDE_PARAM_STRING] = "a string",
        [TIDE_PARAM_GENERATOR] = "a tide.Generator",
    };
    const char *choices = r->param->choices ? r->param->choices : "";
    const tide_tensor *tensor = tide_lua_to_tensor(r->L, index);
    bool is_one_number = tensor && tide_tensor_shape(tensor)->rank == 0 &&
                         r->param->type >= TIDE_PARAM_SCALAR && r->param->type <= TIDE_PARAM_POSITION;
    return TIDE_FAIL(TIDE_INVALID, "%s must be %s%.*s, not %s%s", r->param->name, expected[r->param->type],
                     (int)strcspn(choices, "}"), choices, tide_lua_describe(r->L, index).text,
                     is_one_number ? "\n  hint: item() gives its value" : "");
}

/* For `count` numbers or pointers. */
static tide_status reserve(void **out, tide_lua_arguments *arguments, size_t count)
{
    if (count <= sizeof arguments->room / sizeof(int64_t) - arguments->used) {
        *out = &arguments->room[arguments->used];
        arguments->used += count;
        return TIDE_OK;
    }
    *out = arguments->blocks[arguments->block_count++] = calloc(count, sizeof(int64_t));
    return *out ? TIDE_OK : TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory for a list of %zu", count);
}

static tide_status read_item(const reader *r, void *items, size_t i, int index)
{
    const tide_param *param = r->param;
    if (param->type == TIDE_PARAM_FLOATS) {
        TIDE_REQUIRE(lua_type(r->L, index) == LUA_TNUMBER, "item %zu of %s must be a number, not %s", i + 1,
                     param->name, tide_lua_describe(r->L, index).text);
        ((double *)items)[i] = lua_tonumber(r->L, index);
        return TIDE_OK;
    }
    bool is_read = param->type == TIDE_PARAM_TENSORS
                       ? (((tide_tensor **)items)[i] = tide_lua_to_tensor(r->L, index)) != NULL
                       : tide_lua_to_integer((int64_t *)items + i, r->L, index);
    TIDE_REQUIRE(is_read, "item %zu of %s must be %s, not %s", i + 1, param->name,
                 param->type == TIDE_PARAM_TENSORS ? "a tensor" : "an integer",
                 tide_lua_describe(r->L, index).text);
    return param->type == TIDE_PARAM_DIMS ? from_one((int64_t *)items + i, param->name) : TIDE_OK;
}

/* Whether stack slot `index` starts a list's items that are given one by one. */
static bool starts_spread(lua_State *L, int index, const tide_param *param)
{
    if (param->variadic)
        return tide_lua_is_handle(L, index);
    return (param->type == TIDE_PARAM_SIZE || param->type == TIDE_PARAM_DIMS) &&
           lua_type(L, index) == LUA_TNUMBER;
}

/* From a table, or from the items in stack slots `index` to `last`. */
static tide_status read_list(const reader *r, tide_value *out, int index, int last)
{
    const tide_param *param = r->param;
    bool is_table = lua_istable(r->L, index);
    bool stands_for_all =
        (param->length || param->type == TIDE_PARAM_FLOATS) && lua_type(r->L, index) == LUA_TNUMBER;
    if (!is_table && !stands_for_all && !starts_spread(r->L, index, param))
        return wrong_type(r, index);

    size_t count = (size_t)(last - index) + 1;
    void *items;
    if (is_table)
        TIDE_TRY(tide_lua_list_length(&count, r->L, index, param->name));
    TIDE_TRY(reserve(&items, r->arguments, count));
    for (size_t i = 0; i < count; i++) {
        if (is_table)
            lua_rawgeti(r->L, index, (lua_Integer)i + 1);
        TIDE_TRY(read_item(r, items, i, is_table ? -1 : index + (int)i));
        lua_pop(r->L, is_table);
    }
    if (param->type == TIDE_PARAM_TENSORS)
        *out = (tide_value){TIDE_VALUE_TENSORS, .tensors = {items, count}};
    else if (param->type == TIDE_PARAM_FLOATS)
        *out = (tide_value){TIDE_VALUE_FLOATS, .floats = {items, count}};
    else
        *out = (tide_value){TIDE_VALUE_INTS, .ints = {items, count}};
    return TIDE_OK;
}

static tide_status read_name(const reader *r, tide_value *out, int index)
{
    const char *name = tide_lua_to_text(r->L, index);
    if (!name)
        return wrong_type(r, index);
    *out = (tide_value){TIDE_VALUE_INT, .integer = 0};
    if (r->param->type == TIDE_PARAM_DEVICE) {
        out->kind = TIDE_VALUE_DEVICE;
        return tide_device_parse(&out->device, name);
    }
    if (r->param->type == TIDE_PARAM_DTYPE) {
        tide_dtype dtype;
        TIDE_TRY(tide_dtype_parse(&dtype, name));
        out->integer = dtype;
        return TIDE_OK;
    }
    out->integer = tide_param_choice(r->param, name);
    return out->integer >= 0 ? TIDE_OK : wrong_type(r, index);
}

static tide_status read_value(const reader *r, tide_value *out, int index, int last)
{
    lua_State *L = r->L;
    tide_param_type type = r->param->type;
    bool is_read = false;
    switch (type) {
    case TIDE_PARAM_TENSOR:
    case TIDE_PARAM_MASK:
    case TIDE_PARAM_OPERAND:
        *out = (tide_value){TIDE_VALUE_TENSOR, .tensor = tide_lua_to_tensor(L, index)};
        is_read = out->tensor || (type == TIDE_PARAM_OPERAND && tide_lua_to_scalar(out, L, index));
        break;
    case TIDE_PARAM_SCALAR:
        is_read = tide_lua_to_scalar(out, L, index);
        break;
    case TIDE_PARAM_BOOL:
    case TIDE_PARAM_FLOAT:
        is_read =
            tide_lua_to_scalar(out, L, index) && (out->kind == TIDE_VALUE_BOOL) == (type == TIDE_PARAM_BOOL);
        break;
    case TIDE_PARAM_INT:
    case TIDE_PARAM_DIM:
    case TIDE_PARAM_NEW_DIM:
    case TIDE_PARAM_POSITION:
        out->kind = TIDE_VALUE_INT;
        is_read = tide_lua_to_integer(&out->integer, L, index);
        if (is_read && type != TIDE_PARAM_INT)
            return from_one(&out->integer, r->param->name);
        break;
    case TIDE_PARAM_TENSORS:
    case TIDE_PARAM_INTS:
    case TIDE_PARAM_FLOATS:
    case TIDE_PARAM_SIZE:
    case TIDE_PARAM_DIMS:
        return read_list(r, out, index, last);
    case TIDE_PARAM_CHOICE:
    case TIDE_PARAM_DTYPE:
    case TIDE_PARAM_DEVICE:
        return read_name(r, out, index);
    case TIDE_PARAM_STRING:
        *out = (tide_value){TIDE_VALUE_STRING, .string = tide_lua_to_text(L, index)};
        is_read = out->string != NULL;
        break;
    case TIDE_PARAM_GENERATOR:
        *out = (tide_value){TIDE_VALUE_GENERATOR, .generator = tide_lua_to_generator(L, index)};
        is_read = out->generator != NULL;
        break;
    }
    return is_read ? TIDE_OK : wrong_type(r, index);
}

/* `index` is 0 for an argument that was left out. */
static tide_status read_param(const reader *r, tide_value *out, int index, int last)
{
    const tide_param *param = r->param;
    if (index == 0 || lua_isnil(r->L, index)) {
        TIDE_REQUIRE(param->has_default || param->optional, "%s is missing", param->name);
        *out = param->default_value;
        if (param->type == TIDE_PARAM_GENERATOR)
            *out = (tide_value){TIDE_VALUE_GENERATOR, .generator = &tide_lua_context(r->L)->generator};
        return TIDE_OK;
    }
    /* nil means the default, so where that is not None, false does. */
    if (param->optional && param->default_value.kind != TIDE_VALUE_NONE && param->type != TIDE_PARAM_BOOL &&
        !lua_toboolean(r->L, index)) {
        *out = (tide_value){0};
        return TIDE_OK;
    }
    return read_value(r, out, index, last);
}

/* A whole call --------------------------------------------------------------------------------- */

static bool takes_list(const tide_param *param)
{
    return param->type == TIDE_PARAM_TENSORS || param->type == TIDE_PARAM_INTS ||
           param->type == TIDE_PARAM_SIZE || param->type == TIDE_PARAM_DIMS;
}

/* An empty table is a list only where one is required. */
static bool is_options(lua_State *L, int index, const tide_schema *schema)
{
    if (index == 0 || !lua_istable(L, index) || lua_rawlen(L, index) > 0)
        return false;
    lua_pushnil(L);
    if (lua_next(L, index)) {
        bool has_names = lua_type(L, -2) == LUA_TSTRING;
        lua_pop(L, 2);
        return has_names;
    }
    if (index > schema->param_count)
        return true;
    const tide_param *param = &schema->params[index - 1];
    return !takes_list(param) || param->has_default;
}

static tide_status find_keyword(int *out, lua_State *L, const tide_schema *schema)
{
    tide_suggestion suggestion = {.wrong = tide_lua_to_text(L, -1)};
    TIDE_REQUIRE(suggestion.wrong, "options are named by strings, not by %s", tide_lua_describe(L, -1).text);
    for (*out = 0; *out < schema->param_count; ++*out)
        if (strcmp(schema->params[*out].name, suggestion.wrong) == 0)
            return TIDE_OK;
    for (int i = 0; i < schema->param_count; i++)
        tide_suggestion_consider(&suggestion, schema->params[i].name);
    return TIDE_FAIL(TIDE_INVALID, "unknown option \"%s\"%s", suggestion.wrong,
                     tide_suggestion_hint(&suggestion).text);
}

/* Leaves each option's value on the stack, and its slot in `slots`. */
static tide_status place_options(int *slots, lua_State *L, int options, const tide_schema *schema)
{
    if (!lua_checkstack(L, TIDE_MAX_ARGS + 4))
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "Lua's stack is full");
    for (lua_pushnil(L); lua_next(L, options);) {
        int i;
        lua_insert(L, -2);
        TIDE_TRY(find_keyword(&i, L, schema));
        TIDE_REQUIRE(slots[i] == 0 || lua_isnil(L, slots[i]), "%s is given both by position and by name",
                     schema->params[i].name);
        slots[i] = lua_gettop(L) - 1;
    }
    return TIDE_OK;
}

static tide_status read_call(tide_lua_arguments *arguments, lua_State *L, int count,
                             const tide_schema *schema)
{
    while (count > 0 && lua_isnil(L, count))
        count--;
    int options = is_options(L, count, schema) ? count-- : 0;

    int slots[TIDE_MAX_ARGS] = {0}, placed = 0;
    for (; placed < count && placed < schema->param_count && !schema->params[placed].keyword_only; placed++)
        slots[placed] = placed + 1;
    bool is_spread = placed > 0 && placed < count && starts_spread(L, placed, &schema->params[placed - 1]);
    TIDE_REQUIRE(placed == count || is_spread, "got %d arguments, but takes at most %d", count, placed);

    arguments->progress++;
    if (options)
        TIDE_TRY(place_options(slots, L, options, schema));
    for (int i = 0; i < schema->param_count; i++) {
        reader r = {L, arguments, &schema->params[i]};
        arguments->progress++;
        TIDE_TRY(
            read_param(&r, &arguments->values[i], slots[i], is_spread && i == placed - 1 ? count : slots[i]));
    }
    return TIDE_OK;
}

/* The commonest call, `a + b` or `x:relu()`, needs none of the above. */
static bool read_tensors_only(tide_value *values, lua_State *L, int count, const tide_schema *schema)
{
    for (int i = 0; i < schema->param_count; i++) {
        const tide_param *param = &schema->params[i];
        bool is_read = param->has_default && param->type != TIDE_PARAM_GENERATOR;
        values[i] = param->default_value;
        if (i < count) {
            is_read = (param->type == TIDE_PARAM_TENSOR || param->type == TIDE_PARAM_OPERAND) &&
                      !param->keyword_only;
            values[i] =
                (tide_value){TIDE_VALUE_TENSOR, .tensor = is_read ? tide_lua_to_tensor(L, i + 1) : NULL};
            is_read = values[i].tensor != NULL;
        }
        if (!is_read)
            return false;
    }
    return count <= schema->param_count;
}

tide_status tide_lua_read_arguments(tide_lua_arguments *arguments, lua_State *L, int count,
                                    const tide_schema *schema)
{
    arguments->progress = arguments->block_count = 0;
    arguments->used = 0;
    if (read_tensors_only(arguments->values, L, count, schema))
        return TIDE_OK;
    int top = lua_gettop(L);
    tide_status status = read_call(arguments, L, count, schema);
    lua_settop(L, top);
    return status;
}

void tide_lua_release_arguments(tide_lua_arguments *arguments)
{
    while (arguments->block_count > 0)
        free(arguments->blocks[--arguments->block_count]);
}
