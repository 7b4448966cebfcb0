/* Ops that work from where elements lie in memory: as_strided, and those that the tape puts between a view
 * and its base once either has been written to (autograd/views.c), whatever ops made the view. */
#include "dispatch/builder.h"
#include "tide/storage.h"

static tide_status check_place(const tide_shape *shape, tide_ints strides, int64_t offset)
{
    TIDE_REQUIRE(strides.count == (size_t)shape->rank, "needs a stride for each dim of %s",
                 TIDE_SHOW_SHAPE(shape));
    int64_t end = offset, reach;
    bool fits = offset >= 0;
    for (int dim = 0; dim < shape->rank; dim++)
        fits = fits && strides.items[dim] >= 0 &&
               !__builtin_mul_overflow(strides.items[dim], tide_max(shape->dims[dim], 1), &reach) &&
               !__builtin_add_overflow(end, reach, &end);
    TIDE_REQUIRE(fits && end < INT64_MAX / 64, "the strides and offset are negative or overflow");
    return TIDE_OK;
}

static tide_status infer_restride(tide_call *call)
{
    const tide_value *args = call->args;
    tide_shape shape = tide_size_arg(call, 3);
    TIDE_TRY(check_place(&args[0].tensor->shape, args[1].ints, args[2].integer));
    TIDE_TRY(check_place(&shape, args[4].ints, args[5].integer));
    return tide_infer(call, 0, args[0].tensor->dtype, &shape, NULL);
}

/* Its own adjoint, with the two places swapped. */
static void restride_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    v->grad_in[0] =
        TIDE_CALL(b, restride, v->grad_out[0], args[4], args[5], &args[0].tensor->shape, args[1], args[2]);
}

TIDE_OP(restride,
    "_restride(Tensor input, int[] strides, int offset, Size new_size, int[] new_strides, "
    "int new_offset) -> Tensor",
    .doc = "Adds input into zeroed memory at one place, and reads that memory at another.",
    .dtypes = TIDE_FLOATS, .infer = infer_restride, .vjp = restride_vjp,
    .samples = "f[n,k], {k,1}, 2, {k,n}, {1,k}, 1; f[n,k], {0,1}, 0, {k}, {1}, 0");

/* Takes `values`, which belong to the elements of `from`, to the elements of `to`. */
static tide_tensor *carry(tide_builder *b, tide_tensor *values, const tide_tensor *from,
                          const tide_tensor *to)
{
    tide_ints from_strides = {from->strides, (size_t)from->shape.rank};
    tide_ints to_strides = {to->strides, (size_t)to->shape.rank};
    int64_t origin = tide_min(from->offset, to->offset);
    return TIDE_CALL(b, restride, values, from_strides, from->offset - origin, &to->shape, to_strides,
                     to->offset - origin);
}

static tide_status infer_as_strided(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_ints strides = call->args[2].ints;
    int64_t offset = tide_is_none(call->args[3]) ? x->offset : call->args[3].integer;
    tide_geometry view = {x->dtype, tide_size_arg(call, 1), .strides = strides.items, .offset = offset};
    TIDE_REQUIRE(strides.count == (size_t)view.shape.rank, "got %zu strides for the size %s", strides.count,
                 TIDE_SHOW_SHAPE(&view.shape));
    size_t bytes, item_size = tide_dtype_size(x->dtype);
    TIDE_TRY(tide_geometry_bytes(&bytes, &view));
    TIDE_REQUIRE(bytes <= x->storage->bytes,
                 "with its strides and offset, the size %s needs %zu elements, but the storage of %s has %zu",
                 TIDE_SHOW_SHAPE(&view.shape), bytes / item_size, TIDE_SHOW(x),
                 x->storage->bytes / item_size);
    return tide_infer_view(call, &view.shape, strides.items, offset - x->offset);
}

/* Elements of the input that share an address also share its gradient. */
static void as_strided_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *grad = carry(b, v->grad_out[0], v->results[0], x);
    if (tide_tensor_repeats_elements(x)) {
        tide_tensor *ones = TIDE_CALL(b, ones, &x->shape, grad->dtype, grad->device);
        grad = TIDE_CALL(b, div, grad, carry(b, ones, x, x));
    }
    v->grad_in[0] = grad;
}

/* The generic spec changes its input's layout, so the samples read only the first element. */
TIDE_OP(as_strided, "as_strided(Tensor input, Size size, int[] stride, int? storage_offset=nil) -> Tensor",
    .doc = "Any view of the storage. Strides and the offset, by default input's own, count elements.",
    .traits = TIDE_VIEW, .infer = infer_as_strided, .vjp = as_strided_vjp,
    .samples = "f[n,k], {m,1}, {0,1}");

static void read_view_vjp(tide_builder *b, tide_vjp *v)
{
    v->grad_in[0] = carry(b, v->grad_out[0], v->results[0], v->args[0].tensor);
}

static void write_view_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *base = v->args[0].tensor, *view = v->args[1].tensor, *grad = v->grad_out[0];
    if (v->wanted[0]) {
        tide_tensor *ones = TIDE_CALL(b, ones, &view->shape, grad->dtype, grad->device);
        tide_tensor *is_kept = TIDE_CALL(b, eq, carry(b, ones, view, base), 0);
        v->grad_in[0] = TIDE_CALL(b, where, is_kept, grad, 0);
    }
    if (v->wanted[1])
        v->grad_in[1] = carry(b, grad, base, view);
}

/* These are only ever recorded, never applied, so they stay out of the registry. */
tide_op tide_op_read_view = {
    .schema = {.name = "view", .param_count = 1, .result_count = 1},
    .vjp = read_view_vjp,
};

tide_op tide_op_write_view = {
    .schema = {.name = "in-place op on a view", .param_count = 2, .result_count = 1},
    .vjp = write_view_vjp,
};
