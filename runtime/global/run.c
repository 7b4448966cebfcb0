/* Running a kernel on global tensors: bring the arguments into the layouts of a plan, apply the same op to
 * this rank's pieces, and store what it gives. */
#include "core/philox.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"
#include "global/global.h"
#include "global/peers.h"
#include "global/plan.h"

/* The call as this rank makes it. */
typedef struct local_call {
    tide_builder *builder;
    tide_call *call;
    tide_sharding_plan plan;
    tide_value args[TIDE_MAX_ARGS];
    tide_generator generator;
} local_call;

static tide_spread spread_of(const tide_placement *placement, const tide_operand *operand, tide_tensor *local)
{
    return (tide_spread){placement, operand->sbp, &operand->shape,
                         local ? local->dtype : operand->tensor->dtype, local};
}

/* Whether the kernel gets the very memory that the operand has. */
static bool is_used_as_held(const tide_operand *operand)
{
    tide_sbp held;
    return operand->held.count > 0 && tide_shard_align(&held, operand->tensor) &&
           tide_sbp_equal(&held, &operand->sbp);
}

static tide_tensor **slot_of(local_call *l, const tide_operand *operand)
{
    return &tide_value_tensors(&l->args[operand->param]).items[operand->item];
}

static bool is_written(const local_call *l, const tide_operand *operand)
{
    return l->call->op->schema.params[operand->param].written;
}

/* Arguments --------------------------------------------------------------------------------- */

static tide_status localise_tensor(local_call *l, const tide_operand *operand)
{
    tide_pool *pool = &l->builder->owned;
    tide_spread held, piece = spread_of(l->plan.placement, operand, NULL);
    bool needs_own_memory = (operand->is_model || is_written(l, operand)) && !is_used_as_held(operand);
    if (needs_own_memory)
        TIDE_TRY(tide_spread_allocate(&piece, pool, operand->tensor->strides));
    if (!needs_own_memory || !operand->is_model) {
        TIDE_TRY(tide_shard_read(&held, pool, operand->tensor));
        TIDE_TRY(tide_redistribute(&piece, pool, &held));
    }
    *slot_of(l, operand) = piece.local;
    return TIDE_OK;
}

/* Every rank moves its generator on, and all draw from the stream of the placement's first. */
static tide_status localise_generator(local_call *l, tide_value *arg)
{
    l->generator = tide_generator_take_stream(arg->generator);
    *arg = (tide_value){TIDE_VALUE_GENERATOR, .generator = &l->generator};
    return tide_share_record(&l->generator, sizeof l->generator, l->plan.placement, "drawing random numbers");
}

static int64_t start_of_piece(const tide_placement *placement, const tide_operand *operand)
{
    tide_box box = tide_box_at(placement, placement->own, &operand->sbp, &operand->shape);
    int64_t position = 0;
    for (int dim = 0; dim < box.shape.rank; dim++)
        position = position * operand->shape.dims[dim] + box.first[dim];
    return position;
}

static tide_status localise_args(local_call *l)
{
    const tide_op *op = l->call->op;
    const tide_placement *placement = l->plan.placement;
    for (int i = 0; i < op->schema.param_count; i++) {
        tide_value *arg = &l->args[i];
        *arg = i == op->requires_grad_param ? tide_value_of_bool(false) : l->call->args[i];
        if (arg->kind == TIDE_VALUE_TENSORS)
            arg->tensors = tide_builder_list(l->builder, arg->tensors.count);
        else if (arg->kind == TIDE_VALUE_DEVICE)
            arg->device = placement->local_device;
        else if (op->schema.params[i].type == TIDE_PARAM_GENERATOR)
            TIDE_TRY(localise_generator(l, arg));
    }
    TIDE_TRY(l->builder->status);
    for (size_t i = 0; i < l->plan.argument_count; i++) {
        tide_operand *operand = &l->plan.operands[i];
        if (operand->tensor) {
            TIDE_TRY(localise_tensor(l, operand));
        } else if (placement->own >= 0) {
            operand->shape = tide_box_at(placement, placement->own, &operand->sbp, &operand->shape).shape;
            l->args[operand->param] = TIDE_VALUE(&operand->shape);
        }
    }
    if (op->sharding.position_param && placement->own >= 0)
        l->args[op->sharding.position_param].integer += start_of_piece(placement, &l->plan.operands[0]);
    return TIDE_OK;
}

/* Results ----------------------------------------------------------------------------------- */

/* An op need not accept the empty pieces of arguments that are not empty. */
static bool has_work(const local_call *l)
{
    const tide_sharding_plan *plan = &l->plan;
    bool found = plan->count == plan->argument_count;
    for (size_t i = plan->argument_count; plan->placement->own >= 0 && i < plan->count; i++) {
        const tide_operand *result = &plan->operands[i];
        tide_box box = tide_box_at(plan->placement, plan->placement->own, &result->sbp, &result->shape);
        found |= tide_shape_product(&box.shape, 0, box.shape.rank) > 0;
    }
    return found && plan->placement->own >= 0;
}

static tide_status store(const tide_operand *result, tide_pool *pool, const tide_spread *value)
{
    if (result->tensor->storage)
        return tide_shard_write(result->tensor, pool, value);
    TIDE_TRY(tide_tensor_allocate(result->tensor));
    return tide_shard_fill(result->tensor, pool, result->held.count ? &result->held : &value->sbp, value,
                           true);
}

static tide_status store_all(local_call *l, const tide_results *pieces)
{
    tide_pool *pool = &l->builder->owned;
    for (size_t i = 0; i < l->plan.count; i++) {
        const tide_operand *operand = &l->plan.operands[i];
        if (operand->param < 0) {
            tide_spread value = spread_of(l->plan.placement, operand, pieces->tensors[operand->item]);
            if (!value.local)
                TIDE_TRY(tide_spread_allocate(&value, pool, NULL));
            TIDE_TRY(store(operand, pool, &value));
        } else if (is_written(l, operand) && !is_used_as_held(operand)) {
            tide_spread value = spread_of(l->plan.placement, operand, *slot_of(l, operand));
            TIDE_TRY(tide_shard_write(operand->tensor, pool, &value));
        }
    }
    return TIDE_OK;
}

/* The ways to run --------------------------------------------------------------------------- */

static bool can_overwrite_piece(const local_call *l)
{
    const tide_tensor *result = l->call->results.tensors[0];
    const tide_operand *first = &l->plan.operands[0];
    return result && result->storage && is_used_as_held(first) &&
           tide_sbp_equal(&first->sbp, &l->plan.operands[l->plan.argument_count].sbp);
}

static tide_status run_on_pieces(local_call *l)
{
    const tide_op *op = l->call->op;
    TIDE_TRY(localise_args(l));
    if (can_overwrite_piece(l))
        return has_work(l) ? tide_dispatch_in_place(op, l->args, op->schema.param_count) : TIDE_OK;
    tide_results pieces = {0};
    if (has_work(l))
        pieces = tide_build(l->builder, op, l->args, op->schema.param_count);
    TIDE_TRY(l->builder->status);
    TIDE_TRY(store_all(l, &pieces));
    if (op == TIDE_OP_REF(empty))
        tide_shard_of(l->call->results.tensors[0])->is_flexible = tide_get_modes().in_backward;
    return TIDE_OK;
}

static tide_status run_across(local_call *l)
{
    tide_pool *pool = &l->builder->owned;
    tide_call across = *l->call;
    across.results = (tide_results){0};
    tide_modes outer = tide_get_modes(), inner = outer;
    inner.no_grad = true;
    tide_set_modes(inner);
    tide_builder_check(l->builder, across.op->sharding.across(l->builder, &across));
    tide_set_modes(outer);

    tide_status status = l->builder->status;
    for (size_t i = l->plan.argument_count; status == TIDE_OK && i < l->plan.count; i++) {
        const tide_operand *result = &l->plan.operands[i];
        tide_spread value;
        status = tide_shard_read(&value, pool, across.results.tensors[result->item]);
        if (status == TIDE_OK)
            status = store(result, pool, &value);
    }
    tide_results_release(&across.results);
    return status;
}

/* The whole of a value on every rank of the world, in `*local` if that is not NULL. */
static tide_status gather_everywhere(tide_tensor **local, tide_pool *pool, const tide_tensor *tensor)
{
    tide_spread held, whole = {.local = *local};
    TIDE_TRY(tide_placement_of_world(&whole.placement, tide_placement_of(tensor->device)->local_device.type));
    whole.sbp = tide_sbp_broadcast(whole.placement);
    TIDE_TRY(tide_shard_read(&held, pool, tensor));
    TIDE_TRY(tide_redistribute(&whole, pool, &held));
    *local = whole.local;
    return TIDE_OK;
}

/* Takes a local tensor that every rank has for a global one. */
static tide_spread as_broadcast(const tide_placement *placement, tide_tensor *local)
{
    return (tide_spread){placement, tide_sbp_broadcast(placement), &local->shape, local->dtype,
                         placement->own >= 0 ? local : NULL};
}

/* Ranks outside the placement need the results' shapes too, and those depend on the values. */
static tide_status run_everywhere(local_call *l)
{
    const tide_schema *schema = &l->call->op->schema;
    tide_pool *pool = &l->builder->owned;
    for (int i = 0; i < schema->param_count; i++) {
        l->args[i] = l->call->args[i];
        if (l->args[i].kind == TIDE_VALUE_TENSOR) {
            l->args[i].tensor = NULL;
            TIDE_TRY(gather_everywhere(&l->args[i].tensor, pool, l->call->args[i].tensor));
        }
    }
    tide_results wholes = tide_build(l->builder, l->call->op, l->args, schema->param_count);
    TIDE_TRY(l->builder->status);
    for (int i = 0; i < schema->result_count && wholes.tensors[i]; i++) {
        tide_spread value = as_broadcast(l->plan.placement, wholes.tensors[i]);
        tide_tensor *result;
        TIDE_TRY(tide_shard_new(&result, pool, &value, wholes.tensors[i]->strides, &value, true));
        tide_return_at(l->call, i, result);
    }
    return TIDE_OK;
}

static tide_status run(local_call *l)
{
    if (l->call->op->traits & TIDE_SPARSE)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "a global tensor cannot be sparse");
    TIDE_TRY(tide_plan_sharding(&l->plan, &l->builder->owned, l->call));
    if (!l->call->op->infer)
        return run_everywhere(l);
    return l->plan.goes_across ? run_across(l) : run_on_pieces(l);
}

tide_status tide_global_run(tide_call *call)
{
    tide_builder b = {0};
    tide_advance_sums();
    return tide_builder_finish(&b, run(&(local_call){.builder = &b, .call = call}));
}

static tide_status copy(tide_pool *pool, tide_tensor *target, tide_tensor *source)
{
    if (!tide_is_global(target->device))
        return gather_everywhere(&target, pool, source);
    tide_spread value = as_broadcast(tide_placement_of(target->device), source);
    if (tide_is_global(source->device))
        TIDE_TRY(tide_shard_read(&value, pool, source));
    return tide_shard_of(target)->has_root ? tide_shard_write(target, pool, &value)
                                           : tide_shard_fill(target, pool, &value.sbp, &value, false);
}

tide_status tide_global_copy(tide_tensor *target, tide_tensor *source)
{
    tide_pool pool = {0};
    tide_status status = copy(&pool, target, source);
    tide_pool_release(&pool);
    return status;
}
