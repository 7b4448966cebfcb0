/* Products of floating-point matrices. */
#include "backends/cpu/blas.h"
#include "backends/cpu/kernels/contract.h"
#include "backends/cpu/kernels/small_products.h"

/* The tile matches OpenBLAS on float32 matrices, and starts sooner on small ones. But its float64 build
 * has only the baseline's vectors, and it has nothing to reuse when one operand is a vector. */
static bool suits_blas(const tide_contraction *c)
{
    bool has_vector = c->rows.count == 1 || c->columns == 1;
    double work = (double)c->rows.count * (double)c->depth.count * (double)c->columns;
    return (REAL_DTYPE == TIDE_FLOAT64 || has_vector) && work >= 32768 && tide_blas_can_count(c);
}

/* One row times a large row-major matrix, as in generating text, is bound by memory. So workers split the
 * matrix by its rows, and each reads its part as a few long streams. */
typedef struct row_job {
    const real *row, *matrix;
    int64_t row_step, columns;
    real *sums; /* a row for each worker */
} row_job;

enum { STREAMS = 8, STREAM_AHEAD = 8 * LINE };

static bool suits_streams(const tide_contraction *c)
{
    return c->batch.count == 1 && c->rows.count == 1 && c->column_step == 1 &&
           c->depth.dims[0].steps[TIDE_RIGHT] == c->columns && c->columns % LINE == 0 &&
           c->depth.count % STREAMS == 0 && c->depth.count * c->columns >= 8 * TIDE_GRAIN;
}

static void add_streams(void *context, int64_t begin, int64_t end, int worker)
{
    const row_job job = *(const row_job *)context;
    const int64_t length = end - begin;
    real *sums = memset(job.sums + worker * job.columns, 0, (size_t)job.columns * sizeof(real));
    for (int64_t k = begin * STREAMS; k < begin * STREAMS + length; k++) {
        real factors[STREAMS];
        for (int i = 0; i < STREAMS; i++)
            factors[i] = job.row[(k + i * length) * job.row_step];
        for (int64_t j = 0; j < job.columns; j += LANES) {
            vec sum = vec_load(sums + j);
#pragma GCC unroll 8
            for (int i = 0; i < STREAMS; i++) {
                const real *at = job.matrix + (k + i * length) * job.columns + j;
                __builtin_prefetch(at + STREAM_AHEAD);
                sum += factors[i] * vec_load(at);
            }
            vec_store(sums + j, sum);
        }
    }
}

static tide_status multiply_row(const tide_call *call, tide_pool *pool, const tide_contraction *c,
                                const tide_tensor *bias)
{
    int64_t groups = c->depth.count / STREAMS;
    int workers = tide_workers_for(groups, tide_ceil_div(TIDE_GRAIN / STREAMS, c->columns));
    row_job job = {tide_tensor_data(call->args[0].tensor), tide_tensor_data(call->args[1].tensor),
                   c->depth.dims[0].steps[TIDE_LEFT], c->columns,
                   tide_pool_scratch(pool, workers * c->columns, sizeof(real))};
    if (!job.sums)
        return TIDE_OUT_OF_MEMORY;
    tide_run_workers(workers, groups, add_streams, &job);
    const real *addends = bias ? tide_tensor_data(bias) : NULL;
    real *out = tide_tensor_data(call->results.tensors[0]);
    for (int64_t j = 0; j < job.columns; j += LANES) {
        vec sum = addends ? vec_load(addends + j) : (vec){0};
        for (int worker = 0; worker < workers; worker++)
            sum += vec_load(job.sums + worker * job.columns + j);
        vec_store(out + j, sum);
    }
    return TIDE_OK;
}

/* The same for a matrix that is held transposed, as a Linear layer's is: each result is a dot product. */
typedef struct dots_job {
    const real *row, *matrix, *bias;
    real *out;
    int64_t depth;
} dots_job;

static bool suits_dots(const tide_contraction *c)
{
    const int64_t *steps = c->depth.dims[0].steps, depth = c->depth.count;
    return c->batch.count == 1 && c->rows.count == 1 && steps[TIDE_LEFT] == 1 && steps[TIDE_RIGHT] == 1 &&
           c->column_step == depth && depth % LINE == 0 && depth >= 16 * LINE && c->columns >= 8 * STREAMS &&
           depth * c->columns >= 8 * TIDE_GRAIN;
}

static void dot_streams(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const dots_job job = *(const dots_job *)context;
    const int64_t length = tide_ceil_div(end - begin, STREAMS);
    for (int64_t first = begin; first < begin + length; first++) {
        int64_t columns[STREAMS];
        for (int i = 0; i < STREAMS; i++)
            columns[i] = tide_min(first + i * length, end - 1); /* a stream that has ended repeats the last */
        vec sums[STREAMS] = {0};
        for (int64_t k = 0; k < job.depth; k += LANES) {
#pragma GCC unroll 8
            for (int i = 0; i < STREAMS; i++) {
                const real *at = job.matrix + columns[i] * job.depth + k;
                __builtin_prefetch(at + STREAM_AHEAD);
                sums[i] += vec_load(job.row + k) * vec_load(at);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < STREAMS; i++)
            job.out[columns[i]] = lane_sum(sums[i]) + (job.bias ? job.bias[columns[i]] : 0);
    }
}

/* As a layer is with many tokens. Rather than each pack the whole weight, workers then do that together. */
static bool is_tall(const tide_contraction *c)
{
    return c->rows.count >= 1024 && c->depth.dims[0].steps[TIDE_LEFT] == 1 &&
           (double)c->depth.count * (double)c->columns <= 1 << 20;
}

static tide_status multiply(tide_call *call, tide_pool *pool, bool transposes_right, tide_tensor *bias)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor, *out = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&bias, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    tide_product p;
    tide_contraction_of_product(&p.contraction, left, right, transposes_right);
    if (!bias && tide_multiply_small(tide_tensor_data(out), tide_tensor_data(left), tide_tensor_data(right),
                                     &p.contraction))
        return TIDE_OK;
    if (suits_streams(&p.contraction))
        return multiply_row(call, pool, &p.contraction, bias);
    if (suits_dots(&p.contraction)) {
        dots_job job = {tide_tensor_data(left), tide_tensor_data(right), bias ? tide_tensor_data(bias) : NULL,
                        tide_tensor_data(out), p.contraction.depth.count};
        tide_parallel_for(p.contraction.columns, tide_ceil_div(TIDE_GRAIN, job.depth), dot_streams, &job);
        return TIDE_OK;
    }
    if (suits_blas(&p.contraction))
        return tide_blas_multiply(out, pool, left, right, transposes_right, bias);

    p.job = (tide_job){.left = tide_tensor_data(left),
                       .right = tide_tensor_data(right),
                       .out = tide_tensor_data(out),
                       .bias = bias ? tide_tensor_data(bias) : NULL};
    p.job.epilogue = tide_cpu_take_epilogue(call, out);
    if ((call->packed_weight || is_tall(&p.contraction)) && p.contraction.batch.count == 1 &&
        p.contraction.depth.count > 0) {
        int64_t matrix_step;
        p.job.kept = call->packed_weight;
        TIDE_TRY(tide_job_prepack(&matrix_step, &p.job, pool, &p.contraction));
        p.contraction.depth.dims[0].steps[TIDE_RIGHT] = tide_panel_pitch(p.contraction.columns);
    }
    return tide_product_run(&p, pool);
}

static tide_status product(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, false, NULL);
}

static tide_status affine(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, true, call->args[2].tensor);
}

TIDE_CPU_KERNEL(product, product);
TIDE_CPU_KERNEL(affine, affine);
