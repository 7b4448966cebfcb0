/* NumPy's ways to join and split, and blocks. */
#include "ops/pointwise.h"

/* NumPy's rule: a vector is a row, and the third dim comes last. */
static tide_tensor *with_dims(tide_builder *b, tide_tensor *x, int rank)
{
    tide_shape shape = x->shape;
    while (shape.rank < rank)
        tide_shape_insert(&shape, shape.rank == 2 ? 2 : 0, 1);
    return shape.rank == x->shape.rank ? x : TIDE_CALL(b, view, x, &shape);
}

static tide_tensors each_with_dims(tide_builder *b, tide_tensors given, int rank)
{
    tide_tensors padded = tide_builder_list(b, given.count);
    for (size_t i = 0; i < padded.count; i++)
        padded.items[i] = with_dims(b, given.items[i], rank);
    return padded;
}

#define AT_LEAST(rank, what) \
    static tide_status atleast_##rank##d(tide_builder *b, tide_call *call) \
    { \
        if (call->args[0].kind == TIDE_VALUE_TENSOR) \
            return tide_return(call, with_dims(b, call->args[0].tensor, rank)); \
        return tide_return_list(call, each_with_dims(b, call->args[0].tensors, rank)); \
    } \
    TIDE_OP(atleast_##rank##d, "atleast_" #rank "d(Tensor input) -> Tensor", \
        .doc = "Adds dims of size 1 if need be: " what ".", \
        .traits = TIDE_VIEW, .compose = atleast_##rank##d, .samples = "f[]"); \
    TIDE_OP(atleast_##rank##d_each, "atleast_" #rank "d(Tensor... tensors) -> Tensor[]", \
        .doc = "The same for each of several tensors.", \
        .traits = TIDE_VIEW, .compose = atleast_##rank##d, .samples = "{f[n], f[n,k]}")

AT_LEAST(1, "a number becomes a vector");
AT_LEAST(2, "a vector becomes a row");
AT_LEAST(3, "[n] becomes [1, n, 1], and [m, n] becomes [m, n, 1]");

/* Joining ----------------------------------------------------------------------------------- */

static tide_status hstack(tide_builder *b, tide_call *call)
{
    tide_tensors pieces = each_with_dims(b, call->args[0].tensors, 1);
    return tide_return(
        call, TIDE_CALL(b, cat, pieces, pieces.count > 0 && pieces.items[0]->shape.rank > 1 ? 1 : 0));
}

TIDE_OP(hstack, "hstack(Tensor[] tensors) -> Tensor",
    .doc = "Joins along the second dim, or vectors end to end.", .compose = hstack, .samples = "{f[n,k], f[n,m]}");

static tide_status vstack(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, join, each_with_dims(b, call->args[0].tensors, 2), 0));
}

TIDE_OP(vstack, "vstack(Tensor[] tensors) -> Tensor",
    .doc = "Joins along the first dim, after atleast_2d.", .compose = vstack, .samples = "{f[k], f[n,k]}");

static tide_status dstack(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, join, each_with_dims(b, call->args[0].tensors, 3), 2));
}

TIDE_OP(dstack, "dstack(Tensor[] tensors) -> Tensor",
    .doc = "Joins along the third dim, after atleast_3d.", .compose = dstack, .samples = "{f[n,k], f[n,k,m]}");

static tide_status column_stack(tide_builder *b, tide_call *call)
{
    tide_tensors pieces = each_with_dims(b, call->args[0].tensors, 1);
    for (size_t i = 0; i < pieces.count; i++)
        if (pieces.items[i]->shape.rank == 1)
            pieces.items[i] = TIDE_CALL(b, unsqueeze, pieces.items[i], 1);
    return tide_return(call, TIDE_CALL(b, join, pieces, 1));
}

TIDE_OP(column_stack, "column_stack(Tensor[] tensors) -> Tensor",
    .doc = "Joins along the second dim, with vectors as columns.",
    .compose = column_stack, .samples = "{f[n], f[n,k]}");

static tide_status block_diag(tide_builder *b, tide_call *call)
{
    tide_tensors blocks = each_with_dims(b, call->args[0].tensors, 2);
    TIDE_TRY(b->status);
    int64_t width = 0, before = 0;
    for (size_t i = 0; i < blocks.count; i++) {
        TIDE_REQUIRE(blocks.items[i]->shape.rank == 2, "tensor %zu, %s, has more than 2 dims", i + 1,
                     TIDE_SHOW(blocks.items[i]));
        TIDE_REQUIRE(!__builtin_add_overflow(width, blocks.items[i]->shape.dims[1], &width),
                     "the size overflows");
    }
    for (size_t i = 0; i < blocks.count; i++) {
        tide_tensor *block = blocks.items[i];
        int64_t rows = block->shape.dims[0], after = width - before - block->shape.dims[1];
        tide_tensor *zero = TIDE_CALL(b, new_zeros, block, TIDE_SCALAR_SHAPE);
        tide_tensor *left = TIDE_CALL(b, expand, zero, TIDE_INTS(rows, before));
        tide_tensor *right = TIDE_CALL(b, expand, zero, TIDE_INTS(rows, after));
        blocks.items[i] = TIDE_CALL(b, join, TIDE_TENSORS(left, block, right), 1);
        before = width - after;
    }
    return tide_return(call, TIDE_CALL(b, join, blocks, 0));
}

TIDE_OP(block_diag, "block_diag(Tensor... tensors) -> Tensor",
    .doc = "A matrix with the tensors, after atleast_2d, down its diagonal.",
    .compose = block_diag, .samples = "{f[n,k], f[m], f[]}");

static tide_status cartesian_prod(tide_builder *b, tide_call *call)
{
    tide_tensors grids = TIDE_CALL_ALL(b, meshgrid, call->args[0]).list;
    tide_tensor *tuples = TIDE_CALL(b, stack, grids, -1);
    return tide_return(call, TIDE_CALL(b, flatten, tuples, 0, grids.count == 1 ? -1 : -2));
}

TIDE_OP(cartesian_prod, "cartesian_prod(Tensor... tensors) -> Tensor",
    .doc = "A row for each way to take one element from each vector.",
    .compose = cartesian_prod, .samples = "{f[n], f[k]}");

/* Splitting --------------------------------------------------------------------------------- */

/* Where a piece that starts at `position` starts; past either end is at that end. */
static tide_status offset_of(int64_t *out, int64_t position, int64_t size)
{
    TIDE_REQUIRE(position != 0, "an index is 0\n  positions count from 1, and -1 is the last");
    *out = position < 0 ? tide_max(position + size, 0) : tide_min(position - TIDE_INDEX_BASE, size);
    return TIDE_OK;
}

/* The second argument is a number of sections, or the positions where all but the first start. */
static tide_status split_along(tide_builder *b, tide_call *call, int64_t dim)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value cuts = call->args[1];
    bool is_even = cuts.kind == TIDE_VALUE_INT;
    TIDE_REQUIRE(dim < x->shape.rank, "%s has no dim " TIDE_I64, TIDE_SHOW(x), dim + 1);
    int64_t size = x->shape.dims[dim], count = is_even ? cuts.integer : (int64_t)cuts.ints.count + 1,
            start = 0;
    TIDE_REQUIRE(count > 0, "sections must be positive, not " TIDE_I64, count);
    tide_tensors pieces = tide_builder_list(b, (size_t)count);
    for (int64_t i = 0; i < (int64_t)pieces.count; i++) {
        int64_t end = is_even ? start + size / count + (i < size % count) : size;
        if (!is_even && i + 1 < count)
            TIDE_TRY(offset_of(&end, cuts.ints.items[i], size));
        pieces.items[i] = TIDE_CALL(b, slice, x, dim, start, tide_max(end - start, 0));
        start = end;
    }
    return tide_return_list(call, pieces);
}

static tide_status tensor_split(tide_builder *b, tide_call *call)
{
    return split_along(b, call, call->args[2].integer);
}

TIDE_OP(tensor_split, "tensor_split(Tensor input, int sections, Dim dim=1) -> Tensor[]",
    .doc = "Exactly that many pieces along a dim; the first ones may be longer by 1.",
    .traits = TIDE_VIEW, .compose = tensor_split, .samples = "f[n,k+2], 3, 2");

TIDE_OP(tensor_split_at, "tensor_split(Tensor input, int[] indices, Dim dim=1) -> Tensor[]",
    .doc = "Pieces along a dim, with a new one starting at each of the positions.",
    .traits = TIDE_VIEW, .compose = tensor_split, .samples = "f[n+2,k], {2,-1}");

static tide_status split_evenly_along(tide_builder *b, tide_call *call, int dim)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t sections = call->args[1].kind == TIDE_VALUE_INT ? call->args[1].integer : 1;
    TIDE_REQUIRE(sections <= 0 || x->shape.dims[dim] % sections == 0,
                 "dim %d of %s does not divide into " TIDE_I64 " equal sections", dim + 1, TIDE_SHOW(x),
                 sections);
    return split_along(b, call, dim);
}

/* `x` is the input. */
#define SPLIT_ALONG(name, which, lowest_rank, dim) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        const tide_tensor *x = call->args[0].tensor; \
        TIDE_REQUIRE(x->shape.rank >= (lowest_rank), "%s needs at least %d dims", TIDE_SHOW(x), \
                     lowest_rank); \
        return split_evenly_along(b, call, dim); \
    } \
    TIDE_OP(name, #name "(Tensor input, int sections) -> Tensor[]", \
        .doc = "Equal pieces along " which ".", .traits = TIDE_VIEW, .compose = name, .samples = "f[2,2,2*n], 2"); \
    TIDE_OP(name##_at, #name "(Tensor input, int[] indices) -> Tensor[]", \
        .doc = "tensor_split along that dim.", .traits = TIDE_VIEW, .compose = name, .samples = "f[2,2,n], {2}")

SPLIT_ALONG(vsplit, "the first dim", 2, 0);
SPLIT_ALONG(hsplit, "the second dim, or a vector's only one", 1, x->shape.rank > 1);
SPLIT_ALONG(dsplit, "the third dim", 3, 2);
