/* Layer and RMS normalisation. */
#include "backends/cuda/kernels/row_norm.cuh"

#include "backends/cuda/rows.h"

/* The backward op has the gradient in place of the bias. */
enum { INPUT, WEIGHT, BIAS, GRAD = BIAS, EPS, CENTRES, HAS_PARAMETERS };

enum { HELD = 16 };

/* The input's, if no parameter has another, so that a 16-bit model needs no copies. */
static tide_dtype parameter_dtype(const tide_tensor *x, const tide_tensor *weight, const tide_tensor *bias)
{
    bool are_alike = (!weight || weight->dtype == x->dtype) && (!bias || bias->dtype == x->dtype);
    return are_alike ? x->dtype : tide_dtype_for_math(x->dtype);
}

static tide_status describe(tide_cuda_row_norm *a, const tide_call *call, tide_dtype parameters,
                            tide_pool *pool)
{
    tide_tensor *x = call->args[INPUT].tensor, *weight = call->args[WEIGHT].tensor;
    TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&weight, pool, parameters, TIDE_ROW_MAJOR));
    *a = (tide_cuda_row_norm){
        .out = tide_tensor_data(call->results.tensors[0]),
        .x = tide_tensor_data(x),
        .weight = tide_cuda_data(weight),
        .rows = tide_cuda_rows_of(&x->shape, x->shape.rank - 1, x->dtype, HELD),
        .eps = call->args[EPS].real,
        .centres = call->args[CENTRES].integer,
    };
    return TIDE_OK;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    tide_cuda_row_norm a;
    tide_tensor *x = call->args[INPUT].tensor, *bias = call->args[BIAS].tensor;
    tide_dtype parameters = parameter_dtype(x, call->args[WEIGHT].tensor, bias);
    TIDE_TRY(describe(&a, call, parameters, pool));
    TIDE_TRY(tide_cuda_require(&bias, pool, parameters, TIDE_ROW_MAJOR));
    a.bias = tide_cuda_data(bias);
    return TIDE_CUDA_LAUNCH(tide_cuda_rows_grid(&a.rows), &a, "row_norm", "row_norm<%t, %t, %d>", x->dtype,
                            parameters, a.rows.held);
}

/* With no parts, the gradients are zeros. */
static tide_status sum_parts(const tide_call *call, const tide_cuda_row_norm *a, int64_t part_count)
{
    tide_tensor *const *results = call->results.tensors;
    tide_dtype dtype = results[WEIGHT]->dtype;
    tide_cuda_part_sums sums = {{tide_tensor_data(results[WEIGHT]), tide_tensor_data(results[BIAS])},
                                {a->parts[0], a->parts[1]},
                                tide_cuda_rows_of(TIDE_SHAPE(part_count, a->rows.size), 0, dtype, HELD)};
    tide_cuda_grid grid = tide_cuda_rows_grid(&sums.rows);
    grid.blocks_y = 2;
    return TIDE_CUDA_LAUNCH(grid, &sums, "row_norm", "sum_parts<%t, %d, %d>", dtype, sums.rows.held,
                            a->rows.size > 1);
}

/* Each team writes a part of both parameters' gradients. So there are only as many blocks as can run at once,
 * given their registers, and few enough that the parts are no larger than the input would be in floats. */
static int64_t blocks_with_parts(tide_cuda_grid grid, const tide_cuda_rows *rows)
{
    int64_t resident = (int64_t)tide_cuda_here->multiprocessors * (TIDE_CUDA_ROW_THREADS / grid.threads);
    return tide_min(resident, tide_ceil_div(rows->count, 2 * (int64_t)rows->teams));
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    tide_cuda_row_norm a;
    tide_tensor *x = call->args[INPUT].tensor, *grad = call->args[GRAD].tensor;
    tide_dtype parameters = parameter_dtype(x, call->args[WEIGHT].tensor, NULL);
    TIDE_TRY(describe(&a, call, parameters, pool));
    TIDE_TRY(tide_cuda_require(&grad, pool, x->dtype, TIDE_ROW_MAJOR));
    a.grad = tide_tensor_data(grad);

    tide_cuda_grid grid = tide_cuda_rows_grid(&a.rows);
    bool has_parameters = call->args[HAS_PARAMETERS].integer;
    int64_t part_count = 0;
    if (has_parameters) {
        grid.blocks = blocks_with_parts(grid, &a.rows);
        part_count = tide_min(grid.blocks * a.rows.teams, a.rows.count);
    }
    for (int i = 0; i < 2 && part_count > 0; i++) {
        a.parts[i] =
            tide_cuda_scratch(pool, part_count * a.rows.size, tide_dtype_size(tide_dtype_for_math(x->dtype)));
        if (!a.parts[i])
            return TIDE_OUT_OF_MEMORY;
    }
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &a, "row_norm", "row_norm_backward<%t, %t, %d, %d>", x->dtype, parameters,
                              a.rows.held, has_parameters));
    return sum_parts(call, &a, part_count);
}

TIDE_CUDA_KERNEL(row_norm, forward);
TIDE_CUDA_KERNEL(row_norm_backward, backward);
