/* Copies that hold a tensor's elements in another order, or several times over. */
#include "ops/copies.h"
#include "ops/pointwise.h"

TIDE_GRADIENT(flip, TIDE_CALL(b, flip, grad, args[1]))
TIDE_OP(flip, "flip(Tensor input, Dim[] dims) -> Tensor",
    .doc = "A copy with the order along each of dims reversed.",
    .infer = tide_infer_like_input, .vjp = flip_vjp, .samples = "f[n,k,M], {1,-1}; f[n,k], 1; f[], 1",
    .sharding = {.splits = "*->*"});

static tide_status fliplr(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, flip, call->args[0], TIDE_INTS(1)));
}

TIDE_OP(fliplr, "fliplr(Tensor input) -> Tensor",
    .doc = "Flips the second dim.", .compose = fliplr, .samples = "f[n,k]");

static tide_status flipud(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, flip, call->args[0], TIDE_INTS(0)));
}

TIDE_OP(flipud, "flipud(Tensor input) -> Tensor",
    .doc = "Flips the first dim.", .compose = flipud, .samples = "f[n,k]");

static tide_status rot90(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t turns = call->args[1].integer & 3;
    tide_ints plane = tide_is_none(call->args[2]) ? TIDE_INTS(0, 1) : call->args[2].ints;
    TIDE_REQUIRE(plane.count == 2 && x->shape.rank >= 2, "needs two dims of %s to turn in", TIDE_SHOW(x));
    if (turns % 2 == 0)
        return tide_return(call, TIDE_CALL(b, flip, x, ((tide_ints){plane.items, (size_t)turns})));
    tide_tensor *flipped = TIDE_CALL(b, flip, x, TIDE_INTS(plane.items[turns == 1]));
    return tide_return(call, TIDE_CALL(b, transpose, flipped, plane.items[0], plane.items[1]));
}

TIDE_OP(rot90, "rot90(Tensor input, int k=1, Dim[]? dims=nil) -> Tensor",
    .doc = "Makes k quarter turns from the first of dims, which default to {1, 2}, towards the second.",
    .compose = rot90, .samples = "f[n,m], k; f[n,m,j], -1, {3,1}");

static tide_tensor *roll_along(tide_builder *b, tide_tensor *x, int64_t dim, int64_t shift)
{
    int64_t size = x->shape.dims[dim], moved = size > 0 ? (shift % size + size) % size : 0;
    tide_tensor *tail = TIDE_CALL(b, slice, x, dim, size - moved, moved);
    tide_tensor *head = TIDE_CALL(b, slice, x, dim, 0, size - moved);
    return TIDE_CALL(b, join, TIDE_TENSORS(tail, head), dim);
}

static tide_status roll(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_ints shifts = call->args[1].ints, dims = call->args[2].ints;
    TIDE_REQUIRE(shifts.count == (dims.count ? dims.count : 1),
                 "got %zu shifts for %zu dims\n  give one for each dim, or one and no dims", shifts.count,
                 dims.count);
    if (dims.count == 0 || x->shape.rank == 0) {
        tide_tensor *rolled = roll_along(b, TIDE_CALL(b, flatten, x), 0, shifts.items[0]);
        return tide_return(call, TIDE_CALL(b, view, rolled, &x->shape));
    }
    for (size_t i = 0; i < dims.count; i++)
        x = roll_along(b, x, dims.items[i], shifts.items[i]);
    return tide_return(call, x);
}

TIDE_OP(roll, "roll(Tensor input, Size shifts, Dim[]? dims=nil) -> Tensor",
    .doc = "Moves elements on by shifts along dims, wrapping round. Without dims, as if flattened.",
    .compose = roll, .samples = "f[n,k], m; f[n,k,m], {j,-2}, {3,1}");

/* Repeating --------------------------------------------------------------------------------- */

/* A new vector: `x` in the shape `once`, expanded to `repeated`. */
static tide_tensor *copy_expanded(tide_builder *b, tide_tensor *x, const tide_shape *once,
                                  const tide_shape *repeated)
{
    tide_tensor *copy = TIDE_CALL(b, new_empty, x, repeated);
    return TIDE_CALL(b, flatten, TIDE_UPDATE(b, copy, copy, TIDE_CALL(b, reshape, x, once)));
}

static tide_status prepend_pair(tide_shape *shape, int64_t outer, int64_t inner)
{
    TIDE_TRY(tide_shape_insert(shape, 0, inner));
    return tide_shape_insert(shape, 0, outer);
}

static tide_status multiply_size(tide_shape *shape, int dim, int64_t times)
{
    int64_t count;
    TIDE_REQUIRE(times >= 0, "cannot repeat " TIDE_I64 " times", times);
    TIDE_REQUIRE(!__builtin_mul_overflow(shape->dims[dim], times, &shape->dims[dim]),
                 "repeating " TIDE_I64 " times overflows the size", times);
    return tide_shape_count(&count, shape);
}

/* The inner dims are repeated in one copy as far as a view can show that; then the next ones. */
static tide_status tile(tide_builder *b, tide_call *call)
{
    tide_tensor *result = call->args[0].tensor;
    tide_ints times = call->args[1].ints;
    tide_shape shape = result->shape;
    while ((size_t)shape.rank < times.count)
        TIDE_TRY(tide_shape_insert(&shape, 0, 1));
    int dim = shape.rank, i = (int)times.count;
    do {
        tide_shape once = {1, {tide_shape_product(&shape, dim, shape.rank)}}, repeated = once;
        for (; i > 0 && once.rank + 3 <= TIDE_MAX_DIMS; i--) {
            dim--;
            TIDE_TRY(prepend_pair(&once, 1, shape.dims[dim]));
            TIDE_TRY(prepend_pair(&repeated, times.items[i - 1], shape.dims[dim]));
            TIDE_TRY(multiply_size(&shape, dim, times.items[i - 1]));
        }
        TIDE_TRY(tide_shape_insert(&once, 0, tide_shape_product(&shape, 0, dim)));
        TIDE_TRY(tide_shape_insert(&repeated, 0, once.dims[0]));
        result = copy_expanded(b, result, &once, &repeated);
    } while (i > 0);
    return tide_return(call, TIDE_CALL(b, view, result, &shape));
}

TIDE_OP(tile, "tile(Tensor input, Size dims) -> Tensor",
    .doc = "Lays copies of input side by side: dims says how many along each of the last dims.",
    .compose = tile, .samples = "f[n,k], {2}; f[n,k], {m,1,j}; f[2,1,1,1,2,n], {2,1,1,2,1,2}");

static tide_status repeat(tide_builder *b, tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(call->args[1].ints.count >= (size_t)x->shape.rank,
                 "got %zu repeats for %s\n  it needs one for each dim", call->args[1].ints.count,
                 TIDE_SHOW(x));
    return tile(b, call);
}

TIDE_OP(repeat, "repeat(Tensor input, Size repeats) -> Tensor",
    .doc = "tile, with a count for every dim. Its name is a keyword, so Lua writes x[\"repeat\"](x, 2).",
    .compose = repeat, .samples = "f[n,k], {m,j}");

static tide_status check_output_size(tide_value promised, int64_t size)
{
    TIDE_REQUIRE(tide_is_none(promised) || promised.integer == size,
                 "output_size is " TIDE_I64 ", but the repeats make " TIDE_I64, promised.integer, size);
    return TIDE_OK;
}

static tide_status repeat_interleave(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor;
    int dim = (int)args[2].integer;
    tide_shape shape = tide_is_none(args[2]) || x->shape.rank == 0 ? *TIDE_SHAPE(x->numel) : x->shape;
    TIDE_TRY(multiply_size(&shape, dim, args[1].integer));
    TIDE_TRY(check_output_size(args[3], shape.dims[dim]));
    int64_t block = tide_shape_product(&shape, dim + 1, shape.rank),
            blocks = block > 0 ? x->numel / block : 0;
    tide_tensor *repeated =
        copy_expanded(b, x, TIDE_SHAPE(blocks, 1, block), TIDE_SHAPE(blocks, args[1].integer, block));
    return tide_return(call, TIDE_CALL(b, view, repeated, &shape));
}

TIDE_OP(repeat_interleave,
    "repeat_interleave(Tensor input, int repeats, Dim? dim=nil, *, int? output_size=nil) -> Tensor",
    .doc = "Repeats each slice of a dim in turn. Without dim, each element, into a vector.",
    .compose = repeat_interleave, .samples = "f[n,k], m; f[n,k,j], m, 2");

/* Position i, repeats[i] times over. */
static tide_status repeated_positions(tide_builder *b, tide_call *call)
{
    tide_tensor *repeats = call->args[0].tensor;
    TIDE_REQUIRE(repeats->shape.rank == 1, "repeats must be a vector, not %s", TIDE_SHOW(repeats));
    /* In float64, which cannot wrap round. */
    tide_tensor *sum = TIDE_CALL(b, sum, repeats, TIDE_NONE, false, TIDE_FLOAT64);
    tide_tensor *checked = TIDE_CALL(b, where, TIDE_CALL(b, any, TIDE_CALL(b, lt, repeats, 0)), -1, sum);
    double total;
    TIDE_TRY(b->status);
    TIDE_TRY(tide_tensor_to_host(&total, checked, TIDE_FLOAT64));
    TIDE_REQUIRE(total >= 0, "repeats holds a negative number");
    TIDE_REQUIRE(total < 0x1p53, "the repeats add up to %g, which is too many", total);
    TIDE_TRY(check_output_size(call->args[1], (int64_t)total));

    /* The position goes up by one wherever a run starts. */
    tide_tensor *starts = TIDE_CALL(b, sub, TIDE_CALL(b, cumsum, repeats, 0), repeats);
    tide_tensor *steps = TIDE_CALL(b, new_zeros, starts, TIDE_INTS((int64_t)total + 1));
    TIDE_UPDATE(b, put, steps, TIDE_TENSORS(TIDE_UPDATE(b, add, starts, TIDE_INDEX_BASE)),
                tide_operand_for(b, TIDE_VALUE(1), steps), true, false);
    tide_tensor *positions =
        TIDE_CALL(b, cumsum, TIDE_CALL(b, slice, steps, 0, 0, (int64_t)total), 0, repeats->dtype);
    return tide_return(call, TIDE_UPDATE(b, add, positions, TIDE_INDEX_BASE - 1));
}

TIDE_OP(repeat_positions, "repeat_interleave(Tensor repeats, *, int? output_size=nil) -> Tensor",
    .doc = "Each position of repeats, as often as it says there.",
    .dtypes = TIDE_ONLY(TIDE_INT32) | TIDE_ONLY(TIDE_INT64), .compose = repeated_positions, .samples = "i(3)[n]");

static tide_status repeat_unevenly(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *repeats = args[1].tensor;
    if (tide_is_none(args[2]) || x->shape.rank == 0)
        x = TIDE_CALL(b, flatten, x);
    TIDE_TRY(b->status);
    int64_t dim = args[2].integer, size = x->shape.dims[dim];
    TIDE_REQUIRE(repeats->shape.rank <= 1 && (repeats->numel == size || repeats->numel == 1),
                 "repeats %s does not fit %s\n  it needs one count, or " TIDE_I64, TIDE_SHOW(repeats),
                 TIDE_SHOW(args[0].tensor), size);
    tide_tensor *positions =
        TIDE_CALL(b, repeat_positions, TIDE_CALL(b, expand, repeats, TIDE_INTS(size)), args[3]);
    return tide_return(call, TIDE_CALL(b, index_select, x, dim, positions));
}

TIDE_OP(repeat_unevenly,
    "repeat_interleave(Tensor input, Tensor repeats, Dim? dim=nil, *, int? output_size=nil) -> Tensor",
    .doc = "The same, with a count for each slice.",
    .compose = repeat_unevenly, .samples = "f[n,k], i(3)[k], 2; f[n,k], i(3)[]");
