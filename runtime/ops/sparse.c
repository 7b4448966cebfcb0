/* Making sparse tensors, and taking them apart. As in PyTorch, a sparse tensor's gradient covers only the
 * positions that it lists. */
#include "ops/sparse.h"

#include "dispatch/apply.h"

/* Storage ------------------------------------------------------------------------------------- */

static tide_shape values_shape(const tide_tensor *x)
{
    tide_shape shape = {1, {x->sparsity.count}};
    for (int dim = x->sparsity.dims; dim < x->shape.rank; dim++)
        shape.dims[shape.rank++] = x->shape.dims[dim];
    return shape;
}

/* In int64 items. There is room for one value at least, which is what the zero strides point at. */
static int64_t indices_offset(const tide_tensor *x)
{
    tide_shape shape = values_shape(x);
    return tide_shape_product(&shape, 0, shape.rank) * (int64_t)tide_dtype_size(x->dtype) / 8 + 1;
}

static tide_status require_sparse(const tide_tensor *x)
{
    TIDE_REQUIRE(x->sparsity.is_sparse, "needs a sparse tensor, not %s\n  hint: use to_sparse()",
                 TIDE_SHOW(x));
    return TIDE_OK;
}

static tide_status part_of(tide_tensor **out, const tide_tensor *x, bool indices)
{
    TIDE_TRY(require_sparse(x));
    tide_shape shape = indices ? *TIDE_SHAPE(x->sparsity.dims, x->sparsity.count) : values_shape(x);
    TIDE_TRY(tide_tensor_describe_new(out, &shape, NULL, indices ? TIDE_INT64 : x->dtype, x->device));
    (*out)->storage = tide_storage_retain(x->storage);
    (*out)->offset = indices ? indices_offset(x) : 0;
    return TIDE_OK;
}

static tide_status make_sparse(tide_builder *b, tide_call *call)
{
    static const int64_t no_strides[TIDE_MAX_DIMS];
    tide_tensor *indices = call->args[0].tensor, *values = call->args[1].tensor;
    tide_shape shape = tide_size_arg(call, 2);
    TIDE_REQUIRE(indices->dtype == TIDE_INT64 && indices->shape.rank == 2 && indices->shape.dims[0] >= 1 &&
                     indices->shape.dims[0] <= shape.rank,
                 "indices must be int64, with a row for each of the first dims of %s, not %s",
                 TIDE_SHOW_SHAPE(&shape), TIDE_SHOW(indices));
    TIDE_TRY(tide_infer(call, 0, values->dtype, &shape, no_strides));
    tide_tensor *x = call->results.tensors[0];
    x->sparsity =
        (tide_sparsity){true, call->args[3].integer, (int)indices->shape.dims[0], indices->shape.dims[1]};
    tide_shape expected = values_shape(x);
    TIDE_REQUIRE(tide_shape_equal(&values->shape, &expected), "values must have the shape %s, not %s",
                 TIDE_SHOW_SHAPE(&expected), TIDE_SHOW(values));

    TIDE_TRY(tide_storage_new(&x->storage, (size_t)(indices_offset(x) + indices->numel) * 8, x->device));
    TIDE_UPDATE(b, copy, TIDE_CALL(b, sparse_indices, x), indices);
    TIDE_UPDATE(b, copy, TIDE_CALL(b, sparse_values, x), values);
    return TIDE_OK;
}

static tide_status sparse_indices(tide_builder *b __attribute__((unused)), tide_call *call)
{
    return part_of(&call->results.tensors[0], call->args[0].tensor, true);
}

static tide_status sparse_values(tide_builder *b __attribute__((unused)), tide_call *call)
{
    return part_of(&call->results.tensors[0], call->args[0].tensor, false);
}

tide_sparse_parts tide_parts_of(tide_builder *b, tide_tensor *sparse)
{
    if (sparse->history.node && !tide_get_modes().no_grad)
        sparse = TIDE_CALL(b, coalesce, sparse);
    tide_tensor *indices = TIDE_CALL(b, sparse_indices, sparse);
    tide_tensors rows = TIDE_CALL_ALL(b, unbind, indices).list;
    return (tide_sparse_parts){sparse, indices, rows, TIDE_CALL(b, sparse_values, sparse)};
}

tide_tensor *tide_with_values(tide_builder *b, tide_tensor *sparse, tide_tensor *values)
{
    tide_tensor *indices = TIDE_CALL(b, sparse_indices, sparse);
    return TIDE_CALL(b, make_sparse, indices, values, &sparse->shape, sparse->sparsity.is_coalesced);
}

/* One number for each position, in row-major order. */
static tide_tensor *keys_of(tide_builder *b, tide_tensors rows, const tide_shape *shape)
{
    tide_tensor *keys = NULL;
    for (size_t dim = 0; dim < rows.count; dim++)
        keys = keys ? TIDE_CALL(b, add, rows.items[dim], keys, shape->dims[dim]) : rows.items[dim];
    return keys;
}

static tide_tensor *elements_at(tide_builder *b, tide_tensor *x, tide_tensors rows)
{
    if (!x->sparsity.is_sparse || x->sparsity.dims != (int)rows.count)
        return TIDE_CALL(b, take_at, TIDE_CALL(b, to_dense, x), rows, false);

    /* A position that is not listed is sent to a slice of zeros after the last. */
    tide_sparse_parts parts = tide_parts_of(b, TIDE_CALL(b, coalesce, x));
    tide_tensor *listed = keys_of(b, parts.rows, &x->shape), *wanted = keys_of(b, rows, &x->shape);
    tide_tensor *place = TIDE_CALL(b, searchsorted, listed, wanted);
    tide_tensor *next_place = TIDE_CALL(b, searchsorted, listed, TIDE_CALL(b, add, wanted, 1));
    tide_shape slice = parts.values->shape;
    int64_t absent = slice.dims[0] + TIDE_INDEX_BASE;
    slice.dims[0] = 1;
    tide_tensor *padded =
        TIDE_CALL(b, cat, TIDE_TENSORS(parts.values, TIDE_CALL(b, zeros, &slice, x->dtype, x->device)));
    place = TIDE_CALL(b, masked_fill, place, TIDE_CALL(b, eq, place, next_place), absent);
    return TIDE_CALL(b, index_select, padded, 0, place);
}

static void make_sparse_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[1] = elements_at(b, v->grad_out[0], TIDE_CALL_ALL(b, unbind, v->args[0]).list);
}

static void values_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[0] = tide_with_values(b, v->args[0].tensor, v->grad_out[0]);
}

TIDE_OP(make_sparse, "_make_sparse(Tensor indices, Tensor values, Size size, bool is_coalesced) -> Tensor",
    .doc = "A sparse tensor with copies of its parts. The positions are checked when they are used.",
    .traits = TIDE_SPARSE, .compose = make_sparse, .vjp = make_sparse_vjp, .reads = {0, TIDE_ARG(0)});

TIDE_OP(sparse_indices, "_sparse_indices(Tensor input) -> Tensor",
    .doc = "The positions as they are stored, a row for each sparse dim.",
    .traits = TIDE_SPARSE, .compose = sparse_indices);

TIDE_OP(sparse_values, "_sparse_values(Tensor input) -> Tensor",
    .doc = "The values as they are stored. The gradient is right only if no position is listed twice.",
    .traits = TIDE_SPARSE, .compose = sparse_values, .vjp = values_vjp, .reads = {TIDE_ARG(0)});

/* Conversions ---------------------------------------------------------------------------------- */

static tide_status coalesce(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(require_sparse(x));
    int64_t count = x->sparsity.count;
    if (x->sparsity.is_coalesced || count < 2) {
        TIDE_TRY(tide_tensor_alias(&call->results.tensors[0], x));
        call->results.tensors[0]->sparsity.is_coalesced = true;
        return TIDE_OK;
    }
    tide_sparse_parts parts = tide_parts_of(b, x);
    tide_results sorted = TIDE_CALL_ALL(b, sort, keys_of(b, parts.rows, &x->shape));
    tide_tensor *keys = sorted.tensors[0], *order = sorted.tensors[1];
    tide_tensor *later = TIDE_CALL(b, slice, keys, 0, 1, count - 1),
                *earlier = TIDE_CALL(b, slice, keys, 0, 0, count - 1);
    tide_tensor *first = TIDE_CALL(b, ones, TIDE_SHAPE(1), TIDE_BOOL, x->device);
    tide_tensor *starts = TIDE_CALL(b, cat, TIDE_TENSORS(first, TIDE_CALL(b, ne, later, earlier)));
    tide_tensor *places = TIDE_CALL(b, flatten, TIDE_CALL(b, nonzero, starts));
    tide_tensor *kept = TIDE_CALL(b, take_at, order, TIDE_TENSORS(places), false);

    tide_shape shape = parts.values->shape;
    shape.dims[0] = kept->numel;
    tide_tensor *sums = TIDE_CALL(b, zeros, &shape, x->dtype, x->device),
                *groups = TIDE_CALL(b, cumsum, starts, 0);
    TIDE_UPDATE(b, put, sums, TIDE_TENSORS(groups), TIDE_CALL(b, index_select, parts.values, 0, order), true,
                false);
    tide_tensor *indices = TIDE_CALL(b, index_select, parts.indices, 1, kept);
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, sums, &x->shape, true));
}

static void coalesce_vjp(tide_builder *b __attribute__((unused)), tide_vjp *v)
{
    v->grad_in[0] = v->grad_out[0];
}

TIDE_OP(coalesce, "coalesce(Tensor input) -> Tensor",
    .doc = "The same sparse tensor with its positions in order, each listed once.",
    .traits = TIDE_SPARSE, .compose = coalesce, .vjp = coalesce_vjp);

static tide_status to_dense(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    if (!x->sparsity.is_sparse)
        return tide_return(call, x);
    tide_sparse_parts parts = tide_parts_of(b, x);
    tide_tensor *zeros = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    return tide_return(call, TIDE_UPDATE(b, put, zeros, parts.rows, parts.values, true, false));
}

TIDE_OP(to_dense, "to_dense(Tensor input) -> Tensor",
    .doc = "A sparse tensor with its zeros written out. A dense one stays as it is.",
    .traits = TIDE_SPARSE, .compose = to_dense);

static tide_status to_sparse(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int all = x->sparsity.is_sparse ? x->sparsity.dims : x->shape.rank;
    int64_t dims = tide_is_none(call->args[1]) ? all : call->args[1].integer;
    TIDE_REQUIRE(dims >= 1 && dims <= all && (dims == all || !x->sparsity.is_sparse),
                 "%s cannot be given " TIDE_I64 " sparse dims", TIDE_SHOW(x), dims);
    if (x->sparsity.is_sparse)
        return tide_return(call, x);

    tide_tensor *is_listed = TIDE_CALL(b, ne, x, 0);
    if (dims < all)
        is_listed = TIDE_CALL(b, any, TIDE_CALL(b, flatten, is_listed, dims), TIDE_INTS(dims));
    tide_tensor *indices = TIDE_CALL(b, t, TIDE_CALL(b, nonzero, is_listed));
    tide_tensor *values = TIDE_CALL(b, take_at, x, TIDE_CALL_ALL(b, unbind, indices).list, false);
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, values, &x->shape, true));
}

TIDE_OP(to_sparse, "to_sparse(Tensor input, int? sparse_dim=nil) -> Tensor",
    .doc = "A sparse tensor that lists the slices, along the first sparse_dim dims, that are not all zero.",
    .traits = TIDE_SPARSE, .compose = to_sparse);
