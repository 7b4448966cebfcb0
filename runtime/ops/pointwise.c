/* The dtype, shape and layout of a pointwise op's result. */
#include "ops/pointwise.h"

static tide_dtype scalar_dtype(tide_value scalar)
{
    if (scalar.kind == TIDE_VALUE_BOOL)
        return TIDE_BOOL;
    return scalar.kind == TIDE_VALUE_INT ? TIDE_INT64 : TIDE_FLOAT32;
}

/* Tensors with dims outrank those without, which outrank scalars. A lower tier counts only if it
 * brings a higher category, so int32[n] + 1 stays int32 while int32[n] + 0.5 is float32. */
tide_dtype tide_promote_values(const tide_value *values, int count)
{
    enum { WITH_DIMS, WITHOUT_DIMS, SCALARS, TIERS };
    tide_dtype tiers[TIERS] = {TIDE_BOOL, TIDE_BOOL, TIDE_BOOL};
    for (int i = 0; i < count; i++) {
        if (values[i].kind == TIDE_VALUE_TENSOR) {
            const tide_tensor *tensor = values[i].tensor;
            tide_dtype *tier = &tiers[tensor->shape.rank > 0 ? WITH_DIMS : WITHOUT_DIMS];
            *tier = tide_dtype_promote(*tier, tensor->dtype);
        } else if (!tide_is_none(values[i])) {
            tiers[SCALARS] = tide_dtype_promote(tiers[SCALARS], scalar_dtype(values[i]));
        }
    }
    tide_dtype dtype = tiers[WITH_DIMS];
    for (int tier = WITHOUT_DIMS; tier < TIERS; tier++)
        if (tide_dtype_category(tiers[tier]) > tide_dtype_category(dtype))
            dtype = tiers[tier];
    return dtype;
}

static tide_status promote_operands(tide_call *call)
{
    const tide_op *op = call->op;
    const tide_param *params = op->schema.params;
    tide_value deciding[TIDE_MAX_OPERANDS];
    int count = 0;
    for (int i = 0; i < op->pointwise->arity; i++)
        if (params[i].type == TIDE_PARAM_TENSOR || params[i].type == TIDE_PARAM_OPERAND)
            deciding[count++] = call->args[i];

    call->promoted = tide_promote_values(deciding, count);
    if (tide_dtype_is_floating(call->promoted))
        return tide_dtype_require(call->promoted, op->dtypes);
    if (op->traits & TIDE_TO_FLOAT) {
        call->promoted = TIDE_FLOAT32;
        return TIDE_OK;
    }
    if (op->traits & TIDE_TO_NUMBER && call->promoted == TIDE_BOOL)
        call->promoted = TIDE_INT64;
    TIDE_TRY(tide_dtype_require(call->promoted, op->dtypes));
    for (int i = 0; i < op->pointwise->arity; i++)
        TIDE_REQUIRE(call->args[i].kind != TIDE_VALUE_FLOAT,
                     "%s is the float %g, but the operands are %s\n  it must be an integer too",
                     params[i].name, call->args[i].real, tide_dtype_name(call->promoted));
    return TIDE_OK;
}

static tide_status fail_to_broadcast(const tide_call *call)
{
    tide_set_error("cannot broadcast");
    const char *separator = " ";
    for (int i = 0; i < call->op->pointwise->arity; i++) {
        if (call->args[i].kind == TIDE_VALUE_TENSOR) {
            tide_set_error("%s%s%s", tide_error_message(), separator, TIDE_SHOW(call->args[i].tensor));
            separator = " with ";
        }
    }
    return TIDE_FAIL(TIDE_INVALID, "%s\n  counting from the last dim, sizes must be equal or 1",
                     tide_error_message());
}

static tide_dtype result_dtype(const tide_call *call)
{
    return call->op->traits & TIDE_PREDICATE ? TIDE_BOOL : call->promoted;
}

/* The usual call has nothing to promote or broadcast: a floating-point tensor first, and beside it
 * only numbers and tensors of the same dtype and shape. */
static bool is_uniform(const tide_call *call)
{
    const tide_tensor *first = call->args[0].tensor;
    if (call->args[0].kind != TIDE_VALUE_TENSOR ||
        !(TIDE_ONLY(first->dtype) & TIDE_FLOATS & call->op->dtypes))
        return false;
    for (int i = 1; i < call->op->pointwise->arity; i++) {
        const tide_tensor *other = call->args[i].tensor;
        if (call->args[i].kind == TIDE_VALUE_TENSOR &&
            (other->dtype != first->dtype || !tide_shape_equal(&other->shape, &first->shape)))
            return false;
    }
    return true;
}

static bool is_expanded(const tide_tensor *x)
{
    bool found = false;
    for (int dim = 0; dim < x->shape.rank; dim++)
        found |= x->shape.dims[dim] > 1 && x->strides[dim] == 0;
    return found;
}

tide_status tide_infer_pointwise(tide_call *call)
{
    const tide_tensor *first = call->args[0].tensor;
    if (is_uniform(call) && tide_tensor_is_row_major(first)) {
        call->promoted = first->dtype;
        return tide_infer(call, 0, result_dtype(call), &first->shape, NULL);
    }
    TIDE_TRY(promote_operands(call));
    tide_dtype dtype = result_dtype(call);
    int arity = call->op->pointwise->arity;

    tide_shape shape;
    shape.rank = 0;
    for (int i = 0; i < arity; i++)
        if (call->args[i].kind == TIDE_VALUE_TENSOR &&
            !tide_shape_broadcast(&shape, &call->args[i].tensor->shape))
            return fail_to_broadcast(call);

    /* The result lies in memory like the first operand that has all of its elements. */
    for (int i = 0; shape.rank > 1 && i < arity; i++) {
        const tide_tensor *operand = call->args[i].tensor;
        if (call->args[i].kind == TIDE_VALUE_TENSOR && tide_shape_equal(&operand->shape, &shape) &&
            !is_expanded(operand))
            return tide_infer_like(call, 0, dtype, &shape, operand);
    }
    return tide_infer(call, 0, dtype, &shape, NULL);
}
