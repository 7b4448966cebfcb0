/* Losses for classification, and what all losses share.
 *
 * One fused op, _label_loss, serves plain labels: it makes no tensor of log-probabilities, and its
 * gradient is one more op. Class weights, smoothing and probabilities as targets are composed. */
#include "ops/losses.h"

#include "dispatch/autocast.h"
#include "ops/copies.h"

/* A mean divides by `count`: a tensor or a number. */
static tide_tensor *reduce(tide_builder *b, tide_tensor *losses, int64_t reduction, tide_value count)
{
    if (reduction == TIDE_LOSS_NONE)
        return losses;
    tide_tensor *total = TIDE_CALL(b, sum, losses);
    return reduction == TIDE_LOSS_MEAN ? TIDE_CALL(b, div, total, count) : total;
}

int64_t tide_chosen_reduction(tide_value size_average, tide_value reduces, tide_value reduction)
{
    if (tide_is_none(size_average) && tide_is_none(reduces))
        return reduction.integer;
    if (!tide_is_none(reduces) && !reduces.integer)
        return TIDE_LOSS_NONE;
    return tide_is_none(size_average) || size_average.integer ? TIDE_LOSS_MEAN : TIDE_LOSS_SUM;
}

tide_status tide_check_same_shape(const tide_tensor *x, const tide_tensor *other, const char *name)
{
    TIDE_REQUIRE(tide_shape_equal(&x->shape, &other->shape),
                 "the %s %s does not fit the input %s\n  the shapes must be equal: a loss does not broadcast",
                 name, TIDE_SHOW(other), TIDE_SHOW(x));
    return TIDE_OK;
}

tide_status tide_longest_of(int64_t *out, tide_builder *b, tide_tensor *lengths)
{
    *out = 0;
    tide_tensor *longest = lengths->numel > 0 ? TIDE_CALL(b, amax, lengths) : NULL;
    TIDE_TRY(b->status);
    return longest ? tide_tensor_to_host(out, longest, TIDE_INT64) : TIDE_OK;
}

tide_status tide_return_loss(tide_builder *b, tide_call *call, tide_tensor *losses, int64_t reduction)
{
    tide_dtype dtype = tide_dtype_promote(call->args[0].tensor->dtype, call->args[1].tensor->dtype);
    return tide_return(
        call, TIDE_CALL(b, to_dtype, reduce(b, losses, reduction, TIDE_VALUE(losses->numel)), dtype));
}

/* The fused op ------------------------------------------------------------------------------ */

tide_status tide_refuse_label(int64_t label, int64_t index, int64_t classes)
{
    return TIDE_FAIL(TIDE_INVALID,
                     "the label " TIDE_I64 ", element " TIDE_I64 " of the target, is out of range\n"
                     "  labels count from 1: it must be in 1.." TIDE_I64 "%s",
                     label, index + 1, classes, label == 0 ? "\n  hint: add 1 to labels stored from 0" : "");
}

/* `out` is the shape of the loss. */
static tide_status check_label_loss(tide_shape *out, const tide_value *args)
{
    const tide_tensor *x = args[TIDE_LABEL_LOSS_INPUT].tensor, *labels = args[TIDE_LABEL_LOSS_TARGET].tensor;
    TIDE_REQUIRE(x->shape.rank == 2 && labels->dtype == TIDE_INT64 &&
                     tide_shape_equal(&labels->shape, TIDE_SHAPE(x->shape.dims[0])),
                 "%s is not one int64 label for each row of the matrix %s", TIDE_SHOW(labels), TIDE_SHOW(x));
    *out = args[TIDE_LABEL_LOSS_REDUCTION].integer == TIDE_LOSS_NONE ? labels->shape : *TIDE_SCALAR_SHAPE;
    return TIDE_OK;
}

static tide_status infer_label_loss(tide_call *call)
{
    tide_shape shape;
    TIDE_TRY(check_label_loss(&shape, call->args));
    tide_dtype dtype = tide_dtype_for_math(call->args[TIDE_LABEL_LOSS_INPUT].tensor->dtype);
    return tide_infer(call, 0, dtype, &shape, NULL);
}

/* A column of the labels, with a valid one in place of each that is not `kept`. */
static tide_tensor *label_column(tide_builder *b, tide_tensor *labels, tide_tensor *kept)
{
    return TIDE_CALL(b, unsqueeze, TIDE_CALL(b, where, kept, labels, TIDE_INDEX_BASE), 1);
}

/* Each row's element at its label, or 0 if the row is not `kept`. */
static tide_tensor *pick(tide_builder *b, tide_tensor *rows, tide_tensor *labels, tide_tensor *kept)
{
    tide_tensor *column = label_column(b, labels, kept), *picked = TIDE_CALL(b, gather, rows, 1, column);
    return TIDE_CALL(b, where, kept, TIDE_CALL(b, view_as, picked, labels), 0);
}

static tide_status label_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *input = args[TIDE_LABEL_LOSS_INPUT].tensor, *labels = args[TIDE_LABEL_LOSS_TARGET].tensor;
    tide_tensor *x = tide_widened(b, input),
                *kept = TIDE_CALL(b, ne, labels, args[TIDE_LABEL_LOSS_IGNORE_INDEX]);
    if (args[TIDE_LABEL_LOSS_FROM_LOGITS].integer)
        x = TIDE_CALL(b, log_softmax, x, 1);
    tide_tensor *losses = TIDE_CALL(b, neg, pick(b, x, labels, kept)), *count = TIDE_CALL(b, sum, kept);
    return tide_return(call, reduce(b, losses, args[TIDE_LABEL_LOSS_REDUCTION].integer, TIDE_VALUE(count)));
}

static void label_loss_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    v->grad_in[0] =
        TIDE_CALL(b, label_loss_backward, args[0], args[1], args[2], args[3], args[4], v->grad_out[0]);
}

/* A mean divides by the number of labels on all ranks, so it runs as a sum. */
static const char *label_loss_splits(const tide_call *call)
{
    int64_t reduction = call->args[TIDE_LABEL_LOSS_REDUCTION].integer;
    return reduction == TIDE_LOSS_NONE ? "n_,n->n" : reduction == TIDE_LOSS_SUM ? "n_,n->" : NULL;
}

static tide_tensor *count_kept(tide_builder *b, const tide_value *args)
{
    return TIDE_CALL(b, sum,
                     TIDE_CALL(b, ne, args[TIDE_LABEL_LOSS_TARGET], args[TIDE_LABEL_LOSS_IGNORE_INDEX]));
}

static tide_status mean_across_ranks(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *total = TIDE_CALL(b, label_loss, args[0], args[1], args[2], TIDE_LOSS_SUM, args[4]);
    return tide_return(call, TIDE_CALL(b, div, total, count_kept(b, args)));
}

#define LABEL_LOSS_PARAMS \
    "Tensor input, Tensor target, int ignore_index, " TIDE_LOSS_REDUCTION ", bool from_logits"

TIDE_OP(label_loss, "_label_loss(" LABEL_LOSS_PARAMS ") -> Tensor",
    .doc = "Minus each row's element at its label, after log_softmax if from_logits. A 16-bit input gives "
           "a float32 loss.",
    .dtypes = TIDE_FLOATS, .traits = TIDE_CHECKS_VALUES, .infer = infer_label_loss, .compose = label_loss,
    .vjp = label_loss_vjp, .reads = {TIDE_ARG(0) | TIDE_ARG(1)},
    .sharding = {.splits_for = label_loss_splits, .across = mean_across_ranks},
    .samples = "f[n,C], i(C)[n], -100, 'mean', true; f[N,c], i(c)[N], 2, 'none', true; "
               "f[n,c], i(c)[n], 2, 'sum', false");

static tide_status infer_label_loss_backward(tide_call *call)
{
    const tide_tensor *x = call->args[TIDE_LABEL_LOSS_INPUT].tensor;
    const tide_tensor *grad = call->args[TIDE_LABEL_LOSS_GRAD].tensor;
    tide_shape shape;
    TIDE_TRY(check_label_loss(&shape, call->args));
    TIDE_REQUIRE(grad->dtype == tide_dtype_for_math(x->dtype) && tide_shape_equal(&grad->shape, &shape),
                 "%s cannot be the gradient of the loss of %s", TIDE_SHOW(grad), TIDE_SHOW(x));
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

static tide_status label_loss_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *input = args[TIDE_LABEL_LOSS_INPUT].tensor, *labels = args[TIDE_LABEL_LOSS_TARGET].tensor;
    tide_tensor *x = tide_widened(b, input), *grad = args[TIDE_LABEL_LOSS_GRAD].tensor;
    tide_tensor *kept = TIDE_CALL(b, ne, labels, args[TIDE_LABEL_LOSS_IGNORE_INDEX]);
    if (args[TIDE_LABEL_LOSS_REDUCTION].integer == TIDE_LOSS_MEAN) {
        tide_tensor *count = TIDE_CALL(b, sum, kept);
        grad = TIDE_CALL(b, div, grad, TIDE_CALL(b, clamp_min, count, 1));
    }
    tide_tensor *column = label_column(b, labels, kept);
    tide_tensor *slopes = TIDE_CALL(b, scatter, TIDE_CALL(b, zeros_like, x), 1, column, -1);
    if (args[TIDE_LABEL_LOSS_FROM_LOGITS].integer)
        slopes = TIDE_CALL(b, add, slopes, TIDE_CALL(b, softmax, x, 1));
    tide_tensor *result = TIDE_CALL(b, mul, slopes, TIDE_CALL(b, unsqueeze, grad, -1));
    result = TIDE_CALL(b, where, TIDE_CALL(b, unsqueeze, kept, 1), result, 0);
    return tide_return(call, TIDE_CALL(b, to_dtype, result, input->dtype));
}

static const char *label_gradient_splits(const tide_call *call)
{
    return call->args[TIDE_LABEL_LOSS_REDUCTION].integer == TIDE_LOSS_MEAN ? NULL : "*_,*,*->*_";
}

static tide_status mean_gradient_across_ranks(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *grad =
        TIDE_CALL(b, div, args[TIDE_LABEL_LOSS_GRAD], TIDE_CALL(b, clamp_min, count_kept(b, args), 1));
    return tide_return(
        call, TIDE_CALL(b, label_loss_backward, args[0], args[1], args[2], TIDE_LOSS_SUM, args[4], grad));
}

TIDE_OP(label_loss_backward, "_label_loss_backward(" LABEL_LOSS_PARAMS ", Tensor grad) -> Tensor",
    .doc = "The gradient of _label_loss.",
    .dtypes = TIDE_FLOATS, .infer = infer_label_loss_backward, .compose = label_loss_backward,
    .sharding = {.splits_for = label_gradient_splits, .across = mean_gradient_across_ranks},
    .samples = "f[n,C], i(C)[n], -100, 'mean', true, f[]; f[N,c], i(c)[N], 2, 'none', true, f[N]; "
               "f[n,c], i(c)[n], 2, 'sum', false, f[]");

/* Classification ---------------------------------------------------------------------------- */

typedef struct classification {
    tide_tensor *input, *target, *weight;
    int64_t ignore_index, reduction;
    double smoothing;
    bool from_logits;
    /* Derived from the input. */
    int class_dim;
    int64_t classes;
    tide_shape samples; /* its shape without the classes */
} classification;

static tide_status describe_classes(classification *c)
{
    const tide_tensor *x = c->input;
    TIDE_REQUIRE(x->shape.rank > 0, "the input %s has no dim of classes", TIDE_SHOW(x));
    c->class_dim = x->shape.rank > 1;
    c->classes = x->shape.dims[c->class_dim];
    c->samples = x->shape;
    tide_shape_remove(&c->samples, c->class_dim);

    TIDE_REQUIRE(!c->weight || (tide_dtype_is_floating(c->weight->dtype) &&
                                tide_shape_equal(&c->weight->shape, TIDE_SHAPE(c->classes))),
                 "the weight %s does not fit the input %s\n  it needs one float for each of the " TIDE_I64
                 " classes",
                 TIDE_SHOW(c->weight), TIDE_SHOW(x), c->classes);
    TIDE_REQUIRE(c->ignore_index != 0, "ignore_index is 0\n  labels count from 1");
    TIDE_REQUIRE(c->smoothing >= 0 && c->smoothing <= 1, "label_smoothing is %g\n  it must be from 0 to 1",
                 c->smoothing);
    return TIDE_OK;
}

/* `x`, which is shaped like the input, as one row of classes per sample. */
static tide_tensor *as_rows(tide_builder *b, const classification *c, tide_tensor *x)
{
    if (x->shape.rank == 2)
        return x;
    int64_t order[TIDE_MAX_DIMS];
    for (int dim = 0; dim < c->samples.rank; dim++)
        order[dim] = dim + (dim >= c->class_dim);
    order[c->samples.rank] = c->class_dim;
    tide_shape rows = {2, {tide_shape_product(&c->samples, 0, c->samples.rank), c->classes}};
    x = TIDE_CALL(b, permute, x, ((tide_ints){order, (size_t)x->shape.rank}));
    return TIDE_CALL(b, reshape, x, &rows);
}

static tide_tensor *log_probability_rows(tide_builder *b, const classification *c)
{
    tide_tensor *rows = tide_widened(b, as_rows(b, c, c->input));
    return c->from_logits ? TIDE_CALL(b, log_softmax, rows, 1) : rows;
}

/* Each row's loss against `shares` of the classes: a number, or a tensor of rows. */
static tide_tensor *soft_losses(tide_builder *b, const classification *c, tide_tensor *rows,
                                tide_value shares)
{
    tide_tensor *terms = TIDE_CALL(b, mul, rows, shares);
    if (c->weight)
        terms = TIDE_CALL(b, mul, terms, c->weight);
    return TIDE_CALL(b, neg, TIDE_CALL(b, sum, terms, TIDE_INTS(1)));
}

static tide_tensor *loss_of_probabilities(tide_builder *b, const classification *c)
{
    tide_tensor *shares = tide_widened(b, as_rows(b, c, c->target));
    if (c->smoothing > 0) {
        shares = TIDE_CALL(b, mul, shares, 1 - c->smoothing);
        shares = TIDE_CALL(b, add, shares, c->smoothing / (double)c->classes);
    }
    tide_tensor *losses = soft_losses(b, c, log_probability_rows(b, c), TIDE_VALUE(shares));
    return reduce(b, losses, c->reduction, TIDE_VALUE(losses->numel));
}

static tide_tensor *loss_of_labels(tide_builder *b, const classification *c)
{
    tide_tensor *labels = c->target;
    if (labels->dtype != TIDE_INT64 || labels->shape.rank != 1)
        labels = TIDE_CALL(b, flatten, TIDE_CALL(b, to_dtype, labels, TIDE_INT64));
    if (!c->weight && c->smoothing == 0)
        return TIDE_CALL(b, label_loss, as_rows(b, c, c->input), labels, c->ignore_index, c->reduction,
                         c->from_logits);

    tide_tensor *rows = log_probability_rows(b, c), *kept = TIDE_CALL(b, ne, labels, c->ignore_index);
    tide_tensor *losses = TIDE_CALL(b, label_loss, rows, labels, c->ignore_index, TIDE_LOSS_NONE, false);
    tide_tensor *weights = kept;
    if (c->weight) {
        weights = pick(b, TIDE_CALL(b, expand_as, tide_widened(b, c->weight), rows), labels, kept);
        losses = TIDE_CALL(b, mul, losses, weights);
    }
    if (c->smoothing > 0) {
        tide_tensor *spread = soft_losses(b, c, rows, TIDE_VALUE(c->smoothing / (double)c->classes));
        losses = TIDE_CALL(b, add, TIDE_CALL(b, where, kept, spread, 0), losses, 1 - c->smoothing);
    }
    tide_tensor *total_weight = TIDE_CALL(b, sum, weights);
    return reduce(b, losses, c->reduction, TIDE_VALUE(total_weight));
}

static tide_status classify(tide_builder *b, tide_call *call, bool from_logits, double smoothing)
{
    const tide_value *args = call->args;
    classification c = {
        .input = args[0].tensor,
        .target = args[1].tensor,
        .weight = args[2].tensor,
        .ignore_index = args[4].integer,
        .reduction = tide_chosen_reduction(args[3], args[5], args[6]),
        .smoothing = smoothing,
        .from_logits = from_logits,
    };
    TIDE_TRY(describe_classes(&c));
    bool has_probabilities = from_logits && tide_dtype_is_floating(c.target->dtype) &&
                             tide_shape_equal(&c.target->shape, &c.input->shape);
    bool has_labels =
        TIDE_INTEGERS & TIDE_ONLY(c.target->dtype) && tide_shape_equal(&c.target->shape, &c.samples);
    TIDE_REQUIRE(has_probabilities || has_labels,
                 "the target %s does not fit the input %s\n  it must be integer labels of shape %s%s",
                 TIDE_SHOW(c.target), TIDE_SHOW(c.input), TIDE_SHOW_SHAPE(&c.samples),
                 from_logits ? ", or probabilities of the input's shape" : "");
    TIDE_REQUIRE(has_labels || c.ignore_index < 0,
                 "ignore_index is " TIDE_I64
                 ", but the target %s holds probabilities\n  only labels can be ignored",
                 c.ignore_index, TIDE_SHOW(c.target));

    tide_tensor *loss = has_labels ? loss_of_labels(b, &c) : loss_of_probabilities(b, &c);
    if (c.reduction == TIDE_LOSS_NONE)
        loss = TIDE_CALL(b, view, loss, &c.samples);
    tide_dtype dtype = tide_dtype_promote(c.input->dtype, c.target->dtype);
    if (tide_is_autocast(call->device))
        dtype = tide_dtype_for_math(dtype);
    return tide_return(call, loss->dtype == dtype ? loss : TIDE_CALL(b, to_dtype, loss, dtype));
}

static tide_status nll_loss(tide_builder *b, tide_call *call)
{
    return classify(b, call, false, 0);
}

static tide_status cross_entropy(tide_builder *b, tide_call *call)
{
    return classify(b, call, true, call->args[7].real);
}

#define LOSS \
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, TIDE_AUTOCAST(WIDENS_ITSELF, WIDENS_ITSELF)
#define CLASSIFICATION_PARAMS \
    "Tensor input, Tensor target, Tensor? weight=nil, bool? size_average=nil, int ignore_index=-100, " \
    "bool? reduce=nil, " TIDE_LOSS_REDUCTION "=mean"
#define LABEL_SAMPLES \
    "f[n,C], i(C)[n]; f[c], i(c)[]; f[n,c], i(c)[n], p[c]; " \
    "f[n,c,k], i(c)[n,k], p[c], ignore_index=2, reduction='none'"

TIDE_OP(nll_loss, "nll_loss(" CLASSIFICATION_PARAMS ") -> Tensor",
    .doc = "Minus the log-probability of each label. The classes lie along dim 2, or the only dim.",
    LOSS, .compose = nll_loss, .samples = LABEL_SAMPLES);

TIDE_OP(cross_entropy, "cross_entropy(" CLASSIFICATION_PARAMS ", float label_smoothing=0) -> Tensor",
    .doc = "nll_loss of the log_softmax of logits. The target holds labels or class probabilities.",
    LOSS, .compose = cross_entropy,
    .samples = LABEL_SAMPLES "; f[n,c], i(c)[n], p[c], label_smoothing=0.1; "
               "f[n,c,k], p[n,c,k], p[c], label_smoothing=0.1");
