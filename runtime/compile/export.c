/* Showing the plans of a compiler's latest run as a graph. */
#include <stdlib.h>

#include "compile/compiler.h"
#include "compile/export_view.h"

/* A value that shows a slot, and how. */
typedef struct binding {
    tide_ir_value *value;
    const tide_tensor *window;
} binding;

/* The whole graph, or the body of a fusion group. */
typedef struct scope {
    const tide_plan *plan;
    tide_graph *graph;
    binding *slots;
    struct scope *outer;
    tide_ir_node *group; /* in `outer` */
} scope;

static bool shows(binding bound, const tide_tensor *window)
{
    return bound.value && bound.window->offset == window->offset && bound.window->dtype == window->dtype &&
           tide_tensor_same_layout(bound.window, window);
}

/* Memory that the scope did not make comes in as an input, once for each way that it is seen. */
static tide_status value_of(tide_ir_value **out, scope *s, int slot, const tide_tensor *window)
{
    binding *bound = &s->slots[slot];
    *out = bound->value;
    if (shows(*bound, window))
        return TIDE_OK;
    if (bound->value && bound->value->node != s->graph->block->param &&
        tide_can_insert_view(bound->window, window))
        return tide_insert_view(out, s->graph, bound->window, window);
    if (s->outer) {
        tide_ir_value *argument;
        TIDE_TRY(tide_graph_set_insert_point(s->outer->graph, s->group));
        TIDE_TRY(value_of(&argument, s->outer, slot, window));
        TIDE_TRY(tide_ir_insert_input(s->group, s->group->inputs.count, argument));
    }
    TIDE_TRY(tide_ir_block_add_input(out, s->graph->block));
    *bound = (binding){*out, window};
    return tide_ir_set_type_of(*out, window);
}

static tide_status insert_tensors(tide_ir_value **out, scope *s, const tide_value *arg, int *access)
{
    tide_tensors tensors = tide_value_tensors(arg);
    tide_ir_value **items = tide_calloc(tensors.count, sizeof(tide_ir_value *));
    tide_status status = items ? TIDE_OK : TIDE_OUT_OF_MEMORY;
    for (size_t k = 0; status == TIDE_OK && k < tensors.count; k++)
        status = value_of(&items[k], s, s->plan->slot_of[(*access)++], tensors.items[k]);
    if (status == TIDE_OK && arg->kind == TIDE_VALUE_TENSOR)
        *out = items[0];
    else if (status == TIDE_OK)
        status = tide_graph_insert_list(out, s->graph, items, tensors.count);
    free(items);
    return status;
}

static tide_status insert_job(scope *s, int number)
{
    const tide_plan *plan = s->plan;
    const tide_job *job = &plan->trace->jobs[number];
    const tide_call *call = job->call;
    const tide_schema *schema = &call->op->schema;
    tide_ir_value *inputs[TIDE_MAX_ARGS];
    int access = job->first_access;
    for (int i = 0; i < schema->param_count; i++) {
        const tide_value *arg = &call->args[i];
        TIDE_TRY(arg->kind == TIDE_VALUE_TENSOR || arg->kind == TIDE_VALUE_TENSORS
                     ? insert_tensors(&inputs[i], s, arg, &access)
                     : tide_graph_insert_argument(&inputs[i], s->graph, &schema->params[i], *arg));
    }
    const tide_access *accesses = plan->trace->accesses;
    bool in_place = job->first_access < access && access < job->end_access &&
                    accesses[job->first_access].slot == accesses[access].slot;
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert_op(&node, s->graph, call->op, in_place, inputs, (size_t)schema->param_count));
    for (size_t i = 0; i < node->outputs.count; i++) {
        const tide_tensor *result = call->results.tensors[i];
        TIDE_TRY(tide_ir_set_type_of(node->outputs.items[i], result));
        if (result && !in_place)
            s->slots[accesses[access++].slot] = (binding){node->outputs.items[i], result};
    }
    return TIDE_OK;
}

static bool was_made_in(const scope *s, int slot)
{
    return s->slots[slot].value && s->slots[slot].value->node != s->graph->block->param;
}

static tide_status fill_group(scope *body, int at, const int *jobs, int count)
{
    const tide_plan *plan = body->plan;
    for (int i = 0; i < count; i++) {
        TIDE_TRY(insert_job(body, jobs[i]));
        if (plan->jobs[jobs[i]].folded_norm != TIDE_NO_JOB)
            TIDE_TRY(insert_job(body, plan->jobs[jobs[i]].folded_norm));
    }
    for (int slot = 0; slot < plan->trace->slot_count; slot++) {
        if (!was_made_in(body, slot) || !(plan->slots[slot].is_kept || plan->slots[slot].last_stage > at))
            continue;
        binding *result = &body->outer->slots[slot];
        result->window = body->slots[slot].window;
        TIDE_TRY(tide_ir_block_add_output(body->graph->block, body->slots[slot].value));
        TIDE_TRY(tide_ir_insert_output(&result->value, body->group, body->group->outputs.count));
        TIDE_TRY(tide_ir_set_type_of(result->value, result->window));
    }
    tide_ir_attribute subgraph = {"Subgraph", TIDE_IR_ATTRIBUTE_GRAPH, .count = 1, .graphs = &body->graph};
    TIDE_TRY(tide_ir_set_attribute(body->group, &subgraph));
    return tide_graph_set_insert_point(body->outer->graph, body->outer->graph->block->ret);
}

static tide_status insert_stage(scope *s, int at)
{
    int jobs[TIDE_MAX_CHAIN + 2] = {0}, count = tide_stage_jobs(jobs, &s->plan->stages[at]);
    if (count == 1 && s->plan->jobs[jobs[0]].folded_norm == TIDE_NO_JOB)
        return insert_job(s, jobs[0]);
    scope body = {s->plan, .slots = tide_calloc((size_t)s->plan->trace->slot_count, sizeof(binding)),
                  .outer = s};
    tide_status status = body.slots ? tide_graph_new(&body.graph) : TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK)
        status = tide_graph_insert(&body.group, s->graph, "prim::FusionGroup", NULL, 0, 0);
    if (status == TIDE_OK)
        status = fill_group(&body, at, jobs, count);
    tide_graph_release(body.graph);
    free(body.slots);
    return status;
}

static tide_status insert_plan(tide_graph *graph, const tide_plan *plan)
{
    scope s = {plan, graph, .slots = tide_calloc((size_t)plan->trace->slot_count, sizeof(binding))};
    tide_status status = s.slots ? TIDE_OK : TIDE_OUT_OF_MEMORY;
    for (int at = 0; status == TIDE_OK && at < plan->stage_count; at++)
        status = insert_stage(&s, at);
    for (int slot = 0; status == TIDE_OK && slot < plan->trace->slot_count; slot++)
        if (plan->slots[slot].is_kept && was_made_in(&s, slot))
            status = tide_ir_block_add_output(graph->block, s.slots[slot].value);
    free(s.slots);
    return status;
}

/* The trace that was used next after the time `after`, or NULL. */
static const tide_cached_trace *next_used(const tide_trace_cache *cache, uint64_t after)
{
    const tide_cached_trace *next = NULL;
    for (int i = 0; i < TIDE_CACHED_TRACES && cache->entries[i]; i++)
        if (cache->entries[i]->used > after && (!next || cache->entries[i]->used < next->used))
            next = cache->entries[i];
    return next;
}

tide_status tide_compiler_graph(tide_graph **out, const tide_compiler *compiler)
{
    tide_graph *graph;
    TIDE_TRY(tide_graph_new(&graph));
    tide_status status = TIDE_OK;
    const tide_cached_trace *entry = next_used(&compiler->cache, compiler->began_at);
    for (; entry && status == TIDE_OK; entry = next_used(&compiler->cache, entry->used))
        status = entry->latest_plan ? insert_plan(graph, entry->latest_plan) : TIDE_OK;
    if (status == TIDE_OK)
        *out = graph;
    else
        tide_graph_release(graph);
    return status;
}
