/* Moving squares of pixels or taps to and from Winograd's points. See winograd.h.
 *
 * The functions that collect return whether all that they wrote is finite. */
#pragma once

#include "backends/cpu/contraction.h"
#include "backends/cpu/kernels/winograd.h"

#define tide_spread_patches PER_BUILD(tide_spread_patches)
#define tide_spread_tiles PER_BUILD(tide_spread_tiles)
#define tide_spread_kernels PER_BUILD(tide_spread_kernels)
#define tide_collect_tiles PER_BUILD(tide_collect_tiles)
#define tide_collect_kernels PER_BUILD(tide_collect_kernels)

enum { KERNEL_SIDE = 3, TILE_SIDE = 4, PATCH_SIDE = 6 };
enum { TAPS = KERNEL_SIDE * KERNEL_SIDE, POINTS = PATCH_SIDE * PATCH_SIDE };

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

/* The target's tiles: a row for each of `tiles`, a column for each of `channels`, which are at most a panel.
 */
void tide_spread_tiles(tide_points points, const tide_winograd *w, tide_range tiles, tide_range channels);
bool tide_collect_tiles(const tide_winograd *w, tide_points points, tide_range tiles, tide_range channels,
                        const real *bias);

/* The weight's kernels: a row for each of `depth`, a column for each of the target's `channels`, likewise. */
void tide_spread_kernels(tide_points points, const tide_winograd *w, tide_range depth, tide_range channels);
bool tide_collect_kernels(const tide_winograd *w, tide_points points, tide_range depth, tide_range channels);
