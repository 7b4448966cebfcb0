/* Interpolation. Every filter is separable, so one op that resamples one dim does it all. That op is
 * linear, and its gradient is its own transpose. */
#include "ops/copies.h"
#include "ops/taps.h"
#include "ops/windows.h"

static tide_status infer_resample(tide_call *call)
{
    const tide_tensor *x = call->args[TIDE_RESAMPLE_INPUT].tensor;
    int64_t dim = call->args[TIDE_RESAMPLE_DIM].integer, size = call->args[TIDE_RESAMPLE_SIZE].integer;
    double step = call->args[TIDE_RESAMPLE_STEP].real;
    TIDE_REQUIRE(x->shape.rank > 0 && x->shape.dims[dim] > 0 && size > 0,
                 "cannot resize dim " TIDE_I64 " of %s to " TIDE_I64 "\n  both sizes must be positive",
                 dim + 1, TIDE_SHOW(x), size);
    TIDE_REQUIRE(step >= 0 && step < 0x1p62, "cannot resample with a step of %g", step);
    tide_shape shape = x->shape;
    shape.dims[dim] = size;
    return tide_infer_like(call, 0, x->dtype, &shape, x);
}

static void resample_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    int64_t dim = args[TIDE_RESAMPLE_DIM].integer, size = args[TIDE_RESAMPLE_INPUT].tensor->shape.dims[dim];
    v->grad_in[0] = TIDE_CALL(b, resample, v->grad_out[0], dim, size, args[TIDE_RESAMPLE_STEP],
                              args[TIDE_RESAMPLE_FILTER], args[TIDE_RESAMPLE_ALIGN_CORNERS],
                              args[TIDE_RESAMPLE_ANTIALIAS], !args[TIDE_RESAMPLE_TRANSPOSED].integer);
}

TIDE_OP(resample,
    "_resample(Tensor input, Dim dim, int size, " TIDE_SAMPLING_PARAMS ", bool transposed=false) -> Tensor",
    .doc = "input with size elements along dim, or the transpose of the map from that size to input's.",
    .dtypes = TIDE_FLOATS, .infer = infer_resample, .vjp = resample_vjp,
    .sharding = {.splits = "*->*"},
    .samples = "f[N,k], 2, 2*k, 0.5, 'nearest', false, false; f[n,k,M], 2, j, 1.3, 'linear', false, false; "
               "f[2,C,k,3], 3, j, 0.7, 'cubic', true, false, true; f[n,K], 2, j, 2.5, 'cubic', false, true");

/* interpolate ------------------------------------------------------------------------------- */

enum { INPUT, SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS, RECOMPUTE_SCALE_FACTOR, ANTIALIAS };
enum { NEAREST, NEAREST_EXACT, AREA, LINEAR, BILINEAR, TRILINEAR, BICUBIC, LANCZOS };
enum { FIRST_SPATIAL_DIM = 2, MAX_SPATIAL_DIMS = 3 };

static const struct mode {
    const char *name;
    tide_filter filter;
    int rank; /* of the input, or 0 for any */
} modes[] = {
    [NEAREST] = {"nearest", TIDE_FILTER_NEAREST, 0},
    [NEAREST_EXACT] = {"nearest-exact", TIDE_FILTER_NEAREST_EXACT, 0},
    [AREA] = {"area", TIDE_FILTER_NEAREST, 0},
    [LINEAR] = {"linear", TIDE_FILTER_LINEAR, 3},
    [BILINEAR] = {"bilinear", TIDE_FILTER_LINEAR, 4},
    [TRILINEAR] = {"trilinear", TIDE_FILTER_LINEAR, 5},
    [BICUBIC] = {"bicubic", TIDE_FILTER_CUBIC, 4},
    [LANCZOS] = {"lanczos", TIDE_FILTER_LANCZOS, 4},
};

static tide_status check_mode(const tide_value *args)
{
    const tide_tensor *x = args[INPUT].tensor;
    const struct mode *mode = &modes[args[MODE].integer];
    int rank = x->shape.rank;
    TIDE_REQUIRE(rank > FIRST_SPATIAL_DIM && rank <= FIRST_SPATIAL_DIM + MAX_SPATIAL_DIMS,
                 "cannot resize %s\n  it must have a batch, channels, and 1 to 3 more dims", TIDE_SHOW(x));
    TIDE_REQUIRE(!mode->rank || mode->rank == rank, "the mode \"%s\" needs %d dims, not %s", mode->name,
                 mode->rank, TIDE_SHOW(x));
    TIDE_REQUIRE(mode->rank || tide_is_none(args[ALIGN_CORNERS]), "the mode \"%s\" takes no align_corners",
                 mode->name);
    TIDE_REQUIRE(!args[ANTIALIAS].integer || mode->rank == 4,
                 "the mode \"%s\" cannot antialias\n  bilinear, bicubic and lanczos can", mode->name);
    TIDE_REQUIRE(args[MODE].integer != LANCZOS || (args[ANTIALIAS].integer && !args[ALIGN_CORNERS].integer),
                 "the mode \"lanczos\" needs antialias, and cannot align corners");
    return TIDE_OK;
}

static tide_status check_target(const tide_value *args)
{
    bool has_size = !tide_is_none(args[SIZE]);
    TIDE_REQUIRE(has_size == tide_is_none(args[SCALE_FACTOR]), "give either size or scale_factor");
    TIDE_REQUIRE(!has_size || !args[RECOMPUTE_SCALE_FACTOR].integer,
                 "recompute_scale_factor needs scale_factor, not size");
    size_t count = has_size ? args[SIZE].ints.count : args[SCALE_FACTOR].floats.count;
    int wanted = args[INPUT].tensor->shape.rank - FIRST_SPATIAL_DIM;
    TIDE_REQUIRE(count == 1 || count == (size_t)wanted, "%s has %zu values; for %s give %d, or one for all",
                 has_size ? "size" : "scale_factor", count, TIDE_SHOW(args[INPUT].tensor), wanted);
    return TIDE_OK;
}

/* The new size of a spatial dim, and the distance between its elements in the input. */
static tide_status plan_dim(int64_t *size, double *step, const tide_value *args, int index)
{
    const tide_tensor *x = args[INPUT].tensor;
    int dim = FIRST_SPATIAL_DIM + index;
    double inputs = (double)x->shape.dims[dim], factor = 0;
    if (tide_is_none(args[SIZE])) {
        tide_floats factors = args[SCALE_FACTOR].floats;
        factor = factors.items[factors.count == 1 ? 0 : index];
        TIDE_REQUIRE(inputs * factor >= 1 && inputs * factor < 0x1p62,
                     "cannot scale dim %d of %s by %g\n  the new size must be at least 1, and fit in memory",
                     dim + 1, TIDE_SHOW(x), factor);
    }
    *size = factor > 0 ? (int64_t)(inputs * factor) : tide_ints_at(args[SIZE].ints, index);
    TIDE_REQUIRE(inputs > 0 && *size > 0,
                 "cannot resize dim %d of %s to " TIDE_I64 "\n  both sizes must be positive", dim + 1,
                 TIDE_SHOW(x), *size);
    if (args[ALIGN_CORNERS].integer)
        *step = *size > 1 ? (inputs - 1) / (double)(*size - 1) : 0;
    else if (args[MODE].integer == NEAREST && (double)*size == 2 * inputs)
        *step = 0.5; /* whatever the factor, as in PyTorch */
    else
        *step = factor > 0 && !args[RECOMPUTE_SCALE_FACTOR].integer ? 1 / factor : inputs / (double)*size;
    return TIDE_OK;
}

/* A pass costs the most along the last dim, so that one is given the fewest elements: dims shrink
 * from the first, and then grow from the last. */
static tide_tensor *resample_dims(tide_builder *b, const tide_value *args, tide_tensor *x,
                                  const int64_t *sizes, const double *steps)
{
    const tide_shape *shape = &args[INPUT].tensor->shape;
    int count = shape->rank - FIRST_SPATIAL_DIM;
    tide_filter filter = modes[args[MODE].integer].filter;
    /* In PyTorch, only these follow a scale_factor that leaves the size as it is. */
    bool follows_factor =
        filter == TIDE_FILTER_NEAREST_EXACT || (filter == TIDE_FILTER_CUBIC && !args[ANTIALIAS].integer);
    for (int pass = 0; pass < 2 * count; pass++) {
        bool is_shrinking = pass < count;
        int index = is_shrinking ? pass : 2 * count - 1 - pass, dim = FIRST_SPATIAL_DIM + index;
        bool changes = sizes[index] != shape->dims[dim] || (follows_factor && steps[index] != 1);
        if (changes && is_shrinking == (sizes[index] < shape->dims[dim]))
            x = TIDE_CALL(b, resample, x, dim, sizes[index], steps[index], filter,
                          args[ALIGN_CORNERS].integer, args[ANTIALIAS]);
    }
    return x;
}

static tide_status interpolate(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *input = args[INPUT].tensor;
    TIDE_TRY(check_mode(args));
    TIDE_TRY(check_target(args));
    int64_t sizes[MAX_SPATIAL_DIMS] = {0};
    double steps[MAX_SPATIAL_DIMS] = {0};
    int count = input->shape.rank - FIRST_SPATIAL_DIM;
    for (int index = 0; index < count; index++)
        TIDE_TRY(plan_dim(&sizes[index], &steps[index], args, index));

    tide_tensor *x =
        TIDE_CALL(b, to_dtype, input, input->dtype == TIDE_FLOAT64 ? TIDE_FLOAT64 : TIDE_FLOAT32);
    if (args[MODE].integer == AREA)
        x = TIDE_CALL(b, avg_pool, x, ((tide_ints){sizes, (size_t)count}), TIDE_INTS(1), TIDE_INTS(0),
                      TIDE_INTS(1), TIDE_FIT_ADAPTIVE, false, TIDE_NONE);
    else
        x = resample_dims(b, args, x, sizes, steps);
    if (input->dtype == TIDE_UINT8)
        x = TIDE_CALL(b, clamp, TIDE_CALL(b, add, x, 0.5), 0, UINT8_MAX);
    return tide_return(call, TIDE_CALL(b, to_dtype, x, input->dtype, false, x == input));
}

TIDE_OP(interpolate,
    "interpolate(Tensor input, Size? size=nil, float[]? scale_factor=nil, "
    "{nearest|nearest-exact|area|linear|bilinear|trilinear|bicubic|lanczos} mode=nearest, "
    "bool? align_corners=nil, bool? recompute_scale_factor=nil, bool antialias=false) -> Tensor",
    .doc = "input with the dims after its channels resized, to size or by scale_factor.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS | TIDE_ONLY(TIDE_UINT8), .compose = interpolate,
    .samples = "f[2,C,k,3], scale_factor=2; f[2,c,k], m, mode='area'; "
               "f[1,c,k,m], {j,3}, mode='bicubic', antialias=true; "
               "f[1,c,2,k,3], scale_factor={1.5,2,0.7}, mode='trilinear', align_corners=true",
    TIDE_AUTOCAST(KEEP, FLOAT32));
