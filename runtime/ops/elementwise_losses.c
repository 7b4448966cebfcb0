/* Losses that compare each element of an input with the same element of a target. */
#include "ops/copies.h"
#include "ops/losses.h"
#include "ops/pointwise.h"

#define LOSS .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS
#define PAIR "Tensor input, Tensor target, "

/* Differences ------------------------------------------------------------------------------- */

static tide_tensor *difference(tide_builder *b, const tide_value *args)
{
    tide_builder_check(b, tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    return TIDE_CALL(b, sub, tide_widened(b, args[0].tensor), args[1]);
}

/* For mse_loss and l1_loss, whose mean divides by the sum of the weights. */
static tide_status return_weighted(tide_builder *b, tide_call *call, tide_tensor *losses)
{
    tide_tensor *x = call->args[0].tensor, *weight = call->args[5].tensor;
    int64_t reduction = tide_legacy_reduction(&call->args[2]);
    if (!weight)
        return tide_return_loss(b, call, losses, reduction);
    TIDE_TRY(tide_check_same_shape(x, weight, "weight"));
    losses = TIDE_CALL(b, mul, losses, weight);
    if (reduction != TIDE_LOSS_MEAN)
        return tide_return_loss(b, call, losses, reduction);
    tide_tensor *total_weight = TIDE_CALL(b, sum, tide_widened(b, weight));
    return tide_return_loss(b, call, TIDE_CALL(b, div, TIDE_CALL(b, sum, losses), total_weight),
                            TIDE_LOSS_NONE);
}

#define WEIGHTED_SAMPLES "f[n,K], f[n,K]; f[n], f[n], reduction='none'; f[n,k], f[n,k], weight=p[n,k]"

static tide_status mse_loss(tide_builder *b, tide_call *call)
{
    tide_tensor *errors = difference(b, call->args);
    int64_t reduction = tide_legacy_reduction(&call->args[2]);
    if (call->args[5].tensor || reduction == TIDE_LOSS_NONE)
        return return_weighted(b, call, TIDE_CALL(b, square, errors));
    tide_tensor *total = TIDE_CALL(b, sum_square, errors);
    total = reduction == TIDE_LOSS_MEAN ? TIDE_CALL(b, div, total, errors->numel) : total;
    return tide_return_loss(b, call, total, TIDE_LOSS_NONE);
}

TIDE_OP(mse_loss, "mse_loss(" PAIR TIDE_LEGACY_REDUCTION ", Tensor? weight=nil) -> Tensor",
    .doc = "The squared difference of two tensors of one shape.",
    LOSS, .compose = mse_loss, .samples = WEIGHTED_SAMPLES, TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status l1_loss(tide_builder *b, tide_call *call)
{
    return return_weighted(b, call, TIDE_CALL(b, abs, difference(b, call->args)));
}

TIDE_OP(l1_loss, "l1_loss(" PAIR TIDE_LEGACY_REDUCTION ", Tensor? weight=nil) -> Tensor",
    .doc = "The absolute difference of two tensors of one shape.",
    LOSS, .compose = l1_loss, .samples = WEIGHTED_SAMPLES, TIDE_AUTOCAST(FLOAT32, FLOAT32));

TIDE_GRADIENT(huber, TIDE_CALL(b, mul, grad, TIDE_CALL(b, hardtanh, x, -args[1].real, args[1])))
TIDE_POINTWISE(huber, FLOATS, (x, delta), s_abs(x) < delta ? x * x / 2 : delta * (s_abs(x) - delta / 2),
    "_huber(Tensor input, float delta) -> Tensor",
    .doc = "x^2 / 2 within delta of 0, and its tangents beyond.", .vjp = huber_vjp, .reads = {TIDE_ARG(0)});

static tide_status huber_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_REQUIRE(args[3].real > 0, "delta is %g\n  it must be above 0", args[3].real);
    tide_tensor *losses = TIDE_CALL(b, huber, difference(b, args), args[3]), *weight = args[4].tensor;
    if (weight) {
        TIDE_TRY(tide_check_same_shape(args[0].tensor, weight, "weight"));
        losses = TIDE_CALL(b, mul, losses, weight);
    }
    return tide_return_loss(b, call, losses, args[2].integer);
}

TIDE_OP(huber_loss,
    "huber_loss(" PAIR TIDE_LOSS_REDUCTION "=mean, float delta=1, Tensor? weight=nil) -> Tensor",
    .doc = "Half the squared difference up to delta, and linear beyond.",
    LOSS, .compose = huber_loss, .samples = WEIGHTED_SAMPLES ", delta=0.7", TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status smooth_l1_loss(tide_builder *b, tide_call *call)
{
    double beta = call->args[5].real;
    TIDE_REQUIRE(beta >= 0, "beta is %g\n  it must be at least 0", beta);
    tide_tensor *error = difference(b, call->args);
    tide_tensor *losses = beta == 0 ? TIDE_CALL(b, abs, error) : TIDE_CALL(b, huber, error, beta);
    losses = beta == 0 || beta == 1 ? losses : TIDE_CALL(b, div, losses, beta);
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&call->args[2]));
}

TIDE_OP(smooth_l1_loss, "smooth_l1_loss(" PAIR TIDE_LEGACY_REDUCTION ", float beta=1) -> Tensor",
    .doc = "huber_loss with a delta of beta, divided by beta.",
    LOSS, .compose = smooth_l1_loss, .samples = "f[n,K], f[n,K], beta=0.7; f[n], f[n], beta=0",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

/* Binary targets ---------------------------------------------------------------------------- */

/* `weight` may be NULL. */
static tide_tensor *weighted(tide_builder *b, tide_tensor *losses, tide_tensor *weight, const char *name)
{
    if (weight && b->status == TIDE_OK && !tide_shape_broadcasts_to(&weight->shape, &losses->shape))
        tide_builder_fail(b, TIDE_FAIL(TIDE_INVALID, "the %s %s does not broadcast to the input's shape, %s",
                                       name, TIDE_SHOW(weight), TIDE_SHOW_SHAPE(&losses->shape)));
    return weight ? TIDE_CALL(b, mul, losses, weight) : losses;
}

/* PyTorch's bounds, which keep a confident mistake and its gradient finite. */
#define LOWEST_LOG (-100)
#define LEAST_VARIANCE 1e-12

static void bernoulli_loss_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0], *x = v->args[0].tensor, *rest = TIDE_CALL(b, sub, 1, x);
    if (v->wanted[0]) {
        tide_tensor *variance = TIDE_CALL(b, clamp_min, TIDE_CALL(b, mul, x, rest), LEAST_VARIANCE);
        tide_tensor *slope = TIDE_CALL(b, div, TIDE_CALL(b, sub, x, v->args[1]), variance);
        v->grad_in[0] = TIDE_CALL(b, mul, grad, slope);
    }
    if (v->wanted[1]) {
        tide_tensor *log_odds = TIDE_CALL(b, log, TIDE_CALL(b, div, rest, x));
        v->grad_in[1] = TIDE_CALL(b, mul, grad, TIDE_CALL(b, clamp, log_odds, LOWEST_LOG, -LOWEST_LOG));
    }
}

TIDE_POINTWISE(bernoulli_loss, FLOATS, (x, t), (t - 1) * s_max(s_log1p(-x), -100) - t * s_max(s_log(x), -100),
    "_bernoulli_loss(Tensor input, Tensor target) -> Tensor",
    .doc = "The cross-entropy of two probabilities, with no logarithm below -100.",
    .vjp = bernoulli_loss_vjp, .reads = {TIDE_ARG(0) | TIDE_ARG(1), TIDE_ARG(0)}, .domain = {0.1, 0.9});

static tide_status binary_cross_entropy(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    tide_tensor *x = tide_widened(b, args[0].tensor), *target = TIDE_CALL(b, to_dtype, args[1], x->dtype);
    TIDE_CALL_ALL(b, require_within, x, 0, 1, "the input must be in [0, 1]");
    TIDE_CALL_ALL(b, require_within, target, 0, 1, "the target must be in [0, 1]");
    tide_tensor *losses = weighted(b, TIDE_CALL(b, bernoulli_loss, x, target), args[2].tensor, "weight");
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[3]));
}

#define BINARY_PARAMS PAIR "Tensor? weight=nil, " TIDE_LEGACY_REDUCTION

TIDE_OP(binary_cross_entropy, "binary_cross_entropy(" BINARY_PARAMS ") -> Tensor",
    .doc = "The cross-entropy of probabilities, with no logarithm below -100. Targets are from 0 to 1.",
    LOSS, .compose = binary_cross_entropy, .domain = {0.1, 0.9},
    .samples = "f[n,K], f[n,K]; f[n,k], f[n,k], p[k], reduction='none'", TIDE_AUTOCAST(FLOAT32, FLOAT32));

static void logistic_loss_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *grad = v->grad_out[0], *x = v->args[0].tensor;
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, mul, grad, TIDE_CALL(b, sub, TIDE_CALL(b, sigmoid, x), v->args[1]));
    if (v->wanted[1])
        v->grad_in[1] = TIDE_CALL(b, neg, TIDE_CALL(b, mul, grad, x));
}

TIDE_POINTWISE(logistic_loss, FLOATS, (x, t), (x > 0 ? 1 - t : -t) * x + s_log1p(s_exp(-s_abs(x))),
    "_logistic_loss(Tensor input, Tensor target) -> Tensor",
    .doc = "The cross-entropy of sigmoid(input) and target.",
    .vjp = logistic_loss_vjp, .reads = {TIDE_ARG(0) | TIDE_ARG(1), TIDE_ARG(0)});

/* For BINARY_PARAMS, before the weight. */
static tide_tensor *logistic_losses(tide_builder *b, const tide_value *args, tide_tensor *pos_weight)
{
    tide_builder_check(b, tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    tide_tensor *x = tide_widened(b, args[0].tensor), *losses = TIDE_CALL(b, logistic_loss, x, args[1]);
    if (!pos_weight)
        return losses;
    tide_tensor *positive = TIDE_CALL(b, mul, TIDE_CALL(b, logsigmoid, x), args[1]);
    tide_tensor *extra = TIDE_CALL(b, sub, tide_widened(b, pos_weight), 1);
    return TIDE_CALL(b, sub, losses, weighted(b, positive, extra, "pos_weight"));
}

static tide_status binary_cross_entropy_with_logits(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *losses = weighted(b, logistic_losses(b, args, args[6].tensor), args[2].tensor, "weight");
    return tide_return_loss(b, call, losses, tide_legacy_reduction(&args[3]));
}

TIDE_OP(binary_cross_entropy_with_logits,
    "binary_cross_entropy_with_logits(" BINARY_PARAMS ", Tensor? pos_weight=nil) -> Tensor",
    .doc = "binary_cross_entropy of sigmoid(input), without overflow. pos_weight scales the positive term.",
    LOSS, .compose = binary_cross_entropy_with_logits,
    .samples = "f[n,K], f[n,K]; f[n,k], f[n,k], p[n,1], reduction='none', pos_weight=p[k]",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status multilabel_soft_margin_loss(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *losses = weighted(b, logistic_losses(b, args, NULL), args[2].tensor, "weight");
    return tide_return_loss(b, call, TIDE_CALL(b, mean, losses, TIDE_INTS(-1)),
                            tide_legacy_reduction(&args[3]));
}

TIDE_OP(multilabel_soft_margin_loss, "multilabel_soft_margin_loss(" BINARY_PARAMS ") -> Tensor",
    .doc = "The mean of binary_cross_entropy_with_logits over the last dim.",
    LOSS, .compose = multilabel_soft_margin_loss, .samples = "f[n,k], f[n,k], p[k], reduction='none'",
    TIDE_AUTOCAST(KEEP, FLOAT32));

/* Distributions ----------------------------------------------------------------------------- */

static tide_status kl_div(tide_builder *b, tide_call *call)
{
    enum { BATCH_MEAN = TIDE_LOSS_SUM + 1 };
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[0].tensor, args[1].tensor, "target"));
    tide_tensor *x = args[0].tensor, *target = tide_widened(b, args[1].tensor);
    bool is_log = args[5].integer;
    tide_tensor *logs =
        is_log ? target : TIDE_CALL(b, log, TIDE_CALL(b, where, TIDE_CALL(b, eq, target, 0), 1, target));
    tide_tensor *shares = is_log ? TIDE_CALL(b, exp, target) : target;
    tide_tensor *losses = TIDE_CALL(b, mul, shares, TIDE_CALL(b, sub, logs, x));
    int64_t reduction = tide_legacy_reduction(&args[2]);
    if (reduction != BATCH_MEAN)
        return tide_return_loss(b, call, losses, reduction);
    tide_tensor *total = TIDE_CALL(b, sum, losses);
    return tide_return_loss(b, call, TIDE_CALL(b, div, total, x->shape.rank ? x->shape.dims[0] : 1),
                            TIDE_LOSS_NONE);
}

TIDE_OP(kl_div,
    "kl_div(" PAIR "bool? size_average=nil, bool? reduce=nil, {none|mean|sum|batchmean} reduction=mean, "
    "bool log_target=false) -> Tensor",
    .doc = "target * (log(target) - input), for log-probabilities as input. batchmean gives the divergence.",
    LOSS, .compose = kl_div, .samples = "f[n,k], p[n,k], reduction='batchmean'; f[N], f[N], log_target=true",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

/* Stirling's approximation of log(n!) where n is above 1, and 0 elsewhere. */
static tide_tensor *log_factorial(tide_builder *b, tide_tensor *counts)
{
    tide_tensor *n = TIDE_CALL(b, clamp_min, counts, 1.0);
    tide_tensor *product = TIDE_CALL(b, mul, TIDE_CALL(b, add, n, 0.5), TIDE_CALL(b, log, n));
    tide_tensor *estimate = TIDE_CALL(b, add, TIDE_CALL(b, sub, product, n), log(2 * M_PI) / 2);
    return TIDE_CALL(b, where, TIDE_CALL(b, le, counts, 1), 0, estimate);
}

static tide_status poisson_nll_loss(tide_builder *b, tide_call *call)
{
    enum { INPUT, TARGET, LOG_INPUT, FULL, SIZE_AVERAGE, EPS, REDUCE, REDUCTION };
    const tide_value *args = call->args;
    TIDE_TRY(tide_check_same_shape(args[INPUT].tensor, args[TARGET].tensor, "target"));
    tide_tensor *x = tide_widened(b, args[INPUT].tensor), *counts = tide_widened(b, args[TARGET].tensor);
    tide_tensor *rate = args[LOG_INPUT].integer ? TIDE_CALL(b, exp, x) : x;
    tide_tensor *log_rate = args[LOG_INPUT].integer ? x : TIDE_CALL(b, log, TIDE_CALL(b, add, x, args[EPS]));
    tide_tensor *losses = TIDE_CALL(b, sub, rate, TIDE_CALL(b, mul, counts, log_rate));
    if (args[FULL].integer)
        losses = TIDE_CALL(b, add, losses, log_factorial(b, counts));
    return tide_return_loss(b, call, losses,
                            tide_chosen_reduction(args[SIZE_AVERAGE], args[REDUCE], args[REDUCTION]));
}

TIDE_OP(poisson_nll_loss,
    "poisson_nll_loss(" PAIR "bool log_input=true, bool full=false, bool? size_average=nil, float eps=1e-8, "
    "bool? reduce=nil, " TIDE_LOSS_REDUCTION "=mean) -> Tensor",
    .doc = "Minus the log-likelihood of counts, given their rates. full adds Stirling's log(target!).",
    LOSS, .compose = poisson_nll_loss, .samples = "f[n,K], p[n,K]; p[N], p[N], false, true",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

/* The variances in a shape that broadcasts to that of `x`, with at most one dim to repeat. */
static tide_tensor *fit_variances(tide_builder *b, tide_tensor *x, tide_tensor *given)
{
    tide_tensor *var = given->shape.rank == x->shape.rank - 1 ? TIDE_CALL(b, unsqueeze, given, -1) : given;
    int repeated = 0;
    bool fits = var->shape.rank == x->shape.rank && tide_shape_broadcasts_to(&var->shape, &x->shape);
    for (int dim = 0; fits && dim < x->shape.rank; dim++)
        repeated += var->shape.dims[dim] != x->shape.dims[dim];
    if (!fits || repeated > 1)
        tide_builder_fail(b, TIDE_FAIL(TIDE_INVALID,
                                       "var %s does not fit the input %s\n  it must have that shape, with at "
                                       "most one size changed to 1 or the last one left out",
                                       TIDE_SHOW(given), TIDE_SHOW(x)));
    return var;
}

/* The gradient ignores this floor, so that a value below it can still recover. */
TIDE_GRADIENT(soft_floor, grad)
TIDE_POINTWISE(soft_floor, FLOATS, (x, least), s_max(x, least), "_soft_floor(Tensor input, float least) -> Tensor",
    .doc = "clamp_min, with the gradient of the identity.", .vjp = soft_floor_vjp, .samples = "p[N], 0.1");

static tide_status gaussian_nll_loss(tide_builder *b, tide_call *call)
{
    enum { INPUT, TARGET, VAR, FULL, EPS, REDUCTION };
    const tide_value *args = call->args;
    tide_tensor *error = difference(b, args), *var = tide_operand_for(b, args[VAR], error);
    if (args[VAR].kind == TIDE_VALUE_TENSOR)
        var = fit_variances(b, args[INPUT].tensor, var);
    TIDE_CALL_ALL(b, require_within, var, 0, HUGE_VAL, "var must not be negative");
    var = TIDE_CALL(b, soft_floor, var, args[EPS]);
    tide_tensor *misfit = TIDE_CALL(b, div, TIDE_CALL(b, square, error), var);
    tide_tensor *twice = TIDE_CALL(b, add, misfit, TIDE_CALL(b, log, var));
    tide_tensor *losses = TIDE_CALL(b, add, args[FULL].integer ? log(2 * M_PI) / 2 : 0, twice, 0.5);
    return tide_return_loss(b, call, losses, args[REDUCTION].integer);
}

TIDE_OP(gaussian_nll_loss,
    "gaussian_nll_loss(" PAIR "Operand var, bool full=false, float eps=1e-6, " TIDE_LOSS_REDUCTION "=mean) "
    "-> Tensor",
    .doc = "Minus the log-likelihood of target, for a mean of input and a variance of at least eps.",
    LOSS, .compose = gaussian_nll_loss,
    .samples = "f[n,K], f[n,K], p[n,K], true; f[n,k], f[n,k], p[n]; f[n], f[n], 1.5, reduction='none'",
    TIDE_AUTOCAST(KEEP, FLOAT32));
