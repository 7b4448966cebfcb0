/* Which inputs each output of a resampled dim is made of, and in what proportions. */
#pragma once

#include "core/pool.h"
#include "dispatch/op.h"
#include "ops/spans.h"

/* `step` is the distance between outputs, in inputs. */
#define TIDE_SAMPLING_PARAMS \
    "float step, {nearest|nearest_exact|linear|cubic|lanczos} filter, bool align_corners, bool antialias"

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

static inline tide_sampling tide_sampling_of(const tide_value *args)
{
    return (tide_sampling){args[TIDE_RESAMPLE_STEP].real, (tide_filter)args[TIDE_RESAMPLE_FILTER].integer,
                           args[TIDE_RESAMPLE_ALIGN_CORNERS].integer, args[TIDE_RESAMPLE_ANTIALIAS].integer};
}

/* A banded matrix, with a span for each row. */
typedef struct tide_taps {
    int64_t inputs, outputs, weight_count;
    tide_span *spans;
    double *weights;
} tide_taps;

/* The matrix that a call of _resample applies. It lasts as long as `pool`. */
tide_status tide_taps_of(tide_taps *out, tide_pool *pool, const tide_value *args);
