/* Reading and writing elements at positions held in tensors.
 *
 * Two kernels do it all. Their k index tensors broadcast to one shape and address the first k dims;
 * the remaining dims come along whole. */
#include "ops/indexing.h"

/* The shape of the addressed part. */
static tide_status addressed_shape(tide_shape *out, const tide_tensor *x, tide_tensors indices)
{
    TIDE_REQUIRE(indices.count <= (size_t)x->shape.rank, "%zu indices are too many for %s", indices.count,
                 TIDE_SHOW(x));
    tide_shape shape = {0};
    for (size_t i = 0; i < indices.count; i++) {
        const tide_tensor *index = indices.items[i];
        TIDE_REQUIRE(index->dtype == TIDE_INT64 || index->dtype == TIDE_INT32 || index->numel == 0,
                     "positions must be int64 or int32, not %s", TIDE_SHOW(index));
        TIDE_REQUIRE(tide_shape_broadcast(&shape, &index->shape),
                     "the indices %s and %s do not broadcast together", TIDE_SHOW(indices.items[0]),
                     TIDE_SHOW(index));
    }
    for (int dim = (int)indices.count; dim < x->shape.rank; dim++)
        TIDE_TRY(tide_shape_insert(&shape, shape.rank, x->shape.dims[dim]));
    *out = shape;
    return TIDE_OK;
}

void tide_strides_for_addressed(int64_t *strides, const tide_shape *part, const tide_tensor *x,
                                size_t index_count)
{
    int64_t model[TIDE_MAX_DIMS];
    bool has_place = index_count > 0 && x->shape.dims[0] > 1 && x->strides[0] > 0;
    for (int dim = 0; dim < part->rank; dim++) {
        int own = dim + x->shape.rank - part->rank;
        model[dim] = own >= (int)index_count ? x->strides[own] : has_place ? x->strides[0] : INT64_MAX;
    }
    tide_strides_like(strides, part, model);
}

static tide_status infer_take(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_shape shape;
    TIDE_TRY(addressed_shape(&shape, x, call->args[1].tensors));
    int64_t count, strides[TIDE_MAX_DIMS];
    TIDE_TRY(tide_shape_count(&count, &shape));
    tide_strides_for_addressed(strides, &shape, x, call->args[1].tensors.count);
    return tide_infer(call, 0, x->dtype, &shape, strides);
}

static void take_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *zeros = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    v->grad_in[0] = TIDE_UPDATE(b, put, zeros, v->args[1], v->grad_out[0], true, v->args[2]);
}

/* How many dims of the first argument come along whole. */
static size_t whole_dims(const tide_call *call)
{
    return (size_t)call->args[0].tensor->shape.rank - call->args[1].tensors.count;
}

static const char *take_splits(const tide_call *call)
{
    static const char *const splits[] = {"~,*->*", "~d,*->*d", "~de,*->*de"};
    return whole_dims(call) < TIDE_COUNT_OF(splits) ? splits[whole_dims(call)] : NULL;
}

TIDE_OP(take_at, "_take(Tensor input, Tensor[] indices, bool from_end) -> Tensor",
    .doc = "The addressed elements. Positions may be negative if from_end.",
    .traits = TIDE_CHECKS_VALUES, .infer = infer_take, .vjp = take_vjp, .reads = {TIDE_ARG(1)},
    .sharding = {.splits_for = take_splits},
    .samples = "f[n,K], {i(n)[m]}, false; f[n,k,2], {i(n)[m,1], i(k)[j]}, true");

tide_status tide_infer_put(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *values = call->args[2].tensor;
    tide_shape shape;
    int64_t count;
    TIDE_TRY(addressed_shape(&shape, x, call->args[1].tensors));
    TIDE_TRY(tide_shape_count(&count, &shape));
    TIDE_REQUIRE(values->dtype == x->dtype, "cannot put %s into %s\n  the dtypes must be equal",
                 TIDE_SHOW(values), TIDE_SHOW(x));
    TIDE_REQUIRE(tide_shape_broadcasts_to(&values->shape, &shape),
                 "%s does not broadcast to the indexed part, %s", TIDE_SHOW(values), TIDE_SHOW_SHAPE(&shape));
    /* An empty result runs no kernel, which is what checks the positions. */
    TIDE_REQUIRE(x->numel > 0 || count == 0, "every position is out of range for %s, which is empty",
                 TIDE_SHOW(x));
    return tide_infer_like_input(call);
}

static void put_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0];
    tide_value indices = v->args[1], accumulate = v->args[3], from_end = v->args[4];
    if (v->wanted[0] && accumulate.integer)
        v->grad_in[0] = grad;
    else if (v->wanted[0])
        v->grad_in[0] =
            TIDE_CALL(b, put, grad, indices, tide_operand_for(b, TIDE_VALUE(0), grad), false, from_end);
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, take_at, grad, indices, from_end);
}

/* Each rank can add at its own positions, but which of several writes wins needs them all. */
static const char *put_splits(const tide_call *call)
{
    static const char *const splits[] = {"+~,*,*->~", "+~d,*,*d->~d", "+~de,*,*de->~de"};
    return call->args[3].integer && whole_dims(call) < TIDE_COUNT_OF(splits) ? splits[whole_dims(call)]
                                                                             : NULL;
}

TIDE_OP(put,
    "_put(Tensor input, Tensor[] indices, Tensor values, bool accumulate, bool from_end) -> Tensor",
    .doc = "input, with the addressed elements replaced or added to. The last of duplicates wins.",
    .traits = TIDE_CHECKS_VALUES | TIDE_IN_PLACE | TIDE_OVERWRITES, .infer = tide_infer_put, .vjp = put_vjp,
    .reads = {TIDE_ARG(1), 0, TIDE_ARG(1)},
    .sharding = {.splits_for = put_splits},
    .samples = "f[n,K], {i(n)[m]}, f[m,K], true, false; f[n,k], {i(n)[1], i(k)[1]}, f[], false, true");

static tide_status nonzero_columns(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    if (!call->args[1].integer)
        return tide_return(call, TIDE_CALL(b, nonzero, x));
    return tide_return_list(call,
                            TIDE_CALL_ALL(b, unbind, TIDE_CALL(b, nonzero, tide_with_a_dim(b, x)), 1).list);
}

TIDE_OP(nonzero_columns, "nonzero(Tensor input, *, bool as_tuple) -> Tensor[]",
    .doc = "With as_tuple, a list that has the positions along each dim.",
    .compose = nonzero_columns, .samples = "b[n,k], as_tuple=true");

TIDE_OP(nonzero, "nonzero(Tensor input) -> Tensor",
    .doc = "A row of positions for each non-zero element, in row-major order.",
    .samples = "b[n,k]; f[n]");

/* Along one dim ----------------------------------------------------------------------------- */

tide_tensors tide_address_slices(tide_builder *b, tide_tensor *index)
{
    if (index->shape.rank > 1 && b->status == TIDE_OK)
        tide_builder_fail(b, TIDE_FAIL(TIDE_INVALID, "index must have one dim, not %s", TIDE_SHOW(index)));
    tide_tensors indices = tide_builder_list(b, 1);
    if (indices.count > 0)
        indices.items[0] = tide_with_a_dim(b, index);
    return indices;
}

static tide_status index_select(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *index = call->args[2].tensor;
    tide_value dim = call->args[1];
    tide_tensor *front = TIDE_CALL(b, transpose, tide_with_a_dim(b, x), 0, dim);
    tide_tensor *taken = TIDE_CALL(b, take_at, front, tide_address_slices(b, index), false);
    if (x->shape.rank == 0)
        return tide_return(call, TIDE_CALL(b, view, taken, &x->shape));
    return tide_return(call, TIDE_CALL(b, contiguous, TIDE_CALL(b, transpose, taken, 0, dim)));
}

TIDE_OP(index_select, "index_select(Tensor input, Dim dim, Tensor index) -> Tensor",
    .doc = "The slices of a dim at the positions in index.",
    .compose = index_select, .samples = "f[n,k,m], 2, i(k)[j]");

tide_tensors tide_address_along(tide_builder *b, tide_tensor *x, int64_t dim, tide_tensor *index)
{
    bool fits = index->shape.rank == x->shape.rank;
    for (int d = 0; fits && d < x->shape.rank; d++)
        fits = d == dim || index->shape.dims[d] <= x->shape.dims[d];
    if (!fits && b->status == TIDE_OK)
        tide_builder_check(b, TIDE_FAIL(TIDE_INVALID,
                                        "the index %s does not fit %s\n  it needs as many dims, and "
                                        "may be larger only in dim " TIDE_I64,
                                        TIDE_SHOW(index), TIDE_SHOW(x), dim + 1));

    tide_tensors indices = tide_builder_list(b, (size_t)x->shape.rank);
    for (int d = 0; d < (int)indices.count; d++) {
        if (d == dim) {
            indices.items[d] = index;
            continue;
        }
        tide_shape column = {x->shape.rank - d, {index->shape.dims[d]}};
        for (int inner = 1; inner < column.rank; inner++)
            column.dims[inner] = 1;
        tide_tensor *positions = TIDE_CALL(b, arange_from, TIDE_INDEX_BASE, TIDE_INDEX_BASE + column.dims[0],
                                           1, TIDE_INT64, x->device);
        indices.items[d] = TIDE_CALL(b, view, positions, &column);
    }
    return indices;
}

static tide_status gather(tide_builder *b, tide_call *call)
{
    tide_tensor *x = tide_with_a_dim(b, call->args[0].tensor), *index = call->args[2].tensor;
    tide_tensors indices = tide_address_along(b, x, call->args[1].integer, tide_with_a_dim(b, index));
    return tide_return(call, TIDE_CALL(b, view, TIDE_CALL(b, take_at, x, indices, false), &index->shape));
}

TIDE_OP(gather, "gather(Tensor input, Dim dim, Tensor index) -> Tensor",
    .doc = "For each element of index, the element of input with that position along dim.",
    .compose = gather, .samples = "f[n,k,m], 2, i(k)[n,j,m]; f[n+1,k], 2, i(k)[n,1]");
