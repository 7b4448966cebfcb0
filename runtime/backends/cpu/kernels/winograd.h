/* 3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) in Lavin and Gray's terms.
 *
 * A 4x4 tile of the target needs a 6x6 patch of the source. Taken as polynomials and evaluated at 6x6
 * points, patch and kernel need one product per point: 36, where the direct sum has 144. At each point
 * the sum over channels is a matrix product, which the register tile does. In 3 dims, the kernel's
 * planes count as more channels.
 *
 * Rounding errors are relative to a patch's largest element, and are a few times the direct sum's. An
 * infinity or a NaN would spread over its whole tile, so the caller is told to start again without us. */
#pragma once

#include "backends/cpu/kernels/tile.h"

#define tide_winograd_suits PER_BUILD(tide_winograd_suits)
#define tide_winograd_convolve PER_BUILD(tide_winograd_convolve)
#define tide_winograd_derive_weight PER_BUILD(tide_winograd_derive_weight)

/* A gapless channels-last tensor. In 2 dims it has one plane. */
typedef struct tide_volume {
    real *data;
    int64_t planes, height, width, channels;
} tide_volume;

typedef struct tide_winograd {
    tide_volume source, target;
    int64_t padding[3]; /* before the source's planes, rows and columns; may be negative */
    int64_t tiles_down, tiles_across, tiles;
    int64_t depth; /* the terms of each sum: the kernel's planes times the source's channels */

    /* The weight, or its gradient. A transposed convolution has it backwards, with negative steps. */
    real *weight;
    int64_t source_step, target_step, tap_steps[3];
} tide_winograd;

/* Whether the call is one that this method can do, and do faster. If so, it fills `w`. Pixels of `target`
 * read pixels of `source`, and both are channels-last. */
bool tide_winograd_suits(tide_winograd *w, const tide_call *call, const tide_tensor *source,
                         const tide_tensor *weight, const tide_tensor *target);

/* Each fills its result, the target or the weight, which is of no use unless `*is_finite`. */
tide_status tide_winograd_convolve(bool *is_finite, const tide_winograd *w, const real *bias, tide_call *call,
                                   tide_pool *pool);
tide_status tide_winograd_derive_weight(bool *is_finite, const tide_winograd *w, tide_pool *pool);
