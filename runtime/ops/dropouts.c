/* Dropout: of elements, of whole channels, and for self-normalising networks. */
#include <math.h>

#include "ops/pointwise.h"
#include "ops/random.h"
#include "ops/selu.h"

TIDE_POINTWISE(dropout_scale, FLOATS, (draw, p, scale), draw < p ? 0 : scale,
    "_dropout_scale(Tensor draws, float p, float scale) -> Tensor",
    .doc = "0 where a draw is below p, and scale elsewhere.",
    .traits = TIDE_IN_PLACE | TIDE_CONSTANT, .samples = "f[N], 0.5, 2");

static tide_status dropout(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    double p = call->args[1].real;
    TIDE_REQUIRE(p >= 0 && p <= 1, "p must be in [0, 1], but is %g", p);
    if (!call->args[2].integer || p == 0)
        return tide_return(call, x);
    TIDE_TRY(tide_dtype_require(x->dtype, TIDE_FLOATS));
    tide_tensor *scales = TIDE_CALL(b, rand_like, x, call->args[4], tide_dtype_for_math(x->dtype));
    TIDE_UPDATE(b, dropout_scale, scales, p, p < 1 ? 1 / (1 - p) : 0);
    return tide_return_narrowed(b, call, TIDE_CALL(b, mul, x, scales));
}

TIDE_OP(dropout,
    "dropout(Tensor input, float p=0.5, bool training=true, bool inplace=false, " TIDE_GENERATOR_PARAM
    ") -> Tensor",
    .doc = "In training, zeroes each element with probability p and scales the rest by 1 / (1 - p).",
    .scope = TIDE_SCOPE_FUNCTIONAL, .compose = dropout, .samples = "f[N,k], 0.3; f[n], 0.5, false");

/* Variants ---------------------------------------------------------------------------------- */

/* Ones with the sizes of `x` in its first `kept` dims and 1 in the others, after dropout. */
static tide_tensor *dropout_scales(tide_builder *b, const tide_call *call, int kept)
{
    const tide_value *args = call->args;
    const tide_tensor *x = args[0].tensor;
    tide_shape shape = x->shape;
    for (int dim = kept; dim < shape.rank; dim++)
        shape.dims[dim] = 1;
    tide_tensor *ones = TIDE_CALL(b, ones, &shape, tide_dtype_for_math(x->dtype), x->device);
    return TIDE_CALL(b, dropout, ones, args[1], true, false, args[4]);
}

static bool drops_nothing(const tide_call *call)
{
    double p = call->args[1].real;
    return p == 0 || (p > 0 && p <= 1 && !call->args[2].integer);
}

static tide_status drop_channels(tide_builder *b, tide_call *call, int spatial_dims)
{
    tide_tensor *x = call->args[0].tensor;
    int leading = x->shape.rank - spatial_dims;
    TIDE_REQUIRE(leading == 1 || leading == 2,
                 "cannot drop the channels of %s\n  it must have %d dims, or %d without a batch",
                 TIDE_SHOW(x), spatial_dims + 2, spatial_dims + 1);
    if (drops_nothing(call))
        return tide_return(call, x);
    /* PyTorch's dropout2d reads three dims as a batch of sequences. */
    tide_tensor *scales = dropout_scales(b, call, spatial_dims == 2 ? 2 : leading);
    return tide_return_narrowed(b, call, TIDE_CALL(b, mul, x, scales));
}

/* A dropped element takes the value at which selu saturates; an affine map then restores the moments. */
static tide_status drop_to_saturation(tide_builder *b, tide_call *call, int kept)
{
    tide_tensor *x = call->args[0].tensor;
    if (drops_nothing(call))
        return tide_return(call, x);
    double p = call->args[1].real, depth = TIDE_SELU_ALPHA * TIDE_SELU_SCALE;
    double gain = p < 1 ? 1 / sqrt((1 - p) * (1 + p * depth * depth)) : 0;
    tide_tensor *is_dropped = TIDE_CALL(b, eq, dropout_scales(b, call, kept), 0);
    tide_tensor *mixed = TIDE_CALL(b, where, is_dropped, -depth, tide_widened(b, x));
    return tide_return_narrowed(b, call, TIDE_CALL(b, add, gain * depth * p, mixed, gain));
}

#define DROPOUT(name, training, how, sample, text) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        return how; \
    } \
    TIDE_OP(name, \
        #name "(Tensor input, float p=0.5, bool training=" #training ", bool inplace=false, *, " \
        "Generator? generator=nil) -> Tensor", \
        .doc = text, .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, \
        .compose = name, .samples = sample ", 0.3, true")

DROPOUT(dropout1d, true, drop_channels(b, call, 1), "f[n,c,k]", "dropout of whole channels of sequences.");
DROPOUT(dropout2d, true, drop_channels(b, call, 2), "f[n,c,k,2]", "dropout of whole channels of images.");
DROPOUT(dropout3d, true, drop_channels(b, call, 3), "f[c,k,2,2]", "dropout of whole channels of volumes.");
DROPOUT(alpha_dropout, false, drop_to_saturation(b, call, TIDE_MAX_DIMS), "f[N]",
        "dropout for selu, which keeps a mean of 0 and a variance of 1.");
DROPOUT(feature_alpha_dropout, false, drop_to_saturation(b, call, 2), "f[n,c,k]",
        "alpha_dropout of whole channels.");
