/* Tensors made from a shape or a rule. */
#include "ops/factories.h"

#include "ops/pointwise.h"

static tide_status infer_empty(tide_call *call)
{
    tide_shape shape = tide_size_arg(call, 0);
    return tide_infer(call, 0, tide_dtype_or(call->args[1], TIDE_FLOAT32), &shape, NULL);
}

TIDE_OP(empty, "empty(Size size, " TIDE_FACTORY_PARAMS,
    .doc = "A tensor whose elements are not initialised.",
    .traits = TIDE_UNSPECIFIED | TIDE_CONSTANT, .infer = infer_empty, .samples = "{n,k}");

static tide_status infer_empty_like(tide_call *call)
{
    const tide_tensor *model = call->args[0].tensor;
    if (!tide_is_none(call->args[2]))
        call->device = call->args[2].device;
    return tide_infer_like(call, 0, tide_dtype_or(call->args[1], model->dtype), &model->shape, model);
}

TIDE_OP(empty_like, "empty_like(Tensor input, " TIDE_FACTORY_PARAMS,
    .doc = "An uninitialised tensor with the shape and layout of input.",
    .traits = TIDE_UNSPECIFIED | TIDE_CONSTANT, .infer = infer_empty_like, .samples = "f[n,k]",
    .sharding = {.splits = "?*->*"});

tide_tensor *tide_factory_blank(tide_builder *b, tide_value size, const tide_value *options,
                                tide_dtype default_dtype)
{
    return TIDE_CALL(b, empty, size, tide_dtype_or(options[0], default_dtype), options[1]);
}

tide_tensor *tide_factory_blank_like(tide_builder *b, tide_tensor *model, const tide_value *options)
{
    return TIDE_CALL(b, empty_like, model, options[0], options[1]);
}

/* Constants --------------------------------------------------------------------------------- */

static tide_tensor *blank_beside(tide_builder *b, const tide_tensor *model, tide_value size,
                                 const tide_value *options)
{
    tide_device device = tide_is_none(options[1]) ? model->device : options[1].device;
    return TIDE_CALL(b, empty, size, tide_dtype_or(options[0], model->dtype), device);
}

static tide_status new_empty(tide_builder *b, tide_call *call)
{
    return tide_return(call, blank_beside(b, call->args[0].tensor, call->args[1], &call->args[2]));
}

TIDE_OP(new_empty, "new_empty(Tensor input, Size size, " TIDE_FACTORY_PARAMS,
    .doc = "An uninitialised tensor with the dtype and device of input.",
    .traits = TIDE_UNSPECIFIED | TIDE_CONSTANT, .compose = new_empty, .samples = "f[m], {n,k}");

/* NAME, NAME_like and new_NAME. `extra` is 1 if `value_param` declares a parameter, else 0; `value`
 * may use `last`, the argument before the options. */
#define CONSTANT_FACTORIES(name, what, value_param, extra, value, default_dtype, sample) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        const tide_value *args = call->args, *last = &args[extra]; \
        tide_tensor *blank = tide_factory_blank(b, args[0], last + 1, default_dtype); \
        return tide_return(call, TIDE_UPDATE(b, fill, blank, value)); \
    } \
    TIDE_OP(name, #name "(Size size, " value_param TIDE_FACTORY_PARAMS, \
        .doc = "A tensor of " what ".", \
        .traits = TIDE_CONSTANT, .compose = name, .samples = "{n,k}" sample); \
\
    static tide_status name##_like(tide_builder *b, tide_call *call) \
    { \
        const tide_value *args = call->args, *last = &args[extra]; \
        tide_tensor *blank = tide_factory_blank_like(b, args[0].tensor, last + 1); \
        return tide_return(call, TIDE_UPDATE(b, fill, blank, value)); \
    } \
    TIDE_OP(name##_like, #name "_like(Tensor input, " value_param TIDE_FACTORY_PARAMS, \
        .doc = "A tensor of " what " with the shape, layout, dtype and device of input.", \
        .traits = TIDE_CONSTANT, .compose = name##_like, .samples = "f[n,k]" sample); \
\
    static tide_status new_##name(tide_builder *b, tide_call *call) \
    { \
        const tide_value *args = call->args, *last = &args[1 + (extra)]; \
        tide_tensor *blank = blank_beside(b, args[0].tensor, args[1], last + 1); \
        return tide_return(call, TIDE_UPDATE(b, fill, blank, value)); \
    } \
    TIDE_OP(new_##name, "new_" #name "(Tensor input, Size size, " value_param TIDE_FACTORY_PARAMS, \
        .doc = "A tensor of " what " with the dtype and device of input.", \
        .traits = TIDE_CONSTANT, .compose = new_##name, .samples = "f[m], {n,k}" sample)

CONSTANT_FACTORIES(zeros, "zeros", "", 0, 0, TIDE_FLOAT32, "");
CONSTANT_FACTORIES(ones, "ones", "", 0, 1, TIDE_FLOAT32, "");
CONSTANT_FACTORIES(full, "one value", "Scalar fill_value, ", 1, *last, tide_promote_values(last, 1), ", 1.5");

/* Sequences --------------------------------------------------------------------------------- */

static tide_status infer_count_up(tide_call *call)
{
    return tide_infer(call, 0, TIDE_INT64, TIDE_SHAPE(call->args[0].integer), NULL);
}

TIDE_OP(count_up, "_count_up(int count, Device? device=nil) -> Tensor",
    .doc = "0, 1, ... up to count - 1.", .infer = infer_count_up, .samples = "N");

/* start + step * i, in int64 if both are integers and otherwise in float64. */
static tide_tensor *progression(tide_builder *b, int64_t count, tide_value start, tide_value step,
                                tide_value device)
{
    tide_tensor *steps = TIDE_CALL(b, count_up, count, device);
    if (start.kind == TIDE_VALUE_FLOAT || step.kind == TIDE_VALUE_FLOAT)
        steps = TIDE_CALL(b, cast, steps, TIDE_FLOAT64);
    return TIDE_UPDATE(b, add, TIDE_UPDATE(b, mul, steps, step), start);
}

static tide_status arange_from(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    double start = tide_scalar_real(args[0]), stop = tide_scalar_real(args[1]);
    double step = tide_scalar_real(args[2]), count = ceil((stop - start) / step);
    TIDE_REQUIRE(step != 0 && isfinite(step) && (stop - start) / step >= 0 && count < 0x1p56,
                 "cannot count from %g to %g in steps of %g", start, stop, step);

    bool is_whole = !tide_dtype_is_floating(tide_promote_values(args, 3));
    int64_t length = (int64_t)count;
    if (is_whole) { /* doubles round integers above 2^53 */
        __int128 distance = (__int128)args[1].integer - args[0].integer;
        length = (int64_t)(distance / args[2].integer + (distance % args[2].integer != 0));
    }
    tide_tensor *values = progression(b, length, args[0], args[2], args[4]);
    tide_dtype dtype = tide_dtype_or(args[3], is_whole ? TIDE_INT64 : TIDE_FLOAT32);
    return tide_return(call, TIDE_CALL(b, to_dtype, values, dtype));
}

TIDE_OP(arange_from, "arange(Scalar start, Scalar stop, Scalar step=1, " TIDE_FACTORY_PARAMS,
    .doc = "Values from start up to, but not including, stop.",
    .compose = arange_from, .samples = "1, N+1; 0.5, n, 0.25");

static tide_status arange(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, arange_from, 0, args[0], 1, args[1], args[2]));
}

TIDE_OP(arange, "arange(Scalar stop, " TIDE_FACTORY_PARAMS,
    .doc = "Values from 0 up to, but not including, stop.", .compose = arange, .samples = "N");

static tide_status linspace(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    int64_t steps = args[2].integer;
    TIDE_REQUIRE(steps >= 0, "steps is negative: " TIDE_I64, steps);
    double step = (args[1].real - args[0].real) / (double)tide_max(steps - 1, 1);
    tide_tensor *values = progression(b, steps, args[0], TIDE_VALUE(step), args[4]);
    if (steps > 1)
        TIDE_UPDATE(b, fill, TIDE_CALL(b, select, values, 0, -1), args[1]);
    return tide_return(call, TIDE_CALL(b, to_dtype, values, tide_dtype_or(args[3], TIDE_FLOAT32)));
}

TIDE_OP(linspace, "linspace(float start, float stop, int steps, " TIDE_FACTORY_PARAMS,
    .doc = "steps evenly spaced values, from start to stop inclusive.",
    .compose = linspace, .samples = "-1, 2, N");

static tide_status eye(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *rows = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, count_up, args[0], args[3]), 1);
    tide_tensor *columns = TIDE_CALL(b, count_up, tide_is_none(args[1]) ? args[0] : args[1], args[3]);
    return tide_return(
        call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, eq, rows, columns), tide_dtype_or(args[2], TIDE_FLOAT32)));
}

TIDE_OP(eye, "eye(int n, int? m=nil, " TIDE_FACTORY_PARAMS,
    .doc = "An n by m matrix with ones on the diagonal.", .compose = eye, .samples = "n; n, k");
