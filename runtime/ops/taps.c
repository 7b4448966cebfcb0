#include "ops/taps.h"

#include <math.h>
#include <string.h>

typedef struct sampling {
    double step;
    tide_filter filter;
    bool align_corners, antialias;
} sampling;

/* How far a filter reaches from its centre. */
static int radius_of(tide_filter filter)
{
    return filter == TIDE_FILTER_LANCZOS ? 3 : filter == TIDE_FILTER_CUBIC ? 2 : 1;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double response(const sampling *s, double distance)
{
    double x = fabs(distance);
    if (x >= radius_of(s->filter))
        return 0;
    if (s->filter == TIDE_FILTER_LANCZOS)
        return sinc(x) * sinc(x / 3);
    if (s->filter == TIDE_FILTER_LINEAR)
        return 1 - x;
    /* Keys's cubic. PyTorch takes Pillow's parameter when it antialiases, and OpenCV's when not. */
    double a = s->antialias ? -0.5 : -0.75;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

static int64_t clamp_place(double place, int64_t last)
{
    return place <= 0 ? 0 : place >= (double)last ? last : (int64_t)place;
}

/* Rounded as float32, because that decides which side of a boundary PyTorch takes. */
static void nearest_span(tide_span *span, double *weights, const sampling *s, int64_t output, int64_t inputs)
{
    float centre = (float)output + (s->filter == TIDE_FILTER_NEAREST_EXACT ? 0.5f : 0);
    float place = centre * (float)s->step;
    span->first = clamp_place((double)place, inputs - 1);
    span->count = 1;
    weights[0] = 1;
}

/* Taps that fall outside go to the element at the edge. */
static void interpolating_span(tide_span *span, double *weights, const sampling *s, int64_t output,
                               int64_t inputs)
{
    double centre = s->align_corners ? s->step * (double)output : s->step * ((double)output + 0.5) - 0.5;
    int radius = radius_of(s->filter);
    double lowest = floor(centre) - radius + 1;
    span->first = clamp_place(lowest, inputs - 1);
    span->count = clamp_place(lowest + 2 * radius - 1, inputs - 1) - span->first + 1;
    memset(weights, 0, (size_t)span->count * sizeof *weights);
    for (int k = 0; k < 2 * radius; k++)
        weights[clamp_place(lowest + k, inputs - 1) - span->first] += response(s, lowest + k - centre);
}

/* The filter widens with the step. Taps that fall outside are dropped, and the rest add up to 1. */
static void antialiasing_span(tide_span *span, double *weights, const sampling *s, int64_t output,
                              int64_t inputs)
{
    double centre = s->step * ((double)output + 0.5), stretch = fmax(s->step, 1), total = 0;
    double reach = radius_of(s->filter) * stretch;
    span->first = clamp_place(centre - reach + 0.5, inputs);
    span->count = clamp_place(centre + reach + 0.5, inputs) - span->first;
    for (int64_t k = 0; k < span->count; k++)
        total += weights[k] = response(s, ((double)(span->first + k) + 0.5 - centre) / stretch);
    for (int64_t k = 0; total != 0 && k < span->count; k++)
        weights[k] /= total;
}

static tide_status allocate(tide_taps *taps, tide_pool *pool, int64_t rows, int64_t width)
{
    taps->spans = tide_pool_scratch(pool, taps->outputs, sizeof *taps->spans);
    taps->weights = tide_pool_scratch(pool, rows, (size_t)width * sizeof *taps->weights);
    return taps->spans && taps->weights ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status fill(tide_taps *taps, tide_pool *pool, const sampling *s)
{
    double reach = radius_of(s->filter) * (s->antialias ? fmax(s->step, 1) : 1);
    TIDE_TRY(allocate(taps, pool, taps->outputs, clamp_place(2 * reach + 2, taps->inputs)));
    for (int64_t output = 0; output < taps->outputs; output++) {
        tide_span *span = &taps->spans[output];
        span->offset = taps->weight_count;
        (s->filter < TIDE_FILTER_LINEAR ? nearest_span
         : s->antialias                 ? antialiasing_span
                        : interpolating_span)(span, taps->weights + span->offset, s, output, taps->inputs);
        taps->weight_count += span->count;
    }
    return TIDE_OK;
}

/* Neither end of a span ever moves back, so the rows that hold a column are a run too. */
static tide_status transpose(tide_taps *out, tide_pool *pool, const tide_taps *taps)
{
    *out = (tide_taps){.inputs = taps->outputs, .outputs = taps->inputs};
    TIDE_TRY(allocate(out, pool, taps->weight_count + 1, 1));
    const tide_span *rows = taps->spans;
    for (int64_t column = 0, first = 0; column < taps->inputs; column++) {
        while (first < taps->outputs && rows[first].first + rows[first].count <= column)
            first++;
        int64_t row = first, offset = out->weight_count;
        for (; row < taps->outputs && rows[row].first <= column; row++)
            out->weights[out->weight_count++] = taps->weights[rows[row].offset + column - rows[row].first];
        out->spans[column] = (tide_span){row > first ? first : 0, row - first, offset};
    }
    return TIDE_OK;
}

tide_status tide_taps_of(tide_taps *out, tide_pool *pool, const tide_value *args)
{
    sampling s = {args[TIDE_RESAMPLE_STEP].real, (tide_filter)args[TIDE_RESAMPLE_FILTER].integer,
                  args[TIDE_RESAMPLE_ALIGN_CORNERS].integer, args[TIDE_RESAMPLE_ANTIALIAS].integer};
    int64_t given = args[TIDE_RESAMPLE_INPUT].tensor->shape.dims[args[TIDE_RESAMPLE_DIM].integer];
    int64_t wanted = args[TIDE_RESAMPLE_SIZE].integer;
    if (!args[TIDE_RESAMPLE_TRANSPOSED].integer) {
        *out = (tide_taps){.inputs = given, .outputs = wanted};
        return fill(out, pool, &s);
    }
    tide_taps forward = {.inputs = wanted, .outputs = given};
    TIDE_TRY(fill(&forward, pool, &s));
    return transpose(out, pool, &forward);
}
