/* OpenCV's and Pillow's filters. Each keeps its library's order of operations, since a position that
 * rounds the other way picks another pixel. */
#include "image/filters.h"

#include <math.h>
#include <string.h>

typedef struct axis {
    int64_t from, to;
    double step; /* source pixels for each resized one */
    /* Where a resized pixel's weights go, from source pixel `first` on. */
    float *weights;
    int64_t first, count;
    double position; /* of Pillow's nearest neighbour, which it finds by adding */
} axis;

/* Calls `add` for each source pixel of resized pixel `x`, from left to right. */
typedef void sampler(axis *a, double x);

/* Past an edge, the edge's pixel repeats. */
static void add(axis *a, double place, double weight)
{
    int64_t index = tide_min(tide_max((int64_t)place, 0), a->from - 1);
    if (a->count == 0)
        a->first = index;
    a->count = index - a->first + 1;
    a->weights[index - a->first] += (float)weight;
}

static double triangle(double x)
{
    return fmax(0, 1 - fabs(x));
}

/* Keys' kernel, whose slope at 1 is `a`. */
static double cubic(double x, double a)
{
    x = fabs(x);
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* OpenCV ------------------------------------------------------------------------------------ */

static void sample_nearest(axis *a, double x)
{
    add(a, floor(x * a->step), 1);
}

static void sample_bilinear(axis *a, double x)
{
    double centre = (x + 0.5) * a->step - 0.5, left = floor(centre);
    for (int tap = 0; tap <= 1; tap++)
        add(a, left + tap, triangle(left + tap - centre));
}

static void sample_bicubic(axis *a, double x)
{
    double centre = (x + 0.5) * a->step - 0.5, left = floor(centre);
    for (int tap = -1; tap <= 2; tap++)
        add(a, left + tap, cubic(left + tap - centre, -0.75));
}

/* In units of 1 / to source pixels, where the ends are whole. */
static void sample_covered_area(axis *a, double x)
{
    int64_t start = (int64_t)x * a->from, end = start + a->from;
    for (int64_t pixel = start / a->to; pixel * a->to < end; pixel++) {
        int64_t covered = tide_min(end, (pixel + 1) * a->to) - tide_max(start, pixel * a->to);
        add(a, (double)pixel, (double)covered / (double)a->from);
    }
}

/* What "area" means on both axes once either grows. */
static void sample_growing_area(axis *a, double x)
{
    double left = floor(x * a->step);
    volatile double edge = (left + 1) * ((double)a->to / (double)a->from); /* rounded, not fused */
    double beyond = (float)(x + 1 - edge), share = beyond <= 0 ? 0 : beyond - floor(beyond);
    add(a, left, 1 - share);
    add(a, left + 1, share);
}

/* Pillow ------------------------------------------------------------------------------------ */

static void sample_centre(axis *a, double x)
{
    a->position += x == 0 ? a->step / 2 : a->step;
    add(a, floor(a->position), 1);
}

/* The kernel is stretched as the axis shrinks, cut off at the edges, and scaled to sum to 1. */
static void sample_stretched(axis *a, double x, double (*kernel)(double), double radius)
{
    double stretch = fmax(a->step, 1), shrink = 1 / stretch, total = 0;
    volatile double centre = (x + 0.5) * a->step; /* rounded, not fused */
    int64_t start = tide_max((int64_t)(centre - radius * stretch + 0.5), 0);
    int64_t end = tide_min((int64_t)(centre + radius * stretch + 0.5), a->from);
    for (int64_t pixel = start; pixel < end; pixel++)
        total += kernel(((double)pixel - centre + 0.5) * shrink);
    for (int64_t pixel = start; pixel < end; pixel++)
        add(a, (double)pixel, total == 0 ? 0 : kernel(((double)pixel - centre + 0.5) * shrink) / total);
}

static double box(double x)
{
    return x > -0.5 && x <= 0.5;
}

static double catmull_rom(double x)
{
    return cubic(x, -0.5);
}

static void sample_box(axis *a, double x)
{
    sample_stretched(a, x, box, 0.5);
}

static void sample_triangle(axis *a, double x)
{
    sample_stretched(a, x, triangle, 1);
}

static void sample_catmull_rom(axis *a, double x)
{
    sample_stretched(a, x, catmull_rom, 2);
}

/* Tables ------------------------------------------------------------------------------------ */

typedef struct method {
    sampler *sample;
    double width;      /* of its kernel, in source pixels */
    bool is_stretched; /* the kernel widens as the axis shrinks */
} method;

static method method_for(tide_image_size from, tide_image_size to, tide_resampling resampling)
{
    static const method pillow[] = {
        [TIDE_INTERPOLATE_AUTO] = {sample_triangle, 2, true},
        [TIDE_INTERPOLATE_NEAREST] = {sample_centre, 1, false},
        [TIDE_INTERPOLATE_BILINEAR] = {sample_triangle, 2, true},
        [TIDE_INTERPOLATE_BICUBIC] = {sample_catmull_rom, 4, true},
        [TIDE_INTERPOLATE_AREA] = {sample_box, 1, true},
    };
    static const method opencv[] = {
        [TIDE_INTERPOLATE_AUTO] = {sample_bilinear, 2, false},
        [TIDE_INTERPOLATE_NEAREST] = {sample_nearest, 1, false},
        [TIDE_INTERPOLATE_BILINEAR] = {sample_bilinear, 2, false},
        [TIDE_INTERPOLATE_BICUBIC] = {sample_bicubic, 4, false},
        [TIDE_INTERPOLATE_AREA] = {sample_covered_area, 1, true},
    };
    tide_interpolation kind = resampling.interpolation;
    if (resampling.antialias)
        return pillow[kind];
    if (kind == TIDE_INTERPOLATE_AUTO && to.height * to.width < from.height * from.width)
        kind = TIDE_INTERPOLATE_AREA;
    if (kind == TIDE_INTERPOLATE_AREA && (to.height > from.height || to.width > from.width))
        return (method){sample_growing_area, 2, false};
    return opencv[kind];
}

static tide_status make_filter(tide_filter *out, tide_pool *pool, int64_t from, int64_t to, method how,
                               bool is_pillow)
{
    axis a = {from, to, .step = is_pillow ? (double)from / (double)to : 1 / ((double)to / (double)from)};
    int64_t room = (int64_t)ceil(how.width * (how.is_stretched ? fmax(a.step, 1) : 1)) + 2;
    int32_t *spans = tide_pool_scratch(pool, 2 * to, sizeof *spans);
    float *weights = tide_pool_scratch(pool, to * room, sizeof *weights);
    if (!spans || !weights)
        return TIDE_OUT_OF_MEMORY;
    memset(weights, 0, (size_t)(to * room) * sizeof *weights);

    *out = (tide_filter){1, spans, spans + to, weights};
    for (int64_t x = 0; x < to; x++) {
        a.weights = weights + x * room;
        a.count = 0;
        how.sample(&a, (double)x);
        out->firsts[x] = (int32_t)a.first;
        out->counts[x] = (int32_t)a.count;
        out->taps = tide_max(out->taps, a.count);
    }
    for (int64_t x = 1; x < to; x++)
        memmove(weights + x * out->taps, weights + x * room, (size_t)out->taps * sizeof *weights);
    return TIDE_OK;
}

tide_status tide_filters_make(tide_filter *across, tide_filter *down, tide_pool *pool, tide_image_size from,
                              tide_image_size to, tide_resampling resampling)
{
    TIDE_REQUIRE((unsigned)resampling.interpolation <= TIDE_INTERPOLATE_AREA, "there is no interpolation %d",
                 resampling.interpolation);
    method how = method_for(from, to, resampling);
    TIDE_TRY(make_filter(across, pool, from.width, to.width, how, resampling.antialias));
    return make_filter(down, pool, from.height, to.height, how, resampling.antialias);
}
