#include "backends/cpu/kernels/small_products.h"

#include "backends/cpu/convert.h"

enum {
    PARTS = 64, /* of a dot product, whatever the number of threads, so that its result is always the same */
    TINY = 4,   /* the longest side of a tiny matrix */
};

typedef struct small_product {
    real *out;
    const real *left, *right;
    const tide_contraction *c;
    double totals[PARTS];
    int64_t part_length;
} small_product;

static const real *load_terms(tide_tile *tile, const real *terms, int64_t step, int64_t count)
{
    return tide_load_tile(tile, REAL_DTYPE, terms, REAL_DTYPE, step * (int64_t)sizeof(real), count);
}

static real dot_tile(const real *x, const real *y, int64_t count)
{
    vec sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        for (int k = 0; k < 4; k++)
            sums[k] += vec_load(x + i + k * LANES) * vec_load(y + i + k * LANES);
    for (; i < count; i += LANES)
        sums[0] += vec_load_first(x + i, tide_min(LANES, count - i)) *
                   vec_load_first(y + i, tide_min(LANES, count - i));
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void dot_parts(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    small_product *p = context;
    const int64_t *steps = p->c->depth.dims[0].steps;
    tide_tile left, right;
    for (int64_t part = begin; part < end; part++) {
        double total = 0;
        int64_t stop = tide_min((part + 1) * p->part_length, p->c->depth.count);
        for (int64_t i = part * p->part_length; i < stop; i += TIDE_TILE) {
            int64_t count = tide_min(TIDE_TILE, stop - i);
            total += (double)dot_tile(
                load_terms(&left, p->left + i * steps[TIDE_LEFT], steps[TIDE_LEFT], count),
                load_terms(&right, p->right + i * steps[TIDE_RIGHT], steps[TIDE_RIGHT], count), count);
        }
        p->totals[part] = total;
    }
}

static void dot(small_product *p)
{
    p->part_length = tide_ceil_div(p->c->depth.count, (int64_t)PARTS * TIDE_TILE) * TIDE_TILE;
    int64_t parts = tide_ceil_div(p->c->depth.count, p->part_length);
    tide_parallel_for(parts, tide_ceil_div(TIDE_GRAIN, p->part_length), dot_parts, p);
    double total = 0;
    for (int64_t part = 0; part < parts; part++)
        total += p->totals[part];
    *p->out = (real)total;
}

static void multiply_tiny(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    typedef real row_vec __attribute__((vector_size(TINY * sizeof(real))));
    const small_product *p = context;
    const tide_contraction c = *p->c;
    const int64_t *down = c.rows.dims[0].steps, *along = c.depth.dims[0].steps;
    int64_t at[TIDE_OPERANDS], across[TINY];
    for (int j = 0; j < TINY; j++)
        across[j] = tide_min(j, c.columns - 1) * c.column_step; /* spare lanes repeat the last column */
    for (int64_t matrix = begin; matrix < end; matrix++) {
        tide_contraction_locate(at, &c, matrix);
        row_vec right[TINY];
        for (int64_t k = 0; k < c.depth.count; k++) {
            const real *row = p->right + at[TIDE_RIGHT] + k * along[TIDE_RIGHT];
            right[k] = (row_vec){row[across[0]], row[across[1]], row[across[2]], row[across[3]]};
        }
        for (int64_t i = 0; i < c.rows.count; i++) {
            row_vec sum = {0};
            for (int64_t k = 0; k < c.depth.count; k++)
                sum += p->left[at[TIDE_LEFT] + i * down[TIDE_LEFT] + k * along[TIDE_LEFT]] * right[k];
            for (int j = 0; j < TINY; j++)
                if (j < c.columns)
                    p->out[at[TIDE_OUT] + i * down[TIDE_OUT] + j] = sum[j];
        }
    }
}

bool tide_multiply_small(real *out, const real *left, const real *right, const tide_contraction *c)
{
    bool is_dot = c->batch.count == 1 && c->rows.count == 1 && c->columns == 1 && c->depth.count >= TIDE_TILE;
    bool are_tiny =
        c->batch.count > 1 && tide_max(tide_max(c->rows.count, c->columns), c->depth.count) <= TINY;
    if (c->rows.rank > 1 || c->depth.rank > 1 || !(is_dot || are_tiny))
        return false;
    small_product p = {.left = left, .right = right, .c = c};
    p.out = out;
    if (is_dot)
        dot(&p);
    else
        tide_parallel_for(c->batch.count, TIDE_GRAIN / (TINY * TINY * TINY * 2), multiply_tiny, &p);
    return true;
}
