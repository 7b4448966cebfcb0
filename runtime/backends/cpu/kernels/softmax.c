/* Softmax and its gradient. A tensor is seen as [outer, size, inner] around the normalised dim: as
 * rows if inner is 1, and otherwise as strips of neighbouring columns, one column to a vector lane. */
#include "backends/cpu/kernels/rows.h"

enum { STRIP = 128 }; /* columns */

typedef struct softmax_job {
    real *out;
    const real *x, *grad; /* going backward, x is the forward result */
    int64_t size, inner;
    bool is_log;
    /* Does `count` rows or columns, from the element at `start`. */
    void (*piece)(const struct softmax_job *job, int64_t start, int64_t count);
} softmax_job;

static void forward_rows(const softmax_job *job, int64_t start, int64_t rows)
{
    int64_t size = job->size;
    real *restrict out = job->out + start;
    const real *restrict x = job->x + start;
    row_statistics statistics[BLOCK_ROWS];
    exponentiate_block(out, statistics, x, rows, size);
    for (int64_t row = 0; row < rows; row++, out += size, x += size) {
        if (job->is_log) {
            real largest = statistics[row].largest, log_total = s_log(statistics[row].total);
            for (int64_t i = 0; i < size; i++)
                out[i] = (x[i] - largest) - log_total;
        } else {
            real scale = 1 / statistics[row].total;
            for (int64_t i = 0; i < size; i++)
                out[i] *= scale;
        }
    }
}

static void backward_rows(const softmax_job *job, int64_t start, int64_t rows)
{
    int64_t size = job->size;
    real *restrict out = job->out + start;
    const real *restrict y = job->x + start, *restrict grad = job->grad + start;
    if (job->is_log)
        exponentiate(out, y, rows * size);
    for (int64_t row = 0; row < rows; row++, out += size, y += size, grad += size) {
        if (job->is_log) {
            real total = row_sum(grad, size);
            for (int64_t i = 0; i < size; i++)
                out[i] = grad[i] - out[i] * total;
        } else {
            real total = row_dot(grad, y, size);
            for (int64_t i = 0; i < size; i++)
                out[i] = y[i] * (grad[i] - total);
        }
    }
}

static void forward_strip(const softmax_job *job, int64_t start, int64_t width)
{
    int64_t step = job->inner, end = job->size * step;
    real *restrict out = job->out + start;
    const real *restrict x = job->x + start;
    bool is_log = job->is_log;
    real largest[STRIP], normaliser[STRIP];
    double total[STRIP] = {0};

    memcpy(largest, x, (size_t)width * sizeof(real));
    for (int64_t at = step; at < end; at += step)
        for (int64_t i = 0; i < width; i++)
            largest[i] = x[at + i] > largest[i] ? x[at + i] : largest[i];
    for (int64_t at = 0; at < end; at += step) {
        for (int64_t i = 0; i < width; i++) {
            out[at + i] = s_exp(x[at + i] - largest[i]);
            total[i] += (double)out[at + i];
        }
    }
    for (int64_t i = 0; i < width; i++)
        normaliser[i] = is_log ? s_log((real)total[i]) : 1 / (real)total[i];
    for (int64_t at = 0; at < end; at += step)
        for (int64_t i = 0; i < width; i++)
            out[at + i] = is_log ? (x[at + i] - largest[i]) - normaliser[i] : out[at + i] * normaliser[i];
}

static void backward_strip(const softmax_job *job, int64_t start, int64_t width)
{
    int64_t step = job->inner, end = job->size * step;
    real *restrict out = job->out + start;
    const real *restrict y = job->x + start, *restrict grad = job->grad + start;
    bool is_log = job->is_log;
    double total[STRIP] = {0};

    for (int64_t at = 0; at < end; at += step)
        for (int64_t i = 0; i < width; i++)
            total[i] += (double)(is_log ? grad[at + i] : grad[at + i] * y[at + i]);
    for (int64_t at = 0; at < end; at += step) {
        if (is_log)
            for (int64_t i = 0; i < width; i++)
                out[at + i] = grad[at + i] - s_exp(y[at + i]) * (real)total[i];
        else
            for (int64_t i = 0; i < width; i++)
                out[at + i] = y[at + i] * (grad[at + i] - (real)total[i]);
    }
}

static void do_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const softmax_job *job = context;
    int64_t block = rows_per_block(job->size);
    for (int64_t row = begin; row < end; row += block)
        job->piece(job, row * job->size, tide_min(block, end - row));
}

static void do_strips(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const softmax_job *job = context;
    int64_t strips = tide_ceil_div(job->inner, STRIP);
    for (int64_t strip = begin; strip < end; strip++) {
        int64_t column = strip % strips * STRIP;
        job->piece(job, strip / strips * job->size * job->inner + column,
                   tide_min(STRIP, job->inner - column));
    }
}

/* `args` start at the tensor before the dim. `grad` is NULL going forward. */
static tide_status run(tide_tensor *result, tide_tensor *grad, const tide_value *args, tide_pool *pool)
{
    tide_tensor *x = args[0].tensor;
    int dim = (int)args[1].integer;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&grad, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    softmax_job job = {
        .out = tide_tensor_data(result),
        .x = tide_tensor_data(x),
        .grad = grad ? tide_tensor_data(grad) : NULL,
        .size = x->shape.rank > 0 ? x->shape.dims[dim] : 1,
        .inner = tide_shape_product(&x->shape, dim + 1, x->shape.rank),
        .is_log = args[2].integer,
    };
    int64_t outer = tide_shape_product(&x->shape, 0, dim);
    int64_t grain = tide_ceil_div(EXP_GRAIN, job.size * tide_min(job.inner, STRIP));
    if (job.inner == 1) {
        job.piece = grad ? backward_rows : forward_rows;
        tide_parallel_for(outer, grain, do_rows, &job);
    } else {
        job.piece = grad ? backward_strip : forward_strip;
        tide_parallel_for(outer * tide_ceil_div(job.inner, STRIP), grain, do_strips, &job);
    }
    return TIDE_OK;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    return run(call->results.tensors[0], NULL, call->args, pool);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    return run(call->results.tensors[0], call->args[0].tensor, call->args + 1, pool);
}

TIDE_CPU_KERNEL(softmax_along, forward);
TIDE_CPU_KERNEL(softmax_backward, backward);
