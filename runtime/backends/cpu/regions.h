/* Cutting a convolution into regions: boxes of pixels that all use the same box of taps.
 *
 * Within a region every link is a real one, so kernels need no padded copy, test no bounds and never
 * multiply by padding, which is a fifth of a 3x3 convolution of a 7x7 image. The zeros that a
 * transposed convolution puts between its strides go the same way. */
#pragma once

#include "backends/cpu/cpu.h"
#include "ops/convolution.h"

/* Along one dim: pixel i and tap j are number pixel + i * pixel_step and tap + j * tap_step, and
 * they read position source + i * source_per_pixel + j * source_per_tap. There may be no taps. */
typedef struct tide_span {
    int64_t pixel, pixels;
    int64_t tap, taps;
    int64_t source;
} tide_span;

typedef struct tide_spans {
    tide_span *items;
    int64_t count;
    int64_t pixel_step, tap_step, source_per_pixel, source_per_tap;
} tide_spans;

/* A region is one span from each dim. */
typedef struct tide_regions {
    int spatial_dims;
    int64_t count;
    tide_spans along[TIDE_MAX_SPATIAL_DIMS];
} tide_regions;

/* Cuts up the pixels of `target`, which read those of `source`: the convolution's output and input,
 * or if `is_transposed`, its input and output. The spans last as long as `pool`. */
tide_status tide_regions_of(tide_regions *out, tide_pool *pool, const tide_convolution *c,
                            const tide_shape *target, const tide_shape *source, const tide_shape *weight,
                            bool is_transposed);
