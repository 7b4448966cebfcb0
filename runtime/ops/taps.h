/* Which inputs each output of a resampled dim is made of, and in what proportions. */
#pragma once

#include "core/pool.h"
#include "dispatch/op.h"

/* `step` is the distance between outputs, in inputs. */
#define TIDE_SAMPLING_PARAMS \
    "float step, {nearest|nearest_exact|linear|cubic|lanczos} filter, bool align_corners, bool antialias"

typedef enum tide_filter {
    TIDE_FILTER_NEAREST,
    TIDE_FILTER_NEAREST_EXACT,
    TIDE_FILTER_LINEAR,
    TIDE_FILTER_CUBIC,
    TIDE_FILTER_LANCZOS,
} tide_filter;

/* The arguments of _resample. */
enum {
    TIDE_RESAMPLE_INPUT,
    TIDE_RESAMPLE_DIM,
    TIDE_RESAMPLE_SIZE,
    TIDE_RESAMPLE_STEP,
    TIDE_RESAMPLE_FILTER,
    TIDE_RESAMPLE_ALIGN_CORNERS,
    TIDE_RESAMPLE_ANTIALIAS,
    TIDE_RESAMPLE_TRANSPOSED,
};

/* A run of inputs, and where their weights start. */
typedef struct tide_span {
    int64_t first, count, offset;
} tide_span;

/* A banded matrix, with a span for each row. */
typedef struct tide_taps {
    int64_t inputs, outputs, weight_count;
    tide_span *spans;
    double *weights;
} tide_taps;

/* The matrix that a call of _resample applies. It lasts as long as `pool`. */
tide_status tide_taps_of(tide_taps *out, tide_pool *pool, const tide_value *args);
