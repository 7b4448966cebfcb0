/* Reading and writing elements at computed places. */
#include "backends/cuda/indexing.h"

#include "backends/cuda/kernels/accumulate.cuh"
#include "backends/cuda/sort.h"
#include "ops/indexing.h"

_Static_assert((int)TIDE_CUDA_MULTIPLY == TIDE_MERGE_PROD && (int)TIDE_CUDA_RAISE == TIDE_MERGE_AMAX &&
                   (int)TIDE_CUDA_LOWER == TIDE_MERGE_AMIN,
               "a tide_merge is a merger");

/* Addresses ------------------------------------------------------------------------------------ */

/* The elements of `x` that indices address. */
typedef struct part {
    const tide_tensor *x;
    tide_shape shape; /* the dims of the addresses, and then those that come whole */
    tide_cuda_addresses at;
} part;

static void explain_position(const tide_cuda_word *details)
{
    tide_set_error(TIDE_BAD_POSITION, details[0].integer, details[1].integer + 1, details[2].integer);
}

static void describe_index(tide_cuda_index *out, const tide_tensor *index)
{
    out->data = tide_tensor_data(index);
    out->is_int32 = index->dtype == TIDE_INT32;
    for (int dim = 0, own = index->shape.rank - 1; own >= 0; dim++, own--) {
        if (index->shape.dims[own] > 1) {
            out->own_dims |= 1u << dim;
            out->strides[dim] = index->strides[own];
        }
    }
}

static void describe_part(part *out, const tide_tensor *x, tide_tensors indices, bool from_end)
{
    *out = (part){x, .at = {tide_cuda_check_for(explain_position), .index_count = (int)indices.count,
                            .from_end = from_end}};
    tide_cuda_addresses *at = &out->at;
    for (size_t k = 0; k < indices.count; k++) {
        tide_shape_broadcast(&out->shape, &indices.items[k]->shape);
        describe_index(&at->indices[k], indices.items[k]);
        at->indices[k].size = x->shape.dims[k];
        at->indices[k].stride = x->strides[k];
    }
    at->rank = out->shape.rank;
    at->count = tide_shape_product(&out->shape, 0, at->rank);
    for (int dim = 0; dim < at->rank; dim++)
        at->sizes[dim] = tide_cuda_divisor_of(out->shape.dims[at->rank - 1 - dim]);
    for (int dim = at->index_count; dim < x->shape.rank; dim++)
        out->shape.dims[out->shape.rank++] = x->shape.dims[dim];
}

/* The strides of `x` for the dims that come whole. */
static const int64_t *whole_strides(const part *p)
{
    return p->x->strides + p->at.index_count;
}

/* How many neighbours along the rows of `walk` make one aligned access, in both of its first two arrays:
 * which are `x` and `other`, in either order. */
static int widest_access(const tide_walk *walk, const part *p, const tide_tensor *other)
{
    if (walk->steps[0][0] != 1 || walk->steps[0][1] != 1)
        return 1;
    int64_t size = (int64_t)tide_dtype_size(other->dtype), counts = walk->sizes[0];
    for (int dim = 1; dim < walk->rank; dim++)
        counts |= walk->steps[dim][0] | walk->steps[dim][1];
    for (int k = 0; k < p->at.index_count; k++)
        counts |= p->at.indices[k].stride;
    intptr_t bytes = counts * size | (intptr_t)tide_tensor_data(p->x) | (intptr_t)tide_tensor_data(other) |
                     TIDE_CUDA_WIDEST_UNIT;
    return (int)((bytes & -bytes) / size);
}

/* Makes one element of the walk out of `width` neighbours. */
static void widen(tide_walk *walk, int width)
{
    walk->sizes[0] /= width;
    walk->numel /= width;
    for (int array = 0; array < walk->array_count; array++)
        walk->steps[0][array] *= width;
}

static tide_status sort_addresses(tide_cuda_address_sort *out, const part *p, tide_pool *pool)
{
    out->addresses = p->at;
    tide_cuda_grid grid =
        tide_cuda_plan_sort(&out->sort, 1, p->at.count, p->at.count, tide_tensor_span(p->x) >= UINT32_MAX);
    TIDE_TRY(tide_cuda_make_room_to_sort(&out->sort, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid, out, "addresses", "sort_addresses<%s>", tide_cuda_sort_word(&out->sort)));
    return tide_cuda_merge_runs(&out->sort, pool);
}

/* Moving --------------------------------------------------------------------------------------- */

static tide_status move(const part *p, const tide_tensor *other, tide_cuda_move_kind kind,
                        const bool *is_overwritten)
{
    int64_t whole[TIDE_MAX_DIMS] = {0}, numbers[TIDE_MAX_DIMS] = {0};
    for (int dim = 0; dim < p->shape.rank; dim++) {
        if (dim < p->at.rank)
            numbers[dim] = tide_shape_product(&p->shape, dim + 1, p->at.rank);
        else
            whole[dim] = whole_strides(p)[dim - p->at.rank];
    }
    tide_walk walk;
    tide_walk_begin(&walk, &p->shape);
    tide_cuda_walk_add(&walk, other);
    tide_walk_add(&walk, NULL, whole, 1);
    tide_walk_add(&walk, NULL, numbers, 1);
    tide_walk_optimise(&walk);
    int size = (int)tide_dtype_size(other->dtype);
    int width = kind == TIDE_CUDA_ADD_INT64 ? 1 : widest_access(&walk, p, other);
    widen(&walk, width);

    tide_cuda_move m = {tide_tensor_data(p->x), tide_tensor_data(other), is_overwritten, kind, size,
                        .addresses = p->at};
    tide_cuda_walk_from(&m.walk, &walk);
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(walk.numel), &m, "addresses", "move<%d>", size * width);
}

static bool varies_by_address(const tide_tensor *values, const part *p)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, values, p->shape.rank);
    bool varies = false;
    for (int dim = 0; dim < p->at.rank; dim++)
        varies |= strides[dim] != 0 && p->shape.dims[dim] > 1;
    return varies;
}

/* The last of the addresses of a place wins, which only matters if they bring different values. */
static tide_status overwrite(const part *p, const tide_tensor *values, tide_pool *pool)
{
    if (!varies_by_address(values, p))
        return move(p, values, TIDE_CUDA_PUT, NULL);
    tide_cuda_address_sort s = {.is_overwritten = tide_cuda_scratch(pool, p->at.count, sizeof(bool))};
    if (!s.is_overwritten)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(sort_addresses(&s, p, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(p->at.count), &s, "addresses", "mark_overwritten<%s>",
                              tide_cuda_sort_word(&s.sort)));
    return move(p, values, TIDE_CUDA_PUT, s.is_overwritten);
}

/* Accumulating --------------------------------------------------------------------------------- */

/* Returns how many elements a column has. */
static int describe_columns(tide_cuda_accumulation *a, const part *p, const tide_tensor *values)
{
    int64_t strides[TIDE_MAX_DIMS], counts = 0;
    tide_tensor_broadcast_strides(strides, values, p->shape.rank);
    for (int dim = 0; dim < p->at.rank; dim++)
        counts |= a->value_strides[dim] = strides[p->at.rank - 1 - dim];
    tide_shape whole = p->shape;
    while (whole.rank > p->shape.rank - p->at.rank)
        tide_shape_remove(&whole, 0);
    tide_walk walk;
    tide_walk_begin(&walk, &whole);
    tide_walk_add(&walk, NULL, whole_strides(p), 1);
    tide_walk_add(&walk, NULL, strides + p->at.rank, 1);
    tide_walk_optimise(&walk);
    a->runs_along_rows = walk.steps[0][0] == 1;

    int width = TIDE_CUDA_WIDEST_UNIT / (int)tide_dtype_size(values->dtype);
    if (!tide_dtype_is_floating(values->dtype) || counts % width != 0 ||
        widest_access(&walk, p, values) < width)
        width = 1;
    widen(&walk, width);
    tide_cuda_walk_from(&a->columns, &walk);
    return width;
}

static tide_status accumulate(const part *p, const tide_tensor *values, const tide_tensor *weights,
                              tide_cuda_merger merger, tide_pool *pool)
{
    tide_cuda_address_sort s = {0};
    TIDE_TRY(sort_addresses(&s, p, pool));
    tide_cuda_accumulation a = {tide_tensor_data(p->x),
                                tide_tensor_data(values),
                                s.sort.sorted.items,
                                tide_cuda_data(weights),
                                merger,
                                .levels = 1,
                                .addresses = p->at};
    int width = describe_columns(&a, p, values);
    size_t total_size = (size_t)width * tide_dtype_size(tide_dtype_for_math(values->dtype));
    for (int64_t rows = p->at.count; rows > 2L * TIDE_CUDA_FAN; a.levels++) {
        rows /= TIDE_CUDA_FAN;
        a.subtotals[a.levels] = tide_cuda_scratch(pool, rows * a.columns.numel, total_size);
        if (!a.subtotals[a.levels])
            return TIDE_OUT_OF_MEMORY;
    }
    for (a.level = 1; a.level <= a.levels; a.level++) {
        a.rows = p->at.count >> (a.level % a.levels * TIDE_CUDA_FAN_BITS);
        a.neighbours = tide_cuda_divisor_of(a.runs_along_rows ? a.columns.numel : a.rows);
        TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(a.rows * a.columns.numel), &a, "accumulate",
                                  "accumulate<%t, %d, %s>", values->dtype, width,
                                  tide_cuda_sort_word(&s.sort)));
    }
    return TIDE_OK;
}

tide_status tide_cuda_add_at(tide_tensor *target, tide_tensors indices, const tide_tensor *values,
                             const tide_tensor *weights, tide_pool *pool)
{
    part p;
    describe_part(&p, target, indices, false);
    return p.at.count > 0 ? accumulate(&p, values, weights, TIDE_CUDA_ADD, pool) : TIDE_OK;
}

/* Kernels -------------------------------------------------------------------------------------- */

static tide_status take_addressed(tide_call *call, bool from_end)
{
    part p;
    describe_part(&p, call->args[0].tensor, tide_value_tensors(&call->args[1]), from_end);
    return move(&p, call->results.tensors[0], TIDE_CUDA_TAKE, NULL);
}

static tide_status take(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return take_addressed(call, call->args[2].integer);
}

static tide_status look_up(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return take_addressed(call, false);
}

static tide_status start_from_input(part *out, const tide_call *call, bool from_end)
{
    describe_part(out, call->results.tensors[0], call->args[1].tensors, from_end);
    return tide_cuda_copy(call->results.tensors[0], call->args[0].tensor);
}

static tide_status put(tide_call *call, tide_pool *pool)
{
    const tide_tensor *values = call->args[2].tensor;
    part p;
    TIDE_TRY(start_from_input(&p, call, call->args[4].integer));
    if (p.at.count == 0)
        return TIDE_OK;
    if (!call->args[3].integer)
        return overwrite(&p, values, pool);
    /* Integers add up the same in any order. */
    return values->dtype == TIDE_INT64 ? move(&p, values, TIDE_CUDA_ADD_INT64, NULL)
                                       : accumulate(&p, values, NULL, TIDE_CUDA_ADD, pool);
}

static tide_status put_reduce(tide_call *call, tide_pool *pool)
{
    part p;
    TIDE_TRY(start_from_input(&p, call, false));
    if (p.at.count == 0)
        return TIDE_OK;
    return accumulate(&p, call->args[2].tensor, NULL, (tide_cuda_merger)call->args[3].integer, pool);
}

static tide_status restride(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0], *memory, *positions;
    tide_tensor from = tide_placed(x, &call->args[1]), to = tide_placed(result, &call->args[4]);
    int64_t span = tide_max(from.offset + tide_tensor_span(&from), to.offset + tide_tensor_span(&to));
    TIDE_TRY(tide_cuda_temporary(&memory, pool, TIDE_SHAPE(span), NULL, x->dtype));
    TIDE_TRY(tide_cuda_fill(memory, TIDE_VALUE(0)));
    from.storage = to.storage = memory->storage;
    if (tide_tensor_repeats_elements(&from)) {
        TIDE_TRY(tide_cuda_positions(&positions, pool, span));
        from.storage = positions->storage;
        from.dtype = TIDE_INT64;
        TIDE_TRY(tide_cuda_add_at(memory, TIDE_TENSORS(&from), x, NULL, pool));
    } else {
        TIDE_TRY(tide_cuda_copy(&from, x));
    }
    return tide_cuda_copy(result, &to);
}

TIDE_CUDA_KERNEL(take_at, take);
TIDE_CUDA_KERNEL(look_up, look_up);
TIDE_CUDA_KERNEL(put, put);
TIDE_CUDA_KERNEL(put_reduce, put_reduce);
TIDE_CUDA_KERNEL(restride, restride);
