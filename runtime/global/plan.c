/* Each axis of the mesh is planned on its own. The choices are to broadcast everything, to split the dims of
 * one label, or to pass partial sums through; the one that moves the fewest bytes wins. */
#include "global/plan.h"

#include <math.h>
#include <string.h>

#include "ops/reduction.h"

/* Letters stand for themselves, and the dims of a `*` count up from here, the last one first. */
enum { FIRST_STARRED = 128, LABEL_COUNT = FIRST_STARRED + TIDE_MAX_DIMS };

typedef struct planner {
    tide_sharding_plan *plan;
    const tide_call *call;
    bool is_long[LABEL_COUNT];  /* some dim with it has a size other than 1 */
    bool is_whole[LABEL_COUNT]; /* it must not be split */
} planner;

static bool has_pattern(const tide_param *param)
{
    return param->type <= TIDE_PARAM_OPERAND || param->type == TIDE_PARAM_SIZE;
}

/* Operands ---------------------------------------------------------------------------------- */

static void add_tensor(tide_sharding_plan *plan, tide_tensor *tensor, int param, size_t item, int term)
{
    tide_operand *operand = &plan->operands[plan->count++];
    *operand =
        (tide_operand){tensor, tensor->shape, param, item, term, .sbp = tide_sbp_broadcast(plan->placement)};
    if (tensor->storage && tide_device_equal(tensor->device, plan->placement->device))
        tide_shard_align(&operand->held, tensor);
}

static tide_status list_operands(tide_sharding_plan *plan, tide_pool *pool, const tide_call *call)
{
    const tide_schema *schema = &call->op->schema;
    int64_t most = schema->param_count + schema->result_count;
    for (int i = 0; i < schema->param_count; i++)
        most += call->args[i].kind == TIDE_VALUE_TENSORS ? (int64_t)call->args[i].tensors.count : 0;
    plan->operands = tide_pool_scratch(pool, most, sizeof *plan->operands);
    if (!plan->operands)
        return TIDE_OUT_OF_MEMORY;

    for (int i = 0, term = 0; i < schema->param_count; term += has_pattern(&schema->params[i++])) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            add_tensor(plan, tensors.items[k], i, k, term);
        if (schema->params[i].type == TIDE_PARAM_SIZE)
            plan->operands[plan->count++] = (tide_operand){
                NULL, tide_size_arg(call, i), i, 0, term, .sbp = tide_sbp_broadcast(plan->placement)};
    }
    plan->argument_count = plan->count;
    for (int i = 0; i < schema->result_count; i++)
        if (call->results.tensors[i])
            add_tensor(plan, call->results.tensors[i], -1, (size_t)i, i);
    return TIDE_OK;
}

/* Labels ------------------------------------------------------------------------------------ */

/* False if the pattern has too many or too few dims. */
static bool read_pattern(tide_operand *operand, const char *pattern)
{
    operand->is_model = *pattern == '?';
    operand->is_addend = *pattern == '+';
    operand->is_common = *pattern == '=';
    pattern += strspn(pattern, "?+=");
    int length = (int)strcspn(pattern, ",-"), spread = operand->shape.rank - (length - 1), dim = 0;
    if ((int)strcspn(pattern, "*~") < length ? spread < 0 : spread != 1)
        return false;
    for (const char *c = pattern; c < pattern + length; c++) {
        if (*c != '*' && *c != '~')
            operand->labels[dim++] = *c == '_' ? 0 : (unsigned char)*c;
        for (int left = spread; (*c == '*' || *c == '~') && left-- > 0;)
            operand->labels[dim++] = *c == '*' ? (unsigned char)(FIRST_STARRED + left) : 0;
    }
    return true;
}

static const char *pattern_of(const tide_operand *operand, const char *splits)
{
    const char *pattern = operand->param < 0 ? strchr(splits, '>') + 1 : splits;
    for (int term = 0; term < operand->term; term++) {
        pattern += strcspn(pattern, ",-");
        if (*pattern++ != ',')
            return "~";
    }
    return pattern;
}

static void keep_named_dims_whole(planner *p)
{
    const tide_operand *first = &p->plan->operands[0];
    for (int i = 0; i < p->call->op->schema.param_count; i++) {
        const tide_value *arg = &p->call->args[i];
        tide_param_type type = p->call->op->schema.params[i].type;
        if (type == TIDE_PARAM_DIM)
            p->is_whole[first->labels[arg->integer]] = true;
        for (size_t k = 0; type == TIDE_PARAM_DIMS && k < arg->ints.count; k++)
            p->is_whole[first->labels[arg->ints.items[k]]] = true;
    }
}

static bool label_by_rule(planner *p, const char *splits)
{
    bool fits = true;
    for (size_t i = 0; i < p->plan->count; i++) {
        tide_operand *operand = &p->plan->operands[i];
        fits &= read_pattern(operand, p->call->op->pointwise ? "*" : pattern_of(operand, splits));
    }
    keep_named_dims_whole(p);
    return fits;
}

static bool is_sum(const tide_op *op)
{
    return strcmp(op->reduction->expression, "total + x") == 0;
}

static bool label_reduction(planner *p)
{
    tide_operand *input = &p->plan->operands[0], *result = &p->plan->operands[p->plan->argument_count];
    unsigned reduced = tide_reduced_dims(p->call->args[1], input->shape.rank);
    read_pattern(input, "*");
    for (int dim = 0, kept = 0; dim < input->shape.rank; dim++) {
        bool is_reduced = reduced >> dim & 1;
        p->is_whole[input->labels[dim]] = is_reduced && !is_sum(p->call->op);
        if (!is_reduced || p->call->args[2].integer)
            result->labels[kept++] = is_reduced ? 0 : input->labels[dim];
    }
    return true;
}

/* A dim of size 1 that is broadcast along its label is not split with it. */
static void drop_broadcast_labels(planner *p)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < p->plan->count; i++) {
            tide_operand *operand = &p->plan->operands[i];
            for (int dim = 0; dim < operand->shape.rank; dim++) {
                unsigned char *label = &operand->labels[dim];
                p->is_long[*label] |= operand->shape.dims[dim] != 1;
                if (operand->shape.dims[dim] == 1 && p->is_long[*label])
                    *label = 0;
            }
        }
    }
}

/* Choosing ---------------------------------------------------------------------------------- */

/* One way to run along an axis: a label to split, or a word of the rule's `sums`, or neither. */
typedef struct choice {
    unsigned char label;
    const char *sums;
    bool is_summed; /* the first result does not have the label */
} choice;

static int64_t layout_under(const tide_operand *operand, choice c)
{
    bool is_result = operand->param < 0;
    if (c.sums)
        return is_result || (operand->tensor && c.sums[operand->term] == 'P') ? TIDE_PARTIAL_SUM
                                                                              : TIDE_BROADCAST;
    for (int dim = 0; c.label && dim < operand->shape.rank; dim++)
        if (operand->labels[dim] == c.label)
            return dim;
    bool is_term = is_result ? !operand->is_common : operand->is_addend && c.is_summed;
    return c.label && is_term ? TIDE_PARTIAL_SUM : TIDE_BROADCAST;
}

/* In elements sent, for each element of the tensor. */
static double conversion_cost(int64_t from, int64_t to)
{
    if (from == to)
        return 0;
    if (from == TIDE_BROADCAST)
        return 1e-9;
    return (from == TIDE_PARTIAL_SUM ? 1 : 0.5) * (to == TIDE_BROADCAST ? 2 : 1);
}

static double cost_of(const tide_sharding_plan *plan, int axis, choice c)
{
    double cost = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const tide_operand *operand = &plan->operands[i];
        if (operand->held.count == 0 || operand->is_model)
            continue;
        int64_t held = operand->held.axes[axis], needed = layout_under(operand, c);
        cost += (double)(operand->tensor->numel + 1) *
                (operand->param < 0 ? conversion_cost(needed, held) : conversion_cost(held, needed));
    }
    return cost;
}

/* A number cannot be one of the terms, and a factor of 0 or infinity would turn terms into NaN. */
static bool numbers_allow(const tide_call *call, const char *word)
{
    const tide_schema *schema = &call->op->schema;
    for (int i = 0, term = 0; i < schema->param_count; term += has_pattern(&schema->params[i++])) {
        const tide_value *arg = &call->args[i];
        if (schema->params[i].type == TIDE_PARAM_OPERAND && arg->kind != TIDE_VALUE_TENSOR &&
            (word[term] == 'P' || !isnormal(tide_scalar_real(*arg))))
            return false;
    }
    return true;
}

/* Converting terms to another dtype would round or wrap each on its own. */
static bool can_pass_sums(const planner *p, int axis, const char *word)
{
    const tide_sharding_plan *plan = p->plan;
    tide_dtype dtype = plan->operands[plan->argument_count].tensor->dtype;
    for (size_t i = 0; i < plan->argument_count; i++) {
        const tide_operand *operand = &plan->operands[i];
        if (operand->tensor && word[operand->term] == 'P' && !operand->is_model && !operand->is_addend &&
            (operand->held.axes[axis] != TIDE_PARTIAL_SUM || operand->tensor->dtype != dtype))
            return false;
    }
    return numbers_allow(p->call, word);
}

static void consider(choice *best, const tide_sharding_plan *plan, int axis, choice c)
{
    if (cost_of(plan, axis, c) < cost_of(plan, axis, *best))
        *best = c;
}

static void plan_axis(const planner *p, int axis)
{
    tide_sharding_plan *plan = p->plan;
    const tide_operand *result = &plan->operands[plan->argument_count];
    choice best = {0};
    for (size_t i = 0; i < plan->count; i++) {
        const tide_operand *operand = &plan->operands[i];
        int64_t dim = operand->held.count ? operand->held.axes[axis] : TIDE_BROADCAST;
        unsigned char label = dim >= 0 ? operand->labels[dim] : 0;
        if (label && label != best.label && !p->is_whole[label])
            consider(&best, plan, axis,
                     (choice){label, .is_summed = !memchr(result->labels, label, TIDE_MAX_DIMS)});
    }
    /* Whatever dim is split, drawing by rows and trading them spares each rank the whole. */
    if (p->call->op->sharding.position_param && result->held.count && result->held.axes[axis] >= 0)
        best = (choice){.label = result->labels[0]};
    for (const char *word = p->call->op->sharding.sums; word; word = strchr(word, ' ')) {
        word += *word == ' ';
        if (can_pass_sums(p, axis, word))
            consider(&best, plan, axis, (choice){.sums = word});
    }
    for (size_t i = 0; i < plan->count; i++)
        plan->operands[i].sbp.axes[axis] = layout_under(&plan->operands[i], best);
}

/* Item i of each list takes the layout of the last of them that is written and has dims: an optimiser's
 * state, or else the parameter. */
static void plan_zipped(tide_sharding_plan *plan, const tide_schema *schema)
{
    tide_operand *leaders = plan->operands;
    for (size_t i = 0; i < plan->count; i++) {
        const tide_operand *operand = &plan->operands[i];
        if (!schema->params[operand->param].written || operand->shape.rank == 0)
            continue;
        for (int axis = 0; axis < operand->held.count; axis++)
            leaders[operand->item].sbp.axes[axis] = tide_max(operand->held.axes[axis], TIDE_BROADCAST);
    }
    for (size_t i = 0; i < plan->count; i++)
        if (plan->operands[i].shape.rank > 0)
            plan->operands[i].sbp = leaders[plan->operands[i].item].sbp;
}

/* The first result takes the layout of a model, and in place it keeps its own. */
static void find_result_layout(tide_sharding_plan *plan)
{
    if (plan->count == plan->argument_count || plan->argument_count == 0)
        return;
    const tide_operand *first = &plan->operands[0];
    tide_operand *result = &plan->operands[plan->argument_count];
    if (first->is_model)
        result->held = first->held;
    if (result->held.count > 0 && tide_shard_is_flexible(first->tensor))
        result->held.count = 0;
}

static _Thread_local tide_sbp blank_sbp;

void tide_set_blank_sbp(tide_sbp sbp)
{
    blank_sbp = sbp;
}

/* Its operands are a Size or a model, and the result. */
static bool plan_blank(tide_sharding_plan *plan, const tide_op *op)
{
    if (blank_sbp.count != plan->placement->mesh.rank ||
        (op != TIDE_OP_REF(empty) && op != TIDE_OP_REF(empty_like)))
        return false;
    tide_operand *model = &plan->operands[0], *result = &plan->operands[1];
    for (int axis = 0; axis < blank_sbp.count; axis++) {
        int64_t dim = blank_sbp.axes[axis];
        if (dim < TIDE_BROADCAST)
            dim += result->shape.rank + 1;
        if (dim >= 0 && dim < result->shape.rank)
            result->sbp.axes[axis] = model->sbp.axes[axis] = dim;
    }
    model->is_model = true;
    return true;
}

static bool is_spread(const tide_sharding_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->operands[i].held.count > 0 &&
            !tide_sbp_equal(&plan->operands[i].held, &plan->operands[i].sbp))
            return true;
    return false;
}

tide_status tide_plan_sharding(tide_sharding_plan *out, tide_pool *pool, const tide_call *call)
{
    const tide_op *op = call->op;
    *out = (tide_sharding_plan){.placement = tide_placement_of(call->device)};
    TIDE_REQUIRE(out->placement, "there is no placement %d", call->device.index);
    TIDE_TRY(list_operands(out, pool, call));
    if (plan_blank(out, op))
        return TIDE_OK;
    if (op->sharding.zips) {
        plan_zipped(out, &op->schema);
        return TIDE_OK;
    }
    planner p = {.plan = out, .call = call};
    const char *splits = op->sharding.splits_for ? op->sharding.splits_for(call) : op->sharding.splits;
    bool has_rule =
        op->reduction ? label_reduction(&p) : (splits || op->pointwise) && label_by_rule(&p, splits);
    out->goes_across = !has_rule && op->sharding.across && is_spread(out);
    find_result_layout(out);
    drop_broadcast_labels(&p);
    for (int axis = 0; has_rule && axis < out->placement->mesh.rank; axis++)
        plan_axis(&p, axis);
    return TIDE_OK;
}
