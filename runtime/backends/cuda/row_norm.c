/* Layer, RMS and group normalisation. */
#include "backends/cuda/kernels/row_norm.cuh"

#include "backends/cuda/rows.h"

/* A backward op has the gradient in place of the bias. The ops for groups end at EPS. */
enum { INPUT, WEIGHT, BIAS, GRAD = BIAS, EPS, CENTRES, HAS_PARAMETERS };

enum { HELD = 16 };

/* The input's, if no parameter has another, so that a 16-bit model needs no copies. */
static tide_dtype parameter_dtype(const tide_tensor *x, const tide_tensor *weight, const tide_tensor *bias)
{
    bool are_alike = (!weight || weight->dtype == x->dtype) && (!bias || bias->dtype == x->dtype);
    return are_alike ? x->dtype : tide_dtype_for_math(x->dtype);
}

typedef struct norm {
    tide_cuda_row_norm arguments;
    tide_cuda_affine affine;
    tide_dtype dtype, parameter_dtype;
} norm;

static tide_status describe(norm *n, const tide_call *call, tide_cuda_affine affine, tide_pool *pool)
{
    tide_tensor *x = call->args[INPUT].tensor, *weight = call->args[WEIGHT].tensor;
    tide_tensor *third = call->args[BIAS].tensor;
    tide_dtype parameters = parameter_dtype(x, weight, third);
    bool is_backward = call->results.tensors[WEIGHT];
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&weight, pool, parameters, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&third, pool, is_backward ? x->dtype : parameters, TIDE_ROW_MAJOR));

    const int64_t *dims = x->shape.dims;
    bool has_groups = affine == TIDE_CUDA_BY_CHANNEL;
    tide_shape rows = has_groups ? *TIDE_SHAPE(dims[0], dims[1], dims[2] * dims[3]) : x->shape;
    tide_cuda_row_norm a = {
        .out = tide_tensor_data(call->results.tensors[0]),
        .x = tide_tensor_data(x),
        .weight = tide_cuda_data(weight),
        .bias = is_backward ? NULL : tide_cuda_data(third),
        .grad = is_backward ? tide_cuda_data(third) : NULL,
        .rows = tide_cuda_rows_of(&rows, rows.rank - 1, x->dtype, HELD),
        .eps = call->args[EPS].real,
        .centres = has_groups || call->args[CENTRES].integer,
    };
    if (has_groups) {
        a.groups = tide_cuda_divisor_of(dims[1]);
        a.channels = tide_cuda_divisor_of(dims[2]);
        a.pixels = tide_cuda_divisor_of(dims[3]);
    }
    *n = (norm){a, affine, x->dtype, parameters};
    return TIDE_OK;
}

static tide_status launch(const norm *n, const char *kernel, tide_cuda_grid grid)
{
    return TIDE_CUDA_LAUNCH(grid, &n->arguments, "row_norm", "%s<%t, %t, %d, %d>", kernel, n->dtype,
                            n->parameter_dtype, n->arguments.rows.held, n->affine);
}

static tide_status forward(const tide_call *call, tide_cuda_affine affine, tide_pool *pool)
{
    norm n;
    TIDE_TRY(describe(&n, call, affine, pool));
    return launch(&n, "row_norm", tide_cuda_rows_grid(&n.arguments.rows));
}

/* The gradients of the parameters -------------------------------------------------------------- */

static tide_status add_parts(norm *n, const tide_call *call, int64_t count, tide_pool *pool)
{
    for (int i = 0; i < 2 && count > 0; i++) {
        const tide_tensor *total = call->results.tensors[WEIGHT + i];
        n->arguments.parts[i] = tide_cuda_scratch(pool, count * total->numel, tide_dtype_size(total->dtype));
        if (!n->arguments.parts[i])
            return TIDE_OUT_OF_MEMORY;
    }
    return TIDE_OK;
}

/* With no parts, the gradients are zeros. */
static tide_status sum_parts(const norm *n, const tide_call *call, int64_t count)
{
    const tide_tensor *weight = call->results.tensors[WEIGHT], *bias = call->results.tensors[BIAS];
    tide_cuda_part_sums sums = {{tide_tensor_data(weight), tide_tensor_data(bias)},
                                {n->arguments.parts[0], n->arguments.parts[1]},
                                tide_cuda_rows_of(TIDE_SHAPE(count, weight->numel), 0, weight->dtype, HELD)};
    tide_cuda_grid grid = tide_cuda_rows_grid(&sums.rows);
    grid.blocks_y = 2;
    return TIDE_CUDA_LAUNCH(grid, &sums, "row_norm", "sum_parts<%t, %d, %d>", weight->dtype, sums.rows.held,
                            weight->numel > 1);
}

/* By row --------------------------------------------------------------------------------------- */

static tide_status forward_by_row(tide_call *call, tide_pool *pool)
{
    return forward(call, TIDE_CUDA_BY_COLUMN, pool);
}

/* Each team writes a part of both parameters' gradients. So there are only as many blocks as can run at once,
 * given their registers, and few enough that the parts are no larger than the input would be in floats. */
static int64_t blocks_with_parts(tide_cuda_grid grid, const tide_cuda_rows *rows)
{
    int64_t resident = (int64_t)tide_cuda_here->multiprocessors * (TIDE_CUDA_ROW_THREADS / grid.threads);
    return tide_min(resident, tide_ceil_div(rows->count, 2 * (int64_t)rows->teams));
}

static tide_status backward_by_row(tide_call *call, tide_pool *pool)
{
    norm n;
    bool has_parameters = call->args[HAS_PARAMETERS].integer;
    TIDE_TRY(describe(&n, call, has_parameters ? TIDE_CUDA_BY_COLUMN : TIDE_CUDA_NOT_AFFINE, pool));
    const tide_cuda_rows *rows = &n.arguments.rows;
    tide_cuda_grid grid = tide_cuda_rows_grid(rows);
    if (has_parameters)
        grid.blocks = blocks_with_parts(grid, rows);
    int64_t part_count = has_parameters ? tide_min(grid.blocks * rows->teams, rows->count) : 0;
    TIDE_TRY(add_parts(&n, call, part_count, pool));
    TIDE_TRY(launch(&n, "row_norm_backward", grid));
    return sum_parts(&n, call, part_count);
}

TIDE_CUDA_KERNEL(row_norm, forward_by_row);
TIDE_CUDA_KERNEL(row_norm_backward, backward_by_row);

/* By group ------------------------------------------------------------------------------------- */

/* A kernel finds an element's channel in 32 bits. */
static bool has_modest_groups(const tide_call *call)
{
    return tide_shape_product(&call->args[INPUT].tensor->shape, 2, 4) <= INT32_MAX / 2;
}

static tide_status forward_by_group(tide_call *call, tide_pool *pool)
{
    return forward(call, TIDE_CUDA_BY_CHANNEL, pool);
}

/* Each sample has a part of the parameters' gradients. */
static tide_status backward_by_group(tide_call *call, tide_pool *pool)
{
    norm n;
    const tide_tensor *x = call->args[INPUT].tensor;
    TIDE_TRY(describe(&n, call, TIDE_CUDA_BY_CHANNEL, pool));
    if (x->numel == 0)
        return sum_parts(&n, call, 0);
    tide_cuda_row_norm *a = &n.arguments;
    TIDE_TRY(add_parts(&n, call, x->shape.dims[0], pool));
    a->statistics = tide_cuda_scratch(pool, 2 * a->rows.count, tide_dtype_size(tide_dtype_for_math(n.dtype)));
    if (!a->statistics)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(launch(&n, "row_norm_backward", tide_cuda_rows_grid(&a->rows)));
    a->rows = tide_cuda_rows_of(&x->shape, 3, n.dtype, HELD);
    TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_rows_grid(&a->rows), a, "row_norm", "sum_channels<%t, %d>", n.dtype,
                              a->rows.held));
    return sum_parts(&n, call, x->shape.dims[0]);
}

TIDE_CUDA_KERNEL_IF(group_norm_forward, forward_by_group, has_modest_groups);
TIDE_CUDA_KERNEL_IF(group_norm_backward, backward_by_group, has_modest_groups);
