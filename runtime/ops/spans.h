/* The inputs that one output of a resampled dim is made of, and their weights. A GPU runs this too. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum tide_filter {
    TIDE_FILTER_NEAREST,
    TIDE_FILTER_NEAREST_EXACT,
    TIDE_FILTER_LINEAR,
    TIDE_FILTER_CUBIC,
    TIDE_FILTER_LANCZOS,
} tide_filter;

/* A run of inputs, and where their weights start. */
typedef struct tide_span {
    int64_t first, count, offset;
} tide_span;

typedef struct tide_sampling {
    double step;
    tide_filter filter;
    bool align_corners, antialias;
} tide_sampling;

/* How far a filter reaches from its centre. */
static inline int tide_radius_of(tide_filter filter)
{
    return filter == TIDE_FILTER_LANCZOS ? 3 : filter == TIDE_FILTER_CUBIC ? 2 : 1;
}

static inline double tide_sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static inline double tide_response(const tide_sampling *s, double distance)
{
    double x = fabs(distance);
    if (x >= tide_radius_of(s->filter))
        return 0;
    if (s->filter == TIDE_FILTER_LANCZOS)
        return tide_sinc(x) * tide_sinc(x / 3);
    if (s->filter == TIDE_FILTER_LINEAR)
        return 1 - x;
    /* Keys's cubic. PyTorch takes Pillow's parameter when it antialiases, and OpenCV's when not. */
    double a = s->antialias ? -0.5 : -0.75;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

static inline int64_t tide_clamp_place(double place, int64_t last)
{
    return place <= 0 ? 0 : place >= (double)last ? last : (int64_t)place;
}

/* Rounded as float32, because that decides which side of a boundary PyTorch takes. */
static inline void tide_nearest_span(tide_span *span, double *weights, const tide_sampling *s, int64_t output,
                                     int64_t inputs)
{
    float centre = (float)output + (s->filter == TIDE_FILTER_NEAREST_EXACT ? 0.5f : 0);
    float place = centre * (float)s->step;
    span->first = tide_clamp_place((double)place, inputs - 1);
    span->count = 1;
    weights[0] = 1;
}

/* Taps that fall outside go to the element at the edge. */
static inline void tide_interpolating_span(tide_span *span, double *weights, const tide_sampling *s,
                                           int64_t output, int64_t inputs)
{
    double centre = s->align_corners ? s->step * (double)output : s->step * ((double)output + 0.5) - 0.5;
    int radius = tide_radius_of(s->filter);
    double lowest = floor(centre) - radius + 1;
    span->first = tide_clamp_place(lowest, inputs - 1);
    span->count = tide_clamp_place(lowest + 2 * radius - 1, inputs - 1) - span->first + 1;
    memset(weights, 0, (size_t)span->count * sizeof *weights);
    for (int k = 0; k < 2 * radius; k++)
        weights[tide_clamp_place(lowest + k, inputs - 1) - span->first] +=
            tide_response(s, lowest + k - centre);
}

/* The filter widens with the step. Taps that fall outside are dropped, and the rest add up to 1. */
static inline void tide_antialiasing_span(tide_span *span, double *weights, const tide_sampling *s,
                                          int64_t output, int64_t inputs)
{
    double centre = s->step * ((double)output + 0.5), stretch = fmax(s->step, 1.0), total = 0;
    double reach = tide_radius_of(s->filter) * stretch;
    span->first = tide_clamp_place(centre - reach + 0.5, inputs);
    span->count = tide_clamp_place(centre + reach + 0.5, inputs) - span->first;
    for (int64_t k = 0; k < span->count; k++)
        total += weights[k] = tide_response(s, ((double)(span->first + k) + 0.5 - centre) / stretch);
    for (int64_t k = 0; total != 0 && k < span->count; k++)
        weights[k] /= total;
}

/* No span of a dim with that many inputs has more. */
static inline int64_t tide_widest_span(const tide_sampling *s, int64_t inputs)
{
    double reach = tide_radius_of(s->filter) * (s->antialias ? fmax(s->step, 1.0) : 1);
    return tide_clamp_place(2 * reach + 2, inputs);
}

/* Leaves the span's offset alone. */
static inline void tide_fill_span(tide_span *span, double *weights, const tide_sampling *s, int64_t output,
                                  int64_t inputs)
{
    if (s->filter < TIDE_FILTER_LINEAR)
        tide_nearest_span(span, weights, s, output, inputs);
    else if (s->antialias)
        tide_antialiasing_span(span, weights, s, output, inputs);
    else
        tide_interpolating_span(span, weights, s, output, inputs);
}
