/* Matrix products: finding, in strided and broadcast tensors, the batches of matrices that cuBLASLt takes. */
#include "backends/cuda/product.h"

#include "backends/cuda/fused.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/product.cuh"
#include "dispatch/builder.h"

enum { LEFT, RIGHT, OUT };

/* Steps are in elements. */
typedef struct product {
    tide_tensor *left, *right, *out, *bias;
    bool transposes_right;
    int64_t rows, depth, columns;
    int64_t left_steps[2], right_steps[2]; /* down and across */
    tide_walk batch;
} product;

/* Fills in all that follows the tensors. Dims that one right matrix serves count as rows, where they can. */
static void describe(product *p)
{
    int rank = p->out->shape.rank, last = p->right->shape.rank - 1;
    p->depth = p->left->shape.dims[p->left->shape.rank - 1];
    p->columns = p->out->shape.dims[rank - 1];
    p->left_steps[1] = p->left->strides[p->left->shape.rank - 1];
    p->right_steps[0] = p->right->strides[last - !p->transposes_right];
    p->right_steps[1] = p->right->strides[last - p->transposes_right];

    tide_shape rows = p->out->shape;
    rows.rank--;
    int64_t left_steps[TIDE_MAX_DIMS], right_steps[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(left_steps, p->left, rank);
    if (rank > 1) {
        tide_tensor_broadcast_strides(right_steps, p->right, rank);
        right_steps[rank - 2] = 0;
    }
    tide_walk *batch = &p->batch;
    tide_walk_begin(batch, &rows);
    tide_walk_add(batch, NULL, left_steps, 1);
    tide_walk_add(batch, NULL, right_steps, 1);
    tide_walk_add(batch, NULL, p->out->strides, 1);
    tide_walk_merge(batch);

    bool has_rows = batch->steps[0][RIGHT] == 0;
    p->rows = has_rows ? batch->sizes[0] : 1;
    p->left_steps[0] = batch->steps[0][LEFT];
    if (has_rows)
        tide_walk_remove(batch, 0);
}

static tide_status multiply_in_tiles(const product *p)
{
    const int side = TIDE_CUDA_PRODUCT_TILE;
    tide_cuda_product arguments = {tide_tensor_data(p->left),
                                   tide_tensor_data(p->right),
                                   tide_cuda_data(p->bias),
                                   tide_tensor_data(p->out),
                                   p->rows,
                                   p->depth,
                                   p->columns,
                                   .left_steps = {p->left_steps[0], p->left_steps[1]},
                                   .right_steps = {p->right_steps[0], p->right_steps[1]}};
    tide_cuda_walk_from(&arguments.batch, &p->batch);
    int64_t tiles = p->batch.numel * tide_ceil_div(p->rows, side) * tide_ceil_div(p->columns, side);
    tide_cuda_grid grid = {tide_cuda_blocks(tiles), .threads = side, .threads_y = side};
    return TIDE_CUDA_LAUNCH(grid, &arguments, "product", "product<%t>", p->out->dtype);
}

/* Operands for the library --------------------------------------------------------------------- */

/* For `lines` of `length` elements, which must be adjacent and must not overlap. Otherwise 0. */
static int64_t pitch_of(int64_t lines, int64_t line_step, int64_t length, int64_t step)
{
    int64_t pitch = lines == 1 ? length : line_step;
    return (length == 1 || step == 1) && pitch >= length && pitch <= INT32_MAX ? pitch : 0;
}

/* The first run of evenly spaced matrices. Its pitch is 0 if the library cannot take them. */
static tide_cuda_matrices matrices_of(const product *p, int operand)
{
    const int64_t *steps = operand == LEFT ? p->left_steps : p->right_steps;
    int64_t rows = operand == LEFT ? p->rows : p->depth, columns = operand == LEFT ? p->depth : p->columns;
    int64_t pitch = pitch_of(rows, steps[0], columns, steps[1]);
    return (tide_cuda_matrices){tide_tensor_data(operand == LEFT ? p->left : p->right),
                                pitch ? pitch : pitch_of(columns, steps[1], rows, steps[0]),
                                p->batch.steps[0][operand], .is_transposed = !pitch};
}

static bool is_evenly_spaced(const tide_walk *batch, int operand)
{
    for (int dim = 1; dim < batch->rank; dim++)
        if (batch->steps[dim][operand] != batch->steps[dim - 1][operand] * batch->sizes[dim - 1])
            return false;
    return true;
}

/* Replaces an operand by a row-major copy, which has a matrix for each of the result's if `expands`. */
static tide_status copy_operand(product *p, tide_pool *pool, int operand, bool expands)
{
    tide_tensor **tensor = operand == LEFT ? &p->left : &p->right, *original = *tensor;
    tide_shape shape = expands ? p->out->shape : original->shape;
    for (int back = 1; back <= 2 && back <= original->shape.rank; back++)
        shape.dims[shape.rank - back] = original->shape.dims[original->shape.rank - back];
    TIDE_TRY(tide_cuda_temporary(tensor, pool, &shape, NULL, original->dtype));
    describe(p);
    return tide_cuda_copy(*tensor, original);
}

static tide_status suit_the_library(product *p, tide_pool *pool)
{
    enum {
        TILE_ROWS = 128,        /* of the library's usual kernels, which fewer leave partly idle */
        WORTH_A_CALL = 1 << 27, /* multiply-adds */
    };
    bool could_be_taller = p->right->shape.rank == 2 && p->batch.numel > 1 && p->rows < TILE_ROWS;
    if (could_be_taller || !matrices_of(p, LEFT).pitch)
        TIDE_TRY(copy_operand(p, pool, LEFT, p->rows > 1 && p->left_steps[0] == 0));
    if (!matrices_of(p, RIGHT).pitch)
        TIDE_TRY(copy_operand(p, pool, RIGHT, false));
    /* Each run of evenly spaced matrices is a call of its own. */
    if ((double)(p->batch.sizes[0] * p->rows * p->columns) * (double)p->depth >= WORTH_A_CALL)
        return TIDE_OK;
    for (int operand = LEFT; operand <= RIGHT; operand++)
        if (!is_evenly_spaced(&p->batch, operand))
            TIDE_TRY(copy_operand(p, pool, operand, true));
    return TIDE_OK;
}

/* Calling it ----------------------------------------------------------------------------------- */

/* One call for each run. Only a lone call may take the ReLU, since the others might not. */
static tide_status multiply_runs(tide_cuda_gemm_outcome *out, const product *p, tide_cuda_gemm gemm)
{
    const tide_walk *batch = &p->batch;
    int64_t item_size = (int64_t)tide_dtype_size(gemm.dtype);
    *out = TIDE_CUDA_GEMM_DONE;
    for (int64_t first = 0; first < batch->numel && *out != TIDE_CUDA_GEMM_DECLINED;) {
        tide_cuda_gemm run = gemm;
        run.batch = tide_min(batch->sizes[0] - first % batch->sizes[0], TIDE_CUDA_GEMM_BATCH);
        run.wants_relu &= run.batch == batch->numel;
        for (int64_t dim = 0, rest = first; rest > 0; rest /= batch->sizes[dim++]) {
            int64_t bytes = rest % batch->sizes[dim] * item_size;
            run.left.data += bytes * batch->steps[dim][LEFT];
            run.right.data += bytes * batch->steps[dim][RIGHT];
            run.out.data += bytes * batch->steps[dim][OUT];
        }
        TIDE_TRY(tide_cuda_run_gemm(out, &run));
        first += run.batch;
    }
    return TIDE_OK;
}

static tide_status multiply_by_library(tide_cuda_gemm_outcome *out, product *p, tide_pool *pool,
                                       bool wants_relu)
{
    TIDE_TRY(suit_the_library(p, pool));
    tide_cuda_gemm gemm = {
        p->out->dtype,
        .rows = p->rows,
        .depth = p->depth,
        .columns = p->columns,
        .left = matrices_of(p, LEFT),
        .right = matrices_of(p, RIGHT),
        .out = {tide_tensor_data(p->out), p->columns, .batch_step = p->batch.steps[0][OUT]},
        .bias = tide_cuda_data(p->bias),
        .wants_relu = wants_relu};
    *out = TIDE_CUDA_GEMM_DECLINED;
    if (tide_max(p->rows, tide_max(p->depth, p->columns)) > INT32_MAX)
        return TIDE_OK;
    TIDE_TRY(multiply_runs(out, p, gemm));
    if (*out != TIDE_CUDA_GEMM_DECLINED || !p->bias)
        return TIDE_OK;
    TIDE_TRY(tide_cuda_copy(p->out, p->bias));
    gemm.bias = NULL;
    gemm.accumulates = true;
    return multiply_runs(out, p, gemm);
}

/* Kernels -------------------------------------------------------------------------------------- */

/* `*relu` says whether a ReLU is on offer, and is cleared if it is taken. */
static tide_status multiply(tide_tensor *out, tide_tensor *left, tide_tensor *right, bool transposes_right,
                            tide_tensor *bias, tide_pool *pool, bool *relu)
{
    if (out->numel == 0 || left->numel == 0)
        return bias ? tide_cuda_copy(out, bias) : tide_cuda_fill(out, TIDE_VALUE(0));
    TIDE_TRY(tide_cuda_require(&bias, pool, out->dtype, TIDE_ROW_MAJOR));
    product p; /* not cleared, since its walk is large */
    p.left = left;
    p.right = right;
    p.out = out;
    p.bias = bias;
    p.transposes_right = transposes_right;
    describe(&p);

    tide_cuda_gemm_outcome outcome = TIDE_CUDA_GEMM_DECLINED;
    if (tide_dtype_is_floating(out->dtype))
        TIDE_TRY(multiply_by_library(&outcome, &p, pool, *relu));
    *relu &= outcome != TIDE_CUDA_GEMM_RECTIFIED;
    return outcome == TIDE_CUDA_GEMM_DECLINED ? multiply_in_tiles(&p) : TIDE_OK;
}

tide_status tide_cuda_multiply(tide_tensor *out, tide_tensor *left, tide_tensor *right, bool transposes_right,
                               tide_tensor *bias, tide_pool *pool)
{
    return multiply(out, left, right, transposes_right, bias, pool, &(bool){false});
}

static tide_status run(tide_call *call, tide_pool *pool, bool transposes_right, tide_tensor *bias)
{
    bool relu = tide_cuda_offers_relu(call);
    TIDE_TRY(multiply(call->results.tensors[0], call->args[0].tensor, call->args[1].tensor, transposes_right,
                      bias, pool, &relu));
    call->epilogue = relu ? call->epilogue : NULL;
    return TIDE_OK;
}

static tide_status multiply_stacks(tide_call *call, tide_pool *pool)
{
    return run(call, pool, false, NULL);
}

static tide_status affine(tide_call *call, tide_pool *pool)
{
    return run(call, pool, true, call->args[2].tensor);
}

TIDE_CUDA_KERNEL(product, multiply_stacks);
TIDE_CUDA_KERNEL(affine, affine);
