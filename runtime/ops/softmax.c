/* Softmax, its logarithm, and logsumexp. */
#include "ops/copies.h"
#include "ops/pointwise.h"

/* What to subtract so that exp cannot overflow. It cancels, so it carries no gradient. */
static tide_tensor *shift_for(tide_builder *b, tide_tensor *x, tide_value dims)
{
    if (x->numel == 0)
        return TIDE_CALL(b, new_zeros, x, TIDE_SCALAR_SHAPE);
    return TIDE_CALL(b, amax, TIDE_CALL(b, detach, x), dims, true);
}

/* The kernels ------------------------------------------------------------------------------- */

static tide_status infer_softmax(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

static tide_status softmax_along(tide_builder *b, tide_call *call)
{
    tide_tensor *x = tide_widened(b, call->args[0].tensor);
    tide_value dim = TIDE_VALUE(((tide_ints){&call->args[1].integer, 1}));
    tide_tensor *shifted = TIDE_CALL(b, sub, x, shift_for(b, x, dim));
    tide_tensor *powers = TIDE_CALL(b, exp, shifted), *total = TIDE_CALL(b, sum, powers, dim, true);
    tide_tensor *y = call->args[2].integer ? TIDE_CALL(b, sub, shifted, TIDE_CALL(b, log, total))
                                           : TIDE_CALL(b, div, powers, total);
    return tide_return_narrowed(b, call, y);
}

TIDE_GRADIENT(softmax_along, TIDE_CALL(b, softmax_backward, grad, y, args[1], args[2]))
TIDE_OP(softmax_along, "_softmax(Tensor input, Dim dim, bool log) -> Tensor",
    .doc = "softmax, or log_softmax if log.",
    .dtypes = TIDE_FLOATS, .infer = infer_softmax, .compose = softmax_along,
    .vjp = softmax_along_vjp, .reads = {TIDE_RESULT(0)},
    .sharding = {.splits = "*->*"},
    .samples = "f[n,K], 2, false; f[n,K], 2, true; f[n,k,M], 2, false; f[k,M], 1, true");

static tide_status infer_softmax_backward(tide_call *call)
{
    const tide_tensor *grad = call->args[0].tensor, *y = call->args[1].tensor;
    TIDE_REQUIRE(grad->dtype == y->dtype && tide_shape_equal(&grad->shape, &y->shape),
                 "%s cannot be the gradient of %s", TIDE_SHOW(grad), TIDE_SHOW(y));
    return infer_softmax(call);
}

static tide_status softmax_backward(tide_builder *b, tide_call *call)
{
    tide_tensor *grad = tide_widened(b, call->args[0].tensor), *y = tide_widened(b, call->args[1].tensor);
    tide_ints dim = {&call->args[2].integer, 1};
    bool is_log = call->args[3].integer;
    tide_tensor *probabilities = is_log ? TIDE_CALL(b, exp, y) : y;
    tide_tensor *log_grad = is_log ? grad : TIDE_CALL(b, mul, grad, y);
    tide_tensor *shared = TIDE_CALL(b, mul, probabilities, TIDE_CALL(b, sum, log_grad, dim, true));
    tide_tensor *result = TIDE_CALL(b, sub, log_grad, shared);
    return tide_return_narrowed(b, call, result);
}

TIDE_OP(softmax_backward, "_softmax_backward(Tensor grad, Tensor result, Dim dim, bool log) -> Tensor",
    .doc = "The gradient of _softmax.",
    .dtypes = TIDE_FLOATS, .infer = infer_softmax_backward, .compose = softmax_backward,
    .sharding = {.splits = "*,*->*"},
    .samples = "f[n,K], f[n,K], 2, false; f[n,K], f[n,K], 2, true; "
               "f[n,k,M], f[n,k,M], 2, false; f[k,M], f[k,M], 1, true");

/* What users call --------------------------------------------------------------------------- */

static tide_status convert_and_normalise(tide_builder *b, tide_call *call, bool is_log)
{
    tide_tensor *x = call->args[0].tensor;
    if (!tide_is_none(call->args[2]))
        x = TIDE_CALL(b, to_dtype, x, call->args[2]);
    return tide_return(call, TIDE_CALL(b, softmax_along, x, call->args[1], is_log));
}

static tide_status softmax(tide_builder *b, tide_call *call)
{
    return convert_and_normalise(b, call, false);
}

static tide_status log_softmax(tide_builder *b, tide_call *call)
{
    return convert_and_normalise(b, call, true);
}

#define SOFTMAX_PARAMS "(Tensor input, Dim dim, DType? dtype=nil) -> Tensor"
#define SOFTMAX .scope = TIDE_SCOPE_BOTH, .samples = "f[n,K], -1; f[n,k,m], 2; f[], 1"

TIDE_OP(softmax, "softmax" SOFTMAX_PARAMS,
    .doc = "exp(x), scaled to sum to 1 along a dim. The input is first converted to dtype.",
    .compose = softmax, SOFTMAX, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(log_softmax, "log_softmax" SOFTMAX_PARAMS,
    .doc = "The logarithm of softmax, accurate where softmax underflows.",
    .compose = log_softmax, SOFTMAX, TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status logsumexp(tide_builder *b, tide_call *call)
{
    tide_tensor *input = call->args[0].tensor;
    tide_dtype dtype = tide_dtype_is_floating(input->dtype) ? input->dtype : TIDE_FLOAT32;
    tide_tensor *x = TIDE_CALL(b, to_dtype, input, tide_dtype_for_math(dtype));
    tide_value dims = call->args[1];
    tide_tensor *shift = shift_for(b, x, dims);
    shift = TIDE_CALL(b, where, TIDE_CALL(b, isinf, shift), 0, shift); /* inf - inf would be NaN */
    tide_tensor *powers = TIDE_CALL(b, exp, TIDE_CALL(b, sub, x, shift));
    tide_tensor *total = TIDE_CALL(b, sum, powers, dims, call->args[2]);
    if (x->numel > 0)
        shift = TIDE_CALL(b, view_as, shift, total);
    tide_tensor *result = TIDE_CALL(b, add, TIDE_CALL(b, log, total), shift);
    return tide_return(call, TIDE_CALL(b, to_dtype, result, dtype));
}

TIDE_OP(logsumexp, "logsumexp(Tensor input, Dim[] dim, bool keepdim=false) -> Tensor",
    .doc = "log(sum(exp(x))) over some dims, without overflow.",
    .compose = logsumexp, .samples = "f[n,K], 2; f[n,k,m], {1,3}, true", TIDE_AUTOCAST(KEEP, FLOAT32));
