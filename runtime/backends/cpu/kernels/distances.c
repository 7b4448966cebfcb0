/* Distances of order 1 between the rows of one matrix and the columns of another. Each lane is a column. */
#include "backends/cpu/kernels/simd.h"

enum {
    COLUMNS = 256, /* stay in the cache while the rows pass */
    STRETCH = 256, /* terms are totalled so many at a time, which keeps rounding small */
};

typedef struct comparison {
    const real *left, *right;
    real *out;
    int64_t rows, depth, columns;
} comparison;

static void compare_row(const comparison *c, real *restrict out, const real *row, const real *columns,
                        int64_t width)
{
    memset(out, 0, (size_t)width * sizeof *out);
    for (int64_t first = 0; first < c->depth; first += STRETCH) {
        for (int64_t j = 0; j < width; j += LANES) {
            int64_t lanes = tide_min(LANES, width - j);
            vec sum = {0};
            for (int64_t k = first; k < tide_min(first + STRETCH, c->depth); k++) {
                vec difference = vec_load_first(columns + k * c->columns + j, lanes) - row[k];
                sum += (vec)((int_vec)difference & ~(int_vec)vec_splat(-(real)0));
            }
            vec_store_first(out + j, vec_load_first(out + j, lanes) + sum, lanes);
        }
    }
}

/* Items are the rows of all matrices. */
static void compare_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const comparison *c = context;
    for (int64_t first = 0; first < c->columns; first += COLUMNS)
        for (int64_t row = begin; row < end; row++)
            compare_row(c, c->out + row * c->columns + first, c->left + row * c->depth,
                        c->right + row / c->rows * c->depth * c->columns + first,
                        tide_min(COLUMNS, c->columns - first));
}

static tide_status manhattan(tide_call *call, tide_pool *pool)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor, *out = call->results.tensors[0];
    if (left->numel == 0) {
        tide_cpu_fill(out, (tide_value){TIDE_VALUE_INT, .integer = 0});
        return TIDE_OK;
    }
    TIDE_TRY(tide_cpu_require(&left, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&right, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    int last = left->shape.rank - 1;
    comparison c = {tide_tensor_data(left),     tide_tensor_data(right), tide_tensor_data(out),
                    left->shape.dims[last - 1], left->shape.dims[last],  out->shape.dims[last]};
    tide_parallel_for(out->numel / c.columns, tide_ceil_div(TIDE_GRAIN, c.depth * c.columns), compare_rows,
                      &c);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(manhattan, manhattan);
