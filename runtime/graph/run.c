/* The interpreter. It relies on lint for the numbers of inputs, outputs and blocks, but checks the kinds of
 * values as it meets them. */
#include <stdlib.h>

#include "dispatch/builder.h"
#include "dispatch/profiler.h"
#include "graph/program.h"
#include "graph/values.h"
#include "tide/compile.h"
#include "tide/interrupt.h"

enum { DEEPEST_NESTING = 2 * TIDE_IR_MAX_NESTING }; /* of blocks, subgraphs and host ops' graphs together */

typedef struct frame {
    const tide_ir_program *program;
    tide_value *slots; /* by `unique` */
    tide_generator *generator;
    bool is_blamed; /* the message already names a node */
} frame;

static tide_value read_value(const frame *f, const tide_ir_value *value)
{
    return (f->program->is_constant[value->unique] ? f->program->constants : f->slots)[value->unique];
}

static tide_value read_input(const frame *f, const tide_ir_node *node, size_t index)
{
    return read_value(f, node->inputs.items[index]);
}

static tide_value *output_slot(const frame *f, const tide_ir_node *node, size_t index)
{
    return &f->slots[node->outputs.items[index]->unique];
}

/* Copies the node's inputs. Release `*out` whatever the status. */
static tide_status gather(tide_values *out, const frame *f, const tide_ir_node *node)
{
    TIDE_TRY(tide_values_new(out, node->inputs.count));
    for (size_t i = 0; i < out->count; i++)
        TIDE_TRY(tide_value_copy(&out->items[i], read_input(f, node, i)));
    return TIDE_OK;
}

/* Moves `values` into the node's outputs. */
static void scatter(const frame *f, const tide_ir_node *node, tide_value *values)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        *output_slot(f, node, i) = values[i];
        values[i] = (tide_value){0};
    }
}

/* Ops ------------------------------------------------------------------------------------------ */

static tide_status run_op(frame *f, const tide_ir_step *step)
{
    const tide_schema *schema = tide_op_schema(step->op);
    const tide_ir_node *node = step->node;
    tide_value args[TIDE_MAX_ARGS];
    int64_t dims[TIDE_MAX_ARGS][TIDE_MAX_DIMS];
    memcpy(args, step->args, (size_t)schema->param_count * sizeof *args);
    for (unsigned rest = step->variables; rest; rest &= rest - 1) {
        size_t i = (size_t)__builtin_ctz(rest);
        args[i] = i < node->inputs.count ? read_input(f, node, i) : args[i];
        if (args[i].kind == TIDE_VALUE_NONE && schema->params[i].type == TIDE_PARAM_GENERATOR && f->generator)
            args[i] = (tide_value){TIDE_VALUE_GENERATOR, .generator = f->generator};
        else if (args[i].kind != TIDE_VALUE_TENSOR)
            TIDE_TRY(tide_ir_to_argument(&args[i], &schema->params[i], dims[i]));
    }

    tide_results results = {0};
    int flag = schema->in_place_param;
    if (step->in_place || (flag >= 0 && args[flag].kind == TIDE_VALUE_BOOL && args[flag].integer)) {
        TIDE_TRY(tide_apply_in_place(step->op, args, schema->param_count));
        results.tensors[0] = tide_tensor_retain(args[0].tensor);
    } else {
        TIDE_TRY(tide_apply(&results, step->op, args, schema->param_count));
    }
    if (schema->returns_list && results.tensors[0]) {
        tide_results_release(&results);
        return TIDE_FAIL(TIDE_INVALID, "%s gave a tensor, but its node has a list", schema->name);
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        *output_slot(f, node, i) = schema->returns_list
                                       ? (tide_value){TIDE_VALUE_TENSORS, .tensors = results.list}
                                       : tide_value_of_tensor(results.tensors[i]);

    tide_compiler *compiler = tide_get_modes().compiler;
    return compiler && tide_compiler_is_due(compiler) ? tide_compiler_flush(compiler) : TIDE_OK;
}

static tide_status run_pack(const frame *f, const tide_ir_node *node, tide_values inputs)
{
    TIDE_REQUIRE(node->outputs.count == 1 && node->outputs.items[0]->type->kind == TIDE_IR_LIST,
                 "its one output must be a list");
    return tide_value_pack(output_slot(f, node, 0), node->outputs.items[0]->type->contained[0], inputs.items,
                           inputs.count);
}

static tide_status run_unpack(const frame *f, const tide_ir_node *node, tide_values inputs)
{
    size_t length = inputs.count == 1 ? tide_value_length(inputs.items[0]) : 0;
    TIDE_REQUIRE(length == node->outputs.count, "the list has %zu items, but the graph was made for %zu",
                 length, node->outputs.count);
    for (size_t i = 0; i < length; i++)
        TIDE_TRY(tide_value_copy(output_slot(f, node, i), tide_value_item(inputs.items[0], i)));
    return TIDE_OK;
}

/* Whether the node lacks the attribute, or has exactly these ints in it. */
static bool allows(const tide_ir_node *node, const char *name, const int64_t *ints, int count)
{
    const tide_ir_attribute *wanted = tide_ir_find_attribute(node, name);
    bool is_same =
        wanted && wanted->count == (size_t)count && (count == 0 || wanted->kind == TIDE_IR_ATTRIBUTE_INT);
    for (int i = 0; is_same && i < count; i++)
        is_same = wanted->ints[i] == ints[i];
    return !wanted || is_same;
}

static tide_status run_guard(const tide_ir_node *node, tide_values inputs)
{
    const tide_ir_attribute *dtype = tide_ir_find_attribute(node, "dtype");
    TIDE_REQUIRE(inputs.count == 1 && inputs.items[0].kind == TIDE_VALUE_TENSOR && dtype && !dtype->is_list &&
                     dtype->kind == TIDE_IR_ATTRIBUTE_STRING,
                 "it needs one tensor, and a dtype's name");
    tide_tensor *tensor = inputs.items[0].tensor;
    TIDE_REQUIRE(
        strcmp(dtype->strings[0].bytes, tide_dtype_name(tensor->dtype)) == 0 &&
            allows(node, "rank", &(int64_t){tensor->shape.rank}, 1) &&
            allows(node, "size", tensor->shape.dims, tensor->shape.rank),
        "the traced code read the shape or dtype of a tensor that has now come out differently, as %s",
        TIDE_SHOW(tensor));
    TIDE_REQUIRE(tensor->sparsity.is_sparse == (tide_ir_find_attribute(node, "coalesced") != NULL) &&
                     allows(node, "coalesced", &(int64_t){tensor->sparsity.is_coalesced}, 1),
                 "the traced code may depend on whether %s is sparse or coalesced, which is now different",
                 TIDE_SHOW(tensor));
    if (!tide_ir_find_attribute(node, "stride"))
        return TIDE_OK;
    tide_layout layout;
    TIDE_TRY(tide_tensor_strides(&layout, tensor));
    TIDE_REQUIRE(allows(node, "stride", layout.strides, tensor->shape.rank),
                 "the traced code read the strides of %s, which are now different", TIDE_SHOW(tensor));
    return TIDE_OK;
}

/* Calls ---------------------------------------------------------------------------------------- */

static tide_status run_host_op(frame *f, const tide_ir_node *node, tide_values inputs)
{
    const tide_ir_host_op *op = node->host_op;
    TIDE_REQUIRE(op && op->callback.call, "the function %s did not come with this graph", op ? op->name : "");
    for (size_t i = 0; i < inputs.count; i++)
        TIDE_REQUIRE(inputs.items[i].kind == TIDE_VALUE_TENSOR || inputs.items[i].kind == TIDE_VALUE_NONE,
                     "input %zu of %s is not a tensor", i + 1, op->name);
    tide_tensor **tensors = tide_calloc(inputs.count + node->outputs.count + 1, sizeof(tide_tensor *));
    if (!tensors)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < inputs.count; i++)
        tensors[i] = inputs.items[i].kind == TIDE_VALUE_TENSOR ? inputs.items[i].tensor : NULL;
    tide_tensors outputs = {tensors + inputs.count, node->outputs.count};
    tide_status status = op->callback.call(op->callback.context, outputs,
                                           (tide_tensors){tensors, inputs.count}, (tide_tensors){0});
    for (size_t i = 0; i < outputs.count; i++)
        *output_slot(f, node, i) = tide_value_of_tensor(outputs.items[i]);
    free(tensors);
    return status;
}

static tide_status run_subgraph(frame *f, const tide_ir_node *node, tide_values inputs)
{
    tide_graph *subgraph = tide_ir_subgraph(node);
    TIDE_REQUIRE(subgraph && subgraph->block->ret->inputs.count == node->outputs.count,
                 "it needs a Subgraph with %zu outputs", node->outputs.count);
    tide_values results;
    TIDE_TRY(tide_graph_run(&results, subgraph, inputs.items, inputs.count, f->generator));
    scatter(f, node, results.items);
    tide_values_release(&results);
    return TIDE_OK;
}

/* Control flow --------------------------------------------------------------------------------- */

static tide_status run_routine(tide_values *results, frame *f, const tide_ir_routine *routine,
                               tide_value *inputs);

static tide_status read_condition(bool *out, tide_value condition)
{
    if (condition.kind == TIDE_VALUE_BOOL) {
        *out = condition.integer != 0;
        return TIDE_OK;
    }
    TIDE_REQUIRE(condition.kind == TIDE_VALUE_TENSOR, "the condition must be a bool or a tensor");
    TIDE_REQUIRE(condition.tensor->numel == 1, "the condition %s must have one element",
                 TIDE_SHOW(condition.tensor));
    return tide_tensor_to_host(out, condition.tensor, TIDE_BOOL);
}

static tide_status run_if(frame *f, const tide_ir_step *step, tide_values inputs)
{
    bool is_true;
    TIDE_TRY(read_condition(&is_true, inputs.items[0]));
    tide_values results = {0};
    tide_status status = run_routine(&results, f, &step->blocks[!is_true], NULL);
    if (status == TIDE_OK)
        scatter(f, step->node, results.items);
    tide_values_release(&results);
    return status;
}

/* From its second item on, `state` is what the block gives, (condition, carried...), and once the trip has
 * replaced the condition, what it takes. */
static tide_status run_loop(frame *f, const tide_ir_step *step, tide_values inputs)
{
    TIDE_REQUIRE(inputs.items[0].kind == TIDE_VALUE_INT, "the most trips must be an int");
    tide_value *state = inputs.items + 1;
    for (int64_t done = 0; done < inputs.items[0].integer; done++) {
        bool goes_on;
        TIDE_TRY(tide_interrupt_check());
        TIDE_TRY(read_condition(&goes_on, state[0]));
        if (!goes_on)
            break;
        tide_value_release(&state[0]);
        state[0] = (tide_value){TIDE_VALUE_INT, .integer = done + 1};
        tide_values results = {0};
        tide_status status = run_routine(&results, f, &step->blocks[0], state);
        for (size_t i = 0; i < results.count; i++) {
            state[i] = results.items[i];
            results.items[i] = (tide_value){0};
        }
        tide_values_release(&results);
        TIDE_TRY(status);
    }
    scatter(f, step->node, state + 1);
    return TIDE_OK;
}

/* Steps ---------------------------------------------------------------------------------------- */

static tide_status run_primitive(frame *f, const tide_ir_step *step, tide_values inputs)
{
    switch (step->kind) {
    case TIDE_IR_STEP_PACK:
        return run_pack(f, step->node, inputs);
    case TIDE_IR_STEP_UNPACK:
        return run_unpack(f, step->node, inputs);
    case TIDE_IR_STEP_IF:
        return run_if(f, step, inputs);
    case TIDE_IR_STEP_LOOP:
        return run_loop(f, step, inputs);
    case TIDE_IR_STEP_HOST_OP:
        return run_host_op(f, step->node, inputs);
    case TIDE_IR_STEP_SUBGRAPH:
        return run_subgraph(f, step->node, inputs);
    case TIDE_IR_STEP_GUARD:
        return run_guard(step->node, inputs);
    default:
        TIDE_REQUIRE(!tide_ir_is(step->node, "prim::IgnoredLuaOp"),
                     "a Lua function was left out of this graph");
        return TIDE_FAIL(TIDE_INVALID, "no op of this kind takes these inputs");
    }
}

static tide_status run_step(frame *f, const tide_ir_step *step)
{
    if (step->kind == TIDE_IR_STEP_OP)
        return run_op(f, step);
    tide_values inputs = {0};
    tide_status status = gather(&inputs, f, step->node);
    if (status == TIDE_OK)
        status = run_primitive(f, step, inputs);
    tide_values_release(&inputs);
    return status;
}

static tide_status run_step_in_its_mode(frame *f, const tide_ir_step *step)
{
    tide_modes modes = tide_get_modes();
    modes.no_grad = step->no_grad;
    tide_modes outer = tide_set_modes(modes);
    tide_status status = run_step(f, step);
    tide_set_modes(outer);
    return status;
}

static tide_status run_steps(frame *f, const tide_ir_routine *routine)
{
    for (const tide_ir_step *step = routine->steps; step < routine->steps + routine->count; step++) {
        if (tide_may_be_profiled())
            tide_profile_set_scope(step->node->scope);
        tide_status status = step->sets_mode ? run_step_in_its_mode(f, step) : run_step(f, step);
        if (status != TIDE_OK) {
            if (!f->is_blamed)
                tide_ir_blame(status, step->node);
            f->is_blamed = true;
            return status;
        }
        for (size_t i = 0; i < step->last_uses.count; i++)
            tide_value_release(&f->slots[step->last_uses.items[i]]);
    }
    return TIDE_OK;
}

static void release_own(const frame *f, const tide_ir_block *block, tide_ir_values values)
{
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i]->node->block == block)
            tide_value_release(&f->slots[values.items[i]->unique]);
}

/* Takes over `inputs`. Release `*results` whatever the status. */
static tide_status run_routine(tide_values *results, frame *f, const tide_ir_routine *routine,
                               tide_value *inputs)
{
    static _Thread_local int depth;
    const tide_ir_block *block = routine->block;
    if (inputs)
        scatter(f, block->param, inputs);
    TIDE_REQUIRE(depth < DEEPEST_NESTING, "blocks and graphs are nested more than %d deep", DEEPEST_NESTING);
    depth++;
    tide_status status = run_steps(f, routine);
    depth--;
    TIDE_TRY(status);
    TIDE_TRY(gather(results, f, block->ret));
    release_own(f, block, block->param->outputs);
    release_own(f, block, block->ret->inputs);
    return TIDE_OK;
}

/* Graphs --------------------------------------------------------------------------------------- */

/* A shared tensor may have been given other data since the graph was made. */
static tide_status check_constants(const tide_ir_program *program)
{
    for (size_t i = 0; i < program->tensor_constants.count; i++) {
        const tide_ir_value *value = program->tensor_constants.items[i];
        tide_status status =
            tide_value_check_type(program->constants[value->unique], value->type, "constant tensor", i + 1);
        TIDE_TRY(tide_ir_blame(status, value->node));
    }
    return TIDE_OK;
}

static tide_status pass_inputs(const frame *f, const tide_value *inputs, size_t count)
{
    const tide_ir_node *param = f->program->main.block->param;
    TIDE_REQUIRE(count == param->outputs.count, "the graph takes %zu inputs, but got %zu",
                 param->outputs.count, count);
    for (size_t i = 0; i < count; i++) {
        TIDE_TRY(tide_value_check_type(inputs[i], param->outputs.items[i]->type, "input", i + 1));
        TIDE_TRY(tide_value_copy(output_slot(f, param, i), inputs[i]));
    }
    return TIDE_OK;
}

tide_status tide_graph_run(tide_values *out, tide_graph *graph, const tide_value *inputs, size_t count,
                           tide_generator *generator)
{
    tide_ir_program *program;
    tide_values slots, results = {0};
    TIDE_TRY(tide_ir_program_of(&program, graph));
    TIDE_TRY(check_constants(program));
    TIDE_TRY(tide_values_new(&slots, program->graph->value_count));

    program->references++;
    frame f = {.program = program, .slots = slots.items, .generator = generator};
    tide_status status = pass_inputs(&f, inputs, count);
    tide_modes outer = tide_get_modes(), inner = outer;
    memset(inner.autocast, 0, sizeof inner.autocast); /* a graph's dtypes are fixed */
    tide_set_modes(inner);
    if (status == TIDE_OK)
        status = run_routine(&results, &f, &program->main, NULL);
    tide_set_modes(outer);
    tide_values_release(&slots);
    tide_ir_program_release(program);
    if (status != TIDE_OK) {
        tide_values_release(&results);
        return status;
    }
    *out = results;
    return TIDE_OK;
}
