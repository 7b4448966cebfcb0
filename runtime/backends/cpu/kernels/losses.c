/* The loss of labels, and its gradient. The gradient computes the softmax again: that costs less than
 * writing it to memory and reading it back. */
#include "ops/losses.h"

#include "backends/cpu/kernels/rows.h"

typedef struct label_job {
    const real *x;
    const int64_t *labels;
    int64_t rows, classes, ignore_index;
    int64_t kept; /* the number of labels that are not ignored */
    tide_loss_reduction reduction;
    bool from_logits;
    int workers;

    real *out;
    real *powers;     /* going forward, room for one block per worker */
    const real *grad; /* going backward */
} label_job;

/* Reads the arguments, and checks every label. */
static tide_status plan(label_job *job, const tide_value *args, tide_pool *pool)
{
    tide_tensor *x = args[TIDE_LABEL_LOSS_INPUT].tensor, *labels = args[TIDE_LABEL_LOSS_TARGET].tensor;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&labels, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    *job = (label_job){
        .x = tide_tensor_data(x),
        .labels = tide_tensor_data(labels),
        .rows = x->shape.dims[0],
        .classes = x->shape.dims[1],
        .ignore_index = args[TIDE_LABEL_LOSS_IGNORE_INDEX].integer,
        .reduction = (tide_loss_reduction)args[TIDE_LABEL_LOSS_REDUCTION].integer,
        .from_logits = args[TIDE_LABEL_LOSS_FROM_LOGITS].integer,
    };
    job->workers = tide_workers_for(job->rows, tide_ceil_div(EXP_GRAIN, tide_max(job->classes, 1)));
    for (int64_t row = 0; row < job->rows; row++) {
        int64_t label = job->labels[row];
        if (label == job->ignore_index)
            continue;
        if (label < TIDE_INDEX_BASE || label - TIDE_INDEX_BASE >= job->classes)
            return tide_refuse_label(label, row, job->classes);
        job->kept++;
    }
    return TIDE_OK;
}

/* The number of rows in the block that starts at `first`, a row that is not ignored. None of them is. */
static int64_t block_length(const label_job *job, int64_t first, int64_t limit)
{
    int64_t rows = 1, most = tide_min(limit - first, rows_per_block(job->classes));
    while (rows < most && job->labels[first + rows] != job->ignore_index)
        rows++;
    return rows;
}

static int64_t labelled_element(const label_job *job, int64_t row)
{
    return row * job->classes + (job->labels[row] - TIDE_INDEX_BASE);
}

static void block_losses(const label_job *job, int64_t first, int64_t rows, int worker)
{
    if (!job->from_logits) {
        for (int64_t row = first; row < first + rows; row++)
            job->out[row] = -job->x[labelled_element(job, row)];
        return;
    }
    row_statistics statistics[BLOCK_ROWS];
    real *powers = job->powers + worker * tide_max(job->classes, BLOCK_ELEMENTS);
    exponentiate_block(powers, statistics, job->x + first * job->classes, rows, job->classes);
    for (int64_t k = 0; k < rows; k++) {
        real shifted = job->x[labelled_element(job, first + k)] - statistics[k].largest;
        job->out[first + k] = s_log(statistics[k].total) - shifted;
    }
}

static void block_gradients(const label_job *job, int64_t first, int64_t rows)
{
    int64_t classes = job->classes;
    real *out = job->out + first * classes;
    row_statistics statistics[BLOCK_ROWS];
    bool from_logits = job->from_logits;
    if (from_logits)
        exponentiate_block(out, statistics, job->x + first * classes, rows, classes);
    else
        memset(out, 0, (size_t)(rows * classes) * sizeof(real));

    for (int64_t k = 0; k < rows; k++, out += classes) {
        real grad = job->grad[job->reduction == TIDE_LOSS_NONE ? first + k : 0];
        if (job->reduction == TIDE_LOSS_MEAN)
            grad /= (real)job->kept;
        if (from_logits) {
            real scale = grad / statistics[k].total;
            for (int64_t i = 0; i < classes; i++)
                out[i] *= scale;
        }
        job->out[labelled_element(job, first + k)] -= grad;
    }
}

static void do_rows(void *context, int64_t row, int64_t limit, int worker)
{
    const label_job *job = context;
    int64_t out_width = job->grad ? job->classes : 1;
    while (row < limit) {
        if (job->labels[row] == job->ignore_index) {
            memset(job->out + row++ * out_width, 0, (size_t)out_width * sizeof(real));
            continue;
        }
        int64_t rows = block_length(job, row, limit);
        if (job->grad)
            block_gradients(job, row, rows);
        else
            block_losses(job, row, rows, worker);
        row += rows;
    }
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    label_job job;
    TIDE_TRY(plan(&job, call->args, pool));
    real *result = tide_tensor_data(call->results.tensors[0]);
    int64_t room = job.from_logits && job.kept ? job.workers * tide_max(job.classes, BLOCK_ELEMENTS) : 0;
    job.powers = tide_pool_scratch(pool, room + job.rows, sizeof(real));
    if (!job.powers)
        return TIDE_OUT_OF_MEMORY;
    job.out = job.reduction == TIDE_LOSS_NONE ? result : job.powers + room;
    tide_run_workers(job.workers, job.rows, do_rows, &job);
    if (job.reduction == TIDE_LOSS_NONE)
        return TIDE_OK;

    real total = row_sum(job.out, job.rows);
    *result = job.reduction == TIDE_LOSS_MEAN ? total / (real)job.kept : total;
    return TIDE_OK;
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    label_job job;
    tide_tensor *grad = call->args[TIDE_LABEL_LOSS_GRAD].tensor;
    TIDE_TRY(plan(&job, call->args, pool));
    TIDE_TRY(tide_cpu_require(&grad, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    job.grad = tide_tensor_data(grad);
    job.out = tide_tensor_data(call->results.tensors[0]);
    tide_run_workers(job.workers, job.rows, do_rows, &job);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(label_loss, forward);
TIDE_CPU_KERNEL(label_loss_backward, backward);
