/* Taking tensors apart along a dim, as views, and putting them together. */
#include "dispatch/bind.h"
#include "ops/pointwise.h"

static tide_status require_dims(const tide_tensor *x)
{
    TIDE_REQUIRE(x->shape.rank > 0, "%s has no dims", TIDE_SHOW(x));
    return TIDE_OK;
}

static tide_status infer_slice(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer, start = call->args[2].integer;
    int64_t length = call->args[3].integer, step = call->args[4].integer;
    TIDE_TRY(require_dims(x));
    int64_t size = x->shape.dims[dim];
    TIDE_REQUIRE(length >= 0, "the length " TIDE_I64 " is negative", length);
    TIDE_REQUIRE(step > 0 && start >= 0 && start <= size && length <= tide_ceil_div(size - start, step),
                 TIDE_I64 " elements from position " TIDE_I64 " do not fit in dim " TIDE_I64 " of %s", length,
                 start + 1, dim + 1, TIDE_SHOW(x));

    tide_shape shape = x->shape;
    int64_t strides[TIDE_MAX_DIMS];
    memcpy(strides, x->strides, (size_t)shape.rank * sizeof *strides);
    shape.dims[dim] = length;
    strides[dim] *= length > 1 ? step : 1;
    return tide_infer_view(call, &shape, strides, start * x->strides[dim]);
}

static void slice_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_tensor *x = args[0].tensor;
    tide_tensor *whole = v->grad_in[0] = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    TIDE_UPDATE(b, copy, TIDE_CALL(b, slice, whole, args[1], args[2], args[3], args[4]), v->grad_out[0]);
}

TIDE_OP(slice, "_slice(Tensor input, Dim dim, int offset, int length, int step=1) -> Tensor",
    .doc = "length elements along a dim, every step-th, after skipping offset.",
    .traits = TIDE_VIEW, .infer = infer_slice, .vjp = slice_vjp, .samples = "f[n,2*k+1], 2, 1, k, 2");

/* `slack` is 1 if the position just past the end is allowed. */
static tide_status wrap_position(int64_t *position, const tide_tensor *x, int64_t dim, int slack)
{
    TIDE_TRY(require_dims(x));
    int64_t size = x->shape.dims[dim];
    TIDE_REQUIRE(*position >= -size && *position < size + slack,
                 "position " TIDE_I64 " is out of range for dim " TIDE_I64 " of %s\n"
                 "  it must be in 1.." TIDE_I64 ", or -" TIDE_I64 "..-1 from the end",
                 *position + (*position >= 0), dim + 1, TIDE_SHOW(x), size, size);
    *position += *position < 0 ? size : 0;
    return TIDE_OK;
}

static tide_status narrow(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    int64_t start = args[2].integer;
    TIDE_TRY(wrap_position(&start, args[0].tensor, args[1].integer, 1));
    return tide_return(call, TIDE_CALL(b, slice, args[0], args[1], start, args[3]));
}

TIDE_OP(narrow, "narrow(Tensor input, Dim dim, Position start, int length) -> Tensor",
    .doc = "length elements along a dim, from start.",
    .traits = TIDE_VIEW, .compose = narrow, .samples = "f[n,k+2], 2, 2, k");

static tide_status select_compose(tide_builder *b, tide_call *call)
{
    int64_t dim = call->args[1].integer, position = call->args[2].integer;
    TIDE_TRY(wrap_position(&position, call->args[0].tensor, dim, 0));
    tide_tensor *slice = TIDE_CALL(b, slice, call->args[0], dim, position, 1);
    return tide_return(call, TIDE_CALL(b, squeeze, slice, TIDE_INTS(dim)));
}

TIDE_OP(select, "select(Tensor input, Dim dim, Position index) -> Tensor",
    .doc = "The elements at one position of a dim, without that dim.",
    .traits = TIDE_VIEW, .compose = select_compose, .samples = "f[n,k,m], 2, k; f[n], 1, -1");

/* Splitting --------------------------------------------------------------------------------- */

static tide_status return_pieces(tide_builder *b, tide_call *call, int64_t count, int64_t length)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[2].integer;
    tide_tensors pieces = tide_builder_list(b, (size_t)count);
    for (size_t i = 0; i < pieces.count; i++) {
        int64_t start = (int64_t)i * length;
        pieces.items[i] = TIDE_CALL(b, slice, x, dim, start, tide_min(length, x->shape.dims[dim] - start));
    }
    return tide_return_list(call, pieces);
}

static tide_status split(tide_builder *b, tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(require_dims(x));
    int64_t length = call->args[1].integer, size = x->shape.dims[call->args[2].integer];
    TIDE_REQUIRE(length > 0 || (length == 0 && size == 0), "split_size must be positive, not " TIDE_I64,
                 length);
    return return_pieces(b, call, size ? tide_ceil_div(size, length) : 1, length);
}

TIDE_OP(split, "split(Tensor input, int split_size, Dim dim=1) -> Tensor[]",
    .doc = "Pieces of split_size along a dim; the last may be shorter.",
    .traits = TIDE_VIEW, .compose = split, .samples = "f[n,k+2], 2, 2");

static tide_status split_sizes(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_ints lengths = call->args[1].ints;
    int64_t dim = call->args[2].integer, total = 0;
    tide_tensors pieces = tide_builder_list(b, lengths.count);
    TIDE_TRY(require_dims(x));
    for (size_t i = 0; i < pieces.count && b->status == TIDE_OK; i++) {
        pieces.items[i] = TIDE_CALL(b, slice, x, dim, total, lengths.items[i]);
        total += lengths.items[i];
    }
    TIDE_TRY(b->status);
    TIDE_REQUIRE(total == x->shape.dims[dim],
                 "the sizes add up to " TIDE_I64 ", which is not the size of dim " TIDE_I64 " of %s", total,
                 dim + 1, TIDE_SHOW(x));
    return tide_return_list(call, pieces);
}

TIDE_OP(split_sizes, "split(Tensor input, int[] split_size, Dim dim=1) -> Tensor[]",
    .doc = "Pieces of the given sizes along a dim.",
    .traits = TIDE_VIEW, .compose = split_sizes, .samples = "f[n+k,m], {n,k}");

static tide_status chunk(tide_builder *b, tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(require_dims(x));
    int64_t chunks = call->args[1].integer, size = x->shape.dims[call->args[2].integer];
    TIDE_REQUIRE(chunks > 0, "chunks must be positive, not " TIDE_I64, chunks);
    int64_t length = tide_ceil_div(size, chunks);
    return return_pieces(b, call, size ? tide_ceil_div(size, length) : chunks, length);
}

TIDE_OP(chunk, "chunk(Tensor input, int chunks, Dim dim=1) -> Tensor[]",
    .doc = "At most chunks pieces of equal size along a dim; the last may be shorter.",
    .traits = TIDE_VIEW, .compose = chunk, .samples = "f[n,k+2], 3, 2");

static tide_status unbind(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    TIDE_TRY(require_dims(x));
    tide_tensors pieces = tide_builder_list(b, (size_t)x->shape.dims[dim]);
    for (size_t i = 0; i < pieces.count; i++)
        pieces.items[i] = TIDE_CALL(b, select, x, dim, (int64_t)i);
    return tide_return_list(call, pieces);
}

TIDE_OP(unbind, "unbind(Tensor input, Dim dim=1) -> Tensor[]",
    .doc = "Every selection along a dim.",
    .traits = TIDE_VIEW, .compose = unbind, .samples = "f[n,k], 2");

/* Joining ----------------------------------------------------------------------------------- */

static tide_status infer_join(tide_call *call)
{
    tide_tensors pieces = call->args[0].tensors;
    const tide_tensor *first = pieces.items[0];
    int64_t dim = call->args[1].integer, total = 0;
    TIDE_TRY(require_dims(first));
    tide_shape shape = first->shape;
    tide_dtype dtype = first->dtype;
    bool is_alike = true;
    for (size_t i = 0; i < pieces.count; i++) {
        const tide_tensor *piece = pieces.items[i];
        shape.dims[dim] = dim < piece->shape.rank ? piece->shape.dims[dim] : 0;
        TIDE_REQUIRE(tide_shape_equal(&piece->shape, &shape),
                     "cannot join %s with %s\n  their shapes may differ only in dim " TIDE_I64,
                     TIDE_SHOW(first), TIDE_SHOW(piece), dim + 1);
        TIDE_REQUIRE(!__builtin_add_overflow(total, shape.dims[dim], &total), "the size overflows");
        dtype = tide_dtype_promote(dtype, piece->dtype);
        is_alike &= shape.rank >= 4 && tide_tensor_is_contiguous(piece, TIDE_CHANNELS_LAST);
    }
    shape.dims[dim] = total;
    return is_alike ? tide_infer_like(call, 0, dtype, &shape, first)
                    : tide_infer(call, 0, dtype, &shape, NULL);
}

static void join_vjp(tide_builder *b, tide_vjp *v)
{
    enum { FIRST_PIECE = 2 };
    tide_tensors pieces = v->args[0].tensors;
    int64_t dim = v->args[1].integer, start = 0;
    for (size_t i = 0; i < pieces.count; i++) {
        int64_t length = pieces.items[i]->shape.dims[dim];
        if (v->wanted[FIRST_PIECE + i])
            v->grad_in[FIRST_PIECE + i] = TIDE_CALL(b, slice, v->grad_out[0], dim, start, length);
        start += length;
    }
}

TIDE_OP(join, "_join(Tensor[] tensors, Dim dim) -> Tensor",
    .doc = "Joins tensors whose shapes differ only in dim.",
    .infer = infer_join, .vjp = join_vjp, .samples = "{f[n,k], f[n,m], f[n,1]}, 2; {f[n]}, 1",
    .sharding = {.splits = "*->*", .sums = "P"});

static bool is_empty_vector(const tide_tensor *x)
{
    return x->shape.rank == 1 && x->numel == 0;
}

/* A tensor of shape [0] joins anything, so that a loop can start from one. That is why the dim
 * cannot be checked against the first tensor. */
static tide_status cat(tide_builder *b, tide_call *call)
{
    tide_tensors given = call->args[0].tensors, pieces = tide_builder_list(b, given.count);
    size_t model = 0;
    while (model < given.count && is_empty_vector(given.items[model]))
        model++;
    if (model == given.count)
        return tide_return(call, TIDE_CALL(b, join, given, 0));

    int64_t dim = call->args[1].integer;
    tide_shape empty = given.items[model]->shape;
    TIDE_TRY(tide_wrap_dim(&dim, given.items[model], 0));
    empty.dims[dim] = 0;
    for (size_t i = 0; i < pieces.count; i++)
        pieces.items[i] =
            is_empty_vector(given.items[i]) ? TIDE_CALL(b, view, given.items[i], &empty) : given.items[i];
    return tide_return(call, TIDE_CALL(b, join, pieces, dim));
}

TIDE_OP(cat, "cat(Tensor[] tensors, Position dim=1) -> Tensor",
    .doc = "Joins tensors along a dim that they have.",
    .compose = cat, .samples = "{f[n,k], f[n,m]}, 2");

static tide_status stack(tide_builder *b, tide_call *call)
{
    tide_tensors items = call->args[0].tensors, pieces = tide_builder_list(b, items.count);
    for (size_t i = 0; i < pieces.count; i++) {
        TIDE_REQUIRE(tide_shape_equal(&items.items[i]->shape, &items.items[0]->shape),
                     "tensor %zu is %s, but the first is %s\n  their shapes must be equal", i + 1,
                     TIDE_SHOW(items.items[i]), TIDE_SHOW(items.items[0]));
        pieces.items[i] = TIDE_CALL(b, unsqueeze, items.items[i], call->args[1]);
    }
    return tide_return(call, TIDE_CALL(b, join, pieces, call->args[1]));
}

TIDE_OP(stack, "stack(Tensor[] tensors, NewDim dim=1) -> Tensor",
    .doc = "Joins tensors of one shape along a new dim.",
    .compose = stack, .samples = "{f[n,k], f[n,k]}, 2");
