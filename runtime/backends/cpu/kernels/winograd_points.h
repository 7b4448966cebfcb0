/* Moving squares of pixels or taps to and from Winograd's points. See winograd.h.
 *
 * The functions that collect return whether all that they wrote is finite. */
#pragma once

#include "backends/cpu/contraction.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/kernels/winograd.h"

#define tide_spread_patches PER_BUILD(tide_spread_patches)
#define tide_spread_tiles PER_BUILD(tide_spread_tiles)
#define tide_spread_kernels PER_BUILD(tide_spread_kernels)
#define tide_collect_tiles PER_BUILD(tide_collect_tiles)
#define tide_finish_tiles PER_BUILD(tide_finish_tiles)
#define tide_collect_kernels PER_BUILD(tide_collect_kernels)

enum { KERNEL_SIDE = 3, TILE_SIDE = 4, PATCH_SIDE = 6 };
enum { TAPS = KERNEL_SIDE * KERNEL_SIDE, POINTS = PATCH_SIDE * PATCH_SIDE };

/* The points are 0, +-NEAR, +-FAR and infinity. These round several times less than +-1 and +-2. */
#define NEAR ((real)0.625)
#define FAR ((real)1.5)
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/* The values of the polynomial with `count` coefficients, 3 or 4. */
TIDE_INLINE void evaluate(vec *values, const vec *c, int count)
{
    const vec near_even = c[0] + NEAR2 * c[2], near_odd = count == 4 ? c[1] + NEAR2 * c[3] : c[1];
    const vec far_even = c[0] + FAR2 * c[2], far_odd = count == 4 ? c[1] + FAR2 * c[3] : c[1];
    values[0] = c[0];
    values[1] = near_even + NEAR * near_odd;
    values[2] = near_even - NEAR * near_odd;
    values[3] = far_even + FAR * far_odd;
    values[4] = far_even - FAR * far_odd;
    values[5] = c[count - 1];
}

/* The part of `whole` that starts `done` in, and has at most `most` items. */
static inline tide_range piece_of(tide_range whole, int64_t done, int64_t most)
{
    return (tide_range){whole.first + done, tide_min(most, whole.count - done)};
}

/* A matrix for each point. Rows are written in whole vectors, so the last may spill by less than one. */
typedef struct tide_points {
    real *data;
    int64_t pitch, step; /* from row to row, and from matrix to matrix */
} tide_points;

/* Their layout, without memory. Matrices are an odd number of cache lines apart, or an element of each would
 * compete for one set of the cache. */
static inline tide_points tide_points_for(int64_t rows, int64_t pitch)
{
    return (tide_points){NULL, pitch, ((tide_ceil_div(rows * pitch, LINE) + 1) | 1) * LINE};
}

/* The source's patches: a row for each of `tiles`, a column for each of `depth`. */
void tide_spread_patches(tide_points points, const tide_winograd *w, tide_range tiles, tide_range depth);

/* The target's tiles: a row for each of `tiles`, a column for each of `channels`,
 * which are at most a panel. */
void tide_spread_tiles(tide_points points, const tide_winograd *w, tide_range tiles, tide_range channels);
bool tide_collect_tiles(const tide_winograd *w, tide_points points, tide_range tiles, tide_range channels,
                        const real *bias);

/* Hands all the channels of collected tiles to `epilogue`. */
void tide_finish_tiles(const tide_winograd *w, tide_range tiles, const tide_cpu_chain *epilogue);

/* The weight's kernels: a row for each of `depth`, a column for each of the target's `channels`, likewise. */
void tide_spread_kernels(tide_points points, const tide_winograd *w, tide_range depth, tide_range channels);
bool tide_collect_kernels(const tide_winograd *w, tide_points points, tide_range depth, tide_range channels);
