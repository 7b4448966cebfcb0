/* bfloat16 products on processors with AVX512-BF16, where one instruction does twice the multiplications of a
 * float32 one. Each lane takes a pair of neighbours along the depth, sums are float32, and the result is
 * rounded once. The instruction takes subnormal numbers for zeros. */
#include "backends/cpu/contraction.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "core/isa.h"
#include "core/scalar_math.h"

#define FAST TIDE_TARGET_AVX512_BF16
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4, PANEL = TILE_VECTORS * LANES };
/* A block's operands and its unfinished sums take 256 KB each. */
enum { BLOCK_ROWS = 256, BLOCK_DEPTH = 512, BLOCK_COLUMNS = 256 };

typedef uint16_t bfloat16;
typedef struct pair {
    bfloat16 even, odd;
} pair;

/* The rows of a left operand or the columns of a right one. One of the steps is 1. */
typedef struct lines {
    const bfloat16 *data;
    int64_t count, step, depth, depth_step;
} lines;

static lines part_of(lines all, tide_range range, tide_range depth)
{
    return (lines){all.data + range.first * all.step + depth.first * all.depth_step, range.count, all.step,
                   depth.count, all.depth_step};
}

TIDE_INLINE __mmask32 first_bits(int64_t count)
{
    return count >= 32 ? ~0u : (1u << count) - 1;
}

/* Packing -------------------------------------------------------------------------------------- */

/* Lines in panels of `width`: a panel has a row of that many pairs for each pair of the depth. */
typedef struct panels {
    pair *data;
    int64_t width, step;
} panels;

TIDE_INLINE pair *line_at(panels p, int64_t line)
{
    return p.data + (line & -p.width) / LANES * (p.step / (p.width / LANES)) + (line & (p.width - 1));
}

FAST TIDE_INLINE __m512i load_widened(const bfloat16 *source, int64_t count)
{
    return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((__mmask16)first_bits(count), source));
}

FAST TIDE_INLINE void interleave(panels out, lines in)
{
    enum { ROWS_AHEAD = 16 }; /* each is too short for the processor to see a stream */
    for (int64_t k = 0; k < in.depth; k += 2) {
        const bfloat16 *row = in.data + k * in.depth_step;
        for (int64_t j = 0; j < in.count; j += LANES) {
            __builtin_prefetch(row + (ROWS_AHEAD + j / LANES % 2) * in.depth_step + j);
            __m512i pairs = load_widened(row + j, in.count - j);
            if (k + 1 < in.depth)
                pairs |= _mm512_slli_epi32(load_widened(row + in.depth_step + j, in.count - j), 16);
            _mm512_storeu_si512(line_at(out, j) + k / 2 * out.width, pairs);
        }
    }
}

/* Four perfect shuffles move each bit of an element's row number to its column number, and the reverse. */
FAST TIDE_INLINE void transpose_square(__m512i *rows)
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    UNROLLED
    for (int round = 0; round < 4; round++) {
        __m512i next[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            next[i] = _mm512_permutex2var_epi32(rows[i / 2], i % 2 ? high : low, rows[i / 2 + LANES / 2]);
        UNROLLED
        for (int i = 0; i < LANES; i++)
            rows[i] = next[i];
    }
}

FAST TIDE_INLINE void transpose(panels out, lines in)
{
    for (int64_t j = 0; j < in.count; j += LANES) {
        for (int64_t k = 0; k < in.depth; k += 2 * LANES) {
            __m512i rows[LANES];
            UNROLLED
            for (int i = 0; i < LANES; i++)
                rows[i] = _mm512_maskz_loadu_epi16(first_bits(in.depth - k),
                                                   in.data + tide_min(j + i, in.count - 1) * in.step + k);
            transpose_square(rows);
            UNROLLED
            for (int i = 0; i < LANES; i++)
                _mm512_storeu_si512(line_at(out, j) + (k / 2 + i) * out.width, rows[i]);
        }
    }
}

/* In whole squares, and one more row, so that panels do not start in the same set of the cache. */
static int64_t packed_rows(int64_t depth)
{
    return tide_ceil_div(depth, 2 * LANES) * LANES + 1;
}

FAST TIDE_INLINE panels pack(pair *space, int64_t width, lines in)
{
    panels out = {space, width, packed_rows(in.depth) * width};
    if (in.depth_step == 1)
        transpose(out, in);
    else
        interleave(out, in);
    return out;
}

/* The register tile ---------------------------------------------------------------------------- */

typedef struct tile {
    const bfloat16 *left;
    int64_t left_row_step, left_pair_step;
    const pair *right;
    int64_t pairs, columns;
    float *sums; /* rows are BLOCK_COLUMNS apart */
    bool is_first, is_last;
    const bfloat16 *bias; /* may be NULL */
    bfloat16 *out;
    int64_t out_step;
} tile;

FAST TIDE_INLINE __m512 first_sum(const tile *t, int row, int column)
{
    if (!t->is_first)
        return _mm512_loadu_ps(t->sums + row * BLOCK_COLUMNS + column);
    if (!t->bias)
        return _mm512_setzero_ps();
    return (__m512)_mm512_slli_epi32(load_widened(t->bias + column, t->columns - column), 16);
}

FAST TIDE_INLINE void multiply_tile(const tile *given, int rows, int vectors)
{
    const tile t = *given;
    __m512 sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            sums[i][v] = first_sum(&t, i, v * LANES);
            if (v % 2 == 0 && t.is_last)
                __builtin_prefetch(t.out + i * t.out_step + v * LANES, 1);
        }
    }
    for (int64_t k = 0; k < t.pairs; k++) {
        __m512bh right[TILE_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            right[v] = (__m512bh)_mm512_loadu_si512(t.right + k * PANEL + v * LANES);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            int32_t left;
            memcpy(&left, t.left + i * t.left_row_step + k * t.left_pair_step, sizeof left);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[i][v] = _mm512_dpbf16_ps(sums[i][v], right[v], (__m512bh)_mm512_set1_epi32(left));
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            if (!t.is_last)
                _mm512_storeu_ps(t.sums + i * BLOCK_COLUMNS + v * LANES, sums[i][v]);
            else if (v % 2 == 0)
                _mm512_mask_storeu_epi16(
                    t.out + i * t.out_step + v * LANES, first_bits(t.columns - v * LANES),
                    (__m512i)_mm512_cvtne2ps_pbh(sums[i][v + (v + 1 < vectors)], sums[i][v]));
        }
    }
}

#define TILE(rows) \
    FAST static void tile_of_##rows(const tile *t) \
    { \
        UNROLLED \
        for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) \
            if (vectors == (t->columns + LANES - 1) / LANES) \
                multiply_tile(t, rows, vectors); \
    }

TILE(1)
TILE(2)
TILE(3)
TILE(4)
TILE(5)
TILE(6)

static void (*const tiles[TILE_ROWS])(const tile *) = {tile_of_1, tile_of_2, tile_of_3,
                                                       tile_of_4, tile_of_5, tile_of_6};

/* Blocks --------------------------------------------------------------------------------------- */

/* One matrix of the batch, and a worker's memory. */
typedef struct task {
    lines left, right;
    const bfloat16 *bias;
    bfloat16 *out;
    pair *left_space, *right_space;
    float *sums;
} task;

/* The left operand is read where it lies if its pairs are whole. */
static bool is_readable(lines left)
{
    return left.depth_step == 1 && left.depth % 2 == 0;
}

FAST static void multiply_block(const task *w, tide_range rows, tide_range depth, tide_range columns,
                                panels right)
{
    const lines left = part_of(w->left, rows, depth);
    const bool is_packed = !is_readable(w->left);
    const panels packed = is_packed ? pack(w->left_space, LANES, left) : (panels){0};
    tile t = {.left_row_step = is_packed ? 2 : left.step,
              .left_pair_step = is_packed ? 2 * LANES : 2,
              .pairs = tide_ceil_div(depth.count, 2),
              .is_first = depth.first == 0,
              .is_last = depth.first + depth.count == w->left.depth,
              .out_step = w->right.count};
    for (int64_t row = 0, height; row < rows.count; row += height) {
        int64_t rest = is_packed ? tide_min(rows.count - row, LANES - row % LANES) : rows.count - row;
        height = tide_ceil_div(rest, tide_ceil_div(rest, TILE_ROWS));
        t.left = is_packed ? &line_at(packed, row)->even : left.data + row * left.step;
        for (int64_t column = 0; column < columns.count; column += PANEL) {
            t.right = right.data + column / PANEL * right.step;
            t.columns = tide_min(PANEL, columns.count - column);
            t.sums = t.is_first && t.is_last ? NULL : w->sums + row * BLOCK_COLUMNS + column;
            t.bias = w->bias ? w->bias + columns.first + column : NULL;
            t.out = w->out + (rows.first + row) * t.out_step + columns.first + column;
            tiles[height - 1](&t);
        }
    }
}

static tide_range piece_of(tide_range whole, int64_t done, int64_t limit)
{
    return (tide_range){whole.first + done, tide_min(limit, whole.count - done)};
}

FAST static void multiply_columns(const task *w, tide_range all_rows, tide_range columns)
{
    const tide_range all_depth = {0, w->left.depth};
    panels right = {0};
    for (int64_t row = 0; row < all_rows.count; row += BLOCK_ROWS) {
        for (int64_t k = 0; k < all_depth.count; k += BLOCK_DEPTH) {
            tide_range depth = piece_of(all_depth, k, BLOCK_DEPTH);
            if (row == 0 || depth.count < all_depth.count)
                right = pack(w->right_space, PANEL, part_of(w->right, columns, depth));
            multiply_block(w, piece_of(all_rows, row, BLOCK_ROWS), depth, columns, right);
        }
    }
}

/* Sharing the work ----------------------------------------------------------------------------- */

typedef struct product_job {
    tide_contraction c;
    tide_grid grid;
    task first; /* the first matrix, and the first worker's memory */
    int64_t space_step;
} product_job;

static void multiply_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end;
    const product_job *job = context;
    const tide_share share = tide_share_of(&job->grid, &job->c, worker);
    for (int64_t index = 0; index < share.batch.count; index++) {
        int64_t at[TIDE_OPERANDS];
        tide_contraction_locate(at, &job->c, share.batch.first + index);
        task w = job->first;
        w.left.data += at[TIDE_LEFT];
        w.right.data += at[TIDE_RIGHT];
        w.out += at[TIDE_OUT];
        w.left_space += worker * job->space_step;
        w.right_space += worker * job->space_step;
        w.sums += worker * job->space_step;
        for (int64_t column = 0; column < share.columns.count; column += BLOCK_COLUMNS)
            multiply_columns(&w, share.rows, piece_of(share.columns, column, BLOCK_COLUMNS));
    }
}

static void describe(product_job *job, const tide_tensor *left, const tide_tensor *right,
                     bool transposes_right)
{
    tide_contraction *c = &job->c;
    tide_contraction_of_product(c, left, right, transposes_right);
    const int64_t *along = c->depth.dims[0].steps;
    job->first.left = (lines){tide_tensor_data(left), c->rows.count, c->rows.dims[0].steps[TIDE_LEFT],
                              c->depth.count, along[TIDE_LEFT]};
    job->first.right =
        (lines){tide_tensor_data(right), c->columns, c->column_step, c->depth.count, along[TIDE_RIGHT]};
}

static tide_status make_space(product_job *job, tide_pool *pool)
{
    const tide_contraction *c = &job->c;
    int64_t depth = packed_rows(tide_min(c->depth.count, BLOCK_DEPTH));
    int64_t rows = tide_min(tide_ceil_div(c->rows.count, LANES) * LANES, BLOCK_ROWS);
    int64_t left = is_readable(job->first.left) ? 0 : rows * depth;
    int64_t right = tide_min(tide_ceil_div(c->columns, PANEL) * PANEL, BLOCK_COLUMNS) * depth;
    job->space_step = left + right + (c->depth.count > BLOCK_DEPTH ? rows * BLOCK_COLUMNS : 0);
    pair *space = tide_pool_scratch(pool, job->grid.workers * job->space_step, sizeof(pair));
    if (!space)
        return TIDE_OUT_OF_MEMORY;
    job->first.left_space = space;
    job->first.right_space = space + left;
    job->first.sums = (float *)(void *)(space + left + right);
    return TIDE_OK;
}

static tide_status multiply(tide_call *call, tide_pool *pool, bool transposes_right, tide_tensor *bias)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor;
    product_job job;
    describe(&job, left, right, transposes_right);
    if (job.c.depth.count < 2 || job.c.columns < 2)
        return tide_cpu_run_widened(call, pool);

    if (job.c.rows.rank > 1 || (job.first.left.step != 1 && job.first.left.depth_step != 1))
        TIDE_TRY(tide_cpu_require(&left, pool, TIDE_BFLOAT16, TIDE_ROW_MAJOR));
    if (job.first.right.step != 1 && job.first.right.depth_step != 1)
        TIDE_TRY(tide_cpu_require(&right, pool, TIDE_BFLOAT16, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&bias, pool, TIDE_BFLOAT16, TIDE_ROW_MAJOR));
    describe(&job, left, right, transposes_right);
    job.first.bias = bias ? tide_tensor_data(bias) : NULL;
    job.first.out = tide_tensor_data(call->results.tensors[0]);
    job.grid = tide_grid_for(tide_contraction_extents(&job.c), PANEL, false);
    TIDE_TRY(make_space(&job, pool));
    tide_run_workers(job.grid.workers, job.grid.workers, multiply_share, &job);
    return TIDE_OK;
}

static tide_status product(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, false, NULL);
}

static tide_status affine(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, true, call->args[2].tensor);
}

#undef TIDE_BUILD
#define TIDE_BUILD TIDE_BUILD_BFLOAT16
TIDE_CPU_KERNEL(product, product);
TIDE_CPU_KERNEL(affine, affine);
#endif
