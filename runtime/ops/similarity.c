/* Comparing vectors, and the losses that ask for a margin between such comparisons. */
#include "dispatch/bind.h"
#include "ops/copies.h"
#include "ops/losses.h"

#define FUNCTIONAL .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS

static tide_status return_promoted(tide_builder *b, tide_call *call, tide_tensor *result)
{
    return tide_return_loss(b, call, result, TIDE_LOSS_NONE);
}

static tide_tensor *normalized(tide_builder *b, tide_tensor *x, double p, int64_t dim, double eps)
{
    tide_tensor *length = TIDE_CALL(b, linalg_vector_norm, x, p, TIDE_INTS(dim), true);
    return TIDE_CALL(b, div, x, TIDE_CALL(b, clamp_min, length, eps));
}

static tide_status normalize(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = tide_widened(b, args[0].tensor);
    return tide_return_narrowed(b, call, normalized(b, x, args[1].real, args[2].integer, args[3].real));
}

TIDE_OP(normalize, "normalize(Tensor input, float p=2, Dim dim=2, float eps=1e-12) -> Tensor",
    .doc = "input over its p-norm along a dim, or over eps if that is larger.",
    FUNCTIONAL, .compose = normalize, .samples = "f[n,K]; p[n,k,m], 1.5, -1", TIDE_AUTOCAST(KEEP, FLOAT32));

/* The dim is one of the shape that the two broadcast to, so it cannot be checked against the first. */
static tide_status cosine_similarity(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *y = args[1].tensor;
    tide_shape both = x->shape;
    TIDE_REQUIRE(tide_shape_broadcast(&both, &y->shape), "%s and %s do not broadcast together", TIDE_SHOW(x),
                 TIDE_SHOW(y));
    int64_t dim = args[2].integer;
    TIDE_TRY(tide_wrap_dim(&dim, x->shape.rank == both.rank ? x : y, 0));
    TIDE_REQUIRE(args[3].real >= 0, "eps is %g\n  it must be at least 0", args[3].real);

    tide_tensor *units[] = {x, y};
    for (int i = 0; i < 2; i++) {
        /* Only `dim` is expanded, so that comparing all pairs normalises each vector once. */
        tide_shape shape = both;
        for (int d = 0, own = units[i]->shape.rank - both.rank; d < both.rank; d++, own++)
            shape.dims[d] = d == dim ? both.dims[d] : own >= 0 ? units[i]->shape.dims[own] : 1;
        tide_tensor *whole = TIDE_CALL(b, expand, tide_widened(b, units[i]), &shape);
        tide_tensor *length = TIDE_CALL(b, linalg_vector_norm, whole, 2, TIDE_INTS(dim), true);
        units[i] = TIDE_CALL(b, div, whole, TIDE_CALL(b, soft_floor, length, args[3]));
    }
    return return_promoted(b, call, TIDE_CALL(b, sum, TIDE_CALL(b, mul, units[0], units[1]), TIDE_INTS(dim)));
}

TIDE_OP(cosine_similarity, "cosine_similarity(Tensor x1, Tensor x2, Position dim=2, float eps=1e-8) -> Tensor",
    .doc = "The cosine of the angle between vectors along a dim. No length counts as less than eps.",
    FUNCTIONAL, .compose = cosine_similarity, .samples = "f[n,K], f[n,K]; f[k+1], f[n,1,k+1], -1",
    TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_tensor *distance(tide_builder *b, tide_tensor *x, tide_tensor *y, tide_value p, tide_value eps,
                             bool keepdim)
{
    tide_tensor *difference = TIDE_CALL(b, sub, tide_widened(b, x), y);
    return TIDE_CALL(b, linalg_vector_norm, TIDE_CALL(b, add, difference, eps), p, TIDE_INTS(-1), keepdim);
}

static tide_status pairwise_distance(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return return_promoted(b, call,
                           distance(b, args[0].tensor, args[1].tensor, args[2], args[3], args[4].integer));
}

TIDE_OP(pairwise_distance,
    "pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-6, bool keepdim=false) -> Tensor",
    .doc = "The p-norm of x1 - x2 + eps along the last dim.",
    FUNCTIONAL, .compose = pairwise_distance, .samples = "f[n,K], f[n,K]; f[n,k], f[k], 3, keepdim=true",
    TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status bilinear(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *y = args[1].tensor, *weight = args[2].tensor, *bias = args[3].tensor;
    int last = x->shape.rank - 1;
    tide_shape partner = x->shape;
    bool fits = last >= 0 && weight->shape.rank == 3 && x->shape.dims[last] == weight->shape.dims[1];
    if (fits)
        partner.dims[last] = weight->shape.dims[2];
    TIDE_REQUIRE(fits && tide_shape_equal(&y->shape, &partner) && y->dtype == x->dtype &&
                     (!bias || tide_shape_equal(&bias->shape, TIDE_SHAPE(weight->shape.dims[0]))),
                 "cannot apply the weight %s to %s and %s\n  they must be [out, in1, in2], [..., in1] and "
                 "[..., in2], of one dtype, and a bias must be [out]",
                 TIDE_SHOW(weight), TIDE_SHOW(x), TIDE_SHOW(y));
    tide_tensor *halfway = TIDE_CALL(b, linear, y, TIDE_CALL(b, flatten, weight, 0, 1));
    halfway = TIDE_CALL(b, unflatten, halfway, last, ((tide_ints){weight->shape.dims, 2}));
    tide_tensor *terms = TIDE_CALL(b, mul, halfway, TIDE_CALL(b, unsqueeze, x, last));
    tide_tensor *result = TIDE_CALL(b, sum, terms, TIDE_INTS(-1));
    return tide_return(call, bias ? TIDE_CALL(b, add, result, bias) : result);
}

TIDE_OP(bilinear, "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=nil) -> Tensor",
    .doc = "input1 times each matrix of weight times input2, plus bias.",
    FUNCTIONAL, .compose = bilinear, .samples = "f[n,j], f[n,k], f[m,j,k], f[m]; f[j], f[k], f[m,j,k]",
    TIDE_AUTOCAST(KEEP, WIDEST));

/* Margins ----------------------------------------------------------------------------------- */

/* max(x + margin, 0) */
static tide_tensor *hinge(tide_builder *b, tide_tensor *x, double margin)
{
    return TIDE_CALL(b, clamp_min, TIDE_CALL(b, add, x, margin), 0);
}

/* `if_alike` where the target is 1, and `if_unlike` where it is -1. Like PyTorch, it takes others too. */
static tide_tensor *by_target(tide_builder *b, tide_tensor *is_alike, tide_tensor *if_alike,
                              tide_tensor *is_unlike, tide_tensor *if_unlike)
{
    tide_tensor *alike = TIDE_CALL(b, where, is_alike, if_alike, 0);
    return TIDE_CALL(b, add, alike, TIDE_CALL(b, where, is_unlike, if_unlike, 0));
}

static tide_status soft_margin_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    tide_tensor *agreement = TIDE_CALL(b, mul, tide_widened(b, args[0].tensor), args[1]);
    tide_tensor *losses = TIDE_CALL(b, neg, TIDE_CALL(b, logsigmoid, agreement));
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[2]));
}

TIDE_OP(soft_margin_loss, "soft_margin_loss(Tensor input, Tensor target, " TIDE_LEGACY_REDUCTION ") -> Tensor",
    .doc = "log(1 + exp(-target * input)), for targets of 1 and -1.",
    FUNCTIONAL, .compose = soft_margin_loss, .samples = "f[n,K], f[n,K]", TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status hinge_embedding_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    tide_tensor *x = tide_widened(b, args[0].tensor),
                *shortfall = hinge(b, TIDE_CALL(b, neg, x), args[2].real);
    tide_tensor *losses =
        by_target(b, TIDE_CALL(b, ne, args[1], -1), x, TIDE_CALL(b, ne, args[1], 1), shortfall);
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[3]));
}

TIDE_OP(hinge_embedding_loss,
    "hinge_embedding_loss(Tensor input, Tensor target, float margin=1, " TIDE_LEGACY_REDUCTION ") -> Tensor",
    .doc = "input where target is 1, and max(margin - input, 0) where it is -1.",
    FUNCTIONAL, .compose = hinge_embedding_loss, .samples = "f[n,K], i(2)[n,K]",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

#define PAIRS_PARAMS "Tensor input1, Tensor input2, Tensor target, float margin=0, " TIDE_LEGACY_REDUCTION

static tide_status margin_ranking_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[1].tensor, "second input"));
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[2].tensor, "target"));
    tide_tensor *lead = TIDE_CALL(b, sub, args[1], tide_widened(b, args[0].tensor));
    tide_tensor *losses = hinge(b, TIDE_CALL(b, mul, lead, args[2]), args[3].real);
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[4]));
}

TIDE_OP(margin_ranking_loss, "margin_ranking_loss(" PAIRS_PARAMS ") -> Tensor",
    .doc = "max(margin - target * (input1 - input2), 0), for targets of 1 and -1.",
    FUNCTIONAL, .compose = margin_ranking_loss, .samples = "f[N], f[N], f[N], 0.5",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_tensor *row_products(tide_builder *b, tide_tensor *x, tide_tensor *y)
{
    return TIDE_CALL(b, sum, TIDE_CALL(b, mul, x, y), TIDE_INTS(-1));
}

static tide_status cosine_embedding_loss(tide_builder *b, tide_call *call)
{
    const double least_square = 1e-12;
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *target = args[2].tensor;
    TIDE_TRY(tide_check_same_shape(x, args[1].tensor, "second input"));
    TIDE_REQUIRE(target->shape.rank <= 1 && x->shape.rank == target->shape.rank + 1 &&
                     (target->shape.rank == 0 || target->numel == x->shape.dims[0] || target->numel == 1),
                 "the target %s does not fit the input %s\n  they must be [N] and [N, D], or [] and [D]",
                 TIDE_SHOW(target), TIDE_SHOW(x));
    x = tide_widened(b, x);
    tide_tensor *y = tide_widened(b, args[1].tensor);
    tide_tensor *xx = row_products(b, x, x), *yy = row_products(b, y, y), *xy = row_products(b, x, y);
    tide_tensor *squares =
        TIDE_CALL(b, mul, TIDE_CALL(b, add, xx, least_square), TIDE_CALL(b, add, yy, least_square));
    tide_tensor *cosine = TIDE_CALL(b, div, xy, TIDE_CALL(b, sqrt, squares));
    tide_tensor *losses = by_target(b, TIDE_CALL(b, eq, target, 1), TIDE_CALL(b, sub, 1, cosine),
                                    TIDE_CALL(b, eq, target, -1), hinge(b, cosine, -args[3].real));
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[4]));
}

TIDE_OP(cosine_embedding_loss, "cosine_embedding_loss(" PAIRS_PARAMS ") -> Tensor",
    .doc = "1 - cosine where target is 1, and max(cosine - margin, 0) where it is -1.",
    FUNCTIONAL, .compose = cosine_embedding_loss, .samples = "f[n,k+1], f[n,k+1], i(2)[n]; f[3], f[3], i(1)[]",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status triplet_margin_loss(tide_builder *b, tide_call *call)
{
    enum { ANCHOR, POSITIVE, NEGATIVE, MARGIN, P, EPS, SWAP, REDUCTION };
    const tide_value *args = call->args;
    tide_tensor *anchor = args[ANCHOR].tensor, *positive = args[POSITIVE].tensor,
                *negative = args[NEGATIVE].tensor;
    TIDE_REQUIRE(args[MARGIN].real > 0, "margin is %g\n  it must be above 0", args[MARGIN].real);
    TIDE_TRY(tide_check_same_shape(anchor, positive, "positive"));
    TIDE_TRY(tide_check_same_shape(anchor, negative, "negative"));
    tide_tensor *near = distance(b, anchor, positive, args[P], args[EPS], false);
    tide_tensor *far = distance(b, anchor, negative, args[P], args[EPS], false);
    if (args[SWAP].integer)
        far = TIDE_CALL(b, minimum, far, distance(b, positive, negative, args[P], args[EPS], false));
    tide_tensor *losses = hinge(b, TIDE_CALL(b, sub, near, far), args[MARGIN].real);
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[REDUCTION]));
}

TIDE_OP(triplet_margin_loss,
    "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1, float p=2, "
    "float eps=1e-6, bool swap=false, " TIDE_LEGACY_REDUCTION ") -> Tensor",
    .doc = "How far the negative is from being margin further from the anchor than the positive is. With "
           "swap, its distance from the positive counts if that is less.",
    FUNCTIONAL, .compose = triplet_margin_loss, .samples = "f[n,k], f[n,k], f[n,k]; f[k], f[k], f[k], 2, 3, swap=true",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));
