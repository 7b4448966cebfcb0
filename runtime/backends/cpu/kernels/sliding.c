#include "backends/cpu/kernels/sliding.h"

#include <stdlib.h>

#define UNROLLED _Pragma("GCC unroll 16")

enum { PIXELS = 6, WIDEST = 7 };

/* The depth is lines of `width` taps, which are `step` apart in the left operand.
 * A gradient's go backwards. */
typedef struct window {
    int64_t width, step;
} window;

/* How many of at most `count` offsets are `step` apart. */
static int64_t count_evenly_spaced(const int64_t *offsets, int64_t count, int64_t step)
{
    int64_t length = 1;
    while (length < count && offsets[length] - offsets[length - 1] == step)
        length++;
    return length;
}

/* Its width is 0 if the taps make no such lines. */
static window window_of(const tide_block *b)
{
    if (b->depth < 2)
        return (window){0};
    const int64_t step = b->left_depth[1] - b->left_depth[0];
    const int64_t width = count_evenly_spaced(b->left_depth, b->depth, step);
    for (int64_t k = width; k < b->depth; k += width)
        if (count_evenly_spaced(b->left_depth + k, tide_min(width, b->depth - k), step) < width)
            return (window){0};
    return (window){width, step};
}

/* Pixels and taps are both counted in the direction of `step`, so pixel i meets element i + j at tap j. */
TIDE_INLINE void slide_vector(const tide_block *b, int64_t row, int64_t column, int width, int64_t step,
                              int64_t lanes)
{
    const int64_t first = step > 0 ? row : row + PIXELS - 1, next = step > 0 ? 1 : -1;
    const real *left = b->left + b->left_rows[first] + column;
    const real *panel = tide_right_column(b, column);
    vec sums[PIXELS] = {0};
    int64_t k = 0;
    do {
        vec x[PIXELS + WIDEST - 1];
        const real *at = left + b->left_depth[k];
        UNROLLED
        for (int i = 0; i < PIXELS + width - 1; i++, at = tide_opaque(at + step))
            x[i] = vec_load_first(at, lanes);
        UNROLLED
        for (int j = 0; j < width; j++) {
            const vec tap = vec_load(panel + b->right_depth[k + j]);
            UNROLLED
            for (int i = 0; i < PIXELS; i++)
                sums[i] += x[i + j] * tap;
        }
    } while ((k += width) < b->depth);

    /* Only the last line of taps is new to the caches. */
    const real *ahead = b->left + b->left_rows[row] + b->left_depth[step > 0 ? b->depth - 1 : 0] + column;
    const int64_t out_step = b->out_rows[row + 1] - b->out_rows[row];
    UNROLLED
    for (int i = 0; i < PIXELS; i++) {
        real *out = b->out + b->out_rows[first + i * next] + column;
        __builtin_prefetch(ahead + (2 * PIXELS + i) * llabs(step));
        __builtin_prefetch(out + 2 * PIXELS * out_step, 1);
        vec_store_first(out, b->bias ? sums[i] + vec_load_first(b->bias + column, lanes) : sums[i], lanes);
    }
}

/* The last strip overlaps the one before it. */
TIDE_INLINE void slide_rows(const tide_block *b, int64_t first, int64_t end, int width, int64_t step)
{
    const int64_t rest = b->columns % LANES, whole = b->columns - rest;
    for (int64_t row = first; row < end; row += PIXELS) {
        for (int64_t column = 0; column < whole; column += LANES)
            slide_vector(b, tide_min(row, end - PIXELS), column, width, step, LANES);
        if (rest > 0)
            slide_vector(b, tide_min(row, end - PIXELS), whole, width, step, rest);
    }
}

static void multiply_rows(tide_block block, int64_t first, int64_t end)
{
    block.left_rows += first;
    block.out_rows += first;
    block.rows = end - first;
    tide_multiply_block(&block);
}

void tide_multiply_depthwise(const tide_block *block)
{
    const tide_block b = *block;
    const window w = window_of(&b);
    const bool slides = (w.width == 3 || w.width == 5 || w.width == 7) && !b.accumulates;
    int64_t done = 0;
    for (int64_t row = 0, end; slides && row < b.rows; row = end) {
        end = row + count_evenly_spaced(b.left_rows + row, b.rows - row, llabs(w.step));
        if (end - row < 2 * PIXELS) /* the overlap would cost what sliding saves */
            continue;
        multiply_rows(b, done, row);
        if (w.width == 3)
            slide_rows(&b, row, end, 3, w.step);
        else if (w.width == 5)
            slide_rows(&b, row, end, 5, w.step);
        else
            slide_rows(&b, row, end, 7, w.step);
        done = end;
    }
    multiply_rows(b, done, b.rows);
}
