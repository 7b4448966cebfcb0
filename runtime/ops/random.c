/* Random tensors. Each kernel takes one stream of its generator: see tide/random.h. */
#include "ops/random.h"

#include <math.h>

#define SAMPLER .traits = TIDE_OVERWRITES | TIDE_CONSTANT

static tide_status infer_uniform(tide_call *call)
{
    double low = call->args[1].real, high = call->args[2].real;
    TIDE_REQUIRE(low <= high && isfinite(high - low), "cannot draw from [%g, %g)", low, high);
    return tide_infer_like_input(call);
}

static tide_status draw_uniform_by_pieces(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, uniform_after, args[0], args[1], args[2], args[3], 0));
}

TIDE_OP(uniform, "uniform_(Tensor input, float from=0, float to=1, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with uniform draws from [from, to).",
    SAMPLER, .dtypes = TIDE_FLOATS, .infer = infer_uniform, .samples = "f[N,k], -1, 3",
    .sharding = {.across = draw_uniform_by_pieces});

static tide_status check_skipped(int64_t skipped)
{
    TIDE_REQUIRE(skipped >= 0 && skipped <= INT64_MAX / 8, "cannot skip " TIDE_I64 " draws", skipped);
    return TIDE_OK;
}

static tide_status infer_uniform_after(tide_call *call)
{
    TIDE_TRY(check_skipped(call->args[4].integer));
    return infer_uniform(call);
}

TIDE_OP(uniform_after,
    "_uniform_after(Tensor input, float from, float to, Generator? generator, int skipped) -> Tensor",
    .doc = "The draws that uniform_ would give after skipping some, so that a rank makes only its own.",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .infer = infer_uniform_after,
    .sharding = {.splits = "?n~->n~", .position_param = 4}, .samples = "f[N,k], -1, 3, nil, 9*M");

static tide_status infer_normal(tide_call *call)
{
    TIDE_REQUIRE(call->args[2].real >= 0, "std must not be negative, but is %g", call->args[2].real);
    return tide_infer_like_input(call);
}

static tide_status draw_normal_by_pieces(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, normal_after, args[0], args[1], args[2], args[3], 0));
}

TIDE_OP(normal, "normal_(Tensor input, float mean=0, float std=1, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with normal draws.",
    SAMPLER, .dtypes = TIDE_FLOATS, .infer = infer_normal, .samples = "f[N,k], 1, 2",
    .sharding = {.across = draw_normal_by_pieces});

static tide_status infer_normal_after(tide_call *call)
{
    TIDE_TRY(check_skipped(call->args[4].integer));
    return infer_normal(call);
}

TIDE_OP(normal_after,
    "_normal_after(Tensor input, float mean, float std, Generator? generator, int skipped) -> Tensor",
    .doc = "The draws that normal_ would give after skipping some, so that a rank makes only its own.",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .infer = infer_normal_after,
    .sharding = {.splits = "?n~->n~", .position_param = 4}, .samples = "f[N,k], 1, 2, nil, 9*M");

static tide_status infer_random(tide_call *call)
{
    int64_t low = call->args[1].integer, high = call->args[2].integer;
    TIDE_REQUIRE(low < high,
                 "there are no integers from " TIDE_I64 " up to " TIDE_I64 "\n  the upper end is excluded",
                 low, high);
    TIDE_TRY(tide_check_scalar_fits(call->args[1], call->args[0].tensor->dtype));
    TIDE_TRY(tide_check_scalar_fits(TIDE_VALUE(high - 1), call->args[0].tensor->dtype));
    return tide_infer_like_input(call);
}

TIDE_OP(random, "random_(Tensor input, int from, int to, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "Fills input with whole numbers drawn from [from, to).",
    SAMPLER, .infer = infer_random, .samples = "f[N,k], -3, 9", .sharding = {.splits = "?~->~"});

/* Without an end, the draws reach as far as the dtype holds every whole number. */
static tide_status random_below(tide_builder *b, tide_call *call)
{
    static const int64_t ends[TIDE_DTYPE_COUNT] = {
        [TIDE_BOOL] = 2,
        [TIDE_UINT8] = UINT8_MAX + 1,
        [TIDE_INT8] = INT8_MAX + 1,
        [TIDE_INT16] = INT16_MAX + 1,
        [TIDE_INT32] = (int64_t)INT32_MAX + 1,
        [TIDE_INT64] = INT64_MAX,
        [TIDE_FLOAT16] = (1 << 11) + 1,
        [TIDE_BFLOAT16] = (1 << 8) + 1,
        [TIDE_FLOAT32] = (1 << 24) + 1,
        [TIDE_FLOAT64] = (INT64_C(1) << 53) + 1,
    };
    const tide_value *args = call->args;
    int64_t end = tide_is_none(args[1]) ? ends[args[0].tensor->dtype] : args[1].integer;
    return tide_return(call, TIDE_CALL(b, random, args[0], 0, end, args[2]));
}

TIDE_OP(random_below, "random_(Tensor input, int? to=nil, " TIDE_GENERATOR_PARAM ") -> Tensor",
    .doc = "The same from [0, to), by default as far as the dtype holds every whole number.",
    .traits = TIDE_CONSTANT, .compose = random_below, .samples = "f[N,k], 9; b[n]");

/* Rounding a float32 draw to 16 bits could give 1, so those are cut to the bits that they keep. */
static tide_tensor *fill_unit_interval(tide_builder *b, tide_tensor *blank, tide_value generator)
{
    if (blank->dtype != TIDE_FLOAT16 && blank->dtype != TIDE_BFLOAT16)
        return TIDE_UPDATE(b, uniform, blank, 0, 1, generator);
    int64_t levels = blank->dtype == TIDE_FLOAT16 ? 1 << 11 : 1 << 8;
    return TIDE_UPDATE(b, div, TIDE_UPDATE(b, random, blank, 0, levels, generator), levels);
}

static tide_tensor *fill_standard_normal(tide_builder *b, tide_tensor *blank, tide_value generator)
{
    return TIDE_UPDATE(b, normal, blank, 0, 1, generator);
}

#define RANDOM_FACTORIES(name, what, fill) \
    static tide_status name##_compose(tide_builder *b, tide_call *call) \
    { \
        tide_tensor *blank = tide_factory_blank(b, call->args[0], &call->args[2], TIDE_FLOAT32); \
        return tide_return(call, fill(b, blank, call->args[1])); \
    } \
    TIDE_OP(name, #name "(Size size, " TIDE_RANDOM_FACTORY_PARAMS, \
        .doc = what ".", .traits = TIDE_CONSTANT, .compose = name##_compose, .samples = "{N,k}"); \
\
    static tide_status name##_like(tide_builder *b, tide_call *call) \
    { \
        tide_tensor *blank = tide_factory_blank_like(b, call->args[0].tensor, &call->args[2]); \
        return tide_return(call, fill(b, blank, call->args[1])); \
    } \
    TIDE_OP(name##_like, #name "_like(Tensor input, " TIDE_RANDOM_FACTORY_PARAMS, \
        .doc = what ", with the shape, dtype and device of input.", \
        .traits = TIDE_CONSTANT, .compose = name##_like, .samples = "f[N,k]")

RANDOM_FACTORIES(rand, "Uniform draws from [0, 1)", fill_unit_interval);
RANDOM_FACTORIES(randn, "Standard normal draws", fill_standard_normal);

static tide_status randint_from(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *blank = tide_factory_blank(b, args[2], &args[4], TIDE_INT64);
    return tide_return(call, TIDE_UPDATE(b, random, blank, args[0], args[1], args[3]));
}

TIDE_OP(randint_from, "randint(int low, int high, int[] size, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "Whole numbers drawn from [low, high).", .compose = randint_from, .samples = "-2, 9, {N,k}");

static tide_status randint(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, randint_from, 0, args[0], args[1], args[2], args[3], args[4]));
}

TIDE_OP(randint, "randint(int high, int[] size, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "Whole numbers drawn from [0, high).", .compose = randint, .samples = "9, {N,k}");

static tide_status randint_like_from(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *blank = tide_factory_blank_like(b, args[0].tensor, &args[4]);
    return tide_return(call, TIDE_UPDATE(b, random, blank, args[1], args[2], args[3]));
}

TIDE_OP(randint_like_from, "randint_like(Tensor input, int low, int high, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "Whole numbers drawn from [low, high), with the shape, dtype and device of input.",
    .traits = TIDE_CONSTANT, .compose = randint_like_from, .samples = "f[n,k], -2, 9");

static tide_status randint_like(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, randint_like_from, args[0], 0, args[1], args[2], args[3], args[4]));
}

TIDE_OP(randint_like, "randint_like(Tensor input, int high, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "Whole numbers drawn from [0, high), with the shape, dtype and device of input.",
    .traits = TIDE_CONSTANT, .compose = randint_like, .samples = "f[n,k], 9");

static tide_status infer_randperm(tide_call *call)
{
    tide_dtype dtype = tide_dtype_or(call->args[2], TIDE_INT64);
    TIDE_TRY(tide_infer(call, 0, dtype, TIDE_SHAPE(call->args[0].integer), NULL));
    return tide_check_scalar_fits(call->args[0], dtype);
}

TIDE_OP(randperm, "randperm(int n, " TIDE_RANDOM_FACTORY_PARAMS,
    .doc = "The positions 1..n in a random order.", .infer = infer_randperm, .samples = "N");
