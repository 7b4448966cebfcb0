#include "graph/program.h"

#include <stdlib.h>

#include "tide/graph_run.h"

tide_status tide_ir_blame(tide_status status, const tide_ir_node *node)
{
    if (status != TIDE_OK)
        tide_set_error("%s\n  in the %s node%s%s%s%s", tide_error_message(), node->kind,
                       node->scope[0] ? " of " : "", node->scope, node->location[0] ? " made at " : "",
                       node->location);
    return status;
}

static void free_routine(tide_ir_routine *routine)
{
    for (size_t i = 0; i < routine->count; i++) {
        tide_ir_step *step = &routine->steps[i];
        free_routine(&step->blocks[0]);
        free_routine(&step->blocks[1]);
        free(step->last_uses.items);
        free(step->args);
    }
    free(routine->steps);
}

void tide_ir_program_release(tide_ir_program *program)
{
    if (!program || --program->references > 0)
        return;
    free_routine(&program->main);
    free(program->is_constant);
    free(program->constants);
    free(program->tensor_constants.items);
    tide_graph_release(program->graph);
    free(program);
}

/* Steps ---------------------------------------------------------------------------------------- */

static tide_status prepare_routine(tide_ir_routine *routine, tide_ir_program *program,
                                   const tide_ir_block *block, bool *is_used_later);

static tide_status read_constant(tide_ir_program *program, const tide_ir_node *node)
{
    tide_value value;
    TIDE_TRY(tide_ir_constant(&value, node));
    tide_ir_value *output = node->outputs.items[0];
    program->is_constant[output->unique] = true;
    program->constants[output->unique] = value;
    if (value.kind == TIDE_VALUE_TENSOR) {
        TIDE_TRY(TIDE_IR_RESERVE(program->tensor_constants, 1));
        program->tensor_constants.items[program->tensor_constants.count++] = output;
    }
    return TIDE_OK;
}

static tide_status prepare_arguments(tide_ir_step *step, const tide_ir_program *program)
{
    const tide_schema *schema = tide_op_schema(step->op);
    const tide_ir_node *node = step->node;
    TIDE_REQUIRE(node->outputs.count == tide_ir_output_count(schema, step->in_place),
                 "%zu outputs do not fit %s", node->outputs.count, schema->signature);
    size_t count = (size_t)schema->param_count, lists = 0;
    for (size_t i = 0; i < count; i++)
        lists += tide_ir_takes_lone_int(&schema->params[i]);
    step->args = tide_malloc(1, count * sizeof *step->args + (lists + 1) * sizeof(int64_t[TIDE_MAX_DIMS]));
    if (!step->args)
        return TIDE_OUT_OF_MEMORY;

    int64_t *dims = (int64_t *)(step->args + count);
    for (size_t i = 0; i < count; i++) {
        const tide_param *param = &schema->params[i];
        const tide_ir_value *input = i < node->inputs.count ? node->inputs.items[i] : NULL;
        step->args[i] = input ? program->constants[input->unique] : param->default_value;
        if (param->type == TIDE_PARAM_GENERATOR || (input && !program->is_constant[input->unique]))
            step->variables |= 1u << i;
        else if (input)
            TIDE_TRY(tide_ir_to_argument(&step->args[i], param, dims));
        dims += tide_ir_takes_lone_int(param) ? TIDE_MAX_DIMS : 0;
    }
    return TIDE_OK;
}

static tide_ir_step_kind kind_of(const tide_ir_node *node)
{
    static const char *const names[] = {
        [TIDE_IR_STEP_PACK] = "prim::ListConstruct",
        [TIDE_IR_STEP_UNPACK] = "prim::ListUnpack",
        [TIDE_IR_STEP_IF] = "prim::If",
        [TIDE_IR_STEP_LOOP] = "prim::Loop",
        [TIDE_IR_STEP_HOST_OP] = "prim::LuaOp",
        [TIDE_IR_STEP_SUBGRAPH] = "prim::FusionGroup",
        [TIDE_IR_STEP_GUARD] = "prim::Guard",
    };
    for (tide_ir_step_kind kind = TIDE_IR_STEP_PACK; kind < TIDE_COUNT_OF(names); kind++)
        if (tide_ir_is(node, names[kind]))
            return kind;
    return TIDE_IR_STEP_UNKNOWN;
}

static tide_status prepare_step(tide_ir_step *step, const tide_ir_program *program, const tide_ir_node *node)
{
    const tide_ir_attribute *mode = tide_ir_find_attribute(node, "no_grad");
    TIDE_REQUIRE(!mode || (mode->kind == TIDE_IR_ATTRIBUTE_INT && !mode->is_list), "no_grad must be an int");
    *step = (tide_ir_step){.node = node, .sets_mode = mode != NULL, .no_grad = mode && mode->ints[0]};
    step->op = tide_ir_op(node, &step->in_place);
    step->kind = step->op ? TIDE_IR_STEP_OP : kind_of(node);
    return step->op ? prepare_arguments(step, program) : TIDE_OK;
}

/* Last uses ------------------------------------------------------------------------------------ */

/* A value lasts until the last node of its own block that uses it, be that from within a loop. */
static tide_status note_values(tide_ir_step *step, tide_ir_values values, bool *is_used_later)
{
    for (size_t i = 0; i < values.count; i++) {
        const tide_ir_value *value = values.items[i];
        if (value->node->block != step->node->block || is_used_later[value->unique])
            continue;
        is_used_later[value->unique] = true;
        TIDE_TRY(TIDE_IR_RESERVE(step->last_uses, 1));
        step->last_uses.items[step->last_uses.count++] = value->unique;
    }
    return TIDE_OK;
}

static tide_status note_uses(tide_ir_step *step, const tide_ir_node *user, bool *is_used_later)
{
    for (size_t i = 0; i < user->blocks.count; i++) {
        TIDE_IR_EACH_NODE (node, user->blocks.items[i])
            TIDE_TRY(note_uses(step, node, is_used_later));
        TIDE_TRY(note_uses(step, user->blocks.items[i]->ret, is_used_later));
    }
    return note_values(step, user->inputs, is_used_later);
}

static tide_status find_last_uses(tide_ir_routine *routine, bool *is_used_later)
{
    tide_ir_values results = routine->block->ret->inputs;
    for (size_t i = 0; i < results.count; i++)
        is_used_later[results.items[i]->unique] |= results.items[i]->node->block == routine->block;
    for (size_t i = routine->count; i-- > 0;) {
        tide_ir_step *step = &routine->steps[i];
        TIDE_TRY(note_values(step, step->node->outputs, is_used_later));
        TIDE_TRY(note_uses(step, step->node, is_used_later));
    }
    return TIDE_OK;
}

/* Programs ------------------------------------------------------------------------------------- */

static tide_status add_node(tide_ir_routine *routine, tide_ir_program *program, const tide_ir_node *node,
                            bool *is_used_later)
{
    if (tide_ir_is(node, "prim::Signature") && node->outputs.count == 0) {
        program->signature = node;
        return TIDE_OK;
    }
    if (tide_ir_is(node, "prim::Constant")) {
        TIDE_TRY(tide_ir_blame(read_constant(program, node), node));
        is_used_later[node->outputs.items[0]->unique] = true;
        return TIDE_OK;
    }
    if (tide_ir_is(node, "prim::If") || tide_ir_is(node, "prim::Loop"))
        TIDE_TRY(tide_ir_blame(tide_ir_check_meaning(node), node));
    tide_ir_step *step = &routine->steps[routine->count++];
    TIDE_TRY(tide_ir_blame(prepare_step(step, program, node), node));
    for (size_t i = 0; i < node->blocks.count && i < TIDE_COUNT_OF(step->blocks); i++)
        TIDE_TRY(prepare_routine(&step->blocks[i], program, node->blocks.items[i], is_used_later));
    return TIDE_OK;
}

static tide_status prepare_routine(tide_ir_routine *routine, tide_ir_program *program,
                                   const tide_ir_block *block, bool *is_used_later)
{
    size_t count = 1;
    TIDE_IR_EACH_NODE (node, block)
        count += node->inputs.count > 0 || !tide_ir_is(node, "prim::Constant");
    *routine = (tide_ir_routine){.block = block, .steps = tide_calloc(count, sizeof *routine->steps)};
    if (!routine->steps)
        return TIDE_OUT_OF_MEMORY;
    TIDE_IR_EACH_NODE (node, block)
        TIDE_TRY(add_node(routine, program, node, is_used_later));
    return find_last_uses(routine, is_used_later);
}

static tide_status prepare_program(tide_ir_program *program, const tide_graph *graph)
{
    TIDE_TRY(tide_graph_copy(&program->graph, graph));
    TIDE_TRY(tide_graph_lint(program->graph, false));
    size_t count = program->graph->value_count + 1;
    program->is_constant = tide_calloc(count, sizeof *program->is_constant);
    program->constants = tide_calloc(count, sizeof *program->constants);
    bool *is_used_later = tide_calloc(count, sizeof *is_used_later);
    tide_status status = program->is_constant && program->constants && is_used_later
                             ? prepare_routine(&program->main, program, program->graph->block, is_used_later)
                             : TIDE_OUT_OF_MEMORY;
    free(is_used_later);
    return status;
}

tide_status tide_ir_program_of(tide_ir_program **out, tide_graph *graph)
{
    tide_ir_program **kept = &graph->store->program;
    if (!*kept || (*kept)->revision != graph->revision) {
        tide_ir_program *program = tide_calloc(1, sizeof *program);
        if (!program)
            return TIDE_OUT_OF_MEMORY;
        *program = (tide_ir_program){.references = 1, .revision = graph->revision};
        tide_status status = prepare_program(program, graph);
        if (status != TIDE_OK) {
            tide_ir_program_release(program);
            return status;
        }
        tide_ir_program_release(*kept);
        *kept = program;
    }
    *out = *kept;
    return TIDE_OK;
}

tide_status tide_graph_signature(const tide_ir_node **out, tide_graph *graph)
{
    tide_ir_program *program;
    TIDE_TRY(tide_ir_program_of(&program, graph));
    *out = program->signature;
    return TIDE_OK;
}
