#include "dispatch/bind.h"

#include "autograd/tape.h"
#include "dispatch/devices.h"

#define KIND(name) (1u << TIDE_VALUE_##name)

static const unsigned accepted_kinds[] = {
    [TIDE_PARAM_TENSOR] = KIND(TENSOR),
    [TIDE_PARAM_TENSORS] = KIND(TENSORS),
    [TIDE_PARAM_MASK] = KIND(TENSOR),
    [TIDE_PARAM_OPERAND] = KIND(TENSOR) | KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    [TIDE_PARAM_SCALAR] = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    [TIDE_PARAM_BOOL] = KIND(BOOL) | KIND(INT),
    [TIDE_PARAM_INT] = KIND(INT),
    [TIDE_PARAM_FLOAT] = KIND(INT) | KIND(FLOAT),
    [TIDE_PARAM_INTS] = KIND(INTS),
    [TIDE_PARAM_FLOATS] = KIND(FLOATS),
    [TIDE_PARAM_SIZE] = KIND(INTS),
    [TIDE_PARAM_DIM] = KIND(INT),
    [TIDE_PARAM_NEW_DIM] = KIND(INT),
    [TIDE_PARAM_DIMS] = KIND(INTS),
    [TIDE_PARAM_POSITION] = KIND(INT),
    [TIDE_PARAM_CHOICE] = KIND(INT),
    [TIDE_PARAM_DTYPE] = KIND(INT),
    [TIDE_PARAM_DEVICE] = KIND(DEVICE),
    [TIDE_PARAM_STRING] = KIND(STRING),
    [TIDE_PARAM_GENERATOR] = KIND(GENERATOR),
};

typedef struct binder {
    tide_call *call;
    const tide_tensor *first; /* which dims refer to */
    int dim_list_count;
    bool tracked;
} binder;

tide_status tide_wrap_dim(int64_t *dim, const tide_tensor *tensor, int extra_dims)
{
    TIDE_REQUIRE(tensor, "needs at least one tensor");
    int count = (int)tide_max(tensor->shape.rank + extra_dims, 1);
    TIDE_REQUIRE(*dim >= -count && *dim < count,
                 "dim " TIDE_I64 " is out of range for %s\n  it must be in 1..%d, or -%d..-1 from the end",
                 *dim + (*dim >= 0), TIDE_SHOW(tensor), count, count);
    *dim += *dim < 0 ? count : 0;
    return TIDE_OK;
}

static inline __attribute__((always_inline)) tide_status bind_tensor(binder *b, const tide_param *param,
                                                                     tide_tensor *tensor)
{
    TIDE_REQUIRE(tensor, "%s holds a NULL tensor", param->name);
    TIDE_REQUIRE(tensor->storage, "a gradient read a value that its op does not list in `reads`");
    if (!b->first) {
        b->first = tensor;
        b->call->device = tensor->device;
    }
    b->call->has_mixed_devices |= !tide_device_equal(tensor->device, b->first->device);
    if (tensor->history.base)
        TIDE_TRY(tide_tape_refresh(tensor));
    b->call->has_sparse_args |= tensor->sparsity.is_sparse;
    b->call->has_queued_args |= tide_storage_is_busy(tensor->storage);
    b->tracked |= tensor->history.node != NULL;
    return TIDE_OK;
}

static tide_status bind_dims(binder *b, const tide_param *param, tide_ints *dims)
{
    TIDE_REQUIRE(dims->count <= TIDE_MAX_DIMS, "%s lists %zu dims; a tensor has at most %d", param->name,
                 dims->count, TIDE_MAX_DIMS);
    int64_t *wrapped = b->call->dim_lists[b->dim_list_count++];
    unsigned seen = 0;
    for (size_t i = 0; i < dims->count; i++) {
        wrapped[i] = dims->items[i];
        TIDE_TRY(tide_wrap_dim(&wrapped[i], b->first, 0));
        TIDE_REQUIRE(!(seen >> wrapped[i] & 1), "dim " TIDE_I64 " appears twice in %s", wrapped[i] + 1,
                     param->name);
        seen |= 1u << wrapped[i];
    }
    dims->items = wrapped;
    return TIDE_OK;
}

static int count_choices(const tide_param *param)
{
    int count = 1;
    for (const char *c = param->choices; *c != '}'; c++)
        count += *c == '|';
    return count;
}

static tide_status bind_value(binder *b, const tide_param *param, tide_value *value)
{
    if (value->kind == TIDE_VALUE_NONE) {
        TIDE_REQUIRE(param->optional, "%s is missing", param->name);
        *value = (tide_value){0};
        return TIDE_OK;
    }
    TIDE_REQUIRE(value->kind <= TIDE_VALUE_GENERATOR && accepted_kinds[param->type] >> value->kind & 1,
                 "%s has the wrong type for %s", param->name, b->call->op->signature);

    switch (param->type) {
    case TIDE_PARAM_TENSOR:
    case TIDE_PARAM_OPERAND:
        return value->kind == TIDE_VALUE_TENSOR ? bind_tensor(b, param, value->tensor) : TIDE_OK;
    case TIDE_PARAM_MASK:
        TIDE_TRY(bind_tensor(b, param, value->tensor));
        TIDE_REQUIRE(value->tensor->dtype == TIDE_BOOL, "%s must be a bool tensor, not %s", param->name,
                     TIDE_SHOW(value->tensor));
        return TIDE_OK;
    case TIDE_PARAM_TENSORS:
        for (size_t i = 0; i < value->tensors.count; i++)
            TIDE_TRY(bind_tensor(b, param, value->tensors.items[i]));
        return TIDE_OK;
    case TIDE_PARAM_BOOL:
        *value = (tide_value){TIDE_VALUE_BOOL, .integer = value->integer != 0};
        return TIDE_OK;
    case TIDE_PARAM_FLOAT:
        *value = (tide_value){TIDE_VALUE_FLOAT, .real = tide_scalar_real(*value)};
        return TIDE_OK;
    case TIDE_PARAM_INTS:
        TIDE_REQUIRE(!param->length || value->ints.count == 1 || value->ints.count == (size_t)param->length,
                     "%s has %zu values; give %d, or one for all", param->name, value->ints.count,
                     param->length);
        return TIDE_OK;
    case TIDE_PARAM_SIZE:
        TIDE_REQUIRE(value->ints.count <= TIDE_MAX_DIMS, "%s has %zu dims; the limit is %d", param->name,
                     value->ints.count, TIDE_MAX_DIMS);
        return TIDE_OK;
    case TIDE_PARAM_DIM:
    case TIDE_PARAM_NEW_DIM:
        return tide_wrap_dim(&value->integer, b->first, param->type == TIDE_PARAM_NEW_DIM);
    case TIDE_PARAM_DIMS:
        return bind_dims(b, param, &value->ints);
    case TIDE_PARAM_CHOICE:
    case TIDE_PARAM_DTYPE: {
        int limit = param->choices ? count_choices(param) : TIDE_DTYPE_COUNT;
        TIDE_REQUIRE(value->integer >= 0 && value->integer < limit, "%s cannot be " TIDE_I64, param->name,
                     value->integer);
        return TIDE_OK;
    }
    case TIDE_PARAM_STRING:
        TIDE_REQUIRE(value->string, "%s is NULL", param->name);
        return TIDE_OK;
    case TIDE_PARAM_DEVICE:
        if (!b->first)
            b->call->device = value->device;
        return TIDE_OK;
    default:
        return TIDE_OK;
    }
}

tide_status tide_bind(tide_call *call, bool *tracked, const tide_op *op, const tide_value *args, int count)
{
    const tide_schema *schema = &op->schema;
    call->op = op;
    call->device = TIDE_CPU;
    call->may_overwrite = false;
    call->has_sparse_args = call->has_queued_args = call->has_mixed_devices = false;
    call->packed_weight = NULL;
    call->epilogue = NULL;
    call->results = (tide_results){0};
    TIDE_REQUIRE(count <= schema->param_count, "takes at most %d arguments, but got %d", schema->param_count,
                 count);

    binder b = {.call = call};
    for (int i = 0; i < schema->param_count; i++) {
        const tide_param *param = &schema->params[i];
        const tide_value *given = i < count ? &args[i] : &param->default_value;
        call->args[i] = *given;
        /* The commonest kinds of argument skip the general checks. */
        if (given->kind == TIDE_VALUE_TENSOR &&
            (param->type == TIDE_PARAM_TENSOR || param->type == TIDE_PARAM_OPERAND))
            TIDE_TRY(bind_tensor(&b, param, given->tensor));
        else if (given->kind != TIDE_VALUE_INT || param->type != TIDE_PARAM_SCALAR)
            TIDE_TRY(bind_value(&b, param, &call->args[i]));
    }
    if (call->has_mixed_devices)
        TIDE_TRY(tide_choose_device(call));
    *tracked = b.tracked;
    if (op->dtypes && !op->pointwise && b.first)
        return tide_dtype_require(b.first->dtype, op->dtypes);
    return TIDE_OK;
}
