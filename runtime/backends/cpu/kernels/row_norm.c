/* Layer, RMS and group normalisation. A row is in the cache after one pass, so going backward its
 * statistics are worked out again instead of being saved. */
#include <assert.h>

#include "backends/cpu/kernels/rows.h"

/* The gradients of the parameters are summed in `real` over this many rows, and then in double. */
enum { RUN_ROWS = 64 };

typedef struct norm_job {
    const real *x, *weight;
    const real *bias, *grad; /* going forward; going backward */
    real *out;
    int64_t size;
    real eps;
    bool centres;
    /* For each worker, a row for the weight's gradient and one for the bias's; `runs` has a spare third. */
    real *runs;
    double *totals;
} norm_job;

/* Fills `centred` with the row less its mean, and returns the factor that standardises that. */
static real centre(real *restrict centred, const real *restrict x, const norm_job *job)
{
    const int64_t size = job->size;
    real mean = job->centres ? row_sum(x, size) / (real)size : 0;
    for (int64_t i = 0; i < size; i++)
        centred[i] = x[i] - mean;
    return 1 / s_sqrt(row_dot(centred, centred, size) / (real)size + job->eps);
}

static void forward_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const norm_job *job = context;
    const int64_t size = job->size;
    const real *restrict weight = job->weight, *restrict bias = job->bias;
    for (int64_t row = begin; row < end; row++) {
        real *out = job->out + row * size, scale = centre(out, job->x + row * size, job);
        for (int64_t i = 0; i < size; i++) {
            real y = weight ? out[i] * scale * weight[i] : out[i] * scale;
            out[i] = bias ? y + bias[i] : y;
        }
    }
}

/* `scratch` is one row, and `sums` are two. */
static void backward_row(const norm_job *job, int64_t row, real *restrict scratch, real *restrict sums)
{
    const int64_t size = job->size;
    const real *restrict weight = job->weight, *restrict grad = job->grad + row * size;
    real *restrict out = job->out + row * size, scale = centre(scratch, job->x + row * size, job);
    for (int64_t i = 0; i < size; i++) {
        scratch[i] *= scale;
        sums[i] += grad[i] * scratch[i];
        sums[size + i] += grad[i];
        out[i] = weight ? grad[i] * weight[i] : grad[i];
    }
    real mean = job->centres ? row_sum(out, size) / (real)size : 0;
    real slope = row_dot(out, scratch, size) / (real)size;
    for (int64_t i = 0; i < size; i++)
        out[i] = (out[i] - mean - scratch[i] * slope) * scale;
}

/* Without parameters, whose sums would be the larger part of the work on long rows. */
static void backward_bare_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const norm_job *job = context;
    const int64_t size = job->size;
    for (int64_t row = begin; row < end; row++) {
        const real *restrict grad = job->grad + row * size;
        real *out = job->out + row * size, scale = centre(out, job->x + row * size, job);
        real mean = job->centres ? row_sum(grad, size) / (real)size : 0;
        real slope = row_dot(grad, out, size) / (real)size * scale * scale;
        for (int64_t i = 0; i < size; i++)
            out[i] = (grad[i] - mean - out[i] * slope) * scale;
    }
}

static void backward_rows(void *context, int64_t begin, int64_t end, int worker)
{
    const norm_job *job = context;
    const int64_t count = 2 * job->size;
    real *sums = job->runs + worker * (count + job->size), *scratch = sums + count;
    double *totals = job->totals + worker * count;
    memset(totals, 0, (size_t)count * sizeof(double));
    for (int64_t first = begin; first < end; first += RUN_ROWS) {
        memset(sums, 0, (size_t)count * sizeof(real));
        for (int64_t row = first; row < tide_min(first + RUN_ROWS, end); row++)
            backward_row(job, row, scratch, sums);
        for (int64_t i = 0; i < count; i++)
            totals[i] += (double)sums[i];
    }
}

/* The third argument is the bias or the gradient, and goes to `*third`. */
static tide_status describe(norm_job *job, const real **third, const tide_call *call, tide_pool *pool)
{
    tide_tensor *operands[] = {call->args[0].tensor, call->args[1].tensor, call->args[2].tensor};
    for (size_t i = 0; i < TIDE_COUNT_OF(operands); i++)
        TIDE_TRY(tide_cpu_require(&operands[i], pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    job->x = tide_tensor_data(operands[0]);
    job->weight = operands[1] ? tide_tensor_data(operands[1]) : NULL;
    *third = operands[2] ? tide_tensor_data(operands[2]) : NULL;
    const tide_tensor *out = call->results.tensors[0];
    job->out = tide_tensor_data(out);
    job->size = out->shape.dims[out->shape.rank - 1];
    job->eps = (real)call->args[3].real;
    return TIDE_OK;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    norm_job job = {.centres = call->args[4].integer};
    TIDE_TRY(describe(&job, &job.bias, call, pool));
    int64_t rows = call->results.tensors[0]->numel / job.size;
    tide_parallel_for(rows, tide_ceil_div(TIDE_GRAIN, job.size), forward_rows, &job);
    return TIDE_OK;
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    norm_job job = {.centres = call->args[4].integer};
    TIDE_TRY(describe(&job, &job.grad, call, pool));
    int64_t rows = call->results.tensors[0]->numel / job.size;
    int workers = tide_workers_for(rows, tide_ceil_div(TIDE_GRAIN, job.size));
    if (!call->args[5].integer) {
        tide_run_workers(workers, rows, backward_bare_rows, &job);
        for (int i = 1; i <= 2; i++)
            memset(tide_tensor_data(call->results.tensors[i]), 0, (size_t)job.size * sizeof(real));
        return TIDE_OK;
    }
    job.runs = tide_pool_scratch(pool, job.size, 3 * sizeof(real) * (size_t)workers);
    job.totals = tide_pool_scratch(pool, job.size, 2 * sizeof(double) * (size_t)workers);
    if (!job.runs || !job.totals)
        return TIDE_OUT_OF_MEMORY;
    tide_run_workers(workers, rows, backward_rows, &job);

    for (int parameter = 0; parameter < 2; parameter++) {
        real *grad = tide_tensor_data(call->results.tensors[1 + parameter]);
        for (int64_t i = 0; i < job.size; i++) {
            double total = 0;
            for (int64_t worker = 0; worker < workers; worker++)
                total += job.totals[(2 * worker + parameter) * job.size + i];
            grad[i] = (real)total;
        }
    }
    return TIDE_OK;
}

TIDE_CPU_KERNEL(row_norm, forward);
TIDE_CPU_KERNEL(row_norm_backward, backward);

/* By group ---------------------------------------------------------------------------------- */

/* A row is one group of one sample, and has a weight and a bias for each of its channels. */
typedef struct group_job {
    norm_job norm;
    int64_t rows, groups, channels, pixels;
    real *parts; /* for each channel of each sample, its share of the weight's gradient and of the bias's */
} group_job;

static real parameter_at(const real *values, const group_job *job, int64_t row, int64_t channel, real absent)
{
    return values ? values[row % job->groups * job->channels + channel] : absent;
}

static void forward_groups(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const group_job *job = context;
    const int64_t size = job->norm.size, pixels = job->pixels;
    for (int64_t row = begin; row < end; row++) {
        real *out = job->norm.out + row * size, scale = centre(out, job->norm.x + row * size, &job->norm);
        for (int64_t channel = 0; channel < job->channels; channel++, out += pixels) {
            real gain = scale * parameter_at(job->norm.weight, job, row, channel, 1);
            real bias = parameter_at(job->norm.bias, job, row, channel, 0);
            for (int64_t i = 0; i < pixels; i++)
                out[i] = out[i] * gain + bias;
        }
    }
}

static void backward_group(const group_job *job, int64_t row)
{
    const int64_t size = job->norm.size, pixels = job->pixels;
    assert(job->norm.grad);
    const real *restrict grad = job->norm.grad + row * size;
    real *out = job->norm.out + row * size, *parts = job->parts + 2 * row * job->channels;
    real scale = centre(out, job->norm.x + row * size, &job->norm);
    double products = 0, grads = 0;
    for (int64_t channel = 0; channel < job->channels; channel++, parts += 2) {
        real weight = parameter_at(job->norm.weight, job, row, channel, 1);
        parts[0] = row_dot(grad + channel * pixels, out + channel * pixels, pixels) * scale;
        parts[1] = row_sum(grad + channel * pixels, pixels);
        products += (double)(weight * parts[0]);
        grads += (double)(weight * parts[1]);
    }
    real mean = (real)grads / (real)size, slope = (real)products / (real)size * scale;
    for (int64_t channel = 0; channel < job->channels; channel++, out += pixels, grad += pixels) {
        real weight = parameter_at(job->norm.weight, job, row, channel, 1);
        for (int64_t i = 0; i < pixels; i++)
            out[i] = (grad[i] * weight - mean - out[i] * slope) * scale;
    }
}

static void backward_groups(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    for (int64_t row = begin; row < end; row++)
        backward_group(context, row);
}

static tide_status describe_groups(group_job *job, const real **third, const tide_call *call, tide_pool *pool)
{
    const int64_t *dims = call->args[0].tensor->shape.dims;
    *job = (group_job){{.centres = true}, .groups = dims[1], .channels = dims[2], .pixels = dims[3]};
    TIDE_TRY(describe(&job->norm, third, call, pool));
    job->norm.size = job->channels * job->pixels;
    job->rows = job->pixels > 0 ? dims[0] * job->groups : 0;
    return TIDE_OK;
}

static tide_status forward_by_group(tide_call *call, tide_pool *pool)
{
    group_job job;
    TIDE_TRY(describe_groups(&job, &job.norm.bias, call, pool));
    tide_parallel_for(job.rows, tide_ceil_div(TIDE_GRAIN, job.norm.size), forward_groups, &job);
    return TIDE_OK;
}

static tide_status backward_by_group(tide_call *call, tide_pool *pool)
{
    group_job job;
    TIDE_TRY(describe_groups(&job, &job.norm.grad, call, pool));
    job.parts = tide_pool_scratch(pool, job.rows * job.channels, 2 * sizeof(real));
    if (!job.parts)
        return TIDE_OUT_OF_MEMORY;
    tide_parallel_for(job.rows, tide_ceil_div(TIDE_GRAIN, tide_max(job.norm.size, 1)), backward_groups, &job);

    int64_t channels = job.groups * job.channels, samples = job.rows / job.groups;
    for (int parameter = 0; parameter < 2; parameter++) {
        real *grad = tide_tensor_data(call->results.tensors[1 + parameter]);
        for (int64_t channel = 0; channel < channels; channel++) {
            double total = 0;
            for (int64_t sample = 0; sample < samples; sample++)
                total += (double)job.parts[2 * (sample * channels + channel) + parameter];
            grad[channel] = (real)total;
        }
    }
    return TIDE_OK;
}

TIDE_CPU_KERNEL(group_norm_forward, forward_by_group);
TIDE_CPU_KERNEL(group_norm_backward, backward_by_group);
