/* x[...]: positions and ranges become a view, and tensors then address that view. */
#include "ops/subscript.h"

#include <math.h>

#include "dispatch/apply.h"
#include "dispatch/profiler.h"
#include "global/lockstep.h"
#include "ops/copies.h"

typedef struct selection {
    tide_tensor *view;
    /* The dims of `view` that tensors address, in order, and those tensors. */
    int count;
    int64_t dims[TIDE_MAX_DIMS];
    tide_tensor *indices[TIDE_MAX_DIMS];
} selection;

static bool is_mask(const tide_subscript *subscript)
{
    return subscript->kind == TIDE_SUBSCRIPT_TENSOR && subscript->tensor->dtype == TIDE_BOOL;
}

/* How many dims "..." stands for. */
static tide_status count_skipped(int *out, const tide_tensor *x, const tide_subscript *subscripts, int count)
{
    int used = 0, ellipses = 0;
    for (int i = 0; i < count; i++) {
        if (subscripts[i].kind == TIDE_SUBSCRIPT_ELLIPSIS)
            ellipses++;
        else
            used += is_mask(&subscripts[i]) ? subscripts[i].tensor->shape.rank : 1;
    }
    TIDE_REQUIRE(ellipses <= 1, "\"...\" may appear only once");
    TIDE_REQUIRE(used <= x->shape.rank, "%s has %d dims, but the subscripts address %d", TIDE_SHOW(x),
                 x->shape.rank, used);
    *out = x->shape.rank - used;
    return TIDE_OK;
}

static int64_t offset_of(int64_t position, int64_t size)
{
    return position < 0 ? position + size : position - TIDE_INDEX_BASE;
}

static tide_status check_position(int64_t position, const tide_tensor *x, int dim)
{
    int64_t size = x->shape.dims[dim], offset = offset_of(position, size);
    TIDE_REQUIRE(offset >= 0 && offset < size,
                 "position " TIDE_I64 " is out of range for dim %d of %s\n"
                 "  positions count from 1: it must be in 1.." TIDE_I64 ", or -" TIDE_I64 "..-1 from the end",
                 position, dim + 1, TIDE_SHOW(x), size, size);
    return TIDE_OK;
}

/* `dim` is the dim of `x`, for messages, and `at` is what has become of it in the view. */
static tide_status take_range(tide_builder *b, selection *s, const tide_subscript *range,
                              const tide_tensor *x, int dim, int at)
{
    int64_t size = x->shape.dims[dim];
    int64_t first = offset_of(range->first, size), last = offset_of(range->last, size);
    bool is_empty = first >= 0 && first <= size && last == first - 1;
    if (!is_empty) {
        TIDE_TRY(check_position(range->first, x, dim));
        TIDE_TRY(check_position(range->last, x, dim));
    }
    TIDE_REQUIRE(range->step > 0, "the step " TIDE_I64 " must be positive", range->step);
    TIDE_REQUIRE(last >= first - 1,
                 "the range {" TIDE_I64 ", " TIDE_I64 "} runs backwards along dim %d of %s", range->first,
                 range->last, dim + 1, TIDE_SHOW(x));
    int64_t length = tide_ceil_div(last - first + 1, range->step);
    if (length < size)
        s->view = TIDE_CALL(b, slice, s->view, at, first, length, range->step);
    return TIDE_OK;
}

/* As in PyTorch, a GPU's tensor takes positions and single values from the CPU. */
static tide_tensor *beside_view(tide_builder *b, const selection *s, tide_tensor *x)
{
    bool must_move = x->device.type == TIDE_DEVICE_CPU && s->view->device.type == TIDE_DEVICE_CUDA;
    return must_move ? TIDE_CALL(b, to_device, x, s->view->device) : x;
}

/* A mask stands for the positions of its true elements, along as many dims as it has. */
static tide_status take_mask(tide_builder *b, selection *s, tide_tensor *mask, const tide_tensor *x, int dim,
                             int *at)
{
    for (int d = 0; d < mask->shape.rank; d++)
        TIDE_REQUIRE(mask->shape.dims[d] == x->shape.dims[dim + d],
                     "the mask %s does not match %s from dim %d on", TIDE_SHOW(mask), TIDE_SHOW(x), dim + 1);
    if (mask->shape.rank == 0) {
        s->view = TIDE_CALL(b, unsqueeze, s->view, *at);
        mask = TIDE_CALL(b, unsqueeze, mask, 0);
    }
    tide_tensor *positions = beside_view(b, s, TIDE_CALL(b, nonzero, mask));
    TIDE_TRY(b->status);
    for (int d = 0; d < mask->shape.rank; d++) {
        s->dims[s->count] = (*at)++;
        s->indices[s->count++] = TIDE_CALL(b, select, positions, 1, d);
    }
    return TIDE_OK;
}

static tide_status select_part(tide_builder *b, selection *s, tide_tensor *x,
                               const tide_subscript *subscripts, int count)
{
    int skipped, dim = 0, at = 0;
    TIDE_TRY(count_skipped(&skipped, x, subscripts, count));
    TIDE_TRY(tide_settle_layout(x));
    *s = (selection){.view = x};
    for (const tide_subscript *item = subscripts; item < subscripts + count; item++) {
        if (item->kind == TIDE_SUBSCRIPT_POSITION) {
            TIDE_TRY(check_position(item->first, x, dim));
            s->view = TIDE_CALL(b, select, s->view, at, offset_of(item->first, x->shape.dims[dim]));
            dim++;
        } else if (item->kind == TIDE_SUBSCRIPT_RANGE) {
            TIDE_TRY(take_range(b, s, item, x, dim++, at++));
        } else if (is_mask(item)) {
            TIDE_TRY(take_mask(b, s, item->tensor, x, dim, &at));
            dim += item->tensor->shape.rank;
        } else if (item->kind == TIDE_SUBSCRIPT_TENSOR) {
            s->dims[s->count] = at++;
            s->indices[s->count++] = beside_view(b, s, item->tensor);
            dim++;
        } else {
            int whole = item->kind == TIDE_SUBSCRIPT_ALL ? 1 : skipped;
            dim += whole;
            at += whole;
        }
        TIDE_TRY(b->status);
    }
    return TIDE_OK;
}

static tide_tensor *addressed_dims_first(tide_builder *b, const selection *s)
{
    int64_t order[TIDE_MAX_DIMS];
    int rank = s->view->shape.rank, addressed = 0, others = s->count;
    for (int dim = 0; dim < rank; dim++)
        order[addressed < s->count && s->dims[addressed] == dim ? addressed++ : others++] = dim;
    return TIDE_CALL(b, permute, s->view, ((tide_ints){order, (size_t)rank}));
}

/* The kernels put the indices' dims first. Users expect them where the addressed dims were, if
 * those are neighbours: after this many other dims. */
static int leading_dims(const selection *s)
{
    return s->dims[s->count - 1] - s->dims[0] == s->count - 1 ? (int)s->dims[0] : 0;
}

static int index_rank(const selection *s)
{
    int64_t rank = 0;
    for (int i = 0; i < s->count; i++)
        rank = tide_max(rank, s->indices[i]->shape.rank);
    return (int)rank;
}

/* Swaps the first `first` dims with the `second` after them. */
static tide_tensor *swap_blocks(tide_builder *b, tide_tensor *x, int first, int second)
{
    int64_t order[TIDE_MAX_DIMS];
    for (int dim = 0; dim < x->shape.rank; dim++)
        order[dim] = dim < first + second ? (dim + first) % (first + second) : dim;
    return TIDE_CALL(b, permute, x, ((tide_ints){order, (size_t)x->shape.rank}));
}

static tide_tensor *read_part(tide_builder *b, selection *s, tide_tensor *x)
{
    if (s->count == 0)
        return s->view == x ? TIDE_CALL(b, view, x, &x->shape) : s->view;
    tide_tensors indices = {s->indices, (size_t)s->count};
    tide_tensor *part = TIDE_CALL(b, take_at, addressed_dims_first(b, s), indices, true);
    if (leading_dims(s) > 0)
        part = swap_blocks(b, part, index_rank(s), leading_dims(s));
    return TIDE_CALL(b, contiguous, part);
}

tide_status tide_build_subscript_get(tide_tensor **out, tide_builder *b, tide_tensor *tensor,
                                     const tide_subscript *subscripts, int count)
{
    selection s;
    TIDE_TRY(select_part(b, &s, tensor, subscripts, count));
    *out = read_part(b, &s, tensor);
    return b->status;
}

static tide_status get_part(tide_tensor **out, tide_tensor *tensor, const tide_subscript *subscripts,
                            int count)
{
    tide_builder b = {0};
    tide_tensor *part = NULL;
    if (tide_builder_check(
            &b, TIDE_PROFILED(tide_build_subscript_get(&part, &b, tensor, subscripts, count), "index", "")))
        *out = tide_tensor_retain(part);
    return tide_builder_finish(&b, TIDE_OK);
}

tide_status tide_subscript_get(tide_tensor **out, tide_tensor *tensor, const tide_subscript *subscripts,
                               int count)
{
    return tide_blame(TIDE_IN_LOCKSTEP(get_part(out, tensor, subscripts, count)), "index", "");
}

/* Drops or adds leading dims of size 1. */
static tide_tensor *with_rank(tide_builder *b, tide_tensor *x, int rank)
{
    while (b->status == TIDE_OK && x->shape.rank > rank && x->shape.dims[0] == 1)
        x = TIDE_CALL(b, squeeze, x, TIDE_INTS(0));
    while (b->status == TIDE_OK && x->shape.rank < rank)
        x = TIDE_CALL(b, unsqueeze, x, 0);
    return x;
}

static tide_status check_whole(tide_builder *b, tide_value value, const tide_tensor *target)
{
    if (tide_dtype_category(target->dtype) != TIDE_CATEGORY_INTEGER)
        return TIDE_OK;
    if (value.kind != TIDE_VALUE_TENSOR) {
        TIDE_REQUIRE(value.kind != TIDE_VALUE_FLOAT || value.real == trunc(value.real),
                     "cannot assign the fraction %g into %s", value.real, TIDE_SHOW(target));
    } else if (tide_dtype_is_floating(value.tensor->dtype)) {
        TIDE_CALL_ALL(b, require_within, TIDE_CALL(b, frac, value), 0, 0,
                      "round what is assigned into integers: its fractions must be 0");
    }
    return b->status;
}

static void write_part(tide_builder *b, selection *s, tide_value value, bool accumulate)
{
    if (s->count == 0) {
        if (value.kind == TIDE_VALUE_TENSOR && value.tensor->shape.rank > s->view->shape.rank)
            value.tensor = with_rank(b, value.tensor, s->view->shape.rank);
        TIDE_UPDATE(b, copy, s->view, value);
        return;
    }
    if (value.kind == TIDE_VALUE_TENSOR && value.tensor->shape.rank == 0)
        value.tensor = beside_view(b, s, value.tensor);
    int part_rank = s->view->shape.rank - s->count + index_rank(s);
    tide_tensor *values = with_rank(b, tide_operand_for(b, value, s->view), part_rank);
    values = swap_blocks(b, values, leading_dims(s), index_rank(s));
    tide_tensors indices = {s->indices, (size_t)s->count};
    TIDE_UPDATE(b, put, addressed_dims_first(b, s), indices, values, accumulate, true);
}

static bool masks_all_of(const tide_subscript *subscript, const tide_tensor *x)
{
    return is_mask(subscript) && tide_shape_equal(&subscript->tensor->shape, &x->shape) &&
           tide_device_equal(subscript->tensor->device, x->device);
}

tide_status tide_build_subscript_set(tide_builder *b, tide_tensor *tensor, const tide_subscript *subscripts,
                                     int count, tide_value value)
{
    TIDE_TRY(check_whole(b, value, tensor));
    /* This needs no list of positions, whose length the host would have to wait for. */
    if (count == 1 && value.kind != TIDE_VALUE_TENSOR && masks_all_of(subscripts, tensor)) {
        TIDE_UPDATE(b, masked_fill, tensor, subscripts->tensor, value);
        return b->status;
    }
    selection s;
    TIDE_TRY(select_part(b, &s, tensor, subscripts, count));
    write_part(b, &s, value, false);
    return b->status;
}

tide_status tide_subscript_set(tide_tensor *tensor, const tide_subscript *subscripts, int count,
                               tide_value value)
{
    tide_builder b = {0};
    tide_status status = TIDE_IN_LOCKSTEP(tide_builder_finish(
        &b, TIDE_PROFILED(tide_build_subscript_set(&b, tensor, subscripts, count, value), "assignment", "")));
    return tide_blame(status, "assignment", "");
}

static tide_status index_put(tide_builder *b, tide_call *call)
{
    tide_tensors indices = call->args[1].tensors;
    TIDE_REQUIRE(indices.count >= 1 && indices.count <= TIDE_MAX_DIMS, "takes 1 to %d indices, not %zu",
                 TIDE_MAX_DIMS, indices.count);
    tide_subscript subscripts[TIDE_MAX_DIMS];
    for (size_t i = 0; i < indices.count; i++)
        subscripts[i] = (tide_subscript){TIDE_SUBSCRIPT_TENSOR, .tensor = indices.items[i]};

    tide_tensor *result = call->may_overwrite ? call->args[0].tensor : TIDE_CALL(b, clone, call->args[0]);
    selection s;
    TIDE_TRY(b->status);
    TIDE_TRY(select_part(b, &s, result, subscripts, (int)indices.count));
    write_part(b, &s, call->args[2], call->args[3].integer);
    return tide_return(call, result);
}

TIDE_OP(index_put,
    "index_put(Tensor input, Tensor[] indices, Tensor values, bool accumulate=false) -> Tensor",
    .doc = "input after input[indices] = values, or with values added there.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES | TIDE_ANY_DEVICES, .compose = index_put,
    .samples = "f[n,k], {i(n)[m]}, f[m,k], true; f[n,k], {b[n,k]}, f[]", TIDE_AUTOCAST(KEEP, WIDEST));
