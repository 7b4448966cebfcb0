/* The register tile that does the arithmetic of contractions, and the layout that it reads. */
#pragma once

#include "backends/cpu/kernels/simd.h"

#define tide_multiply_block PER_BUILD(tide_multiply_block)
#define tide_pack_rows PER_BUILD(tide_pack_rows)
#define tide_unpack_panel PER_BUILD(tide_unpack_panel)

/* The sums take three quarters of the registers: 6x16 floats with AVX2, 6x64 with AVX-512. The
 * columns of one tile are a panel. */
enum { TILE_ROWS = 6, TILE_VECTORS = VECTOR_REGISTERS / 8, PANEL = TILE_VECTORS * LANES };

/* The most depth that a block has. A strip of it and a panel then share the first-level cache. */
enum { BLOCK_DEPTH = 256 };

enum { LINE = 64 / sizeof(real) }; /* elements in a cache line */

/* What the lanes of the tile's vectors are. */
typedef enum tide_lanes {
    TIDE_LANES_COLUMNS,
    /* Columns, each with a left operand of its own, j elements further on. */
    TIDE_LANES_APART,
    /* The same, but the part of an offset below `group_width` joins j by ^, not +. See small_groups.h. */
    TIDE_LANES_SWAPPED,
    /* For results too narrow to fill a vector: each k stands for LANES neighbours in `left`, and each vector
     * of columns is added up into one column of `out`. */
    TIDE_LANES_DEPTH,
} tide_lanes;

static inline bool tide_lanes_are_apart(tide_lanes lanes)
{
    return lanes == TIDE_LANES_APART || lanes == TIDE_LANES_SWAPPED;
}

/* A piece of a contraction that fits in the caches. Tables say where the elements are:
 *
 *     out[out_rows[i] + j] = sum over k of left[left_rows[i] + left_depth[k]] *
 *                                          right[right_depth[k] + j / PANEL * panel_step + j % PANEL]
 *
 * `right` is read in whole vectors, so its last one must be there to read. */
typedef struct tide_block {
    int64_t rows, depth, columns;
    const real *left, *right;
    real *out;
    const int64_t *left_rows, *out_rows, *left_depth, *right_depth;
    int64_t panel_step;
    const real *bias; /* added to each row; may be NULL */
    bool accumulates; /* adds to what `out` holds, in place of the bias */
    tide_lanes lanes;
    int64_t group_width; /* for TIDE_LANES_SWAPPED */
} tide_block;

/* Where a column of the right operand starts. */
TIDE_INLINE const real *tide_right_column(const tide_block *b, int64_t column)
{
    return b->right + (uint64_t)column / PANEL * b->panel_step + (uint64_t)column % PANEL;
}

void tide_multiply_block(const tide_block *block);

/* Hides how a pointer was computed. Otherwise the compiler takes the sum apart again, and runs out
 * of registers for the terms. */
TIDE_INLINE const real *tide_opaque(const real *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

static inline bool tide_offsets_are_contiguous(const int64_t *offsets, int64_t count)
{
    int64_t strays = 0;
    for (int64_t k = 0; k < count; k++)
        strays |= offsets[k] ^ (offsets[0] + k);
    return !strays;
}

/* How far apart the rows of a packed panel are. */
static inline int64_t tide_panel_pitch(int64_t columns)
{
    return tide_min(PANEL, tide_ceil_div(columns, LANES) * LANES);
}

/* A matrix with element (k, j) at data[offsets[k] + j * column_step]. */
typedef struct tide_matrix {
    const real *data;
    const int64_t *offsets;
    int64_t depth, columns, column_step;
} tide_matrix;

/* Copies `source` into panels, and fills the last vector of each row with zeros. Row k becomes row places[k],
 * unless `places` is NULL. */
void tide_pack_rows(real *panels, int64_t panel_step, int64_t pitch, const int64_t *places,
                    tide_matrix source);

static inline void tide_pack_panels(real *panels, int64_t panel_step, int64_t pitch, tide_matrix source)
{
    tide_pack_rows(panels, panel_step, pitch, NULL, source);
}

/* Copies one panel back into a matrix that is laid out like `layout`, but starts at `data`. */
void tide_unpack_panel(real *data, tide_matrix layout, const real *panel, int64_t pitch);
