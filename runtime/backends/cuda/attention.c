/* Attention: choosing tiles for the kernels in kernels/attention.cuh and attention_backward.cuh. */
#include "ops/attention.h"

#include "backends/cuda/kernels/attention.cuh"
#include "backends/cuda/launch.h"

enum { WARPS = TIDE_CUDA_ATTENTION_WARPS, CHUNK_BYTES = 16, WIDEST = 128 };

/* Tiles ---------------------------------------------------------------------------------------- */

/* The kernels' template arguments, and what follows from them. */
typedef struct tiling {
    tide_dtype dtype;
    const char *mask_type;
    int width, warp_rows, step;
    int shared_bytes;
    size_t real_size;
} tiling;

/* The largest tiles that stay in registers. On tensor cores, 32 rows for a warp halve its reads of shared
 * memory, which with 16 take longer than the products. */
static tiling tiling_for(const tide_call *call, bool is_backward)
{
    const tide_tensor *q = call->args[ARG_QUERY].tensor, *v = call->args[ARG_VALUE].tensor;
    const tide_tensor *mask = call->args[ARG_MASK].tensor;
    int64_t columns = tide_max(column_count(q), column_count(v));
    int size = (int)tide_dtype_size(q->dtype);
    tiling t = {
        .dtype = q->dtype,
        .mask_type = mask ? tide_cuda_type_name(mask->dtype) : "void",
        .width = columns <= 32   ? 32
                 : columns <= 64 ? 64
                                 : WIDEST,
        .real_size = tide_dtype_size(tide_dtype_for_math(q->dtype)),
    };
    bool is_tall = size == 2 && !mask && row_count(q) > WARPS * 16 && (!is_backward || t.width < WIDEST);
    t.warp_rows = is_tall ? 32 : 16;
    t.step = size == 2 ? 64 : 32;
    if (is_backward || t.width * size > 256 || (is_tall && t.width == WIDEST))
        t.step /= 2;

    int rows = (is_backward ? 2 : 1) * WARPS * t.warp_rows + 4 * t.step;
    t.shared_bytes =
        rows * t.width * size + (is_backward ? 2 * t.step * TIDE_CUDA_ATTENTION_NOTE * (int)t.real_size : 0);
    return t;
}

static bool fits(const tide_call *call, bool is_backward)
{
    const tide_tensor *q = call->args[ARG_QUERY].tensor, *v = call->args[ARG_VALUE].tensor;
    int64_t heads = tide_shape_product(&q->shape, 0, q->shape.rank - 2);
    int64_t rows = tide_max(row_count(q), row_count(v));
    return column_count(q) <= WIDEST && column_count(v) <= WIDEST && rows <= INT32_MAX / 4 &&
           heads <= INT32_MAX / (rows / (WARPS * 16) + 1) &&
           tiling_for(call, is_backward).shared_bytes <=
               tide_cuda_devices[call->device.index].most_shared_bytes;
}

static int blocks_for(const tiling *t, int rows)
{
    return (int)tide_ceil_div(rows, WARPS * t->warp_rows);
}

/* Shares `rows` of each head among blocks. */
static tide_status launch(tide_cuda_attention *a, const tiling *t, int rows, const char *file,
                          const char *kernel)
{
    a->blocks_per_head = blocks_for(t, rows);
    tide_cuda_grid grid = {a->input_heads.numel * a->blocks_per_head, a->parts, .threads = WARPS * WARP,
                           .shared_bytes = t->shared_bytes};
    return TIDE_CUDA_LAUNCH(grid, a, file, "%s<%t, %s, %d, %d, %d>", kernel, t->dtype, t->mask_type, t->width,
                            t->warp_rows, t->step);
}

/* Arguments ------------------------------------------------------------------------------------ */

static bool has_aligned_rows(const tide_tensor *x)
{
    int64_t size = (int64_t)tide_dtype_size(x->dtype);
    int last = x->shape.rank - 1;
    bool has =
        (uintptr_t)tide_tensor_data(x) % CHUNK_BYTES == 0 && (column_count(x) == 1 || x->strides[last] == 1);
    for (int dim = 0; dim < last; dim++)
        has &= x->shape.dims[dim] == 1 || x->strides[dim] * size % CHUNK_BYTES == 0;
    return has;
}

/* Makes `x`, a copy of a tensor's struct, describe rows that are contiguous and start at multiples of 16
 * bytes. */
static tide_status align_rows(tide_tensor *x, tide_pool *pool)
{
    if (x->numel == 0 || has_aligned_rows(x))
        return TIDE_OK;
    const tide_tensor original = *x;
    int64_t chunk = CHUNK_BYTES / (int64_t)tide_dtype_size(x->dtype);
    tide_shape shape = x->shape;
    shape.dims[shape.rank - 1] = tide_ceil_div(column_count(x), chunk) * chunk;
    tide_tensor *padded;
    TIDE_TRY(tide_cuda_temporary(&padded, pool, &shape, NULL, x->dtype));
    *x = *padded;
    x->shape = original.shape;
    x->numel = original.numel;
    return tide_cuda_copy(x, &original);
}

/* Adds the matrices of `x`, which may be NULL, to a walk over the heads. Returns their column stride. */
static int64_t add_stack(tide_cuda_heads *out, tide_walk *heads, const tide_tensor *x)
{
    int64_t strides[TIDE_MAX_DIMS] = {0};
    if (x)
        tide_tensor_broadcast_strides(strides, x, heads->rank + 2);
    tide_walk_add(heads, NULL, strides, 1);
    *out = (tide_cuda_heads){tide_cuda_data(x), strides[heads->rank]};
    return strides[heads->rank + 1];
}

static tide_status describe_inputs(tide_cuda_attention *a, const tide_call *call, bool is_backward,
                                   tide_pool *pool)
{
    static const int places[] = {ARG_QUERY, ARG_KEY, ARG_VALUE, ARG_MASK, ARG_GRAD};
    tide_shape stack = stack_of(call->args[ARG_QUERY].tensor);
    tide_walk heads;
    tide_walk_begin(&heads, &stack);
    for (int i = 0; i < (is_backward ? 5 : 4); i++) {
        if (places[i] == ARG_MASK) {
            a->mask_column_stride = add_stack(&a->inputs[i], &heads, call->args[ARG_MASK].tensor);
        } else {
            tide_tensor x = *call->args[places[i]].tensor;
            TIDE_TRY(align_rows(&x, pool));
            add_stack(&a->inputs[i], &heads, &x);
        }
    }
    tide_walk_merge(&heads);
    tide_cuda_walk_from(&a->input_heads, &heads);
    return TIDE_OK;
}

static void describe_outputs(tide_cuda_attention *a, const tide_call *call, int count)
{
    tide_shape stack = stack_of(call->args[ARG_QUERY].tensor);
    tide_walk heads;
    tide_walk_begin(&heads, &stack);
    for (int i = 0; i < count; i++)
        add_stack(&a->outputs[i], &heads, call->results.tensors[i]);
    tide_walk_merge(&heads);
    tide_cuda_walk_from(&a->output_heads, &heads);
}

static tide_status describe(tide_cuda_attention *a, const tide_call *call, bool is_backward, tide_pool *pool)
{
    const tide_tensor *q = call->args[ARG_QUERY].tensor, *v = call->args[ARG_VALUE].tensor;
    *a = (tide_cuda_attention){
        .queries = (int)row_count(q),
        .keys = (int)row_count(v),
        .key_width = (int)column_count(q),
        .value_width = (int)column_count(v),
        .is_causal = call->args[ARG_CAUSAL].integer != 0,
        .parts = 1,
        .keys_per_part = (int)row_count(v),
        .scale = call->args[ARG_SCALE].real,
    };
    describe_outputs(a, call, is_backward ? 3 : 1);
    return describe_inputs(a, call, is_backward, pool);
}

/* Kernels -------------------------------------------------------------------------------------- */

/* With few queries, as in generating text, only blocks that share out the keys can fill the device. */
static void split_keys(tide_cuda_attention *a, const tiling *t)
{
    enum { BLOCKS_PER_MULTIPROCESSOR = 4, LEAST_KEYS = 128, MOST_PARTS = 64 };
    int64_t blocks = a->input_heads.numel * blocks_for(t, a->queries);
    int64_t parts = tide_min(BLOCKS_PER_MULTIPROCESSOR * tide_cuda_here->multiprocessors / blocks,
                             tide_min(a->keys / LEAST_KEYS, MOST_PARTS));
    if (parts > 1 && !a->is_causal && a->queries <= WARPS * t->warp_rows) {
        a->keys_per_part = t->step * (int)tide_ceil_div(a->keys, parts * t->step);
        a->parts = (int)tide_ceil_div(a->keys, a->keys_per_part);
    }
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    tiling t = tiling_for(call, false);
    tide_cuda_attention a;
    TIDE_TRY(describe(&a, call, false, pool));
    split_keys(&a, &t);
    if (a.parts == 1)
        return launch(&a, &t, a.queries, "attention", "attend");

    tide_cuda_grid rows = {a.input_heads.numel * a.queries, .threads = a.value_width};
    a.notes = tide_cuda_scratch(pool, rows.blocks * a.parts * (2 + t.width), t.real_size);
    if (!a.notes)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(launch(&a, &t, a.queries, "attention", "attend"));
    return TIDE_CUDA_LAUNCH(rows, &a, "attention", "join_parts<%t, %s, %d>", t.dtype, t.mask_type, t.width);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    tiling t = tiling_for(call, true);
    tide_cuda_attention a;
    TIDE_TRY(describe(&a, call, true, pool));
    a.notes = tide_cuda_scratch(pool, tide_max(a.input_heads.numel * a.queries, 1),
                                TIDE_CUDA_ATTENTION_NOTE * t.real_size);
    if (!a.notes)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(launch(&a, &t, a.queries, "attention_backward", "query_gradient"));
    return launch(&a, &t, a.keys, "attention_backward", "key_and_value_gradients");
}

static bool fits_forward(const tide_call *call)
{
    return fits(call, false);
}

static bool fits_backward(const tide_call *call)
{
    return fits(call, true);
}

TIDE_CUDA_KERNEL_IF(attention, forward, fits_forward);
TIDE_CUDA_KERNEL_IF(attention_backward, backward, fits_backward);
