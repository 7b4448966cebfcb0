/* Picking elements by a mask or by their row-major positions. */
#include "ops/indexing.h"

/* Expands `*x` and `*mask` to one shape, and lists the row-major positions where the mask holds. */
static tide_tensors address_masked(tide_builder *b, tide_tensor **x, tide_tensor *mask)
{
    tide_tensors both = TIDE_CALL_ALL(b, broadcast_tensors, TIDE_TENSORS(*x, mask)).list;
    if (b->status != TIDE_OK)
        return both;
    *x = both.items[0];
    return TIDE_CALL_ALL(b, nonzero_columns, TIDE_CALL(b, flatten, both.items[1]), true).list;
}

static tide_status masked_select(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_tensors positions = address_masked(b, &x, call->args[1].tensor);
    return tide_return(call, TIDE_CALL(b, take_at, TIDE_CALL(b, flatten, x), positions, false));
}

TIDE_OP(masked_select, "masked_select(Tensor input, Mask mask) -> Tensor",
    .doc = "A vector of the elements where mask holds. The two broadcast together.",
    .compose = masked_select, .samples = "f[n,k], b[n,k]; f[k], b[n,1]");

static tide_status masked_scatter(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *source = call->args[2].tensor;
    tide_tensors positions = address_masked(b, &x, call->args[1].tensor);
    TIDE_TRY(b->status);
    int64_t count = positions.items[0]->numel;
    TIDE_REQUIRE(source->numel >= count, "the mask holds in " TIDE_I64 " places, but the source is only %s",
                 count, TIDE_SHOW(source));
    tide_tensor *values = TIDE_CALL(b, slice, TIDE_CALL(b, flatten, source), 0, 0, count);
    tide_tensor *changed = TIDE_CALL(b, put, TIDE_CALL(b, flatten, x), positions, values, false, false);
    return tide_return(call, TIDE_CALL(b, view, changed, &x->shape));
}

TIDE_OP(masked_scatter, "masked_scatter(Tensor input, Mask mask, Tensor source) -> Tensor",
    .doc = "input, with the elements of source, in order, where mask holds.",
    .traits = TIDE_IN_PLACE, .compose = masked_scatter, .samples = "f[n,k], b[k], f[k,n+1]");

static tide_status take(tide_builder *b, tide_call *call)
{
    tide_tensor *flat = TIDE_CALL(b, flatten, call->args[0]);
    return tide_return(call, TIDE_CALL(b, take_at, flat, tide_value_tensors(&call->args[1]), true));
}

TIDE_OP(take, "take(Tensor input, Tensor index) -> Tensor",
    .doc = "The elements at row-major positions, in the shape of index.",
    .compose = take, .samples = "f[n,k], i(n*k)[m,j]");

static tide_status take_along_dim(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *index = call->args[1].tensor;
    if (tide_is_none(call->args[2]))
        return tide_return(call, TIDE_CALL(b, take, x, TIDE_CALL(b, flatten, index)));

    int64_t dim = call->args[2].integer;
    tide_shape shape = x->shape, index_shape = index->shape;
    shape.dims[dim] = index_shape.dims[dim] = 1;
    TIDE_REQUIRE(shape.rank == index_shape.rank && tide_shape_broadcast(&shape, &index_shape),
                 "the indices %s do not fit %s\n  they need as many dims, and all but dim " TIDE_I64
                 " must broadcast",
                 TIDE_SHOW(index), TIDE_SHOW(x), dim + 1);
    shape.dims[dim] = -1;
    x = tide_with_a_dim(b, TIDE_CALL(b, expand, x, &shape));
    index = TIDE_CALL(b, expand, index, &shape);
    tide_tensors indices = tide_address_along(b, x, dim, tide_with_a_dim(b, index));
    return tide_return(call, TIDE_CALL(b, view, TIDE_CALL(b, take_at, x, indices, true), &index->shape));
}

TIDE_OP(take_along_dim, "take_along_dim(Tensor input, Tensor indices, Dim? dim=nil) -> Tensor",
    .doc = "gather, where the other dims broadcast. Without dim, both are flattened.",
    .compose = take_along_dim, .samples = "f[n,k], i(k)[1,m], 2; f[1,k], i(k)[n,m], -1; f[n,k], i(n*k)[m,2]");
