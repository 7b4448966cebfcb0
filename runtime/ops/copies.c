/* Copying, converting and filling. */
#include "ops/copies.h"

#include "core/placement.h"
#include "ops/pointwise.h"

tide_status tide_check_scalar_fits(tide_value scalar, tide_dtype dtype)
{
    if (tide_dtype_category(dtype) != TIDE_CATEGORY_INTEGER)
        return TIDE_OK;
    int64_t high = dtype == TIDE_UINT8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * tide_dtype_size(dtype));
    int64_t low = dtype == TIDE_UINT8 ? 0 : -high - 1;
    bool fits = scalar.kind == TIDE_VALUE_FLOAT
                    ? trunc(scalar.real) >= (double)low && scalar.real < (double)high + 1
                    : scalar.integer >= low && scalar.integer <= high;
    TIDE_REQUIRE(fits, "%.17g does not fit in %s, which holds " TIDE_I64 ".." TIDE_I64,
                 tide_scalar_real(scalar), tide_dtype_name(dtype), low, high);
    return TIDE_OK;
}

tide_tensor *tide_operand_for(tide_builder *b, tide_value operand, const tide_tensor *target)
{
    if (operand.kind == TIDE_VALUE_TENSOR)
        return TIDE_CALL(b, to_dtype, operand, target->dtype);
    return TIDE_CALL(b, full, TIDE_SCALAR_SHAPE, operand, target->dtype, target->device);
}

static tide_status infer_copy(tide_call *call)
{
    const tide_tensor *target = call->args[0].tensor;
    tide_value source = call->args[1];
    if (source.kind != TIDE_VALUE_TENSOR)
        TIDE_TRY(tide_check_scalar_fits(source, target->dtype));
    else
        TIDE_REQUIRE(tide_shape_broadcasts_to(&source.tensor->shape, &target->shape),
                     "%s does not broadcast to %s", TIDE_SHOW(source.tensor), TIDE_SHOW(target));
    return tide_infer_like_input(call);
}

static void copy_vjp(tide_builder *b, tide_vjp *v)
{
    (void)b;
    v->grad_in[1] = v->grad_out[0];
}

TIDE_OP(copy, "copy_(Tensor input, Operand src, bool non_blocking=false) -> Tensor",
    .doc = "Overwrites input with src, broadcast and converted.",
    .traits = TIDE_OVERWRITES, .infer = infer_copy, .vjp = copy_vjp,
    .sharding = {.splits = "?*,*->*", .sums = "PP"},
    .samples = "f[n,K], f[n,K]; f[n,k], f[k]; f[n], 1.5");

tide_status tide_require_one_value(tide_value value)
{
    TIDE_REQUIRE(value.kind != TIDE_VALUE_TENSOR || value.tensor->shape.rank == 0,
                 "value must be a number or a tensor with no dims, not %s", TIDE_SHOW(value.tensor));
    return TIDE_OK;
}

static tide_status infer_fill(tide_call *call)
{
    TIDE_TRY(tide_require_one_value(call->args[1]));
    return infer_copy(call);
}

TIDE_OP(fill, "fill_(Tensor input, Operand value) -> Tensor",
    .doc = "Sets every element to value.",
    .traits = TIDE_OVERWRITES, .infer = infer_fill, .vjp = copy_vjp,
    .sharding = {.splits = "?*,*->*"},
    .samples = "f[n,k], 1.5; f[n], f[]");

TIDE_OP(zero, "zero_(Tensor input) -> Tensor",
    .doc = "Sets every element to 0.",
    .traits = TIDE_OVERWRITES | TIDE_CONSTANT, .infer = tide_infer_like_input, .samples = "f[n,k]",
    .sharding = {.splits = "?*->*"});

static tide_status masked_fill(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_require_one_value(call->args[2]));
    return tide_return(call, TIDE_CALL(b, where, call->args[1], tide_operand_for(b, call->args[2], x), x));
}

TIDE_OP(masked_fill, "masked_fill(Tensor input, Mask mask, Operand value) -> Tensor",
    .doc = "input, with value where mask holds.",
    .traits = TIDE_IN_PLACE, .compose = masked_fill, .samples = "f[n,k], b[k], 1.5; f[n], b[n], f[]");

/* Changing dtype and layout ----------------------------------------------------------------- */

#define FORMAT "{preserve_format|contiguous_format|channels_last|channels_last_3d} memory_format"
typedef enum format { PRESERVE, CONTIGUOUS, CHANNELS_LAST, CHANNELS_LAST_3D } format;

static tide_status check_format(const tide_tensor *x, format wanted)
{
    TIDE_REQUIRE(wanted != CHANNELS_LAST || x->shape.rank == 4, "channels_last needs 4 dims, not %s",
                 TIDE_SHOW(x));
    TIDE_REQUIRE(wanted != CHANNELS_LAST_3D || x->shape.rank == 5, "channels_last_3d needs 5 dims, not %s",
                 TIDE_SHOW(x));
    return TIDE_OK;
}

static tide_memory_format order_of(format wanted)
{
    return wanted == CONTIGUOUS ? TIDE_ROW_MAJOR : TIDE_CHANNELS_LAST;
}

static tide_status infer_cast(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_dtype dtype = (tide_dtype)call->args[1].integer;
    format wanted = (format)call->args[2].integer;
    if (wanted == PRESERVE)
        return tide_infer_like(call, 0, dtype, &x->shape, x);
    TIDE_TRY(check_format(x, wanted));
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &x->shape, order_of(wanted));
    return tide_infer(call, 0, dtype, &x->shape, strides);
}

TIDE_GRADIENT(cast, grad)
TIDE_OP(cast, "_cast(Tensor input, DType dtype, " FORMAT "=preserve_format) -> Tensor",
    .doc = "A copy with a dtype and a layout.",
    .infer = infer_cast, .vjp = cast_vjp,
    .sharding = {.splits = "*->*", .sums = "P"},
    .samples = "f[n,k], 'float64'; f[n,C,k,M], 'float64', 'channels_last'; f[n], 'int32'");

static tide_status clone_compose(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    return tide_return(call, TIDE_CALL(b, cast, x, x->dtype, call->args[1]));
}

TIDE_OP(clone, "clone(Tensor input, *, " FORMAT "=preserve_format) -> Tensor",
    .doc = "A copy, which gradients flow through.",
    .compose = clone_compose, .samples = "f[N,K]");

/* Returns `x` itself where that will do. */
static tide_status convert(tide_builder *b, tide_call *call, tide_tensor *x, tide_dtype dtype, format wanted,
                           bool copy)
{
    TIDE_TRY(check_format(x, wanted));
    bool is_in_order = wanted == PRESERVE || tide_tensor_is_contiguous(x, order_of(wanted));
    if (copy || dtype != x->dtype || !is_in_order)
        return tide_return(call, TIDE_CALL(b, cast, x, dtype, wanted));
    if (wanted != PRESERVE)
        x->has_provisional_layout = false; /* now it has been asked for */
    return tide_return(call, x);
}

static tide_status contiguous(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    return convert(b, call, x, x->dtype, (format)call->args[1].integer, false);
}

TIDE_OP(contiguous, "contiguous(Tensor input, *, " FORMAT "=contiguous_format) -> Tensor",
    .doc = "input if it is gapless in that order, or else a copy that is.",
    .compose = contiguous, .samples = "f[N,K]; f[n,C,k,m], memory_format='channels_last'");

/* A local tensor becomes broadcast, and a global one keeps its layout if the mesh allows. */
static tide_status place(tide_tensor **x, tide_builder *b, const tide_placement *placement)
{
    tide_global_options options = {placement->device, tide_tensor_sbp(*x), .copy = true};
    if (options.sbp.count != placement->mesh.rank)
        options.sbp = tide_sbp_broadcast(placement);
    TIDE_TRY(tide_to_global(x, *x, &options));
    return tide_pool_add(&b->owned, *x);
}

/* `options` are the arguments that TO_OPTIONS declares. */
static tide_status move(tide_builder *b, tide_call *call, tide_device device, tide_dtype dtype,
                        const tide_value *options)
{
    const tide_placement *from = tide_placement_of(call->device), *to = tide_placement_of(device);
    tide_tensor *x = call->args[0].tensor;
    bool copy = options[1].integer;
    if (from && !to)
        TIDE_TRY(tide_placement_on(&to, from, device));
    if (to && to != from) {
        TIDE_TRY(place(&x, b, to));
    } else if (!to && !tide_device_equal(device, call->device)) {
        /* The GPU does the converting. */
        if (device.type == TIDE_DEVICE_CPU)
            x = TIDE_CALL(b, to_dtype, x, dtype, false, false, options[2]);
        x = TIDE_CALL(b, transfer, x, device, options[0]);
        TIDE_TRY(b->status);
        copy = false;
    }
    return convert(b, call, x, dtype, (format)options[2].integer, copy);
}

#define TO_OPTIONS "bool non_blocking=false, bool copy=false, *, " FORMAT "=preserve_format) -> Tensor"

static tide_status to_dtype(tide_builder *b, tide_call *call)
{
    return move(b, call, call->device, (tide_dtype)call->args[1].integer, &call->args[2]);
}

TIDE_OP(to_dtype, "to(Tensor input, DType dtype, " TO_OPTIONS,
    .doc = "input with another dtype; itself if nothing changes.",
    .compose = to_dtype, .samples = "f[n,k], 'float64'");

static tide_status to_device(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return move(b, call, tide_is_none(args[1]) ? call->device : args[1].device,
                tide_dtype_or(args[2], args[0].tensor->dtype), &args[3]);
}

TIDE_OP(to_device, "to(Tensor input, Device? device=nil, DType? dtype=nil, " TO_OPTIONS,
    .doc = "input on another device; itself if nothing changes.",
    .compose = to_device, .samples = "f[n,k], 'cpu', 'float64'");

static tide_status to_other(tide_builder *b, tide_call *call)
{
    const tide_tensor *other = call->args[1].tensor;
    return move(b, call, other->device, other->dtype, &call->args[2]);
}

TIDE_OP(to_other, "to(Tensor input, Tensor other, " TO_OPTIONS,
    .doc = "input with the dtype and device of other; itself if nothing changes.",
    .traits = TIDE_ANY_DEVICES, .compose = to_other, .samples = "f[n,k], f[1]");
