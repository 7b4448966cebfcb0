/* Runs a pointwise op's vector loop. The loop knows only contiguous arrays of one type, so anything
 * else (strides, broadcasting, other dtypes, numbers) passes through a tile in the cache. */
#include "ops/pointwise.h"

#include "backends/cpu/fused.h"
#include "backends/cpu/truths.h"
#include "core/balance.h"
#include "core/walk.h"

/* Rows shorter than this share a tile. */
enum { SHORT_ROW = 32 };

typedef struct plan {
    tide_loop *loop;
    tide_dtype dtype; /* the loop's */
    int arity;
    const tide_call *call;
    tide_walk walk; /* the result, then the operands that are tensors */
    /* If rows are short, the walk visits only their first elements. Otherwise the width is 1. */
    int64_t width, row_steps[TIDE_WALK_ARRAYS];
} plan;

typedef struct worker_state {
    const plan *plan;
    tide_tile operands[TIDE_MAX_OPERANDS], result;
    const void *in[TIDE_MAX_OPERANDS]; /* where each operand's elements are: in its tile, or in its tensor */
} worker_state;

static void run_row(void *context, char *const *data, const int64_t *steps, int64_t length)
{
    worker_state *state = context;
    const plan *p = state->plan;
    tide_dtype result_dtype = p->call->results.tensors[0]->dtype;
    int64_t size = (int64_t)tide_dtype_size(p->dtype);
    bool writes_directly = result_dtype == p->dtype && (steps[0] == size || length == 1);
    const void **in = state->in;

    for (int64_t done = 0; done < length; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, length - done);
        for (int i = 0, array = 1; i < p->arity; i++) {
            if (p->call->args[i].kind != TIDE_VALUE_TENSOR)
                continue;
            if (done == 0 || steps[array] != 0)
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

static bool is_like_tile(const plan *p, tide_rows rows)
{
    int64_t size = (int64_t)tide_dtype_size(p->dtype);
    return rows.dtype == p->dtype && rows.step == size && rows.row_step == p->width * size;
}

static tide_rows rows_of_tile(const plan *p, tide_tile *tile)
{
    int64_t size = (int64_t)tide_dtype_size(p->dtype);
    return (tide_rows){(char *)tile, p->dtype, size, p->width * size};
}

static void run_short_rows(void *context, char *const *data, const int64_t *steps, int64_t length)
{
    worker_state *state = context;
    const plan *p = state->plan;
    for (int64_t done = 0, rows; done < length; done += rows) {
        rows = tide_min(TIDE_TILE / p->width, length - done);
        for (int i = 0, array = 1; i < p->arity; i++) {
            if (p->call->args[i].kind != TIDE_VALUE_TENSOR)
                continue;
            tide_rows source = {data[array] + done * steps[array], p->call->args[i].tensor->dtype,
                                p->row_steps[array], steps[array]};
            state->in[i] = is_like_tile(p, source) ? (void *)source.data : &state->operands[i];
            if (!is_like_tile(p, source) && (done == 0 || source.row_step != 0))
                tide_convert_rows(rows_of_tile(p, &state->operands[i]), source, rows, p->width);
            array++;
        }
        tide_rows out = {data[0] + done * steps[0], p->call->results.tensors[0]->dtype, p->row_steps[0],
                         steps[0]};
        p->loop(rows * p->width, is_like_tile(p, out) ? (void *)out.data : &state->result, state->in);
        if (!is_like_tile(p, out))
            tide_convert_rows(out, rows_of_tile(p, &state->result), rows, p->width);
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
    for (int i = 0; i < p->arity; i++) {
        state.in[i] = &state.operands[i];
        if (p->call->args[i].kind != TIDE_VALUE_TENSOR)
            tide_convert_scalar(&state.operands[i], p->dtype, as_compared(p->call, i),
                                tide_min(TIDE_TILE, p->walk.sizes[0] * p->width));
    }
    tide_walk_range(&p->walk, begin, end, p->width > 1 ? run_short_rows : run_row, &state);
}

static void gather_short_rows(plan *p)
{
    tide_walk *walk = &p->walk;
    bool are_short = walk->rank > 1 && walk->sizes[0] < SHORT_ROW && walk->sizes[1] >= walk->sizes[0];
    p->width = are_short ? walk->sizes[0] : 1;
    if (are_short) {
        memcpy(p->row_steps, walk->steps[0], sizeof p->row_steps);
        tide_walk_remove(walk, 0);
    }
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
    tide_loop *on_bytes = tide_truth_loop(call);
    if (on_bytes) {
        p.loop = on_bytes;
        p.dtype = TIDE_BOOL;
    }

    tide_walk_begin(&p.walk, &result->shape);
    tide_walk_add_tensor(&p.walk, result);
    for (int i = 0; i < p.arity; i++)
        if (call->args[i].kind == TIDE_VALUE_TENSOR)
            tide_walk_add_tensor(&p.walk, call->args[i].tensor);
    tide_walk_optimise(&p.walk);
    gather_short_rows(&p);
    tide_balanced_for(p.walk.numel, TIDE_GRAIN / p.width, run_share, &p);
    return TIDE_OK;
}
