/* The types of a graph's values as userdata. Most of their methods are in lua/tide/jit/types.lua. */
#include "arguments.h"
#include "graph.h"

static const char type_class[] = "tide.jit.Type";

/* In the order of tide_ir_type_kind. */
static const char *const kinds[] = {
    "Tensor",
    "UndefinedTensor",
    "Number",
    "Int",
    "Float",
    "Bool",
    "String",
    "None",
    "Generator",
    "DeviceObj",
    "DimensionedTensor",
    "CompleteTensor",
    "Var",
    "Optional",
    "List",
    "Future",
    "Tuple",
    "Dict",
    NULL,
};

const tide_ir_type **tide_lua_new_type(lua_State *L)
{
    const tide_ir_type **slot = lua_newuserdatauv(L, sizeof *slot, 0);
    *slot = NULL;
    luaL_setmetatable(L, type_class);
    return slot;
}

static const tide_ir_type *to_type(lua_State *L, int index)
{
    const tide_ir_type *const *slot = luaL_testudata(L, index, type_class);
    return slot ? *slot : NULL;
}

const tide_ir_type *tide_lua_check_type(lua_State *L, int index)
{
    const tide_ir_type *type = to_type(L, index);
    if (!type)
        tide_lua_raise(L, "expected one of tide.jit.types, not %s", tide_lua_describe(L, index).text);
    return type;
}

static int release_type(lua_State *L)
{
    const tide_ir_type **slot = luaL_checkudata(L, 1, type_class);
    tide_ir_type_release(*slot);
    *slot = NULL;
    return 0;
}

/* Making --------------------------------------------------------------------------------------- */

/* leaf_type(kind) */
static int leaf_type(lua_State *L)
{
    const tide_ir_type *leaf = tide_ir_type_leaf(luaL_checkoption(L, 1, NULL, kinds));
    *tide_lua_new_type(L) = leaf;
    return 1;
}

/* tensor_type(kind, dtype, device, requires_grad, rank, sizes, strides) */
static int tensor_type(lua_State *L)
{
    tide_ir_type_kind kind = luaL_checkoption(L, 1, NULL, kinds);
    lua_Integer rank = luaL_checkinteger(L, 5);
    if (rank < 0 || rank > TIDE_MAX_DIMS)
        tide_lua_raise(L, "a tensor has 0 to %d dims, not " LUA_INTEGER_FMT, TIDE_MAX_DIMS, rank);
    tide_ir_tensor_detail detail = {.requires_grad = lua_toboolean(L, 4), .shape.rank = (int)rank};
    detail.dtype = tide_lua_check_dtype(L, 2);
    detail.device = tide_lua_check_device(L, 3);
    for (int i = 0; kind == TIDE_IR_COMPLETE_TENSOR && i < rank; i++, lua_pop(L, 2)) {
        lua_geti(L, 6, i + 1);
        lua_geti(L, 7, i + 1);
        if (!tide_lua_to_integer(&detail.shape.dims[i], L, -2) ||
            !tide_lua_to_integer(&detail.strides[i], L, -1))
            tide_lua_raise(L, "dim %d needs a whole size and stride, not %s and %s", i + 1,
                           tide_lua_describe(L, -2).text, tide_lua_describe(L, -1).text);
    }
    tide_lua_check(L, tide_ir_type_tensor(tide_lua_new_type(L), kind, &detail));
    return 1;
}

static int type_of(lua_State *L)
{
    const tide_ir_type **slot = tide_lua_new_type(L);
    tide_lua_check(L, tide_ir_type_of(slot, tide_lua_check_tensor(L, 1, "the argument")));
    return 1;
}

static int variable_type(lua_State *L)
{
    const char *name = tide_lua_check_text(L, 1, "the name");
    tide_lua_check(L, tide_ir_type_variable(tide_lua_new_type(L), name));
    return 1;
}

/* container_type(kind, types, names or nil) */
static int container_type(lua_State *L)
{
    tide_ir_type_kind kind = luaL_checkoption(L, 1, NULL, kinds);
    bool has_names = lua_istable(L, 3);
    size_t count;
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_lua_check(L, tide_lua_list_length(&count, L, 2, "the list of types"));
    const tide_ir_type **contained = lua_newuserdatauv(L, count * sizeof *contained, 0);
    const char **names = lua_newuserdatauv(L, count * sizeof *names, 0);
    const tide_ir_type **slot = tide_lua_new_type(L);
    for (size_t i = 0; i < count; i++, lua_pop(L, 1 + has_names)) {
        lua_rawgeti(L, 2, (lua_Integer)i + 1);
        contained[i] = tide_lua_check_type(L, -1);
        if (has_names && lua_rawgeti(L, 3, (lua_Integer)i + 1) != LUA_TSTRING)
            tide_lua_raise(L, "field %zu needs a name, not %s", i + 1, tide_lua_describe(L, -1).text);
        names[i] = has_names ? tide_lua_check_text(L, -1, "a field's name") : NULL;
    }
    tide_lua_check(L, tide_ir_type_container(slot, kind, contained, has_names ? names : NULL, count));
    return 1;
}

static int parse_type(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    tide_lua_check(L, tide_lua_blame("parse", tide_ir_type_parse(tide_lua_new_type(L), text, length)));
    return 1;
}

/* Reading -------------------------------------------------------------------------------------- */

static int kind_of(lua_State *L)
{
    lua_pushstring(L, kinds[tide_lua_check_type(L, 1)->kind]);
    return 1;
}

/* Argument 1, through a second handle that this pushes: the first may be awaiting its finaliser. */
static const tide_ir_type *hold_type(lua_State *L)
{
    lua_settop(L, 1);
    const tide_ir_type **slot = tide_lua_new_type(L);
    return *slot = tide_ir_type_retain(tide_lua_check_type(L, 1));
}

static int contained_types(lua_State *L)
{
    const tide_ir_type *type = hold_type(L);
    lua_newtable(L);
    for (size_t i = 0; i < type->count; i++) {
        const tide_ir_type **slot = tide_lua_new_type(L);
        *slot = tide_ir_type_retain(type->contained[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* type_names(type) gives a variable's name or a tuple's fields as an array, or nil. */
static int type_names(lua_State *L)
{
    const tide_ir_type *type = hold_type(L);
    if (!type->names) {
        lua_pushnil(L);
        return 1;
    }
    lua_newtable(L);
    for (size_t i = 0; i < (type->kind == TIDE_IR_VARIABLE ? 1 : type->count); i++) {
        lua_pushstring(L, type->names[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* tensor_detail(type) gives what tensor_type takes after the kind, or nothing. */
static int tensor_detail(lua_State *L)
{
    const tide_ir_tensor_detail *detail = hold_type(L)->tensor;
    if (!detail)
        return 0;
    lua_pushstring(L, tide_dtype_name(detail->dtype));
    lua_pushstring(L, tide_device_name(detail->device).text);
    lua_pushboolean(L, detail->requires_grad);
    lua_pushinteger(L, detail->shape.rank);
    tide_lua_push_integers(L, detail->shape.dims, detail->shape.rank);
    tide_lua_push_integers(L, detail->strides, detail->shape.rank);
    return 6;
}

static int are_equal(lua_State *L)
{
    lua_pushboolean(L, to_type(L, 1) && to_type(L, 2) && tide_ir_type_equal(to_type(L, 1), to_type(L, 2)));
    return 1;
}

static int is_subtype_of(lua_State *L)
{
    lua_pushboolean(L, tide_ir_type_is_subtype(tide_lua_check_type(L, 1), tide_lua_check_type(L, 2)));
    return 1;
}

static int to_text(lua_State *L)
{
    char **text = tide_lua_new_text(L);
    return tide_lua_take_text(L, text, tide_ir_type_text(text, tide_lua_check_type(L, 1)));
}

int tide_lua_open_graph_types(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"leaf_type", leaf_type},         {"tensor_type", tensor_type},       {"type_of", type_of},
        {"variable_type", variable_type}, {"container_type", container_type}, {"parse_type", parse_type},
        {"type_names", type_names},       {"tensor_detail", tensor_detail},   {0},
    };
    static const luaL_Reg methods[] = {
        {"kind", kind_of},
        {"contained_types", contained_types},
        {"is_subtype_of", is_subtype_of},
        {0},
    };
    tide_lua_add_methods(L, "ir", functions);
    tide_lua_add_methods(L, "Type", methods);
    luaL_getsubtable(L, 1, "graph_metatables");
    tide_lua_new_class(
        L, type_class,
        (luaL_Reg[]){{"__gc", release_type}, {"__eq", are_equal}, {"__tostring", to_text}, {0}});
    lua_getfield(L, 1, "graph_classes");
    lua_getfield(L, -1, "Type");
    lua_setfield(L, -3, "__index");
    lua_pop(L, 1);
    lua_setfield(L, -2, "Type");
    return 0;
}
