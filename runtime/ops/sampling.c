/* Draws from other distributions, made of random.c's uniform and normal ones. */
#include <float.h>
#include <math.h>

#include "ops/random.h"

TIDE_OP(require_within, "_require_within(Tensor input, float low, float high, string rule)",
    .doc = "Fails, quoting the rule, unless every element is in [low, high].",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .samples = "f[n,K], -2, 2, 'it must be small'");

/* float64 draws for float64 tensors, and float32 for all others. */
static tide_dtype draw_dtype(const tide_tensor *x)
{
    return x->dtype == TIDE_FLOAT64 ? TIDE_FLOAT64 : TIDE_FLOAT32;
}

/* Uniform in (0, 1), so that its logarithm is neither infinite nor 0. */
static tide_tensor *open_uniform(tide_builder *b, tide_tensor *like, tide_dtype dtype, tide_value generator)
{
    tide_tensor *draws = TIDE_CALL(b, rand, &like->shape, generator, dtype, like->device);
    return TIDE_UPDATE(b, clamp_min, draws, dtype == TIDE_FLOAT64 ? 0x1p-54 : 0x1p-25);
}

/* Filling a tensor -------------------------------------------------------------------------- */

#define FILLER .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS

static tide_status exponential(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    double rate = call->args[1].real;
    TIDE_REQUIRE(rate > 0, "lambd must be positive, but is %g", rate);
    tide_tensor *logs = TIDE_UPDATE(b, log, open_uniform(b, x, draw_dtype(x), call->args[2]));
    return tide_return_narrowed(b, call, TIDE_UPDATE(b, div, logs, -rate));
}

TIDE_OP(exponential, "exponential_(Tensor input, float lambd=1, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with exponential draws, whose mean is 1 / lambd.",
    FILLER, .compose = exponential, .samples = "f[N,k], 2");

static tide_status geometric(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    double p = call->args[1].real;
    TIDE_REQUIRE(p > 0 && p < 1, "p must be in (0, 1), but is %g", p);
    tide_tensor *logs = TIDE_UPDATE(b, log, open_uniform(b, x, TIDE_FLOAT64, call->args[2]));
    return tide_return_narrowed(b, call, TIDE_UPDATE(b, ceil, TIDE_UPDATE(b, div, logs, log1p(-p))));
}

TIDE_OP(geometric, "geometric_(Tensor input, float p, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with the number of trials up to the first success, each with probability p.",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_NUMBERS, .compose = geometric, .samples = "f[N,k], 0.3");

static tide_status cauchy(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_REQUIRE(args[2].real > 0, "sigma must be positive, but is %g", args[2].real);
    tide_tensor *draws = open_uniform(b, args[0].tensor, draw_dtype(args[0].tensor), args[3]);
    tide_tensor *slopes = TIDE_UPDATE(b, tan, TIDE_UPDATE(b, mul, draws, M_PI));
    return tide_return_narrowed(b, call, TIDE_CALL(b, add, args[1], slopes, args[2]));
}

TIDE_OP(cauchy, "cauchy_(Tensor input, float median=0, float sigma=1, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with Cauchy draws.",
    FILLER, .compose = cauchy, .samples = "f[n,k], 1, 2");

static tide_status log_normal(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_REQUIRE(args[2].real > 0, "std must be positive, but is %g", args[2].real);
    tide_tensor *draws = TIDE_CALL(b, empty_like, args[0], draw_dtype(args[0].tensor));
    TIDE_UPDATE(b, normal, draws, args[1], args[2], args[3]);
    return tide_return_narrowed(b, call, TIDE_UPDATE(b, exp, draws));
}

TIDE_OP(log_normal, "log_normal_(Tensor input, float mean=1, float std=2, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with draws whose logarithms are normal, with this mean and std.",
    FILLER, .compose = log_normal, .samples = "f[N,k], 0, 0.5");

/* With parameters in tensors ---------------------------------------------------------------- */

static tide_status bernoulli_with(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value p = call->args[1];
    tide_dtype dtype = draw_dtype(x);
    if (p.kind == TIDE_VALUE_TENSOR) {
        TIDE_TRY(tide_dtype_require(p.tensor->dtype, TIDE_FLOATS));
        TIDE_REQUIRE(tide_shape_broadcasts_to(&p.tensor->shape, &x->shape), "p %s does not broadcast to %s",
                     TIDE_SHOW(p.tensor), TIDE_SHOW(x));
        TIDE_CALL_ALL(b, require_within, p, 0, 1, "probabilities must be in [0, 1]");
        dtype = draw_dtype(p.tensor);
        p.tensor = TIDE_CALL(b, detach, p);
    } else {
        double chance = tide_scalar_real(p);
        TIDE_REQUIRE(chance >= 0 && chance <= 1, "p must be in [0, 1], but is %g", chance);
    }
    tide_tensor *draws = TIDE_CALL(b, rand, &x->shape, call->args[2], dtype, x->device);
    return tide_return_narrowed(b, call, TIDE_UPDATE(b, lt, draws, p));
}

static tide_status bernoulli(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, bernoulli_with, call->args[0], call->args[0], call->args[1]));
}

TIDE_OP(bernoulli, "bernoulli(Tensor input, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "1 with the probability in each element, and otherwise 0.",
    .traits = TIDE_CONSTANT, .compose = bernoulli, .domain = {0, 1}, .samples = "f[N,k]");

TIDE_OP(bernoulli_with, "bernoulli(Tensor input, Operand p=0.5, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "1 with probability p, and otherwise 0, in the shape and dtype of input.",
    .traits = TIDE_CONSTANT | TIDE_IN_PLACE, .compose = bernoulli_with, .domain = {0, 1},
    .samples = "f[N,k], 0.3; f[n,k], f[k]");

static tide_status normal_sized(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *blank = tide_factory_blank(b, args[2], &args[4], TIDE_FLOAT32);
    return tide_return(call, TIDE_UPDATE(b, normal, blank, args[0], args[1], args[3]));
}

TIDE_OP(normal_sized, "normal(float mean, float std, int[] size, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "Normal draws.",
    .traits = TIDE_CONSTANT, .compose = normal_sized, .samples = "1, 2, {N,k}");

static tide_status normal_each(tide_builder *b, tide_call *call)
{
    tide_value mean = call->args[0], std = call->args[1];
    TIDE_REQUIRE(mean.kind == TIDE_VALUE_TENSOR || std.kind == TIDE_VALUE_TENSOR,
                 "mean and std are both numbers, so a size is needed");
    tide_tensor *model = TIDE_CALL(b, detach, TIDE_CALL(b, add, mean, std));
    TIDE_TRY(b->status);
    tide_tensor *scale = TIDE_CALL(b, detach, tide_operand_for(b, std, model));
    TIDE_CALL_ALL(b, require_within, scale, 0, INFINITY, "std must not be negative");
    tide_tensor *centre = TIDE_CALL(b, detach, tide_operand_for(b, mean, model));
    return tide_return(call,
                       TIDE_CALL(b, addcmul, centre, scale, TIDE_CALL(b, randn_like, model, call->args[2])));
}

TIDE_OP(normal_each, "normal(Operand mean, Operand std=1, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "A normal draw for each mean and std.",
    .traits = TIDE_CONSTANT, .compose = normal_each, .samples = "f[n,k], p[k]; 1, p[n]; f[n]");

TIDE_OP(poisson, "poisson(Tensor input, Generator? generator=nil) -> Tensor",
    .doc = "A Poisson draw with the rate in each element.",
    .traits = TIDE_CHECKS_VALUES | TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .infer = tide_infer_like_input,
    .domain = {0, 30},
    .samples = "f[N,k]");

/* Classes ----------------------------------------------------------------------------------- */

/* The k smallest of exponential draws over the weights are a sample without replacement. */
static tide_tensor *draw_distinct(tide_builder *b, tide_tensor *weights, int64_t count, tide_value generator)
{
    tide_tensor *possible = TIDE_CALL(b, count_nonzero, weights, TIDE_INTS(-1));
    TIDE_CALL_ALL(b, require_within, TIDE_CALL(b, to_dtype, possible, TIDE_FLOAT64), count, INFINITY,
                  "without replacement, each row's count of positive weights must reach num_samples");
    tide_tensor *waits = TIDE_UPDATE(b, div, TIDE_CALL(b, exponential, weights, 1, generator), weights);
    return TIDE_CALL_ALL(b, topk, waits, count, -1, false).tensors[1];
}

/* In float64, so that a rare class among many keeps its share of the running sum. */
static tide_status multinomial(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t count = call->args[1].integer;
    tide_shape shape = x->shape;
    TIDE_REQUIRE((shape.rank == 1 || shape.rank == 2) && shape.dims[shape.rank - 1] > 0,
                 "input must be a row of weights or a matrix of such rows, not %s", TIDE_SHOW(x));
    TIDE_REQUIRE(count > 0, "num_samples must be positive, but is " TIDE_I64, count);
    bool replaces = call->args[2].integer;
    TIDE_REQUIRE(replaces || count <= shape.dims[shape.rank - 1],
                 "cannot draw " TIDE_I64 " distinct classes from %s\n  hint: pass replacement = true", count,
                 TIDE_SHOW(x));

    tide_tensor *weights = TIDE_CALL(b, to_dtype, TIDE_CALL(b, detach, x), TIDE_FLOAT64);
    TIDE_CALL_ALL(b, require_within, weights, 0, DBL_MAX, "weights must be finite and not negative");
    if (!replaces && count > 1)
        return tide_return(call, draw_distinct(b, weights, count, call->args[3]));

    tide_tensor *sums = TIDE_CALL(b, cumsum, weights, -1), *totals = TIDE_CALL(b, narrow, sums, -1, -1, 1);
    TIDE_CALL_ALL(b, require_within, totals, DBL_MIN, DBL_MAX, "each row's sum must be positive and finite");
    shape.dims[shape.rank - 1] = count;
    tide_tensor *draws = TIDE_CALL(b, rand, &shape, call->args[3], TIDE_FLOAT64, x->device);
    return tide_return(call, TIDE_CALL(b, insertion_points, sums, TIDE_UPDATE(b, mul, draws, totals), true));
}

TIDE_OP(multinomial,
    "multinomial(Tensor input, int num_samples, bool replacement=false, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Positions drawn from each row, with chances in proportion to its weights.",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .compose = multinomial,
    .samples = "p[n,K], m, true; p[K+3], 3");
