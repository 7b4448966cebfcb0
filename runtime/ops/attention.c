/* Scaled dot-product attention: one fused op each way, on stacks of matrices that all have one shape,
 * and the function that brings a user's arguments into that form. */
#include <math.h>

#include "ops/attention.h"
#include "ops/copies.h"

/* `stack` must have room for two more dims. */
static tide_shape stacked(tide_shape stack, int64_t rows, int64_t columns)
{
    stack.dims[stack.rank++] = rows;
    stack.dims[stack.rank++] = columns;
    return stack;
}

/* Checking arguments ------------------------------------------------------------------------ */

#define REQUIRE_FIT(condition, args, rule) \
    TIDE_REQUIRE(condition, "the query %s, key %s and value %s do not fit together\n  " rule, \
                 TIDE_SHOW((args)[ARG_QUERY].tensor), TIDE_SHOW((args)[ARG_KEY].tensor), \
                 TIDE_SHOW((args)[ARG_VALUE].tensor))

static tide_status check_matrices(const tide_value *args)
{
    const tide_tensor *q = args[ARG_QUERY].tensor, *k = args[ARG_KEY].tensor, *v = args[ARG_VALUE].tensor;
    REQUIRE_FIT(q->dtype == k->dtype && q->dtype == v->dtype, args, "the dtypes must be equal");
    REQUIRE_FIT(q->shape.rank >= 2 && k->shape.rank >= 2 && v->shape.rank >= 2 &&
                    column_count(q) == column_count(k) && row_count(k) == row_count(v),
                args, "their shapes must be [..., L, E], [..., S, E] and [..., S, Ev]");
    return TIDE_OK;
}

static tide_status check_mask(const tide_tensor *mask, const tide_shape *scores, tide_dtype dtype)
{
    TIDE_REQUIRE(tide_shape_broadcasts_to(&mask->shape, scores),
                 "the mask %s does not broadcast to the scores, %s", TIDE_SHOW(mask),
                 TIDE_SHOW_SHAPE(scores));
    TIDE_REQUIRE(mask->dtype == dtype || mask->dtype == TIDE_FLOAT32,
                 "the mask %s does not fit a query of %s\n  it must be bool, float32 or of the query's dtype",
                 TIDE_SHOW(mask), tide_dtype_name(dtype));
    return TIDE_OK;
}

/* Checks the arguments that the fused ops share, and gives the shape of the forward result. */
static tide_status check_stacks(tide_shape *out, const tide_value *args)
{
    TIDE_TRY(check_matrices(args));
    const tide_tensor *q = args[ARG_QUERY].tensor, *v = args[ARG_VALUE].tensor;
    tide_shape stack = stack_of(q), keys = stack_of(args[ARG_KEY].tensor), values = stack_of(v);
    REQUIRE_FIT(tide_shape_equal(&stack, &keys) && tide_shape_equal(&stack, &values), args,
                "the dims before the last two must be equal");
    tide_shape scores = stacked(stack, row_count(q), row_count(v));
    if (args[ARG_MASK].tensor)
        TIDE_TRY(check_mask(args[ARG_MASK].tensor, &scores, q->dtype));
    *out = stacked(stack, row_count(q), column_count(v));
    return TIDE_OK;
}

/* Rows are contiguous, and lie as `model` has them. Heads are usually cut out of wider rows, and can
 * then be put back without a copy. */
static tide_status infer_rows_like(tide_call *call, int result, const tide_shape *shape,
                                   const tide_tensor *model)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, shape, model->strides);
    return tide_infer(call, result, model->dtype, shape, strides[shape->rank - 1] == 1 ? strides : NULL);
}

/* The arithmetic, in other ops -------------------------------------------------------------- */

static tide_tensor *operand(tide_builder *b, const tide_value *args, int which)
{
    return tide_widened(b, args[which].tensor);
}

static tide_tensor *transposed(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, transpose, x, -2, -1);
}

static tide_tensor *is_in_future(tide_builder *b, const tide_tensor *q, const tide_tensor *k)
{
    tide_tensor *queries = TIDE_CALL(b, arange, row_count(q), TIDE_INT64, q->device);
    tide_tensor *keys = TIDE_CALL(b, arange, row_count(k), TIDE_INT64, q->device);
    return TIDE_CALL(b, gt, keys, TIDE_CALL(b, unsqueeze, queries, 1));
}

/* The share of each key in each query's result. A query that may see no key has all zeros. */
static tide_tensor *weights_of(tide_builder *b, const tide_value *args)
{
    const double hidden = -(double)INFINITY;
    tide_tensor *q = TIDE_CALL(b, mul, operand(b, args, ARG_QUERY), args[ARG_SCALE]);
    tide_tensor *scores = TIDE_CALL(b, product, q, transposed(b, operand(b, args, ARG_KEY)));
    if (args[ARG_MASK].tensor)
        scores = TIDE_CALL(b, add, scores, args[ARG_MASK]);
    if (args[ARG_CAUSAL].integer)
        scores = TIDE_CALL(b, where, is_in_future(b, args[ARG_QUERY].tensor, args[ARG_KEY].tensor), hidden,
                           scores);
    if (!args[ARG_MASK].tensor)
        return TIDE_CALL(b, softmax, scores, -1);
    tide_tensor *is_blind = TIDE_CALL(b, all, TIDE_CALL(b, eq, scores, hidden), TIDE_INTS(-1), true);
    scores = TIDE_CALL(b, where, is_blind, 0, scores);
    return TIDE_CALL(b, where, is_blind, 0, TIDE_CALL(b, softmax, scores, -1));
}

static tide_tensor *mixture(tide_builder *b, const tide_value *args, tide_tensor *weights)
{
    tide_tensor *sums = TIDE_CALL(b, product, weights, operand(b, args, ARG_VALUE));
    return TIDE_CALL(b, to_dtype, sums, args[ARG_QUERY].tensor->dtype);
}

static tide_tensor *score_gradient(tide_builder *b, const tide_value *args, tide_tensor *weights,
                                   tide_tensor *grad)
{
    tide_tensor *values = transposed(b, operand(b, args, ARG_VALUE));
    grad = TIDE_CALL(b, product, tide_widened(b, grad), values);
    return TIDE_CALL(b, softmax_backward, grad, weights, -1, false);
}

/* The fused ops ----------------------------------------------------------------------------- */

static tide_status infer_forward(tide_call *call)
{
    tide_shape shape;
    TIDE_TRY(check_stacks(&shape, call->args));
    return infer_rows_like(call, 0, &shape, call->args[ARG_QUERY].tensor);
}

static tide_status compose_forward(tide_builder *b, tide_call *call)
{
    return tide_return(call, mixture(b, call->args, weights_of(b, call->args)));
}

static void forward_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_results grads = TIDE_CALL_ALL(b, attention_backward, args[0], args[1], args[2], args[3], args[4],
                                       args[5], v->grad_out[0]);
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++)
        v->grad_in[i] = grads.tensors[i];
    if (v->wanted[ARG_MASK])
        v->grad_in[ARG_MASK] = score_gradient(b, args, weights_of(b, args), v->grad_out[0]);
}

#define SAVED (TIDE_ARG(ARG_QUERY) | TIDE_ARG(ARG_KEY) | TIDE_ARG(ARG_VALUE) | TIDE_ARG(ARG_MASK))
#define FUSED_PARAMS "Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float scale"

TIDE_OP(attention, "_attention(" FUSED_PARAMS ") -> Tensor",
    .doc = "scaled_dot_product_attention on stacks of one shape, with a mask that is added to the scores.",
    .dtypes = TIDE_FLOATS, .infer = infer_forward, .compose = compose_forward, .vjp = forward_vjp,
    .reads = {SAVED, SAVED, SAVED, SAVED},
    .sharding = {.splits = "*__,*__,*__,*__->*__"},
    .samples = "f[n,L,e], f[n,S,e], f[n,S,v], nil, true, 0.5; f[l,E], f[s,E], f[s,V], f[s], false, 0.1; "
               "f[2,h,l,e], f[2,h,S,e], f[2,h,S,v], f[h,l,S], false, 0.5; "
               "f[h,1,E], f[h,S,E], f[h,S,v], f[S], false, 0.1");

static tide_status infer_backward(tide_call *call)
{
    tide_shape shape;
    TIDE_TRY(check_stacks(&shape, call->args));
    const tide_tensor *grad = call->args[ARG_GRAD].tensor;
    TIDE_REQUIRE(tide_shape_equal(&grad->shape, &shape) && grad->dtype == call->args[ARG_QUERY].tensor->dtype,
                 "the gradient %s does not match the result, %s", TIDE_SHOW(grad), TIDE_SHOW_SHAPE(&shape));
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++)
        TIDE_TRY(infer_rows_like(call, i, &call->args[i].tensor->shape, call->args[i].tensor));
    return TIDE_OK;
}

static tide_status compose_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *grad = args[ARG_GRAD].tensor, *weights = weights_of(b, args);
    tide_tensor *slopes = TIDE_CALL(b, mul, score_gradient(b, args, weights, grad), args[ARG_SCALE]);
    tide_tensor *grads[] = {
        [ARG_QUERY] = TIDE_CALL(b, product, slopes, operand(b, args, ARG_KEY)),
        [ARG_KEY] = TIDE_CALL(b, product, transposed(b, slopes), operand(b, args, ARG_QUERY)),
        [ARG_VALUE] = TIDE_CALL(b, product, transposed(b, weights), tide_widened(b, grad)),
    };
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++)
        tide_return_at(call, i, TIDE_CALL(b, to_dtype, grads[i], grad->dtype));
    return TIDE_OK;
}

TIDE_OP(attention_backward, "_attention_backward(" FUSED_PARAMS ", Tensor grad) -> Tensor, Tensor, Tensor",
    .doc = "The gradients of _attention's query, key and value.",
    .dtypes = TIDE_FLOATS, .infer = infer_backward, .compose = compose_backward,
    .sharding = {.splits = "*__,*__,*__,*__,*__->*__,*__,*__"},
    .samples = "f[n,L,e], f[n,S,e], f[n,S,v], nil, true, 0.5, f[n,L,v]; "
               "f[l,E], f[s,E], f[s,V], f[l,s], false, 0.1, f[l,V]");

/* For users --------------------------------------------------------------------------------- */

static int64_t head_count(const tide_tensor *x)
{
    return x->shape.dims[x->shape.rank - 3];
}

/* Repeats each head of `x` until there are `heads`. */
static tide_tensor *with_heads(tide_builder *b, tide_tensor *x, int64_t heads)
{
    if (head_count(x) == heads || head_count(x) == 1)
        return x;
    tide_shape shape = x->shape;
    if (!tide_builder_check(b, tide_shape_insert(&shape, shape.rank - 2, heads / head_count(x))))
        return x;
    tide_tensor *repeated = TIDE_CALL(b, expand, TIDE_CALL(b, unsqueeze, x, -3), &shape);
    return TIDE_CALL(b, flatten, repeated, -4, -3);
}

/* Splits the heads of every argument into [groups, members], so that a key's broadcast over their members. */
static tide_status group_heads(tide_builder *b, tide_value *args)
{
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++)
        REQUIRE_FIT(args[i].tensor->shape.rank >= 3 && head_count(args[i].tensor) > 0, args,
                    "enable_gqa needs heads, in dim -3");
    int64_t heads = head_count(args[ARG_QUERY].tensor), groups = head_count(args[ARG_KEY].tensor);
    REQUIRE_FIT(heads % groups == 0 && heads % head_count(args[ARG_VALUE].tensor) == 0, args,
                "the key's and the value's number of heads, in dim -3, must divide the query's");
    tide_tensor *mask = args[ARG_MASK].tensor;
    bool has_mask_heads = mask && mask->shape.rank >= 3;
    TIDE_REQUIRE(!has_mask_heads || head_count(mask) == 1 || head_count(mask) == heads,
                 "the mask %s does not broadcast over " TIDE_I64 " heads", TIDE_SHOW(mask), heads);

    groups = head_count(args[ARG_VALUE].tensor) == groups ? groups : heads;
    for (int i = ARG_QUERY; i <= (has_mask_heads ? ARG_MASK : ARG_VALUE); i++) {
        tide_tensor *x = args[i].tensor;
        if (head_count(x) == heads)
            args[i].tensor = TIDE_CALL(b, unflatten, x, -3, TIDE_INTS(groups, heads / groups));
        else
            args[i].tensor = TIDE_CALL(b, unsqueeze, with_heads(b, x, groups), -3);
    }
    return b->status;
}

static tide_status broadcast_stacks(tide_builder *b, tide_value *args)
{
    tide_shape stack = {0};
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++) {
        tide_shape own = stack_of(args[i].tensor);
        REQUIRE_FIT(tide_shape_broadcast(&stack, &own), args,
                    "the dims before the last two must broadcast together");
    }
    for (int i = ARG_QUERY; i <= ARG_VALUE; i++) {
        tide_tensor *x = args[i].tensor;
        tide_shape shape = stacked(stack, row_count(x), column_count(x));
        if (!tide_shape_equal(&shape, &x->shape))
            args[i].tensor = TIDE_CALL(b, expand, x, &shape);
    }
    return b->status;
}

/* Whether several heads have one query each, and share their keys and values. Those queries can be the rows
 * of one head, which reads the keys once and gives their gradient without a copy for each. */
static bool are_lone_queries_sharing(const tide_value *args)
{
    const tide_tensor *q = args[ARG_QUERY].tensor, *mask = args[ARG_MASK].tensor;
    if (q->shape.rank < 3 || row_count(q) != 1 || head_count(q) <= 1 || args[ARG_CAUSAL].integer)
        return false;
    for (int i = ARG_KEY; i <= ARG_VALUE; i++)
        if (args[i].tensor->shape.rank >= 3 && head_count(args[i].tensor) != 1)
            return false;
    return !mask || mask->shape.rank < 2 || row_count(mask) == 1;
}

static tide_tensor *heads_for_rows(tide_builder *b, tide_tensor *x)
{
    return x && x->shape.rank >= 3 ? TIDE_CALL(b, transpose, x, -3, -2) : x;
}

/* Dropout needs the weights themselves, which the fused op never holds. */
static tide_tensor *attend(tide_builder *b, const tide_value *args, double dropout, tide_value generator)
{
    if (dropout == 0 || b->status != TIDE_OK)
        return TIDE_CALL(b, attention, args[0], args[1], args[2], args[3], args[4], args[5]);
    tide_shape shape;
    tide_builder_check(b, check_stacks(&shape, args));
    return mixture(b, args, TIDE_CALL(b, dropout, weights_of(b, args), dropout, true, false, generator));
}

static tide_status scaled_dot_product_attention(tide_builder *b, tide_call *call)
{
    enum { DROPOUT = 4, IS_CAUSAL, SCALE, ENABLE_GQA, GENERATOR };
    const tide_value *given = call->args;
    TIDE_TRY(check_matrices(given));
    double dropout = given[DROPOUT].real, width = (double)column_count(given[ARG_QUERY].tensor);
    double scale = tide_is_none(given[SCALE]) ? 1 / sqrt(fmax(width, 1)) : given[SCALE].real;
    TIDE_REQUIRE(dropout >= 0 && dropout <= 1, "dropout_p must be in [0, 1], but is %g", dropout);

    tide_value args[] = {given[0], given[1], given[2], given[3], given[IS_CAUSAL], TIDE_VALUE(scale)};
    if (given[ENABLE_GQA].integer)
        TIDE_TRY(group_heads(b, args));
    bool is_sharing = are_lone_queries_sharing(args);
    if (is_sharing) {
        args[ARG_QUERY] = TIDE_VALUE(heads_for_rows(b, args[ARG_QUERY].tensor));
        args[ARG_MASK] = TIDE_VALUE(heads_for_rows(b, args[ARG_MASK].tensor));
        TIDE_TRY(b->status);
    }
    TIDE_TRY(broadcast_stacks(b, args));
    if (args[ARG_MASK].tensor && args[ARG_MASK].tensor->dtype == TIDE_BOOL)
        args[ARG_MASK].tensor = TIDE_CALL(b, where, args[ARG_MASK], 0.0, -(double)INFINITY);
    tide_tensor *result = attend(b, args, dropout, given[GENERATOR]);
    result = is_sharing ? heads_for_rows(b, result) : result;
    return tide_return(call, given[ENABLE_GQA].integer ? TIDE_CALL(b, flatten, result, -4, -3) : result);
}

TIDE_OP(scaled_dot_product_attention,
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=nil, "
    "float dropout_p=0, bool is_causal=false, *, float? scale=nil, bool enable_gqa=false, "
    "Generator? generator=nil) -> Tensor",
    .doc = "softmax(scale * query key^T + attn_mask) value. A bool mask is true where a query may look, and "
           "with is_causal query i sees keys 1..i. A query that sees no key gives zeros.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = scaled_dot_product_attention,
    .samples = "f[n,l,e], f[h,1,s,e], f[s,v], b[l,s]; f[l,e], f[s,e], f[s,v], nil, 0.3, true; "
               "f[4,l,e], f[2,s,e], f[2,s,v], f[4,1,s], scale=0.3, enable_gqa=true; "
               "f[n,6,1,e], f[n,2,s,e], f[n,2,s,v], f[6,1,s], enable_gqa=true",
    TIDE_AUTOCAST(LOWER, LOWER));
