/* The op registry as plain tables, for the generic spec, the reference page and the editor stubs.
 * lua/types/core.lua documents the fields. */
#include <string.h>

#include "binding.h"

static void set_string(lua_State *L, const char *key, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

static void set_boolean(lua_State *L, const char *key, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, int value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

static void set_number(lua_State *L, const char *key, double value)
{
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

static void push_param(lua_State *L, const tide_param *param)
{
    static const char *const types[] = {
        [TIDE_PARAM_TENSOR] = "Tensor",
        [TIDE_PARAM_TENSORS] = "Tensor[]",
        [TIDE_PARAM_MASK] = "Mask",
        [TIDE_PARAM_OPERAND] = "Operand",
        [TIDE_PARAM_SCALAR] = "Scalar",
        [TIDE_PARAM_BOOL] = "bool",
        [TIDE_PARAM_INT] = "int",
        [TIDE_PARAM_FLOAT] = "float",
        [TIDE_PARAM_INTS] = "int[]",
        [TIDE_PARAM_SIZE] = "Size",
        [TIDE_PARAM_FLOATS] = "float[]",
        [TIDE_PARAM_DIM] = "Dim",
        [TIDE_PARAM_NEW_DIM] = "NewDim",
        [TIDE_PARAM_DIMS] = "Dim[]",
        [TIDE_PARAM_POSITION] = "Position",
        [TIDE_PARAM_CHOICE] = "choice",
        [TIDE_PARAM_DTYPE] = "DType",
        [TIDE_PARAM_DEVICE] = "Device",
        [TIDE_PARAM_GENERATOR] = "Generator",
        [TIDE_PARAM_STRING] = "string",
    };
    lua_newtable(L);
    set_string(L, "name", param->name);
    set_string(L, "type", types[param->type]);
    set_boolean(L, "optional", param->optional);
    set_boolean(L, "keyword_only", param->keyword_only);
    set_boolean(L, "written", param->written);
    set_boolean(L, "variadic", param->variadic);
    set_boolean(L, "has_default", param->has_default);
    set_boolean(L, "defaults_to_none", param->default_value.kind == TIDE_VALUE_NONE);
    set_integer(L, "length", param->length);
    if (param->choices) {
        lua_pushlstring(L, param->choices, strcspn(param->choices, "}"));
        lua_setfield(L, -2, "choices");
    }
}

static void set_schema(lua_State *L, const tide_schema *schema)
{
    static const char *const scopes[] = {
        [TIDE_SCOPE_TENSOR] = "tensor",
        [TIDE_SCOPE_FUNCTIONAL] = "functional",
        [TIDE_SCOPE_BOTH] = "both",
        [TIDE_SCOPE_LINALG] = "linalg",
    };
    set_string(L, "id", schema->id);
    set_string(L, "name", schema->name);
    set_string(L, "signature", schema->signature);
    set_string(L, "doc", schema->doc);
    set_string(L, "scope", scopes[schema->scope]);
    set_integer(L, "result_count", schema->result_count);
    set_boolean(L, "returns_list", schema->returns_list);
    set_boolean(L, "has_in_place", schema->has_in_place);
    set_boolean(L, "only_in_place", schema->only_in_place);
    lua_createtable(L, schema->param_count, 0);
    for (int i = 0; i < schema->param_count; i++) {
        push_param(L, &schema->params[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "params");
}

static void set_test_info(lua_State *L, tide_op_test test)
{
    set_string(L, "family", test.family);
    set_string(L, "samples", test.samples);
    set_number(L, "low", test.low);
    set_number(L, "high", test.high);
    set_boolean(L, "is_constant", test.is_constant);
    set_boolean(L, "is_unspecified", test.is_unspecified);
    set_boolean(L, "has_reference", test.has_reference);

    lua_newtable(L);
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++)
        set_boolean(L, tide_dtype_name((tide_dtype)dtype), test.dtypes >> dtype & 1);
    lua_setfield(L, -2, "dtypes");

    lua_newtable(L);
    for (int i = 0; i < TIDE_MAX_RESULTS; i++) {
        lua_pushboolean(L, (test.auxiliary >> i & 1) != 0);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "auxiliary");
}

/* describe_ops(): an array, sorted by name, that includes tide's own ops. */
static int describe_ops(lua_State *L)
{
    lua_createtable(L, (int)tide_op_count(), 0);
    for (size_t i = 0; i < tide_op_count(); i++) {
        lua_newtable(L);
        set_schema(L, tide_op_schema(tide_op_at(i)));
        set_test_info(L, tide_op_test_info(tide_op_at(i)));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

int tide_lua_open_registry(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"describe_ops", describe_ops}, {0}});
    return 0;
}
