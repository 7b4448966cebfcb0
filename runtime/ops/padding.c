/* Padding. One fused op, _pad, adds margins; pad also crops, with views. */
#include "ops/padding.h"

#include "dispatch/builder.h"

enum { INPUT, PAD, MODE, VALUE };

static tide_status check_pairs(const tide_tensor *x, tide_ints pad)
{
    TIDE_REQUIRE(pad.count % 2 == 0 && pad.count / 2 <= (size_t)x->shape.rank,
                 "cannot pad %s by %zu values\n  give two for each dim to pad, starting with the last",
                 TIDE_SHOW(x), pad.count);
    return TIDE_OK;
}

/* The widest margin that a dim of `size` can fill. */
static int64_t widest_margin(tide_pad_mode mode, int64_t size)
{
    if (mode == TIDE_PAD_CONSTANT || (mode == TIDE_PAD_REPLICATE && size > 0))
        return INT64_MAX / 4;
    return mode == TIDE_PAD_REFLECT ? tide_max(size - 1, 0) : size;
}

static tide_status infer_margins(tide_call *call)
{
    const tide_tensor *x = call->args[INPUT].tensor;
    TIDE_TRY(check_pairs(x, call->args[PAD].ints));
    TIDE_TRY(tide_check_scalar_fits(call->args[VALUE], x->dtype));
    tide_shape shape = x->shape;
    for (int dim = 0; dim < shape.rank; dim++) {
        tide_margins m = tide_margins_of(call->args[PAD].ints, shape.rank, dim);
        int64_t limit = widest_margin((tide_pad_mode)call->args[MODE].integer, shape.dims[dim]);
        TIDE_REQUIRE(tide_min(m.before, m.after) >= 0 && tide_max(m.before, m.after) <= limit,
                     "cannot pad dim %d of %s by " TIDE_I64 " and " TIDE_I64
                     "\n  in this mode it takes at most " TIDE_I64 " on each side",
                     dim + 1, TIDE_SHOW(x), m.before, m.after, limit);
        shape.dims[dim] += m.before + m.after;
    }
    bool is_channels_last = tide_tensor_nearest_format(x) == TIDE_CHANNELS_LAST;
    return is_channels_last ? tide_infer_like(call, 0, x->dtype, &shape, x)
                            : tide_infer(call, 0, x->dtype, &shape, NULL);
}

/* The positions that fill `count` places from `first`, where the dim itself has places 0..size-1. */
static tide_tensor *sources(tide_builder *b, const tide_tensor *x, tide_pad_mode mode, int64_t size,
                            int64_t first, int64_t count)
{
    tide_tensor *places = TIDE_CALL(b, arange_from, first, first + count, 1, TIDE_INT64, x->device);
    if (mode == TIDE_PAD_REPLICATE) {
        places = TIDE_CALL(b, clamp, places, 0, size - 1);
    } else if (mode == TIDE_PAD_CIRCULAR) {
        places = TIDE_CALL(b, remainder, places, size);
    } else {
        tide_tensor *to_last = TIDE_CALL(b, sub, size - 1, TIDE_CALL(b, abs, places));
        places = TIDE_CALL(b, sub, size - 1, TIDE_CALL(b, abs, to_last));
    }
    return TIDE_CALL(b, add, places, TIDE_INDEX_BASE);
}

static tide_tensor *constant_margin(tide_builder *b, const tide_tensor *x, int dim, int64_t width,
                                    tide_value value)
{
    tide_shape shape = x->shape;
    shape.dims[dim] = width;
    return TIDE_CALL(b, full, &shape, value, x->dtype, x->device);
}

static tide_status add_margins(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    const tide_shape *shape = &args[INPUT].tensor->shape;
    tide_pad_mode mode = (tide_pad_mode)args[MODE].integer;
    tide_tensor *x = TIDE_CALL(b, clone, args[INPUT]);
    for (int dim = 0; dim < shape->rank; dim++) {
        tide_margins m = tide_margins_of(args[PAD].ints, shape->rank, dim);
        int64_t size = shape->dims[dim];
        if (m.before + m.after == 0)
            continue;
        if (mode == TIDE_PAD_CONSTANT) {
            tide_tensor *before = constant_margin(b, x, dim, m.before, args[VALUE]);
            tide_tensor *after = constant_margin(b, x, dim, m.after, args[VALUE]);
            x = TIDE_CALL(b, join, TIDE_TENSORS(before, x, after), dim);
        } else {
            tide_tensor *positions = sources(b, x, mode, size, -m.before, m.before + size + m.after);
            x = TIDE_CALL(b, index_select, x, dim, positions);
        }
    }
    return tide_return(call, x);
}

/* Cuts the margins of `dim` off `grad`, and adds each to the places that filled it. */
static tide_tensor *fold_margins(tide_builder *b, tide_tensor *grad, tide_pad_mode mode, int dim,
                                 tide_margins m, int64_t size)
{
    tide_tensor *inner = TIDE_CALL(b, slice, grad, dim, m.before, size);
    if (mode == TIDE_PAD_CONSTANT)
        return inner;
    inner = TIDE_CALL(b, clone, inner);
    const int64_t firsts[] = {-m.before, size}, widths[] = {m.before, m.after};
    for (int side = 0; side < 2; side++) {
        tide_tensor *margin = TIDE_CALL(b, slice, grad, dim, m.before + firsts[side], widths[side]);
        tide_tensor *positions = sources(b, grad, mode, size, firsts[side], widths[side]);
        TIDE_UPDATE(b, put, TIDE_CALL(b, transpose, inner, 0, dim), TIDE_TENSORS(positions),
                    TIDE_CALL(b, transpose, margin, 0, dim), true, false);
    }
    return inner;
}

static void margins_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_shape *shape = &v->args[INPUT].tensor->shape;
    tide_tensor *grad = v->grad_out[0];
    for (int dim = 0; dim < shape->rank; dim++) {
        tide_margins m = tide_margins_of(v->args[PAD].ints, shape->rank, dim);
        if (m.before + m.after > 0)
            grad = fold_margins(b, grad, (tide_pad_mode)v->args[MODE].integer, dim, m, shape->dims[dim]);
    }
    v->grad_in[INPUT] = grad;
}

TIDE_OP(add_margins, "_pad(Tensor input, int[] pad, " TIDE_PAD_MODE ", Scalar value) -> Tensor",
    .doc = "pad, with no negative margin.",
    .infer = infer_margins, .compose = add_margins, .vjp = margins_vjp,
    .samples = "f[n,k,M], {1,2,0,3}, 'constant', 1.5; f[n,c,k+2,4], {3,1,2,0}, 'reflect', 0; "
               "f[n,c,k], {m,2,1,1,0,1}, 'replicate', 0; f[2,C,k+1,2], {2,1,1,2}, 'circular', 0");

/* Removes the negative margins. */
static tide_tensor *crop(tide_builder *b, tide_tensor *x, tide_ints pad)
{
    const tide_shape shape = x->shape;
    for (int dim = 0; dim < shape.rank; dim++) {
        tide_margins m = tide_margins_of(pad, shape.rank, dim);
        int64_t size = shape.dims[dim], before = tide_min(m.before, 0), after = tide_min(m.after, 0);
        if (before < -size || after < -(size + before))
            tide_builder_fail(b, TIDE_FAIL(TIDE_INVALID,
                                           "cannot pad dim %d of %s by " TIDE_I64 " and " TIDE_I64
                                           "\n  that removes more than its " TIDE_I64 " elements",
                                           dim + 1, TIDE_SHOW_SHAPE(&shape), m.before, m.after, size));
        else if (before + after < 0)
            x = TIDE_CALL(b, slice, x, dim, -before, size + before + after);
    }
    return x;
}

static tide_status pad(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[INPUT].tensor;
    tide_ints given = args[PAD].ints;
    tide_pad_mode mode = (tide_pad_mode)args[MODE].integer;
    tide_value value = tide_is_none(args[VALUE]) ? TIDE_VALUE(0) : args[VALUE];
    TIDE_TRY(check_pairs(x, given));
    TIDE_REQUIRE(mode == TIDE_PAD_CONSTANT || tide_scalar_real(value) == 0,
                 "value is %g, but only the mode \"constant\" takes one", tide_scalar_real(value));

    int64_t widths[2 * TIDE_MAX_DIMS];
    for (size_t i = 0; i < given.count; i++)
        widths[i] = tide_max(given.items[i], 0);
    /* As in PyTorch, a reflection or a repeated edge may show elements that are cropped. */
    bool crops_first = mode == TIDE_PAD_CONSTANT || mode == TIDE_PAD_CIRCULAR;
    x = crops_first ? crop(b, x, given) : x;
    x = TIDE_CALL(b, add_margins, x, ((tide_ints){widths, given.count}), mode, value);
    tide_tensor *result = crops_first ? x : crop(b, x, given);
    return tide_return(call, result == x ? x : TIDE_CALL(b, clone, result));
}

TIDE_OP(pad, "pad(Tensor input, int[] pad, " TIDE_PAD_MODE "=constant, Scalar? value=nil) -> Tensor",
    .doc = "input with margins. pad has the widths before and after the last dim, then the dim before it, "
           "and so on; a negative one crops.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .compose = pad,
    .samples = "f[n,k+1], {-1,2}; f[n,c,k+2], {2,-1}, 'reflect'; f[n,k+2,m], {1,0,-1,1}, 'circular'");
