/* Sampling images at coordinates held in a tensor. Each dim gives every point a few taps, a position
 * and a weight; the taps of all dims multiply out, and one fused op blends what they address. */
#include "ops/copies.h"
#include "ops/pointwise.h"

/* Blending ---------------------------------------------------------------------------------- */

/* With [batch, channels, pixels] and [batch, channels, points] as the two sides, positions and weights
 * are [taps, batch, points]. Each of the three ops gives one of the sides or the weights from the other
 * two, so each one's gradients are the others. */

static tide_status check_taps(const tide_tensor *side, const tide_tensor *positions,
                              const tide_tensor *weights)
{
    TIDE_REQUIRE(side->shape.rank == 3 && positions->shape.rank == 3 &&
                     TIDE_INTEGERS & TIDE_ONLY(positions->dtype) &&
                     positions->shape.dims[1] == side->shape.dims[0],
                 "%s cannot be the taps of %s", TIDE_SHOW(positions), TIDE_SHOW(side));
    TIDE_REQUIRE(!weights ||
                     (weights->dtype == side->dtype && tide_shape_equal(&weights->shape, &positions->shape)),
                 "the weights %s do not match the taps %s", TIDE_SHOW(weights), TIDE_SHOW(positions));
    return TIDE_OK;
}

static tide_shape points_of(const tide_tensor *side, const tide_tensor *positions)
{
    return *TIDE_SHAPE(side->shape.dims[0], side->shape.dims[1], positions->shape.dims[2]);
}

static tide_status check_points(const tide_tensor *points, const tide_tensor *side,
                                const tide_tensor *positions)
{
    tide_shape shape = points_of(side, positions);
    TIDE_REQUIRE(points->dtype == side->dtype && tide_shape_equal(&points->shape, &shape),
                 "%s does not match the taps %s", TIDE_SHOW(points), TIDE_SHOW(positions));
    return TIDE_OK;
}

static tide_status infer_blend(tide_call *call)
{
    const tide_tensor *pixels = call->args[0].tensor, *positions = call->args[1].tensor;
    TIDE_TRY(check_taps(pixels, positions, call->args[2].tensor));
    tide_shape shape = points_of(pixels, positions);
    return tide_infer(call, 0, pixels->dtype, &shape, NULL);
}

static void blend_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, splat, v->grad_out[0], args[1], args[2], args[0].tensor->shape.dims[2]);
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, match_taps, args[0], args[1], v->grad_out[0]);
}

#define TAPS_OP .dtypes = TIDE_FLOATS, .reads = {TIDE_ARG(1) | TIDE_ARG(2), 0, TIDE_ARG(0) | TIDE_ARG(1)}

TIDE_OP(blend, "_blend(Tensor pixels, Tensor positions, Tensor weights) -> Tensor",
    .doc = "For each point, the weighted sum of the pixels at its taps.",
    TAPS_OP, .infer = infer_blend, .vjp = blend_vjp, .samples = "f[n,c,k], i(k)[j,n,M], f[j,n,M]");

static tide_status infer_splat(tide_call *call)
{
    const tide_tensor *points = call->args[0].tensor, *positions = call->args[1].tensor;
    TIDE_TRY(check_taps(points, positions, call->args[2].tensor));
    TIDE_TRY(check_points(points, points, positions));
    tide_shape shape = points->shape;
    shape.dims[2] = call->args[3].integer;
    TIDE_REQUIRE(shape.dims[2] > 0 || positions->numel == 0, "there are no pixels for the taps to address");
    return tide_infer(call, 0, points->dtype, &shape, NULL);
}

static void splat_vjp(tide_builder *b, tide_vjp *v)
{
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, blend, v->grad_out[0], v->args[1], v->args[2]);
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, match_taps, v->grad_out[0], v->args[1], v->args[0]);
}

TIDE_OP(splat, "_splat(Tensor points, Tensor positions, Tensor weights, int pixel_count) -> Tensor",
    .doc = "The transpose of _blend: adds each point, weighted, to the pixels at its taps.",
    TAPS_OP, .infer = infer_splat, .vjp = splat_vjp, .samples = "f[n,c,M], i(k)[j,n,M], f[j,n,M], k");

static tide_status infer_match_taps(tide_call *call)
{
    const tide_tensor *pixels = call->args[0].tensor, *positions = call->args[1].tensor;
    TIDE_TRY(check_taps(pixels, positions, NULL));
    TIDE_TRY(check_points(call->args[2].tensor, pixels, positions));
    return tide_infer(call, 0, pixels->dtype, &positions->shape, NULL);
}

static void match_taps_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, splat, args[2], args[1], v->grad_out[0], args[0].tensor->shape.dims[2]);
    if (v->wanted[2])
        v->grad_in[2] = TIDE_CALL(b, blend, args[0], args[1], v->grad_out[0]);
}

TIDE_OP(match_taps, "_match_taps(Tensor pixels, Tensor positions, Tensor points) -> Tensor",
    .doc = "For each tap, its pixel times its point, summed over the channels.",
    TAPS_OP, .infer = infer_match_taps, .vjp = match_taps_vjp, .samples = "f[n,c,k], i(k)[j,n,M], f[n,c,M]");

/* grid_sample ------------------------------------------------------------------------------- */

enum { BILINEAR, NEAREST, BICUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct sampler {
    int64_t mode, padding;
    bool align_corners;
    tide_dtype position_dtype; /* until they are combined */
} sampler;

/* Both are [taps, batch, points]. */
typedef struct taps {
    tide_tensor *positions, *weights;
} taps;

/* Brings places outside a dim of `size` back into it, unless they are to read zeros. */
static tide_tensor *confine(tide_builder *b, const sampler *s, tide_tensor *places, int64_t size)
{
    double low = s->align_corners ? 0 : -0.5, span = (double)(size - s->align_corners);
    if (s->padding == REFLECTION && span > 0) {
        tide_tensor *phase = TIDE_CALL(b, remainder, TIDE_CALL(b, sub, places, low), 2 * span);
        places = TIDE_CALL(b, sub, low + span, TIDE_CALL(b, abs, TIDE_CALL(b, sub, phase, span)));
    }
    return s->padding == ZEROS ? places : TIDE_CALL(b, hardtanh, places, 0, size - 1);
}

/* Keys's cubic with a = -0.75, for taps within 1 of a place and for those beyond. */
static tide_tensor *cubic_weights(tide_builder *b, tide_tensor *fraction)
{
    const double a = -0.75;
    tide_tensor *sides = TIDE_CALL(b, join, TIDE_TENSORS(fraction, TIDE_CALL(b, sub, 1, fraction)), 0);
    tide_tensor *squares = TIDE_CALL(b, square, sides), *slopes = TIDE_CALL(b, add, -(a + 3), sides, a + 2);
    tide_tensor *near = TIDE_CALL(b, add, TIDE_CALL(b, mul, slopes, squares), 1);
    tide_tensor *others = TIDE_CALL(b, square, TIDE_CALL(b, sub, 1, sides));
    tide_tensor *far = TIDE_CALL(b, mul, TIDE_CALL(b, mul, sides, a), others);
    tide_tensor *first = TIDE_CALL(b, slice, far, 0, 0, 1), *last = TIDE_CALL(b, slice, far, 0, 1, 1);
    return TIDE_CALL(b, join, TIDE_TENSORS(first, near, last), 0);
}

/* `coordinates` are [1, batch, points]. The positions count from 0 in the dim with a margin of 1 on each
 * side, where everything outside ends up. */
static taps taps_along(tide_builder *b, const sampler *s, tide_tensor *coordinates, int64_t size)
{
    double scale = (double)(size - s->align_corners) / 2;
    tide_tensor *places = TIDE_CALL(b, add, (double)(size - 1) / 2, coordinates, scale);
    places = s->mode == BICUBIC ? places : confine(b, s, places, size);
    tide_tensor *fixed = TIDE_CALL(b, detach, places);
    tide_tensor *whole = s->mode == NEAREST ? TIDE_CALL(b, round, fixed) : TIDE_CALL(b, floor, fixed);
    tide_tensor *fraction = TIDE_CALL(b, sub, places, whole), *weights;
    if (s->mode == NEAREST) {
        weights = TIDE_CALL(b, add, 1, TIDE_CALL(b, trunc, fraction)); /* with a gradient of 0 */
    } else {
        int64_t radius = s->mode == BICUBIC ? 2 : 1;
        tide_tensor *offsets =
            TIDE_CALL(b, arange_from, 1 - radius, 1 + radius, 1, whole->dtype, whole->device);
        whole = TIDE_CALL(b, add, whole, TIDE_CALL(b, view, offsets, TIDE_SHAPE(2 * radius, 1, 1)));
        weights = s->mode == BICUBIC
                      ? cubic_weights(b, fraction)
                      : TIDE_CALL(b, join, TIDE_TENSORS(TIDE_CALL(b, sub, 1, fraction), fraction), 0);
    }
    whole = s->mode == BICUBIC ? confine(b, s, whole, size) : whole;
    tide_tensor *positions = TIDE_CALL(b, tap_position, whole, (double)size);
    return (taps){TIDE_CALL(b, to_dtype, positions, s->position_dtype), weights};
}

TIDE_POINTWISE(tap_position, FLOATS, (x, size), x >= 0 ? (x < size ? x : size) + 1 : 0,
    "_tap_position(Tensor input, float size) -> Tensor",
    .doc = "x + 1, limited to [0, size + 1]. NaN gives 0.", .traits = TIDE_CONSTANT);

/* Every tap of `outer` with every tap of `inner`, whose dim has `size` with its margins. */
static taps combine(tide_builder *b, taps outer, taps inner, int64_t size)
{
    tide_tensor *positions =
        TIDE_CALL(b, add, inner.positions, TIDE_CALL(b, unsqueeze, outer.positions, 1), size);
    tide_tensor *weights = TIDE_CALL(b, mul, inner.weights, TIDE_CALL(b, unsqueeze, outer.weights, 1));
    return (taps){TIDE_CALL(b, flatten, positions, 0, 1), TIDE_CALL(b, flatten, weights, 0, 1)};
}

static tide_status check_grid(const tide_tensor *x, const tide_tensor *grid, const sampler *s)
{
    int rank = x->shape.rank;
    TIDE_REQUIRE((rank == 4 || rank == 5) && grid->shape.rank == rank && grid->dtype == x->dtype &&
                     grid->shape.dims[0] == x->shape.dims[0] && grid->shape.dims[rank - 1] == rank - 2,
                 "cannot sample %s at the grid %s\n  they must be [N, C, H, W] and [N, h, w, 2], or "
                 "[N, C, D, H, W] and [N, d, h, w, 3], of one dtype",
                 TIDE_SHOW(x), TIDE_SHOW(grid));
    TIDE_REQUIRE(rank == 4 || s->mode != BICUBIC, "the mode \"bicubic\" needs 4 dims, not %s", TIDE_SHOW(x));
    double pixels = 1;
    for (int dim = 2; dim < rank; dim++)
        pixels *= x->shape.dims[dim] > 0 ? (double)(x->shape.dims[dim] + 2) : 0;
    TIDE_REQUIRE(pixels > 0 && pixels < INT32_MAX, "cannot sample %s\n  a channel must have 1..%d pixels",
                 TIDE_SHOW(x), INT32_MAX);
    return TIDE_OK;
}

/* The first two arguments are the input and the grid. */
static tide_status sample_by_taps(tide_builder *b, tide_call *call, sampler s)
{
    tide_tensor *x = call->args[0].tensor, *grid = call->args[1].tensor;
    int count = x->shape.rank - 2;
    tide_ints margins = {(const int64_t[]){1, 1, 1, 1, 1, 1}, 2 * (size_t)count};
    tide_tensor *pixels = TIDE_CALL(b, flatten, TIDE_CALL(b, pad, tide_widened(b, x), margins), 2);
    /* Arithmetic is quickest in float32, which counts exactly this far. */
    if (pixels->shape.dims[2] <= 1 << 24)
        s.position_dtype = TIDE_FLOAT32;
    tide_shape shape = x->shape;
    tide_tensor *points = TIDE_CALL(b, flatten, tide_widened(b, grid), 1, count);
    points = TIDE_CALL(b, contiguous, TIDE_CALL(b, permute, points, TIDE_INTS(2, 0, 1)));
    taps all = {0};
    for (int i = 0; i < count; i++) {
        int64_t size = x->shape.dims[2 + i];
        taps along = taps_along(b, &s, TIDE_CALL(b, slice, points, 0, count - 1 - i, 1), size);
        all = i == 0 ? along : combine(b, all, along, size + 2);
        shape.dims[2 + i] = grid->shape.dims[1 + i];
    }
    tide_tensor *positions =
        TIDE_CALL(b, cast, TIDE_CALL(b, add, all.positions, TIDE_INDEX_BASE), TIDE_INT32);
    tide_tensor *result = TIDE_CALL(b, blend, pixels, positions, all.weights);
    return tide_return(call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, view, result, &shape), x->dtype));
}

static sampler bilinear_sampler(const tide_value *args)
{
    return (sampler){BILINEAR, args[2].integer ? BORDER : ZEROS, args[3].integer, TIDE_INT64};
}

static tide_status infer_sample_bilinear(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *grid = call->args[1].tensor;
    sampler s = bilinear_sampler(call->args);
    TIDE_REQUIRE(x->shape.rank == 4, "needs 4 dims, not %s", TIDE_SHOW(x));
    TIDE_TRY(check_grid(x, grid, &s));
    const int64_t *images = x->shape.dims, *points = grid->shape.dims;
    return tide_infer(call, 0, x->dtype, TIDE_SHAPE(images[0], images[1], points[1], points[2]), NULL);
}

static tide_status sample_bilinear(tide_builder *b, tide_call *call)
{
    return sample_by_taps(b, call, bilinear_sampler(call->args));
}

TIDE_OP(sample_bilinear, "_sample_bilinear(Tensor input, Tensor grid, bool border, bool align_corners) -> Tensor",
    .doc = "The usual case of grid_sample, without a tensor of taps.",
    .dtypes = TIDE_FLOATS, .infer = infer_sample_bilinear, .compose = sample_bilinear, .domain = {-1.4, 1.4},
    .sharding = {.splits = "nc__,n___->nc__"},
    .samples = "f[n,c,k,3], f[n,M,2,2], false, false; f[n,c,3,k], f[n,2,m,2], true, true");

static tide_status grid_sample(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    sampler s = {args[2].integer, args[3].integer, args[4].integer, TIDE_INT64};
    TIDE_TRY(check_grid(args[0].tensor, args[1].tensor, &s));
    if (s.mode != BILINEAR || s.padding == REFLECTION || args[0].tensor->shape.rank != 4)
        return sample_by_taps(b, call, s);
    bool border = s.padding == BORDER;
    return tide_return(call, TIDE_CALL(b, sample_bilinear, args[0], args[1], border, s.align_corners));
}

TIDE_OP(grid_sample,
    "grid_sample(Tensor input, Tensor grid, {bilinear|nearest|bicubic} mode=bilinear, "
    "{zeros|border|reflection} padding_mode=zeros, bool align_corners=false) -> Tensor",
    .doc = "input at the points of grid, whose last dim is x, y and perhaps z, from -1 to 1 across the input.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = grid_sample, .domain = {-1.4, 1.4},
    .samples = "f[n,c,k,3], f[n,m,2,2]; f[1,c,k,3], f[1,m,2,2], 'bicubic', 'reflection', true; "
               "f[2,c,2,k,3], f[2,1,m,2,3], 'bilinear', 'border'; f[1,c,k,3], f[1,m,2,2], 'nearest'",
    TIDE_AUTOCAST(FLOAT32, WIDEST));

static tide_status affine_grid(tide_builder *b, tide_call *call)
{
    tide_tensor *theta = call->args[0].tensor;
    tide_shape size = tide_size_arg(call, 1);
    int count = size.rank - 2;
    TIDE_REQUIRE((count == 2 || count == 3) &&
                     tide_shape_equal(&theta->shape, TIDE_SHAPE(size.dims[0], count, count + 1)),
                 "theta %s does not fit the size %s\n  they must be [N, 2, 3] and [N, C, H, W], or [N, 3, 4] "
                 "and [N, C, D, H, W]",
                 TIDE_SHOW(theta), TIDE_SHOW_SHAPE(&size));
    tide_tensor *wide = tide_widened(b, theta), *columns[4];
    tide_shape shape = {count + 1, {0}}, line = {count + 1, {1, 1, 1, 1}};
    for (int i = 0; i <= count; i++)
        shape.dims[i] = i < count ? size.dims[2 + i] : 1;
    for (int i = 0; i < count; i++) {
        int64_t length = shape.dims[i];
        TIDE_REQUIRE(length > 0, "the size %s is not positive", TIDE_SHOW_SHAPE(&size));
        double last = length > 1 && call->args[2].integer ? 1 : (double)(length - 1) / (double)length;
        tide_tensor *steps = TIDE_CALL(b, linspace, -last, last, length, wide->dtype, wide->device);
        line.dims[i] = length;
        columns[count - 1 - i] = TIDE_CALL(b, expand, TIDE_CALL(b, view, steps, &line), &shape);
        line.dims[i] = 1;
    }
    columns[count] = TIDE_CALL(b, ones_like, columns[0]);
    tide_tensor *base =
        TIDE_CALL(b, flatten, TIDE_CALL(b, cat, ((tide_tensors){columns, (size_t)count + 1}), -1), 0, -2);
    tide_tensor *grid = TIDE_CALL(b, matmul, base, TIDE_CALL(b, transpose, wide, 1, 2));
    grid = TIDE_CALL(b, unflatten, grid, 1, ((tide_ints){shape.dims, (size_t)count}));
    return tide_return(call, TIDE_CALL(b, to_dtype, grid, theta->dtype));
}

TIDE_OP(affine_grid, "affine_grid(Tensor theta, Size size, bool align_corners=false) -> Tensor",
    .doc = "The grid with which grid_sample applies the matrices theta and gives a result of size.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = affine_grid,
    .samples = "f[n,2,3], {n,1,k,m}; f[n,3,4], {n,1,2,k,m}, true");
