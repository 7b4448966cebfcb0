/* Every op of the registry as a Lua function: one C function, closed over the op's overloads. */
#include <string.h>

#include "arguments.h"
#include "trace.h"

enum { UPVALUE_OVERLOADS = TIDE_UPVALUES + 1, MAX_OVERLOADS = 4 };

typedef struct overloads {
    tide_lua *context;
    int count;
    bool in_place;
    bool has_one_result, draws;
    int arity; /* for an operator, how many of the metamethod's arguments are operands; else 0 */
    const tide_op *ops[MAX_OVERLOADS];
    const tide_schema *schemas[MAX_OVERLOADS];
} overloads;

/* Reports the overload that the arguments came closest to, and lists them all. */
static tide_status explain(const overloads *set, int closest, lua_State *L, int count)
{
    tide_lua_arguments arguments;
    tide_status status = tide_lua_read_arguments(&arguments, L, count, set->schemas[closest]);
    tide_lua_release_arguments(&arguments);
    tide_set_error("%s%s: %s", set->schemas[0]->name, set->in_place ? "_" : "", tide_error_message());
    for (int i = 0; !set->arity && i < set->count; i++)
        tide_set_error("%s\n  usage: %s", tide_error_message(), set->schemas[i]->signature);
    return status;
}

static tide_generator *generator_among(const tide_value *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i].kind == TIDE_VALUE_GENERATOR)
            return values[i].generator;
    return NULL;
}

/* Sets `*wrote` if the op ran in place, and fills `results` if not. */
static tide_status apply(tide_results *results, bool *wrote, const overloads *set, lua_State *L, int count)
{
    int closest = 0, progress = -1;
    for (int i = 0; i < set->count; i++) {
        const tide_schema *schema = set->schemas[i];
        tide_lua_arguments arguments;
        tide_status status = tide_lua_read_arguments(&arguments, L, count, schema);
        bool is_match = status == TIDE_OK;
        if (is_match) {
            const tide_value *values = arguments.values;
            *wrote = set->in_place || (schema->in_place_param >= 0 && values[schema->in_place_param].integer);
            tide_generator *generator = set->draws ? generator_among(values, schema->param_count) : NULL;
            uint64_t stream = generator ? generator->stream : 0;
            status = *wrote ? tide_apply_in_place(set->ops[i], values, schema->param_count)
                            : tide_apply(results, set->ops[i], values, schema->param_count);
            if (generator && status == TIDE_OUT_OF_MEMORY)
                generator->stream = stream; /* so that the next try draws the same numbers */
        }
        tide_lua_release_arguments(&arguments);
        if (is_match || status != TIDE_INVALID)
            return status;
        if (arguments.progress > progress) {
            progress = arguments.progress;
            closest = i;
        }
    }
    return explain(set, closest, L, count);
}

static int push_results(lua_State *L, tide_results *results)
{
    if (results->list.items) {
        tide_lua_take_list(L, results->list);
        return 1;
    }
    int count = TIDE_MAX_RESULTS;
    while (count > 0 && !results->tensors[count - 1])
        count--;
    for (int i = 0; i < count; i++)
        tide_lua_take_tensor(L, &results->tensors[i]);
    return count;
}

/* The handle that an op has written to, which may have been given by name. */
static int push_first_argument(lua_State *L, int count, const overloads *set)
{
    while (lua_isnil(L, count))
        count--;
    if (tide_lua_is_handle(L, 1))
        lua_pushvalue(L, 1);
    else
        lua_getfield(L, count, set->schemas[0]->params[0].name);
    return 1;
}

/* Whether a factory was given the options of a global tensor, which are not in its schema. */
static bool has_placement(lua_State *L, int count, const overloads *set)
{
    if (count == 0 || !lua_istable(L, count) || !strstr(set->schemas[0]->signature, "bool requires_grad"))
        return false;
    lua_pushliteral(L, "placement");
    lua_pushliteral(L, "sbp");
    bool found = lua_rawget(L, count) != LUA_TNIL;
    lua_pop(L, 1);
    found |= lua_rawget(L, count) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

static int call_op(lua_State *L);

/* Hands the call to core.make_global(name, factory, ...). */
static int make_global(lua_State *L, int count, const overloads *set)
{
    lua_settop(L, count);
    lua_getfield(L, LUA_REGISTRYINDEX, "tide.core");
    lua_getfield(L, -1, "make_global");
    lua_remove(L, -2);
    lua_pushstring(L, set->schemas[0]->name);
    lua_pushvalue(L, lua_upvalueindex(UPVALUE_OVERLOADS));
    tide_lua_push_function(L, call_op, 1);
    lua_rotate(L, 1, 3);
    lua_call(L, count + 2, 1);
    return 1;
}

static int run_op(lua_State *L, const overloads *set, int count)
{
    tide_results local = {0}, *results = &local;
    tide_tensor **only_result = NULL;
    if (set->has_one_result)
        only_result = tide_lua_new_handle(L, set->context);
    else if (!set->in_place)
        results = tide_lua_new_results(L);

    bool wrote = false, collected = false;
    tide_status status;
    do {
        status = tide_lua_has_modes(set->context)
                     ? TIDE_IN_LUA_MODES(L, apply(results, &wrote, set, L, count))
                     : apply(results, &wrote, set, L, count);
        if (status == TIDE_INVALID && has_placement(L, count, set))
            return make_global(L, count, set);
    } while (status != TIDE_OK && tide_lua_retry(L, status, &collected));
    if (only_result)
        *only_result = results->tensors[0];
    if (set->context->compilations)
        tide_lua_flush_if_due(L, set->schemas[0]->name);
    if (wrote)
        return push_first_argument(L, count, set);
    return only_result ? 1 : push_results(L, results);
}

static __attribute__((noinline)) int trace_op(lua_State *L, const overloads *set, int count)
{
    tide_lua_recording recording = {.count = count, .in_place = set->in_place};
    tide_lua_begin_recording(&recording, L, set->ops, set->count);
    int result_count = run_op(L, set, count);
    tide_lua_finish_recording(&recording, L, result_count);
    return result_count;
}

static int call_op(lua_State *L)
{
    const overloads *set = lua_touserdata(L, lua_upvalueindex(UPVALUE_OVERLOADS));
    int count = set->arity ? set->arity : lua_gettop(L);
    return set->context->traces ? trace_op(L, set, count) : run_op(L, set, count);
}

/* `count` neighbours in the registry, from `first`; in place, those of them that can be. Pushes
 * nothing and returns false if that leaves none. */
static bool push_function(lua_State *L, size_t first, size_t count, bool in_place, int arity)
{
    overloads set = {
        .context = tide_lua_context(L), .in_place = in_place, .has_one_result = !in_place, .arity = arity};
    for (size_t i = first; i < first + count; i++) {
        const tide_schema *schema = tide_op_schema(tide_op_at(i));
        if (in_place ? !schema->has_in_place : schema->only_in_place && count > 1)
            continue;
        luaL_argcheck(L, set.count < MAX_OVERLOADS, 1, "an op has too many overloads");
        set.has_one_result &= schema->result_count == 1;
        for (int k = 0; k < schema->param_count; k++)
            set.draws |= schema->params[k].type == TIDE_PARAM_GENERATOR;
        set.ops[set.count] = tide_op_at(i);
        set.schemas[set.count++] = schema;
    }
    if (set.count == 0)
        return false;
    *(overloads *)lua_newuserdatauv(L, sizeof set, 0) = set;
    tide_lua_push_function(L, call_op, 1);
    return true;
}

static const tide_schema *schema_at(size_t index)
{
    return tide_op_schema(tide_op_at(index));
}

static size_t index_of(lua_State *L, const char *id)
{
    size_t index = 0;
    while (index < tide_op_count() && strcmp(schema_at(index)->id, id) != 0)
        index++;
    if (index == tide_op_count())
        tide_lua_raise(L, "no op has the id \"%s\"", id);
    return index;
}

void tide_lua_push_op(lua_State *L, const char *id)
{
    push_function(L, index_of(L, id), 1, false, 0);
}

/* op(id, in_place): one overload as a function, tide's own ops included; nil if it has no twin. */
static int op_by_id(lua_State *L)
{
    return push_function(L, index_of(L, luaL_checkstring(L, 1)), 1, lua_toboolean(L, 2), 0);
}

/* Where the functions go ----------------------------------------------------------------------- */

enum { CORE = 1, METHODS, FUNCTIONS, FUNCTIONAL, LINALG };

static void set_function(lua_State *L, int table, const char *name, bool in_place)
{
    lua_pushfstring(L, "%s%s", name, in_place ? "_" : "");
    lua_pushvalue(L, -2);
    lua_rawset(L, table);
}

static void publish(lua_State *L, size_t first, size_t count, bool in_place)
{
    const tide_schema *schema = schema_at(first);
    if (schema->name[0] == '_' || (schema->only_in_place && !in_place && count == 1) ||
        !push_function(L, first, count, in_place, 0))
        return;
    tide_param_type receiver = schema->param_count ? schema->params[0].type : TIDE_PARAM_INT;
    if (schema->scope == TIDE_SCOPE_LINALG)
        set_function(L, LINALG, schema->name + strlen("linalg."), in_place);
    if (schema->scope == TIDE_SCOPE_FUNCTIONAL || schema->scope == TIDE_SCOPE_BOTH)
        set_function(L, FUNCTIONAL, schema->name, in_place);
    if (schema->scope == TIDE_SCOPE_TENSOR || schema->scope == TIDE_SCOPE_BOTH) {
        set_function(L, FUNCTIONS, schema->name, in_place);
        if (receiver == TIDE_PARAM_TENSOR || receiver == TIDE_PARAM_OPERAND || receiver == TIDE_PARAM_MASK)
            set_function(L, METHODS, schema->name, in_place);
    }
    lua_pop(L, 1);
}

static void set_operators(lua_State *L)
{
    static const struct {
        const char *metamethod, *id;
        int arity;
    } operators[] = {
        {"__add", "add", 2},
        {"__sub", "sub", 2},
        {"__mul", "mul", 2},
        {"__div", "div", 2},
        {"__mod", "remainder", 2},
        {"__idiv", "floor_divide", 2},
        {"__pow", "pow", 2},
        {"__unm", "neg", 1},
        {"__bnot", "bitwise_not", 1},
        {"__band", "bitwise_and", 2},
        {"__bor", "bitwise_or", 2},
        {"__bxor", "bitwise_xor", 2},
        {"__shl", "bitwise_left_shift", 2},
        {"__shr", "bitwise_right_shift", 2},
    };
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        push_function(L, index_of(L, operators[i].id), 1, false, operators[i].arity);
        lua_setfield(L, lua_upvalueindex(TIDE_UPVALUE_TENSOR_METATABLE), operators[i].metamethod);
    }
}

static bool are_overloads(const tide_schema *a, const tide_schema *b)
{
    return a->scope == b->scope && strcmp(a->name, b->name) == 0;
}

int tide_lua_open_ops(lua_State *L)
{
    lua_newtable(L);
    lua_newtable(L);
    lua_newtable(L);
    for (size_t first = 0, end = 0; first < tide_op_count(); first = end) {
        while (end < tide_op_count() && are_overloads(schema_at(first), schema_at(end)))
            end++;
        publish(L, first, end - first, false);
        publish(L, first, end - first, true);
    }
    lua_setfield(L, CORE, "linalg");
    lua_setfield(L, CORE, "functional");
    lua_setfield(L, CORE, "functions");
    set_operators(L);
    lua_settop(L, CORE);
    tide_lua_set_functions(L, (luaL_Reg[]){{"op", op_by_id}, {0}});
    return 0;
}
