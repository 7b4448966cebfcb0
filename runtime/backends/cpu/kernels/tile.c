#include "backends/cpu/kernels/tile.h"

#define UNROLLED _Pragma("GCC unroll 8")

/* Constant wherever a tile is inlined, so that its loops unroll and its sums stay in registers. */
typedef struct tile_shape {
    int rows, vectors;
    tide_lanes lanes;
} tile_shape;

TIDE_INLINE void store_sums(vec sums[][TILE_VECTORS], tile_shape shape, real *out, const int64_t *out_rows,
                            const real *bias, bool accumulates, int64_t last_lanes)
{
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        real *row = out + out_rows[i];
        UNROLLED
        for (int v = 0; v < shape.vectors; v++) {
            int64_t lanes = v == shape.vectors - 1 ? last_lanes : LANES;
            vec sum = sums[i][v];
            if (accumulates || bias)
                sum += vec_load_first((accumulates ? row : bias) + v * LANES, lanes);
            vec_store_first(row + v * LANES, sum, lanes);
        }
    }
}

TIDE_INLINE void store_totals(vec sums[][TILE_VECTORS], tile_shape shape, const tide_block *b, int64_t row,
                              int64_t column)
{
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        real *out = b->out + b->out_rows[row + i] + column;
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            out[v] = lane_sum(sums[i][v]) + (b->accumulates ? out[v] : b->bias ? b->bias[column + v] : 0);
    }
}

/* For a depthwise tile, which does too little arithmetic to hide a miss. Only a pixel's last tap is new,
 * unless the left operand is read with a stride, and then fetching that tap alone does harm. */
TIDE_INLINE void prefetch_strip(const tide_block *b, int64_t row, int64_t column)
{
    if (row + TILE_ROWS > b->rows || b->depth == 0 ||
        b->left_rows[row + 1] - b->left_rows[row] > b->out_rows[row + 1] - b->out_rows[row])
        return;
    UNROLLED
    for (int64_t i = row; i < row + TILE_ROWS; i++) {
        __builtin_prefetch(b->left + b->left_rows[i] + b->left_depth[b->depth - 1] + column);
        __builtin_prefetch(b->out + b->out_rows[i] + column, 1);
    }
}

/* Only `last_lanes` of the last vector are columns of the block. */
TIDE_INLINE void multiply_tile(tile_shape shape, const tide_block *b, int64_t row, int64_t column,
                               int64_t last_lanes)
{
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            sums[i][v] = (vec){0};
        const int width = shape.lanes == TIDE_LANES_DEPTH ? 0 : shape.vectors * LANES;
        UNROLLED
        for (int j = 0; j < width; j += LINE)
            __builtin_prefetch(b->out + b->out_rows[row + i] + column + j, 1);
    }

    if (shape.lanes == TIDE_LANES_APART)
        prefetch_strip(b, row + 2 * TILE_ROWS, column);

    const real *left[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < shape.rows; i++)
        left[i] = tide_opaque(b->left + b->left_rows[row + i]);
    const real *panel = tide_opaque(tide_right_column(b, column));
    const int64_t *left_end = b->left_depth + b->depth, *right_end = b->right_depth + b->depth;
#pragma GCC unroll 2
    for (int64_t k = -b->depth; k < 0; k++) {
        const int64_t offset = left_end[k];
        vec right[TILE_VECTORS];
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            right[v] = vec_load(panel + right_end[k] + v * LANES);
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            const real *at = left[i] + offset;
            vec x = shape.lanes == TIDE_LANES_COLUMNS ? vec_splat(*at)
                    : shape.lanes == TIDE_LANES_APART ? vec_load_first(at + column, last_lanes)
                                                      : vec_load(at);
            UNROLLED
            for (int v = 0; v < shape.vectors; v++)
                sums[i][v] += x * right[v];
        }
    }

    __asm__("" : "+m"(b), "+m"(row), "+m"(column)); /* so that the loop has the registers to itself */
    if (shape.lanes == TIDE_LANES_DEPTH)
        store_totals(sums, shape, b, row, column / LANES);
    else if (b->accumulates)
        store_sums(sums, shape, b->out + column, b->out_rows + row, NULL, true, last_lanes);
    else if (b->bias)
        store_sums(sums, shape, b->out + column, b->out_rows + row, b->bias + column, false, last_lanes);
    else
        store_sums(sums, shape, b->out + column, b->out_rows + row, NULL, false, last_lanes);
}

TIDE_INLINE void multiply_strip(int rows, tide_lanes lanes, const tide_block *b, int64_t row)
{
    const tile_shape widest = {rows, lanes == TIDE_LANES_APART ? 1 : TILE_VECTORS, lanes};
    int64_t column = 0;
    for (; column + widest.vectors * LANES <= b->columns; column += widest.vectors * LANES)
        multiply_tile(widest, b, row, column, LANES);

    const int64_t rest = b->columns - column;
    UNROLLED
    for (int vectors = 1; vectors <= widest.vectors; vectors++) {
        int64_t last_lanes = rest - (vectors - 1) * LANES;
        if (last_lanes > 0 && last_lanes <= LANES)
            multiply_tile((tile_shape){rows, vectors, lanes}, b, row, column, last_lanes);
    }
}

/* For each lane, its number ^ `channel`. */
TIDE_INLINE int_vec lane_partners(int64_t channel)
{
    int_vec numbers;
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = lane;
    return numbers ^ (lane_int)channel;
}

/* The channels of a group are either runs of the depth or, for a weight's gradient, rows. */
TIDE_INLINE void multiply_swapped_tile(int rows, const tide_block *b, int64_t row, int64_t column,
                                       bool by_rows)
{
    const int64_t lanes = tide_min(LANES, b->columns - column), run = by_rows ? 1 : b->group_width;
    vec sums[TILE_ROWS][TILE_VECTORS], x[TILE_ROWS];
    const real *left[TILE_ROWS];
    int_vec partners[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const int64_t offset = b->left_rows[row + i], channel = offset & (b->group_width - 1);
        sums[i][0] = (vec){0};
        left[i] = tide_opaque(b->left + offset - channel + column);
        partners[i] = lane_partners(channel);
        __builtin_prefetch(b->out + b->out_rows[row + i] + column, 1);
    }
    const real *panel = tide_right_column(b, column);
    for (int64_t k = 0; k < b->depth; k += run) {
        UNROLLED
        for (int i = 0; i < rows; i++)
            x[i] = vec_load_first(left[i] + b->left_depth[k], lanes);
        for (int64_t j = 0; j < run; j++) {
            const vec right = vec_load(panel + b->right_depth[k + j]);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][0] += right * vec_pick(x[i], by_rows ? partners[i] : lane_partners(j));
        }
    }
    store_sums(sums, (tile_shape){rows, 1, TIDE_LANES_SWAPPED}, b->out + column, b->out_rows + row,
               b->bias ? b->bias + column : NULL, b->accumulates, lanes);
}

TIDE_INLINE void multiply_swapped_strip(int rows, const tide_block *b, int64_t row)
{
    for (int64_t column = 0; column < b->columns; column += LANES) {
        if (b->depth > 1 && b->left_depth[1] - b->left_depth[0] == 1)
            multiply_swapped_tile(rows, b, row, column, false);
        else
            multiply_swapped_tile(rows, b, row, column, true);
    }
}

typedef void strip_function(const tide_block *b, int64_t row);

/* A function for each height and kind of lanes. In larger ones, GCC keeps the rows' pointers on the stack. */
#define DEFINE_STRIP(name, rows, lanes) \
    static void name##_##rows(const tide_block *b, int64_t row) \
    { \
        if ((lanes) == TIDE_LANES_SWAPPED) \
            multiply_swapped_strip(rows, b, row); \
        else \
            multiply_strip(rows, lanes, b, row); \
    }
#define DEFINE_STRIPS(name, lanes) \
    DEFINE_STRIP(name, 1, lanes) \
    DEFINE_STRIP(name, 2, lanes) \
    DEFINE_STRIP(name, 3, lanes) \
    DEFINE_STRIP(name, 4, lanes) \
    DEFINE_STRIP(name, 5, lanes) \
    DEFINE_STRIP(name, 6, lanes) \
    static strip_function *const name[TILE_ROWS] = {name##_1, name##_2, name##_3, \
                                                    name##_4, name##_5, name##_6}

DEFINE_STRIPS(plain_strips, TIDE_LANES_COLUMNS);
DEFINE_STRIPS(depthwise_strips, TIDE_LANES_APART);
DEFINE_STRIPS(swapped_strips, TIDE_LANES_SWAPPED);
DEFINE_STRIPS(narrow_strips, TIDE_LANES_DEPTH);

static strip_function *const *const strips[] = {
    [TIDE_LANES_COLUMNS] = plain_strips,
    [TIDE_LANES_APART] = depthwise_strips,
    [TIDE_LANES_SWAPPED] = swapped_strips,
    [TIDE_LANES_DEPTH] = narrow_strips,
};

/* A low tile has too few sums to hide the latency of adding, so the last two share evenly. */
static int64_t strip_height(int64_t rows_to_go)
{
    return rows_to_go <= TILE_ROWS ? rows_to_go : tide_min(TILE_ROWS, rows_to_go / 2);
}

/* As many rows as fill whole cache lines and whole strips. */
enum { GATHERED_ROWS = 8 * TILE_ROWS, GATHER_AHEAD = 16 };

static void gather_rows(real *copy, const tide_block *b, int64_t row, int64_t rows)
{
    const real *left = b->left;
    const int64_t *left_rows = b->left_rows + row, *left_depth = b->left_depth, depth = b->depth;
    if (!tide_offsets_are_contiguous(left_rows, rows)) {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t i = 0; i < rows; i++)
                copy[k * GATHERED_ROWS + i] = left[left_rows[i] + left_depth[k]];
        return;
    }
    left += left_rows[0];
    for (int64_t k = 0; k < depth; k++) {
        const real *from = left + left_depth[k],
                   *ahead = left + left_depth[tide_min(k + GATHER_AHEAD, depth - 1)];
        for (int64_t i = 0; i < rows; i += LANES) {
            __builtin_prefetch(ahead + i);
            vec_store(copy + k * GATHERED_ROWS + i, vec_load_first(from + i, tide_min(LANES, rows - i)));
        }
    }
}

static void multiply_strips(const tide_block *block)
{
    for (int64_t row = 0, rows; row < block->rows; row += rows) {
        rows = strip_height(block->rows - row);
        strips[block->lanes][rows - 1](block, row);
    }
}

/* Multiplies compact copies of the left operand. */
static void multiply_gathered(const tide_block *block)
{
    int64_t left_rows[GATHERED_ROWS], left_depth[BLOCK_DEPTH];
    for (int64_t i = 0; i < GATHERED_ROWS; i++)
        left_rows[i] = i;
    for (int64_t k = 0; k < block->depth; k++)
        left_depth[k] = k * GATHERED_ROWS;
    _Alignas(64) real left[BLOCK_DEPTH * GATHERED_ROWS];
    tide_block part = *block;
    part.left = left;
    part.left_rows = left_rows;
    part.left_depth = left_depth;
    for (int64_t row = 0; row < block->rows; row += part.rows) {
        part.rows = tide_min(GATHERED_ROWS, block->rows - row);
        part.out_rows = block->out_rows + row;
        gather_rows(left, block, row, part.rows);
        multiply_strips(&part);
    }
}

/* A transposed left operand takes a cache line for each k, often all from the same few sets, so it
 * would be fetched again for every panel. */
static bool gains_by_gathering(const tide_block *b)
{
    return b->lanes == TIDE_LANES_COLUMNS && b->depth > 1 && b->columns >= 4 * PANEL &&
           b->left_depth[1] - b->left_depth[0] >= LINE;
}

void tide_multiply_block(const tide_block *block)
{
    (gains_by_gathering(block) ? multiply_gathered : multiply_strips)(block);
}
