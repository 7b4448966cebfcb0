/* Views that move, add and broadcast dims, and sliding windows. */
#include "ops/pointwise.h"

static tide_status movedim(tide_builder *b, tide_call *call)
{
    tide_ints from = call->args[1].ints, to = call->args[2].ints;
    TIDE_REQUIRE(from.count == to.count, "source lists %zu dims and destination %zu; they must pair up",
                 from.count, to.count);
    int64_t order[TIDE_MAX_DIMS];
    unsigned moved = 0, filled = 0;
    for (size_t i = 0; i < from.count; i++) {
        order[to.items[i]] = from.items[i];
        moved |= 1u << from.items[i];
        filled |= 1u << to.items[i];
    }
    int rank = call->args[0].tensor->shape.rank;
    for (int dim = 0; dim < rank; dim++) {
        if (!(filled >> dim & 1)) {
            order[dim] = __builtin_ctz(~moved);
            moved |= 1u << order[dim];
        }
    }
    return tide_return(call, TIDE_CALL(b, permute, call->args[0], ((tide_ints){order, (size_t)rank})));
}

TIDE_OP(movedim, "movedim(Tensor input, Dim[] source, Dim[] destination) -> Tensor",
    .doc = "Moves dims to new places. The others keep their order.",
    .traits = TIDE_VIEW, .compose = movedim, .samples = "f[n,k,m], 1, -1; f[n,k,m,2], {4,1}, {2,3}");

static tide_status broadcast_tensors(tide_builder *b, tide_call *call)
{
    tide_tensors given = call->args[0].tensors, views = tide_builder_list(b, given.count);
    tide_shape shape = {0};
    for (size_t i = 0; i < given.count; i++) {
        tide_shape so_far = shape;
        TIDE_REQUIRE(tide_shape_broadcast(&shape, &given.items[i]->shape), "%s does not broadcast with %s",
                     TIDE_SHOW(given.items[i]), TIDE_SHOW_SHAPE(&so_far));
    }
    for (size_t i = 0; i < views.count; i++)
        views.items[i] = TIDE_CALL(b, expand, given.items[i], &shape);
    return tide_return_list(call, views);
}

TIDE_OP(broadcast_tensors, "broadcast_tensors(Tensor... tensors) -> Tensor[]",
    .doc = "Views of the tensors, expanded to one shape.",
    .traits = TIDE_VIEW, .compose = broadcast_tensors, .samples = "{f[n,1], f[k], f[m,1,1]}");

static tide_status meshgrid(tide_builder *b, tide_call *call)
{
    tide_tensors axes = call->args[0].tensors, lines = tide_builder_list(b, axes.count);
    TIDE_REQUIRE(axes.count >= 1 && axes.count <= TIDE_MAX_DIMS, "takes 1 to %d tensors, not %zu",
                 TIDE_MAX_DIMS, axes.count);
    bool swaps = call->args[1].integer == 1 && axes.count > 1;
    for (size_t i = 0; i < lines.count; i++) {
        tide_tensor *axis = axes.items[i];
        TIDE_REQUIRE(axis->shape.rank <= 1 && axis->dtype == axes.items[0]->dtype,
                     "tensor %zu is %s\n  each must be a vector with the dtype of the first", i + 1,
                     TIDE_SHOW(axis));
        tide_shape shape = {(int)axes.count, {0}};
        for (size_t dim = 0; dim < axes.count; dim++)
            shape.dims[dim] = dim == (swaps && i < 2 ? 1 - i : i) ? axis->numel : 1;
        lines.items[i] = TIDE_CALL(b, view, axis, &shape);
    }
    return tide_return_list(call, TIDE_CALL_ALL(b, broadcast_tensors, lines).list);
}

TIDE_OP(meshgrid, "meshgrid(Tensor... tensors, *, {ij|xy} indexing=ij) -> Tensor[]",
    .doc = "Each vector expanded over the grid that they span. xy swaps the grid's first two dims.",
    .traits = TIDE_VIEW, .compose = meshgrid, .samples = "{f[n], f[k]}; {f[n], f[], f[m]}, indexing='xy'");

/* Windows ----------------------------------------------------------------------------------- */

/* Turns the shape and strides of a tensor into those of its windows. */
static tide_status unfold_layout(tide_shape *shape, int64_t *strides, const tide_value *args)
{
    int64_t dim = args[1].integer, size = args[2].integer, step = args[3].integer;
    int rank = shape->rank;
    int64_t length = rank ? shape->dims[dim] : 1, stride = rank ? strides[dim] : 1;
    TIDE_REQUIRE(step > 0, "the step " TIDE_I64 " must be positive", step);
    TIDE_REQUIRE(size >= 0 && size <= length,
                 "a window of " TIDE_I64 " does not fit in dim " TIDE_I64 " of %s", size, dim + 1,
                 TIDE_SHOW(args[0].tensor));
    TIDE_TRY(tide_shape_insert(shape, rank, size));
    strides[rank] = stride;
    if (rank > 0) {
        shape->dims[dim] = (length - size) / step + 1;
        strides[dim] *= shape->dims[dim] > 1 ? step : 1;
    }
    return TIDE_OK;
}

static tide_status infer_unfold(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_shape shape = x->shape;
    int64_t strides[TIDE_MAX_DIMS];
    memcpy(strides, x->strides, (size_t)shape.rank * sizeof *strides);
    TIDE_TRY(unfold_layout(&shape, strides, call->args));
    return tide_infer_view(call, &shape, strides, 0);
}

/* Adds the gradient up where the windows of a row-major input would lie. */
static void unfold_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_shape *whole = &v->args[0].tensor->shape;
    tide_shape windows = *whole;
    int64_t whole_strides[TIDE_MAX_DIMS], window_strides[TIDE_MAX_DIMS];
    tide_strides_for(whole_strides, whole, TIDE_ROW_MAJOR);
    tide_strides_for(window_strides, whole, TIDE_ROW_MAJOR);
    tide_builder_check(b, unfold_layout(&windows, window_strides, v->args));
    tide_ints from = {window_strides, (size_t)windows.rank}, to = {whole_strides, (size_t)whole->rank};
    v->grad_in[0] = TIDE_CALL(b, restride, v->grad_out[0], from, 0, whole, to, 0);
}

TIDE_OP(unfold, "unfold(Tensor input, Dim dimension, int size, int step) -> Tensor",
    .doc = "Windows of size along a dim, one every step. A new last dim runs through each.",
    .traits = TIDE_VIEW, .infer = infer_unfold, .vjp = unfold_vjp,
    .samples = "f[n,k+3,m], 2, 3, j; f[], 1, 1, 1");
