#include "backends/cpu/blas.h"

#include <string.h>

#include "backends/cpu/openblas.h"

/* Layouts ----------------------------------------------------------------------------------- */

/* A matrix as BLAS takes it. A pitch of 0 means that it cannot. */
typedef struct matrix {
    char *data;
    bool is_transposed;
    int pitch;
} matrix;

/* For `lines` of `length` elements, which must be adjacent and must not overlap. */
static int pitch_of(int64_t lines, int64_t line_step, int64_t length, int64_t step)
{
    int64_t pitch = lines == 1 ? length : line_step;
    return (length == 1 || step == 1) && pitch >= length && pitch <= INT32_MAX ? (int)pitch : 0;
}

static matrix matrix_of(const tide_tensor *x, int64_t rows, int64_t row_step, int64_t columns,
                        int64_t column_step)
{
    int pitch = pitch_of(rows, row_step, columns, column_step);
    return (matrix){tide_tensor_data(x), !pitch,
                    pitch ? pitch : pitch_of(columns, column_step, rows, row_step)};
}

static int row_step(matrix m)
{
    return m.is_transposed ? 1 : m.pitch;
}

static int column_step(matrix m)
{
    return m.is_transposed ? m.pitch : 1;
}

typedef struct product {
    tide_contraction c;
    tide_grid grid;
    matrix operands[TIDE_OPERANDS];
    const char *bias;
    int64_t item_size;
} product;

static void describe(product *p, const tide_tensor *out, const tide_tensor *left, const tide_tensor *right,
                     bool transposes_right)
{
    tide_contraction *c = &p->c;
    tide_contraction_of_product(c, left, right, transposes_right);
    const int64_t *down = c->rows.dims[0].steps, *along = c->depth.dims[0].steps;
    p->operands[TIDE_LEFT] =
        c->rows.rank > 1 ? (matrix){0}
                         : matrix_of(left, c->rows.count, down[TIDE_LEFT], c->depth.count, along[TIDE_LEFT]);
    p->operands[TIDE_RIGHT] = matrix_of(right, c->depth.count, along[TIDE_RIGHT], c->columns, c->column_step);
    p->operands[TIDE_OUT] = matrix_of(out, c->rows.count, c->columns, c->columns, 1);
}

/* Multiplying ------------------------------------------------------------------------------- */

#define CALL(p, name, ...) \
    ((p)->item_size == sizeof(float) ? tide_openblas.cblas_s##name(__VA_ARGS__) \
                                     : tide_openblas.cblas_d##name(__VA_ARGS__))

/* y += m x */
static void add_matrix_times_vector(const product *p, matrix m, int rows, int columns, const void *x,
                                    int x_step, void *y, int y_step)
{
    CALL(p, gemv, m.is_transposed ? CblasColMajor : CblasRowMajor, CblasNoTrans, rows, columns, 1,
         (const void *)m.data, m.pitch, x, x_step, 1, y, y_step);
}

static void add_product(const product *p, matrix out, matrix left, matrix right, int rows, int depth,
                        int columns)
{
    if (columns == 1) {
        add_matrix_times_vector(p, left, rows, depth, right.data, row_step(right), out.data, out.pitch);
    } else if (rows == 1) {
        right.is_transposed = !right.is_transposed;
        add_matrix_times_vector(p, right, columns, depth, left.data, column_step(left), out.data, 1);
    } else {
        CALL(p, gemm, CblasRowMajor, left.is_transposed ? CblasTrans : CblasNoTrans,
             right.is_transposed ? CblasTrans : CblasNoTrans, rows, columns, depth, 1,
             (const void *)left.data, left.pitch, (const void *)right.data, right.pitch, 1, (void *)out.data,
             out.pitch);
    }
}

static matrix corner(const product *p, tide_operand operand, const int64_t *at, int64_t row, int64_t column)
{
    matrix m = p->operands[operand];
    m.data += (at[operand] + row * row_step(m) + column * column_step(m)) * p->item_size;
    return m;
}

static void multiply_piece(const product *p, int64_t index, tide_range rows, tide_range columns)
{
    int64_t at[TIDE_OPERANDS];
    tide_contraction_locate(at, &p->c, index);
    matrix out = corner(p, TIDE_OUT, at, rows.first, columns.first);
    size_t bytes = (size_t)(columns.count * p->item_size);
    for (int64_t row = 0; row < rows.count; row++) {
        char *target = out.data + row * out.pitch * p->item_size;
        if (p->bias)
            memcpy(target, p->bias + columns.first * p->item_size, bytes);
        else
            memset(target, 0, bytes);
    }
    add_product(p, out, corner(p, TIDE_LEFT, at, rows.first, 0), corner(p, TIDE_RIGHT, at, 0, columns.first),
                (int)rows.count, (int)p->c.depth.count, (int)columns.count);
}

static void multiply_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end;
    const product *p = context;
    tide_share share = tide_share_of(&p->grid, &p->c, worker);
    if (share.rows.count == 0 || share.columns.count == 0)
        return;
    int host_threads = tide_openblas_enter();
    for (int64_t i = 0; i < share.batch.count; i++)
        multiply_piece(p, share.batch.first + i, share.rows, share.columns);
    tide_openblas_leave(host_threads);
}

bool tide_blas_can_count(const tide_contraction *c)
{
    return c->rows.count <= INT32_MAX && c->depth.count <= INT32_MAX && c->columns <= INT32_MAX;
}

tide_status tide_blas_multiply(tide_tensor *out, tide_pool *pool, tide_tensor *left, tide_tensor *right,
                               bool transposes_right, const tide_tensor *bias)
{
    TIDE_TRY(tide_openblas_load());
    product p = {.bias = bias ? tide_tensor_data(bias) : NULL,
                 .item_size = (int64_t)tide_dtype_size(out->dtype)};
    describe(&p, out, left, right, transposes_right);
    if (!p.operands[TIDE_LEFT].pitch)
        TIDE_TRY(tide_cpu_require(&left, pool, out->dtype, TIDE_ROW_MAJOR));
    if (!p.operands[TIDE_RIGHT].pitch)
        TIDE_TRY(tide_cpu_require(&right, pool, out->dtype, TIDE_ROW_MAJOR));
    describe(&p, out, left, right, transposes_right);

    p.grid = tide_grid_for(tide_contraction_extents(&p.c), tide_min(p.c.columns, 16), false);
    tide_run_workers(p.grid.workers, p.grid.workers, multiply_share, &p);
    return TIDE_OK;
}
