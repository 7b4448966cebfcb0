/* Loops over contiguous rows: their largest element, their sum, and the heart of softmax. */
#pragma once

#include "backends/cpu/kernels/simd.h"

/* Short rows are taken a block at a time, so that the exponential runs in whole vectors whatever
 * their length. A block stays in the first-level cache unless it is one long row. */
enum { BLOCK_ROWS = 64, BLOCK_ELEMENTS = 2048 };

/* An exponential costs several additions, so fewer of them repay a thread. */
enum { EXP_GRAIN = TIDE_GRAIN / 4 };

typedef struct row_statistics {
    real largest, total;
} row_statistics;

/* For size > 0. */
TIDE_INLINE int64_t rows_per_block(int64_t size)
{
    return tide_min(tide_max(BLOCK_ELEMENTS / size, 1), BLOCK_ROWS);
}

TIDE_INLINE vec vec_larger(vec a, vec b)
{
    return vec_select(a > b, a, b);
}

/* Passes over NaN, which reaches the total anyway. */
TIDE_INLINE real row_largest(const real *x, int64_t size)
{
    real largest = -(real)INFINITY;
    int64_t i = 0;
    if (size >= 2 * LANES) {
        vec even = vec_splat(largest), odd = even;
        for (; i + 2 * LANES <= size; i += 2 * LANES) {
            even = vec_larger(vec_load(x + i), even);
            odd = vec_larger(vec_load(x + i + LANES), odd);
        }
        vec both = vec_larger(even, odd);
        for (int lane = 0; lane < LANES; lane++)
            largest = both[lane] > largest ? both[lane] : largest;
    }
    for (; i < size; i++)
        largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* Runs of a few hundred terms are summed in vectors and then joined in double, so that the error does
 * not grow with the row. */
TIDE_INLINE real sum_terms(const real *x, const real *y, bool is_product, int64_t size)
{
    double total = 0;
    int64_t i = 0;
    while (i + LANES <= size) {
        vec run = {0};
        for (int64_t last = tide_min(i + 63 * LANES, size - LANES); i <= last; i += LANES)
            run += is_product ? vec_load(x + i) * vec_load(y + i) : vec_load(x + i);
        total += (double)lane_sum(run);
    }
    real rest = 0;
    for (; i < size; i++)
        rest += is_product ? x[i] * y[i] : x[i];
    return (real)(total + (double)rest);
}

TIDE_INLINE real row_sum(const real *x, int64_t size)
{
    return sum_terms(x, x, false, size);
}

TIDE_INLINE real row_dot(const real *x, const real *y, int64_t size)
{
    return sum_terms(x, y, true, size);
}

TIDE_INLINE void exponentiate(real *out, const real *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] = s_exp(x[i]);
}

/* Fills `powers` with e^(x - the row's largest element), and `statistics` with one item per row. */
TIDE_INLINE void exponentiate_block(real *restrict powers, row_statistics *statistics, const real *restrict x,
                                    int64_t rows, int64_t size)
{
    for (int64_t row = 0; row < rows; row++) {
        real largest = statistics[row].largest = row_largest(x + row * size, size);
        for (int64_t i = row * size; i < (row + 1) * size; i++)
            powers[i] = x[i] - largest;
    }
    exponentiate(powers, powers, rows * size);
    for (int64_t row = 0; row < rows; row++)
        statistics[row].total = row_sum(powers + row * size, size);
}
