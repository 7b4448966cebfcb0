/* The rarer smooth activations, most of them made of those in activations.c. */
#include "ops/copies.h"
#include "ops/pointwise.h"
#include "ops/selu.h"

#define ACTIVATION .scope = TIDE_SCOPE_FUNCTIONAL, .domain = {-5, 5}
#define COMPOSED ACTIVATION, .dtypes = TIDE_FLOATS

TIDE_GRADIENT(logsigmoid, TIDE_CALL(b, mul, grad, TIDE_CALL(b, sigmoid, TIDE_CALL(b, neg, x))))
TIDE_POINTWISE(logsigmoid, FLOATS, (x), (x > 0 ? 0 : x) - s_log1p(s_exp(-s_abs(x))),
    "logsigmoid(Tensor input) -> Tensor",
    .doc = "log(sigmoid(x)), without overflow.",
    ACTIVATION, .vjp = logsigmoid_vjp, .reads = {TIDE_ARG(0)});

static tide_status mish(tide_builder *b, tide_call *call)
{
    tide_tensor *x = tide_widened(b, call->args[0].tensor),
                *gate = TIDE_CALL(b, tanh, TIDE_CALL(b, softplus, x));
    return tide_return_narrowed(b, call, TIDE_CALL(b, mul, x, gate));
}

TIDE_OP(mish, "mish(Tensor input, bool inplace=false) -> Tensor",
    .doc = "x * tanh(softplus(x)).", COMPOSED, .compose = mish, .samples = "f[N]");

static tide_status selu(tide_builder *b, tide_call *call)
{
    tide_tensor *curve = TIDE_CALL(b, elu, tide_widened(b, call->args[0].tensor), TIDE_SELU_ALPHA);
    return tide_return_narrowed(b, call, TIDE_CALL(b, mul, curve, TIDE_SELU_SCALE));
}

TIDE_OP(selu, "selu(Tensor input, bool inplace=false) -> Tensor",
    .doc = "elu, scaled so that it keeps a mean of 0 and a variance of 1.",
    COMPOSED, .traits = TIDE_IN_PLACE, .compose = selu, .samples = "f[N]");

static tide_status celu(tide_builder *b, tide_call *call)
{
    double alpha = call->args[1].real;
    TIDE_REQUIRE(alpha != 0, "alpha cannot be 0\n  the input is divided by it");
    tide_tensor *x = tide_widened(b, call->args[0].tensor);
    tide_tensor *below = TIDE_CALL(b, expm1, TIDE_CALL(b, div, TIDE_CALL(b, clamp_max, x, 0), alpha));
    return tide_return_narrowed(b, call, TIDE_CALL(b, add, TIDE_CALL(b, relu, x), below, alpha));
}

TIDE_OP(celu, "celu(Tensor input, float alpha=1, bool inplace=false) -> Tensor",
    .doc = "x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere.",
    COMPOSED, .traits = TIDE_IN_PLACE, .compose = celu, .samples = "f[N], 1.5; f[N], -4");

static tide_status softsign(tide_builder *b, tide_call *call)
{
    tide_value x = call->args[0];
    return tide_return(call, TIDE_CALL(b, div, x, TIDE_CALL(b, add, TIDE_CALL(b, abs, x), 1)));
}

TIDE_OP(softsign, "softsign(Tensor input) -> Tensor",
    .doc = "x / (1 + abs(x)).", ACTIVATION, .compose = softsign, .samples = "f[N]");

static tide_status tanhshrink(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, sub, call->args[0], TIDE_CALL(b, tanh, call->args[0])));
}

TIDE_OP(tanhshrink, "tanhshrink(Tensor input) -> Tensor",
    .doc = "x - tanh(x).", ACTIVATION, .compose = tanhshrink, .samples = "f[N]");

/* Along a dim ------------------------------------------------------------------------------- */

static tide_status glu(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    TIDE_REQUIRE(x->shape.rank > 0 && x->shape.dims[dim] % 2 == 0,
                 "cannot halve dim " TIDE_I64 " of %s\n  its size must be even", dim + 1, TIDE_SHOW(x));
    int64_t half = x->shape.dims[dim] / 2;
    tide_tensor *gate = TIDE_CALL(b, sigmoid, TIDE_CALL(b, slice, x, dim, half, half));
    return tide_return(call, TIDE_CALL(b, mul, TIDE_CALL(b, slice, x, dim, 0, half), gate));
}

TIDE_OP(glu, "glu(Tensor input, Dim dim=-1) -> Tensor",
    .doc = "The first half of a dim times the sigmoid of the second.",
    COMPOSED, .compose = glu, .samples = "f[n,2*K]; f[2*n,k], 1");

static tide_status softmin(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    x = TIDE_CALL(b, to_dtype, x, tide_dtype_or(call->args[2], x->dtype));
    return tide_return(call, TIDE_CALL(b, softmax, TIDE_CALL(b, neg, x), call->args[1]));
}

TIDE_OP(softmin, "softmin(Tensor input, Dim dim, *, DType? dtype=nil) -> Tensor",
    .doc = "softmax of -x.", ACTIVATION, .compose = softmin, .samples = "f[n,K], 2",
    TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status gumbel_softmax(tide_builder *b, tide_call *call)
{
    enum { LOGITS, TAU, HARD, EPS, DIM, GENERATOR };
    const tide_value *args = call->args;
    TIDE_REQUIRE(args[TAU].real > 0, "tau is %g\n  it must be above 0", args[TAU].real);
    tide_tensor *x = tide_widened(b, args[LOGITS].tensor),
                *draws = TIDE_CALL(b, rand_like, x, args[GENERATOR]);
    /* A draw of 0 would give a row of one logit no finite score. */
    tide_tensor *waits = TIDE_CALL(b, neg, TIDE_CALL(b, log, TIDE_CALL(b, clamp_min, draws, 1e-30)));
    tide_tensor *scores = TIDE_CALL(b, sub, x, TIDE_CALL(b, log, waits));
    tide_tensor *soft = TIDE_CALL(b, softmax, TIDE_CALL(b, div, scores, args[TAU]), args[DIM]);
    if (!args[HARD].integer)
        return tide_return_narrowed(b, call, soft);
    tide_tensor *winners = TIDE_CALL(b, argmax, soft, args[DIM], true);
    tide_tensor *hard = TIDE_CALL(b, scatter, TIDE_CALL(b, zeros_like, soft), args[DIM], winners, 1);
    tide_tensor *nothing = TIDE_CALL(b, sub, soft, TIDE_CALL(b, detach, soft));
    return tide_return_narrowed(b, call, TIDE_CALL(b, add, hard, nothing));
}

TIDE_OP(gumbel_softmax,
    "gumbel_softmax(Tensor logits, float tau=1, bool hard=false, float eps=1e-10, Dim dim=-1, *, "
    "Generator? generator=nil) -> Tensor",
    .doc = "A relaxed draw of one class. If hard it is one-hot, and keeps the relaxed gradient. eps is unused.",
    COMPOSED, .compose = gumbel_softmax, .samples = "f[n,k], 2", TIDE_AUTOCAST(KEEP, FLOAT32));
