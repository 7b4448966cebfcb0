/* Recording the call of an op. */
#include <stdio.h>

#include "arguments.h"
#include "tide/autocast.h"
#include "trace.h"

/* Arguments ------------------------------------------------------------------------------------ */

/* Appends the handle on top of the stack, or those in the list there, to the array at `handles`. Pops it. */
static void append_handles(lua_State *L, int handles)
{
    for (lua_Integer i = 1; lua_istable(L, -1) && i <= (lua_Integer)lua_rawlen(L, -1); i++) {
        lua_rawgeti(L, -1, i);
        if (!tide_lua_to_tensor(L, -1)) {
            lua_pop(L, 1);
            break;
        }
        append_handles(L, handles);
    }
    if (tide_lua_to_tensor(L, -1))
        lua_rawseti(L, handles, (lua_Integer)lua_rawlen(L, handles) + 1);
    else
        lua_pop(L, 1);
}

/* Pushes an array of the call's handles, in the order of their parameters. */
static int push_handles(lua_State *L, int count, const tide_schema *schema)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_newtable(L);
    int handles = lua_gettop(L);
    while (count > 0 && lua_isnil(L, count))
        count--;
    bool has_options = count > 0 && lua_istable(L, count) && lua_rawlen(L, count) == 0;
    for (int i = 0; i < count || i < schema->param_count; i++) {
        if (i < count) {
            lua_pushvalue(L, i + 1);
            append_handles(L, handles);
        }
        if (has_options && i < schema->param_count) {
            lua_pushstring(L, schema->params[i].name);
            lua_rawget(L, count);
            append_handles(L, handles);
        }
    }
    return handles;
}

static const tide_op *choose_overload(lua_State *L, int count, const tide_op *const *overloads,
                                      int overload_count)
{
    for (int i = 0; i < overload_count; i++) {
        tide_lua_arguments arguments;
        tide_status status = tide_lua_read_arguments(&arguments, L, count, tide_op_schema(overloads[i]));
        tide_lua_release_arguments(&arguments);
        if (status == TIDE_OK)
            return overloads[i];
    }
    return NULL;
}

static tide_status insert_cast(tide_ir_value **value, tide_graph *graph, tide_dtype dtype)
{
    const tide_op *op = tide_op_find("to_dtype");
    const tide_schema *schema = tide_op_schema(op);
    tide_ir_value *inputs[TIDE_MAX_ARGS] = {*value};
    for (int i = 1; i < schema->param_count; i++) {
        const tide_param *param = &schema->params[i];
        tide_value arg = i == 1 ? (tide_value){TIDE_VALUE_INT, .integer = dtype} : param->default_value;
        TIDE_TRY(tide_graph_insert_argument(&inputs[i], graph, param, arg));
    }
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert_op(&node, graph, op, false, inputs, (size_t)schema->param_count));
    *value = node->outputs.items[0];
    return TIDE_OK;
}

/* A graph spells out what autocast does. `traced` has a value for each tensor of argument `index`. */
static tide_status insert_casts(const tide_lua_recording *r, tide_graph *graph, const tide_value *args,
                                int index, tide_ir_value **traced, size_t count)
{
    const tide_value *arg = &args[index];
    for (size_t k = 0; k < count && !r->in_place; k++) {
        const tide_tensor *tensor = arg->kind == TIDE_VALUE_TENSOR ? arg->tensor : arg->tensors.items[k];
        tide_dtype dtype =
            tide_autocast_dtype(tensor, &r->modes, r->op, args, tide_op_schema(r->op)->param_count);
        if (dtype != tide_tensor_dtype(tensor))
            TIDE_TRY(insert_cast(&traced[k], graph, dtype));
    }
    return TIDE_OK;
}

/* `traced` has `traced_count` values, for the tensors among the arguments in order. */
static tide_status insert_inputs(tide_lua_recording *r, lua_State *L, tide_graph *graph,
                                 const tide_value *args, tide_ir_value **traced, size_t traced_count)
{
    const tide_schema *schema = tide_op_schema(r->op);
    for (int i = 0; i < schema->param_count; i++) {
        size_t used =
            args[i].kind == TIDE_VALUE_TENSORS ? args[i].tensors.count : args[i].kind == TIDE_VALUE_TENSOR;
        TIDE_REQUIRE(used <= traced_count, "its arguments changed during the call");
        TIDE_REQUIRE(args[i].kind != TIDE_VALUE_GENERATOR ||
                         args[i].generator == &tide_lua_context(L)->generator,
                     "a graph draws from the default generator, so a trace cannot record another");
        TIDE_TRY(insert_casts(r, graph, args, i, traced, used));
        if (args[i].kind == TIDE_VALUE_TENSOR)
            r->inputs[i] = *traced;
        else if (args[i].kind == TIDE_VALUE_TENSORS)
            TIDE_TRY(tide_graph_insert_list(&r->inputs[i], graph, traced, used));
        else
            TIDE_TRY(tide_graph_insert_argument(&r->inputs[i], graph, &schema->params[i], args[i]));
        traced += used;
        traced_count -= used;
    }
    return TIDE_OK;
}

static void record_inputs(tide_lua_recording *r, lua_State *L, tide_graph *graph, int handles)
{
    const tide_schema *schema = tide_op_schema(r->op);
    size_t count = lua_rawlen(L, handles);
    tide_ir_value **traced = lua_newuserdatauv(L, count * sizeof(tide_ir_value *), 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, handles, (lua_Integer)i + 1);
        traced[i] = tide_lua_traced_value(L, r->tracer, -1);
        r->has_variable_shapes |= !traced[i]->type->tensor;
        lua_pop(L, 1);
    }
    r->modes = tide_lua_modes(L);
    tide_lua_arguments arguments;
    tide_status status = tide_lua_read_arguments(&arguments, L, r->count, schema);
    if (status == TIDE_OK)
        status = insert_inputs(r, L, graph, arguments.values, traced, count);
    tide_lua_release_arguments(&arguments);
    if (status != TIDE_OK)
        tide_lua_raise(L, "%s: %s", schema->name, tide_error_message());
}

void tide_lua_begin_recording(tide_lua_recording *r, lua_State *L, const tide_op *const *overloads,
                              int overload_count)
{
    const tide_op *op = choose_overload(L, r->count, overloads, overload_count);
    if (!op)
        return;
    const tide_schema *schema = tide_op_schema(op);
    int handles = push_handles(L, r->count, schema);
    for (size_t i = 0; i < lua_rawlen(L, handles); i++) {
        lua_rawgeti(L, handles, (lua_Integer)i + 1);
        tide_lua_check_lua_op_may_use(L, -1);
        lua_pop(L, 1);
    }
    tide_lua_tracer *tracer = tide_lua_push_tracer(L, TIDE_TRACE_RECORDING);
    if (!tracer)
        return;
    if (r->in_place && schema->is_view && tracer->graph->insert_point->block->owner)
        tide_lua_raise(L,
                       "%s_: a traced branch or loop cannot change a tensor's shape in place\n  hint: use %s",
                       schema->name, schema->name);
    r->op = op;
    r->tracer = lua_gettop(L);
    tide_lua_locate_nodes(L, tracer);
    record_inputs(r, L, tracer->graph, handles);
    snprintf(tracer->open_op.text, sizeof tracer->open_op.text, "%.200s (%s)", tracer->graph->location,
             schema->name);
    r->value_reads = tide_value_reads();
}

/* Results -------------------------------------------------------------------------------------- */

/* `index` holds a handle or nil. */
static void bind_result(const tide_lua_recording *r, lua_State *L, int index, tide_ir_value *value)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, index);
    if (!tensor || !(r->has_variable_shapes || tide_value_reads() != r->value_reads))
        tide_lua_check(L, tide_ir_set_type_of(value, tensor));
    /* Once a block has ended, a tensor that it wrote to is still known by its value outside. */
    bool stays =
        tide_lua_is_traced(L, index) && value->node->inputs.items[0]->node->block != value->node->block;
    if (tensor && !stays)
        tide_lua_bind_handle(L, r->tracer, index, value);
}

static void bind_list(const tide_lua_recording *r, lua_State *L, tide_ir_value *list)
{
    size_t length = lua_rawlen(L, -1);
    tide_ir_node *unpack;
    tide_lua_check(L, tide_graph_insert(&unpack, list->node->graph, "prim::ListUnpack", &list, 1, length));
    for (size_t i = 0; i < length; i++) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        bind_result(r, L, -1, unpack->outputs.items[i]);
        lua_pop(L, 1);
    }
}

void tide_lua_finish_recording(const tide_lua_recording *r, lua_State *L, int result_count)
{
    if (!r->op)
        return;
    const tide_schema *schema = tide_op_schema(r->op);
    tide_lua_tracer *tracer = lua_touserdata(L, r->tracer);
    tracer->open_op.text[0] = '\0';
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    tide_ir_node *node;
    tide_lua_check(L, tide_graph_insert_op(&node, tracer->graph, r->op, r->in_place, r->inputs,
                                           (size_t)schema->param_count));
    tide_lua_fix_grad_mode(L, tracer, node);
    if (schema->returns_list && !r->in_place) {
        if (!lua_istable(L, -1))
            tide_lua_raise(L, "%s: a graph needs this form to give a list\n  hint: leave out its options",
                           schema->name);
        bind_list(r, L, node->outputs.items[0]);
        return;
    }
    int first = lua_gettop(L) - result_count + 1;
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (i < (size_t)result_count)
            bind_result(r, L, first + (int)i, node->outputs.items[i]);
        else
            tide_lua_check(L, tide_ir_set_type_of(node->outputs.items[i], NULL));
    }
}
