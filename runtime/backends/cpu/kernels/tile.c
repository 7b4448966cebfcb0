#include "backends/cpu/kernels/tile.h"

#define UNROLLED _Pragma("GCC unroll 8")

/* Constant wherever a tile is inlined, so that its loops unroll and its sums stay in registers. */
typedef struct tile_shape {
    int rows, vectors;
    bool is_lanewise;
} tile_shape;

TIDE_INLINE void store_sums(vec sums[][TILE_VECTORS], tile_shape shape, const tide_block *b, int64_t row,
                            int64_t column, int64_t last_lanes)
{
    real *const first = b->out + column;
    const real *const bias = b->bias ? b->bias + column : NULL;
    const int64_t *const out_rows = b->out_rows + row;
    const bool accumulates = b->accumulates;
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        real *out = first + out_rows[i];
        const real *addend = accumulates ? out : bias;
        UNROLLED
        for (int v = 0; v < shape.vectors; v++) {
            int64_t lanes = v == shape.vectors - 1 ? last_lanes : LANES;
            vec sum = addend ? sums[i][v] + vec_load_first(addend + v * LANES, lanes) : sums[i][v];
            vec_store_first(out + v * LANES, sum, lanes);
        }
    }
}

/* Only `last_lanes` of the last vector are columns of the block. */
TIDE_INLINE void multiply_tile(tile_shape shape, const tide_block *b, int64_t row, int64_t column,
                               int64_t last_lanes)
{
    const real *left[TILE_ROWS];
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        left[i] = b->left + b->left_rows[row + i] + (shape.is_lanewise ? column : 0);
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            sums[i][v] = (vec){0};
    }

    const real *panel = b->right + (uint64_t)column / PANEL * b->panel_step + (uint64_t)column % PANEL;
    for (int64_t k = 0; k < b->depth; k++) {
        const int64_t offset = b->left_depth[k];
        vec right[TILE_VECTORS];
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            right[v] = vec_load(panel + b->right_depth[k] + v * LANES);
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            vec x =
                shape.is_lanewise ? vec_load_first(left[i] + offset, last_lanes) : vec_splat(left[i][offset]);
            UNROLLED
            for (int v = 0; v < shape.vectors; v++)
                sums[i][v] += x * right[v];
        }
    }
    store_sums(sums, shape, b, row, column, last_lanes);
}

TIDE_INLINE void multiply_strip(int rows, bool is_lanewise, const tide_block *b, int64_t row)
{
    const tile_shape widest = {rows, is_lanewise ? 1 : TILE_VECTORS, is_lanewise};
    int64_t column = 0;
    for (; column + widest.vectors * LANES <= b->columns; column += widest.vectors * LANES)
        multiply_tile(widest, b, row, column, LANES);

    const int64_t rest = b->columns - column;
    UNROLLED
    for (int vectors = 1; vectors <= widest.vectors; vectors++) {
        int64_t last_lanes = rest - (vectors - 1) * LANES;
        if (last_lanes > 0 && last_lanes <= LANES)
            multiply_tile((tile_shape){rows, vectors, is_lanewise}, b, row, column, last_lanes);
    }
}

#define STRIP(rows) \
    static void strip_of_##rows(const tide_block *b, int64_t row) \
    { \
        if (b->is_lanewise) \
            multiply_strip(rows, true, b, row); \
        else \
            multiply_strip(rows, false, b, row); \
    }

STRIP(1)
STRIP(2)
STRIP(3)
STRIP(4)
STRIP(5)
STRIP(6)

void tide_multiply_block(const tide_block *block)
{
    static void (*const strips[TILE_ROWS])(const tide_block *, int64_t) = {
        strip_of_1, strip_of_2, strip_of_3, strip_of_4, strip_of_5, strip_of_6};
    for (int64_t row = 0, rows; row < block->rows; row += rows) {
        /* A low tile has too few sums to hide the latency of adding, so the last two share evenly. */
        int64_t rest = block->rows - row;
        rows = rest <= TILE_ROWS ? rest : tide_min(TILE_ROWS, rest / 2);
        strips[rows - 1](block, row);
    }
}
