/* Views that rearrange a tensor's dims and keep all of its elements. */
#include "ops/pointwise.h"

/* Reshaping --------------------------------------------------------------------------------- */

/* Replaces the one size that may be -1, so that `shape` holds `count` elements. */
static tide_status resolve_shape(tide_shape *shape, const tide_tensor *x, int64_t count)
{
    tide_shape known = *shape;
    int open = -1;
    for (int dim = 0; dim < shape->rank; dim++) {
        if (shape->dims[dim] == -1) {
            TIDE_REQUIRE(open < 0, "only one size in %s can be -1", TIDE_SHOW_SHAPE(shape));
            known.dims[open = dim] = 1;
        }
    }
    int64_t given;
    TIDE_TRY(tide_shape_count(&given, &known));
    TIDE_REQUIRE(open < 0 ? given == count : given > 0 && count % given == 0,
                 "the shape %s does not fit %s\n  it must hold " TIDE_I64 " elements", TIDE_SHOW_SHAPE(shape),
                 TIDE_SHOW(x), count);
    if (open >= 0)
        shape->dims[open] = count / given;
    return TIDE_OK;
}

/* Each new dim takes its size out of a run of old dims that lie one inside the other. */
static bool strides_for_view(int64_t *strides, const tide_shape *shape, const tide_tensor *x)
{
    tide_strides_for(strides, shape, TIDE_ROW_MAJOR);
    if (x->numel == 0)
        return true;
    int old = x->shape.rank - 1;
    int64_t left = 1, stride = 1;
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        int64_t size = shape->dims[dim];
        for (; left % size != 0; old--) {
            if (x->shape.dims[old] == 1)
                continue;
            if (left == 1)
                stride = x->strides[old];
            else if (x->strides[old] != stride * left)
                return false;
            left *= x->shape.dims[old];
        }
        strides[dim] = stride;
        stride *= size;
        left /= size;
    }
    return true;
}

static tide_status infer_view(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_shape shape = tide_size_arg(call, 1);
    TIDE_TRY(resolve_shape(&shape, x, x->numel));
    int64_t strides[TIDE_MAX_DIMS];
    TIDE_REQUIRE(strides_for_view(strides, &shape, x),
                 "%s is not laid out so that it can be viewed as %s\n"
                 "  hint: reshape copies when it has to",
                 TIDE_SHOW(x), TIDE_SHOW_SHAPE(&shape));
    return tide_infer_view(call, &shape, strides, 0);
}

TIDE_GRADIENT(view, TIDE_CALL(b, reshape, grad, &x->shape))
TIDE_OP(view, "view(Tensor input, Size size) -> Tensor",
    .doc = "The same memory under another shape. One size may be -1.",
    .traits = TIDE_VIEW, .infer = infer_view, .vjp = view_vjp,
    .samples = "f[n,2*k], {n,k,2}; f[n,1,k], {n,-1,1}");

static tide_status view_as(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, view, call->args[0], &call->args[1].tensor->shape));
}

TIDE_OP(view_as, "view_as(Tensor input, Tensor other) -> Tensor",
    .doc = "The same memory under the shape of other.",
    .traits = TIDE_VIEW | TIDE_ANY_DEVICES, .compose = view_as, .samples = "f[n,2*k], b[n,k,2]");

static tide_status reshape(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_shape shape = tide_size_arg(call, 1);
    TIDE_TRY(resolve_shape(&shape, x, x->numel));
    /* A provisional layout must have no views, or settling it would part them from their base. */
    int64_t strides[TIDE_MAX_DIMS];
    bool may_move = x->has_provisional_layout && !tide_tensor_is_contiguous(x, TIDE_ROW_MAJOR);
    if (may_move || !strides_for_view(strides, &shape, x))
        x = TIDE_CALL(b, contiguous, x);
    return tide_return(call, TIDE_CALL(b, view, x, &shape));
}

TIDE_OP(reshape, "reshape(Tensor input, Size shape) -> Tensor",
    .doc = "The elements under another shape: a view if possible, else a copy. One size may be -1.",
    .compose = reshape, .samples = "f[n,k,m], {-1}; f[n,k], {k,n}");

static tide_status reshape_as(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, reshape, call->args[0], &call->args[1].tensor->shape));
}

TIDE_OP(reshape_as, "reshape_as(Tensor input, Tensor other) -> Tensor",
    .doc = "Reshapes to the shape of other.", .traits = TIDE_ANY_DEVICES, .compose = reshape_as,
    .samples = "f[n,k], b[k,n]");

static tide_status flatten(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int first = (int)call->args[1].integer, last = (int)call->args[2].integer;
    TIDE_REQUIRE(first <= last, "start_dim %d comes after end_dim %d, for %s", first + 1, last + 1,
                 TIDE_SHOW(x));
    if (x->shape.rank == 0)
        return tide_return(call, TIDE_CALL(b, view, x, TIDE_INTS(1)));
    if (first == last)
        return tide_return(call, x);

    tide_shape shape = x->shape;
    shape.dims[first] = tide_shape_product(&shape, first, last + 1);
    for (int dim = last; dim > first; dim--)
        tide_shape_remove(&shape, dim);
    return tide_return(call, TIDE_CALL(b, reshape, x, &shape));
}

TIDE_OP(flatten, "flatten(Tensor input, Dim start_dim=1, Dim end_dim=-1) -> Tensor",
    .doc = "Merges the dims from start_dim to end_dim into one.",
    .compose = flatten, .samples = "f[n,k,m]; f[n,k,m,2], 2, 3");

static tide_status unflatten(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int dim = (int)call->args[1].integer;
    tide_shape sizes = tide_size_arg(call, 2), shape = x->shape;
    TIDE_REQUIRE(shape.rank > 0 && sizes.rank > 0, "needs a dim to split, and sizes to split it into");
    TIDE_TRY(resolve_shape(&sizes, x, shape.dims[dim]));
    tide_shape_remove(&shape, dim);
    for (int i = 0; i < sizes.rank; i++)
        TIDE_TRY(tide_shape_insert(&shape, dim + i, sizes.dims[i]));
    return tide_return(call, TIDE_CALL(b, view, x, &shape));
}

TIDE_OP(unflatten, "unflatten(Tensor input, Dim dim, Size sizes) -> Tensor",
    .doc = "Splits a dim into several. One size may be -1.",
    .traits = TIDE_VIEW, .compose = unflatten, .samples = "f[n,2*k], 2, {2,-1}");

static tide_status squeeze(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_ints dims = call->args[1].ints;
    unsigned named = tide_is_none(call->args[1]) ? ~0u : 0;
    for (size_t i = 0; i < dims.count; i++)
        named |= 1u << dims.items[i];
    tide_shape shape = x->shape;
    for (int dim = shape.rank - 1; dim >= 0; dim--)
        if (named >> dim & 1 && shape.dims[dim] == 1)
            tide_shape_remove(&shape, dim);
    return tide_return(call, TIDE_CALL(b, view, x, &shape));
}

TIDE_OP(squeeze, "squeeze(Tensor input, Dim[]? dim=nil) -> Tensor",
    .doc = "Drops dims of size 1: all of them, or those among dim.",
    .traits = TIDE_VIEW | TIDE_IN_PLACE, .compose = squeeze, .samples = "f[1,n,1]; f[1,n,1], 3");

static tide_status unsqueeze(tide_builder *b, tide_call *call)
{
    tide_shape shape = call->args[0].tensor->shape;
    TIDE_TRY(tide_shape_insert(&shape, (int)call->args[1].integer, 1));
    return tide_return(call, TIDE_CALL(b, view, call->args[0], &shape));
}

TIDE_OP(unsqueeze, "unsqueeze(Tensor input, NewDim dim) -> Tensor",
    .doc = "Inserts a dim of size 1.",
    .traits = TIDE_VIEW | TIDE_IN_PLACE, .compose = unsqueeze, .samples = "f[n,k], 2; f[n], -1");

/* Reordering -------------------------------------------------------------------------------- */

static tide_status infer_permute(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_ints dims = call->args[1].ints;
    TIDE_REQUIRE(dims.count == (size_t)x->shape.rank, "got %zu dims for %s; list each of its %d once",
                 dims.count, TIDE_SHOW(x), x->shape.rank);
    tide_shape shape = x->shape;
    int64_t strides[TIDE_MAX_DIMS];
    for (int dim = 0; dim < shape.rank; dim++) {
        shape.dims[dim] = x->shape.dims[dims.items[dim]];
        strides[dim] = x->strides[dims.items[dim]];
    }
    return tide_infer_view(call, &shape, strides, 0);
}

static void permute_vjp(tide_builder *b, tide_vjp *v)
{
    tide_ints dims = v->args[1].ints;
    int64_t inverse[TIDE_MAX_DIMS];
    for (size_t i = 0; i < dims.count; i++)
        inverse[dims.items[i]] = (int64_t)i;
    v->grad_in[0] = TIDE_CALL(b, permute, v->grad_out[0], ((tide_ints){inverse, dims.count}));
}

TIDE_OP(permute, "permute(Tensor input, Dim[] dims) -> Tensor",
    .doc = "Reorders the dims: the result's dim i is the input's dims[i].",
    .traits = TIDE_VIEW, .infer = infer_permute, .vjp = permute_vjp, .samples = "f[n,k,m], {3,1,2}");

static tide_status transpose(tide_builder *b, tide_call *call)
{
    int64_t first = call->args[1].integer, second = call->args[2].integer, dims[TIDE_MAX_DIMS];
    int rank = call->args[0].tensor->shape.rank;
    for (int dim = 0; dim < rank; dim++)
        dims[dim] = dim == first ? second : dim == second ? first : dim;
    return tide_return(call, TIDE_CALL(b, permute, call->args[0], ((tide_ints){dims, (size_t)rank})));
}

TIDE_OP(transpose, "transpose(Tensor input, Dim dim0, Dim dim1) -> Tensor",
    .doc = "Swaps two dims.",
    .traits = TIDE_VIEW | TIDE_IN_PLACE, .compose = transpose, .samples = "f[n,k,m], 1, -1");

static tide_status transpose_matrix(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(x->shape.rank <= 2, "%s has more than 2 dims\n  hint: use transpose or permute",
                 TIDE_SHOW(x));
    return tide_return(call, TIDE_CALL(b, transpose, x, 0, -1));
}

TIDE_OP(t, "t(Tensor input) -> Tensor",
    .doc = "Transposes a matrix.",
    .traits = TIDE_VIEW | TIDE_IN_PLACE, .compose = transpose_matrix, .samples = "f[n,k]; f[n]");

/* Repeating --------------------------------------------------------------------------------- */

static tide_status infer_expand(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    const tide_shape asked = tide_size_arg(call, 1);
    tide_shape shape = asked;
    int extra = shape.rank - x->shape.rank;
    for (int dim = extra; extra >= 0 && dim < shape.rank; dim++)
        if (shape.dims[dim] == -1)
            shape.dims[dim] = x->shape.dims[dim - extra];
    TIDE_REQUIRE(tide_shape_broadcasts_to(&x->shape, &shape),
                 "cannot expand %s to %s\n  only dims of size 1, and new leading dims, can grow",
                 TIDE_SHOW(x), TIDE_SHOW_SHAPE(&asked));
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, x, shape.rank);
    return tide_infer_view(call, &shape, strides, 0);
}

TIDE_GRADIENT(expand, grad)
TIDE_OP(expand, "expand(Tensor input, Size size) -> Tensor",
    .doc = "Repeats dims of size 1 without copying. -1 keeps a size.",
    .traits = TIDE_VIEW, .infer = infer_expand, .vjp = expand_vjp, .samples = "f[n,1], {m,-1,k}");

static tide_status expand_as(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, expand, call->args[0], &call->args[1].tensor->shape));
}

TIDE_OP(expand_as, "expand_as(Tensor input, Tensor other) -> Tensor",
    .doc = "Expands to the shape of other.",
    .traits = TIDE_VIEW | TIDE_ANY_DEVICES, .compose = expand_as, .samples = "f[n,1], b[m,n,k]");

static tide_status infer_detach(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    return tide_infer_view(call, &x->shape, x->strides, 0);
}

TIDE_OP(detach, "detach(Tensor input) -> Tensor",
    .doc = "The same memory, off the tape.",
    .traits = TIDE_VIEW | TIDE_CONSTANT, .infer = infer_detach, .samples = "f[n,k]");
