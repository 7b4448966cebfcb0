/* Counting, triangles and margins. */
#include "backends/cuda/kernels/patterns.cuh"
#include "backends/cuda/indexing.h"
#include "ops/padding.h"

_Static_assert((int)TIDE_CUDA_CONSTANT == TIDE_PAD_CONSTANT && (int)TIDE_CUDA_REFLECT == TIDE_PAD_REFLECT &&
                   (int)TIDE_CUDA_REPLICATE == TIDE_PAD_REPLICATE &&
                   (int)TIDE_CUDA_CIRCULAR == TIDE_PAD_CIRCULAR,
               "a tide_pad_mode is a kind of margin");

static tide_status count_from(tide_tensor *out, int64_t first)
{
    tide_cuda_counting counting = {tide_tensor_data(out), first, out->numel};
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(out->numel), &counting, "patterns", "count_up");
}

tide_status tide_cuda_positions(tide_tensor **out, tide_pool *pool, int64_t count)
{
    TIDE_TRY(tide_cuda_temporary(out, pool, TIDE_SHAPE(count), NULL, TIDE_INT64));
    return count_from(*out, TIDE_INDEX_BASE);
}

static tide_status count_up(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return count_from(call->results.tensors[0], 0);
}

static tide_status triangle(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_tensor *x = call->args[0].tensor;
    int64_t diagonals[TIDE_MAX_DIMS] = {0};
    diagonals[x->shape.rank - 1] = 1;
    diagonals[x->shape.rank - 2] = -1;
    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    tide_cuda_walk_add(&walk, x);
    tide_walk_add(&walk, NULL, diagonals, 1);
    tide_walk_merge(&walk);
    tide_cuda_triangle t = {tide_tensor_data(call->results.tensors[0]), tide_tensor_data(x),
                            call->args[1].integer, .is_upper = call->args[2].integer};
    tide_cuda_walk_from(&t.walk, &walk);
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(x->numel), &t, "patterns", "triangle<%d>",
                            tide_dtype_size(x->dtype));
}

/* Merges neighbours that have no margins. */
static void describe_dims(tide_cuda_padding *p, const tide_tensor *x, const tide_tensor *result,
                          tide_ints pad)
{
    int order[TIDE_MAX_DIMS];
    tide_order_by_stride(order, &result->shape, result->strides);
    p->dims[0] = (tide_cuda_padded_dim){.padded_size.value = 1, .size = 1, .stride = 1};
    tide_cuda_padded_dim *last = p->dims;
    for (int i = x->shape.rank - 1; i >= 0; i--) {
        int dim = order[i];
        tide_cuda_padded_dim next = {{.value = result->shape.dims[dim]},
                                     tide_margins_of(pad, x->shape.rank, dim).before,
                                     x->shape.dims[dim],
                                     x->strides[dim]};
        bool are_whole = last->padded_size.value == last->size && next.padded_size.value == next.size;
        if (are_whole && (next.size == 1 || next.stride == last->size * last->stride))
            last->padded_size.value = last->size *= next.size;
        else if (last->padded_size.value == 1 && last->size == 1)
            *last = next;
        else
            *++last = next;
    }
    p->rank = (int)(last - p->dims) + 1;
}

/* Turns the innermost dim into one of packs, if it can, and returns their width. */
static int pack_rows(tide_cuda_padding *p, size_t item_size)
{
    tide_cuda_padded_dim *row = p->dims;
    int width = TIDE_CUDA_WIDEST_UNIT / (int)item_size;
    int64_t counts = row->size | row->before | row->padded_size.value;
    for (int dim = 1; dim < p->rank; dim++)
        counts |= p->dims[dim].stride;
    bool keeps_order = p->kind == TIDE_CUDA_CONSTANT || row->padded_size.value == row->size;
    if (!keeps_order || row->stride != 1 || counts % width != 0 ||
        ((uintptr_t)p->in | (uintptr_t)p->out) % TIDE_CUDA_WIDEST_UNIT != 0)
        return 1;
    *row = (tide_cuda_padded_dim){
        {.value = row->padded_size.value / width}, row->before / width, row->size / width, width};
    p->count /= width;
    return width;
}

static tide_status add_margins(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0];
    tide_value constant = call->args[3];
    tide_cuda_padding p = {tide_tensor_data(result), tide_tensor_data(x), result->numel,
                           (tide_cuda_margin_kind)call->args[2].integer,
                           .has_real_constant = constant.kind == TIDE_VALUE_FLOAT};
    p.constant =
        p.has_real_constant ? (tide_cuda_word){.real = constant.real} : (tide_cuda_word){constant.integer};
    describe_dims(&p, x, result, call->args[1].ints);
    int width = pack_rows(&p, tide_dtype_size(x->dtype));
    for (int dim = 0; dim < p.rank; dim++)
        p.dims[dim].padded_size = tide_cuda_divisor_of(p.dims[dim].padded_size.value);
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(p.count), &p, "patterns", "add_margins<%t, %d>", x->dtype,
                            width);
}

TIDE_CUDA_KERNEL(count_up, count_up);
TIDE_CUDA_KERNEL(triangle, triangle);
TIDE_CUDA_KERNEL(add_margins, add_margins);
