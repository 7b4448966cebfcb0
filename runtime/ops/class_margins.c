/* Losses that want the scores of the right classes a margin above those of the others. */
#include "ops/copies.h"
#include "ops/losses.h"

#define LOSS .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS

/* The input as (N, C), and `*labels` with the same N. The target lacks `label_dims` of the input's dims. */
static tide_status as_batch(tide_tensor **scores, tide_tensor **labels, tide_builder *b,
                            const tide_call *call, int label_dims)
{
    tide_tensor *x = call->args[0].tensor, *target = call->args[1].tensor;
    TIDE_REQUIRE((x->shape.rank == 1 || x->shape.rank == 2) && x->shape.dims[x->shape.rank - 1] > 0,
                 "the input must be (N, C) or (C), with at least one class, not %s", TIDE_SHOW(x));
    tide_shape expected = x->shape;
    expected.rank -= label_dims;
    TIDE_REQUIRE(TIDE_INTEGERS & TIDE_ONLY(target->dtype) && tide_shape_equal(&target->shape, &expected),
                 "the target %s does not fit the input %s\n  it must be integer labels of shape %s",
                 TIDE_SHOW(target), TIDE_SHOW(x), TIDE_SHOW_SHAPE(&expected));
    *scores = tide_widened(b, x);
    *labels = TIDE_CALL(b, to_dtype, target, TIDE_INT64);
    if (x->shape.rank == 1) {
        *scores = TIDE_CALL(b, unsqueeze, *scores, 0);
        *labels = TIDE_CALL(b, unsqueeze, *labels, 0);
    }
    return b->status;
}

/* `terms` is (N, C). */
static tide_status return_class_mean(tide_builder *b, tide_call *call, tide_tensor *terms, int64_t reduction)
{
    tide_tensor *losses = TIDE_CALL(b, mean, terms, TIDE_INTS(1));
    if (call->args[0].tensor->shape.rank == 1)
        losses = TIDE_CALL(b, squeeze, losses);
    return tide_return_loss(b, call, losses, reduction);
}

static tide_status multi_margin_loss(tide_builder *b, tide_call *call)
{
    enum { P = 2, MARGIN, WEIGHT, REDUCTION };
    const tide_value *args = call->args;
    tide_tensor *x, *labels, *weight = args[WEIGHT].tensor;
    TIDE_TRY(as_batch(&x, &labels, b, call, 1));
    TIDE_REQUIRE(args[P].integer == 1 || args[P].integer == 2, "p must be 1 or 2, not " TIDE_I64,
                 args[P].integer);
    TIDE_REQUIRE(!weight || tide_shape_equal(&weight->shape, TIDE_SHAPE(x->shape.dims[1])),
                 "the weight %s does not fit the input %s\n  it needs one value for each class",
                 TIDE_SHOW(weight), TIDE_SHOW(args[0].tensor));

    tide_tensor *column = TIDE_CALL(b, unsqueeze, labels, 1);
    tide_tensor *leads = TIDE_CALL(b, sub, x, TIDE_CALL(b, gather, x, 1, column));
    tide_tensor *terms = TIDE_CALL(b, relu, TIDE_CALL(b, add, leads, args[MARGIN]));
    terms = TIDE_CALL(b, scatter, args[P].integer == 2 ? TIDE_CALL(b, square, terms) : terms, 1, column, 0);
    if (weight)
        terms = TIDE_CALL(b, mul, terms, TIDE_CALL(b, take, weight, column));
    return return_class_mean(b, call, terms, tide_legacy_reduction(&args[REDUCTION]));
}

TIDE_OP(multi_margin_loss,
    "multi_margin_loss(Tensor input, Tensor target, int p=1, float margin=1, Tensor? weight=nil, "
    TIDE_LEGACY_REDUCTION ") -> Tensor",
    .doc = "How far each other class is from being margin below the label's, to the power p, over the number "
           "of classes.",
    LOSS, .compose = multi_margin_loss,
    .samples = "f[n,c], i(c)[n]; f[c], i(c)[]; f[n,c], i(c)[n], 2, 0.5, p[c], reduction='none'",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status multilabel_margin_loss(tide_builder *b, tide_call *call)
{
    tide_tensor *x, *labels;
    TIDE_TRY(as_batch(&x, &labels, b, call, 0));
    tide_tensor *is_listed = TIDE_CALL(b, cumprod, TIDE_CALL(b, ge, labels, 0), 1);
    int64_t longest;
    TIDE_TRY(tide_longest_of(&longest, b, TIDE_CALL(b, sum, is_listed, TIDE_INTS(1))));
    is_listed = TIDE_CALL(b, ne, TIDE_CALL(b, slice, is_listed, 1, 0, longest), 0);
    labels = TIDE_CALL(b, where, is_listed, TIDE_CALL(b, slice, labels, 1, 0, longest), TIDE_INDEX_BASE);

    tide_tensor *scores = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, gather, x, 1, labels), 2);
    tide_tensor *leads = TIDE_CALL(b, sub, TIDE_CALL(b, unsqueeze, x, 1), scores);
    tide_tensor *terms = TIDE_CALL(b, relu, TIDE_CALL(b, add, leads, 1));
    terms = TIDE_CALL(b, where, TIDE_CALL(b, unsqueeze, is_listed, 2), terms, 0);

    tide_tensor *mentions = TIDE_CALL(b, zeros, &x->shape, TIDE_INT64, x->device);
    mentions = TIDE_CALL(b, scatter_add, mentions, 1, labels, TIDE_CALL(b, to_dtype, is_listed, TIDE_INT64));
    terms = TIDE_CALL(b, where, TIDE_CALL(b, eq, mentions, 0), TIDE_CALL(b, sum, terms, TIDE_INTS(1)), 0);
    return return_class_mean(b, call, terms, tide_legacy_reduction(&call->args[2]));
}

TIDE_OP(multilabel_margin_loss,
    "multilabel_margin_loss(Tensor input, Tensor target, " TIDE_LEGACY_REDUCTION ") -> Tensor",
    .doc = "multi_margin_loss for several labels, which each row of target lists up to its first -1.",
    LOSS, .compose = multilabel_margin_loss, .samples = "f[n,c+2], i(2)[n,c+2]; f[c], i(c)[c]",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));
