/* Runs a pointwise op's vector loop. The loop knows only contiguous arrays of one type, so anything
 * else (strides, broadcasting, other dtypes, numbers) passes through a tile in the cache. */
#include "ops/pointwise.h"

#include "backends/cpu/fused.h"
#include "core/balance.h"
#include "core/walk.h"

typedef struct plan {
    tide_loop *loop;
    tide_dtype dtype; /* the loop's */
    int arity;
    const tide_call *call;
    tide_walk walk; /* the result, then the operands that are tensors */
} plan;

typedef struct worker_state {
    const plan *plan;
    tide_tile operands[TIDE_MAX_OPERANDS], result;
} worker_state;

static void run_row(void *context, char *const *data, const int64_t *steps, int64_t length)
{
    worker_state *state = context;
    const plan *p = state->plan;
    tide_dtype result_dtype = p->call->results.tensors[0]->dtype;
    int64_t size = (int64_t)tide_dtype_size(p->dtype);
    bool writes_directly = result_dtype == p->dtype && (steps[0] == size || length == 1);

    for (int64_t done = 0; done < length; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, length - done);
        const void *in[TIDE_MAX_OPERANDS];
        for (int i = 0, array = 1; i < p->arity; i++) {
            in[i] = &state->operands[i];
            if (p->call->args[i].kind != TIDE_VALUE_TENSOR)
                continue;
            in[i] = tide_load_tile(&state->operands[i], p->dtype, data[array] + done * steps[array],
                                   p->call->args[i].tensor->dtype, steps[array], count);
            array++;
        }
        char *out = data[0] + done * steps[0];
        p->loop(count, writes_directly ? (void *)out : &state->result, in);
        if (!writes_directly)
            tide_convert(out, result_dtype, steps[0], &state->result, p->dtype, size, count);
    }
}

/* A comparison sees a number as the tensor's dtype would hold it, so that a bfloat16 0.1 equals 0.1. */
static tide_value as_compared(const tide_call *call, int i)
{
    tide_value number = call->args[i];
    if (!(call->op->traits & TIDE_PREDICATE) || !tide_dtype_is_floating(call->promoted) ||
        call->op->schema.params[i].type != TIDE_PARAM_OPERAND)
        return number;
    tide_tile stored;
    tide_convert_scalar(&stored, call->promoted, number, 1);
    tide_convert(&number.real, TIDE_FLOAT64, 0, &stored, call->promoted, 0, 1);
    number.kind = TIDE_VALUE_FLOAT;
    return number;
}

void tide_cpu_spread_number(tide_tile *tile, const tide_call *call, int i, int64_t count)
{
    tide_convert_scalar(tile, tide_dtype_for_math(call->promoted), as_compared(call, i), count);
}

static void run_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const plan *p = context;
    worker_state state;
    state.plan = p;
    for (int i = 0; i < p->arity; i++)
        if (p->call->args[i].kind != TIDE_VALUE_TENSOR)
            tide_cpu_spread_number(&state.operands[i], p->call, i, tide_min(TIDE_TILE, p->walk.sizes[0]));
    tide_walk_range(&p->walk, begin, end, run_row, &state);
}

static tide_status check_divisors(tide_value divisor, tide_pool *pool)
{
    const int64_t *items = &divisor.integer;
    int64_t count = 1;
    if (divisor.kind == TIDE_VALUE_TENSOR) {
        tide_tensor *tensor = divisor.tensor;
        TIDE_TRY(tide_cpu_require(&tensor, pool, TIDE_INT64, TIDE_ROW_MAJOR));
        items = tide_tensor_data(tensor);
        count = tensor->numel;
    }
    for (int64_t i = 0; i < count; i++)
        TIDE_REQUIRE(items[i] != 0, "integer division by zero, at element " TIDE_I64 " of the divisor",
                     i + 1);
    return TIDE_OK;
}

static bool is_flat_float32(const tide_tensor *tensor, int64_t count)
{
    return tensor->dtype == TIDE_FLOAT32 && tensor->numel == count && tide_tensor_is_row_major(tensor);
}

/* Setting up a walk takes longer than a tile of arithmetic. Returns false if the call needs one. */
static bool run_one_tile(const tide_call *call, tide_loop *loop)
{
    const tide_tensor *result = call->results.tensors[0];
    int64_t count = result->numel;
    if (count > TIDE_TILE || call->promoted != TIDE_FLOAT32 || !is_flat_float32(result, count))
        return false;

    enum { LINE = 16 };
    tide_tile numbers[TIDE_MAX_OPERANDS];
    const void *in[TIDE_MAX_OPERANDS];
    for (int i = 0; i < call->op->pointwise->arity; i++) {
        const tide_value *arg = &call->args[i];
        if (arg->kind == TIDE_VALUE_TENSOR) {
            if (!is_flat_float32(arg->tensor, count))
                return false;
            in[i] = tide_tensor_data(arg->tensor);
            continue;
        }
        float number = arg->kind == TIDE_VALUE_FLOAT ? (float)arg->real : (float)arg->integer;
        for (int64_t line = 0; line < count; line += LINE)
            for (int k = 0; k < LINE; k++)
                numbers[i].floats[line + k] = number;
        in[i] = &numbers[i];
    }
    loop(count, tide_tensor_data(result), in);
    return true;
}

tide_status tide_cpu_pointwise(tide_call *call, tide_pool *pool)
{
    const tide_pointwise *pointwise = call->op->pointwise;
    const tide_tensor *result = call->results.tensors[0];
    plan p;
    p.loop = pointwise->loops[tide_get_isa()][tide_loop_type(call->promoted)];
    if (run_one_tile(call, p.loop))
        return TIDE_OK;
    p.dtype = tide_dtype_for_math(call->promoted);
    p.arity = pointwise->arity;
    p.call = call;
    if (call->op->traits & TIDE_DIVIDES && p.dtype == TIDE_INT64)
        TIDE_TRY(check_divisors(call->args[1], pool));

    tide_walk_begin(&p.walk, &result->shape);
    tide_walk_add_tensor(&p.walk, result);
    for (int i = 0; i < p.arity; i++)
        if (call->args[i].kind == TIDE_VALUE_TENSOR)
            tide_walk_add_tensor(&p.walk, call->args[i].tensor);
    tide_walk_optimise(&p.walk);
    tide_balanced_for(result->numel, TIDE_GRAIN, run_share, &p);
    return TIDE_OK;
}
