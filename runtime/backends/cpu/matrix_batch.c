#include "backends/cpu/matrix_batch.h"

#include "backends/cpu/openblas.h"
#include "ops/linalg.h"

typedef struct batch {
    const tide_call *call;
    const tide_tensor *copies;
    int64_t count;
    tide_matrix_step *step;
    tide_matrix_task *tasks; /* by worker */
} batch;

/* LAPACK counts elements in 32 bits, and its workspace too, which grows with the sides. */
static tide_status require_countable(const tide_tensor *x)
{
    enum { LONGEST_SIDE = 1 << 24 };
    int64_t rows = tide_rows(x), columns = tide_columns(x);
    if (tide_max(rows, columns) > LONGEST_SIDE || rows * columns > INT32_MAX)
        return TIDE_FAIL(
            TIDE_UNSUPPORTED,
            "%s is too large for LAPACK\n  a matrix may have 2^31 elements, and 2^24 along a side",
            TIDE_SHOW(x));
    return TIDE_OK;
}

tide_status tide_copy_matrices(tide_tensor **out, const tide_call *call, tide_pool *pool,
                               tide_shape batch_dims)
{
    const tide_tensor *a = call->args[0].tensor;
    TIDE_TRY(require_countable(a));
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor *copies;
    TIDE_TRY(tide_lay_out_matrices(strides, &batch_dims, tide_rows(a), tide_columns(a)));
    TIDE_TRY(tide_tensor_empty_strided(&copies, &batch_dims, strides, a->dtype, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, copies));
    tide_cpu_copy(copies, a);
    *out = copies;
    return TIDE_OK;
}

static bool holds_matrices(const batch *all, const tide_tensor *x)
{
    return x && x->shape.rank == all->copies->shape.rank;
}

static tide_matrix matrix_at(const batch *all, const tide_tensor *x, int64_t index)
{
    if (!x)
        return (tide_matrix){0};
    int64_t size = x->numel / all->count, rows = holds_matrices(all, x) ? tide_rows(x) : size;
    return (tide_matrix){(char *)tide_tensor_data(x) + index * size * (int64_t)tide_dtype_size(x->dtype),
                         (int)rows, (int)(rows > 0 ? size / rows : 0), x->dtype == TIDE_FLOAT64};
}

static void aim(tide_matrix_task *task, const batch *all, int64_t index)
{
    task->args = all->call->args;
    task->index = index;
    task->a = matrix_at(all, all->copies, index);
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        task->results[i] = matrix_at(all, all->call->results.tensors[i], index);
}

static void run_share(void *context, int64_t begin, int64_t end, int worker)
{
    const batch *all = context;
    tide_matrix_task task = all->tasks[worker];
    int host_threads = tide_openblas_enter();
    for (int64_t index = begin; index < end && !task.problem; index++) {
        aim(&task, all, index);
        all->step(&task);
    }
    tide_openblas_leave(host_threads);
    all->tasks[worker] = task;
}

static int ask_work_size(const batch *all, tide_matrix_step *query)
{
    double answer = 0;
    tide_matrix_task task = {.work = &answer, .work_size = -1, .integers = &(int){0}, .integer_count = -1};
    aim(&task, all, 0);
    query(&task);
    /* As a float32, a large size may have been rounded down. */
    return (int)(tide_matrix_get((tide_matrix){&answer, 1, 1, task.a.is_double}, 0, 0) * 1.000001) + 1;
}

static tide_status prepare_tasks(batch *all, tide_pool *pool, int workers, tide_matrix_step *query)
{
    int side = (int)tide_min(tide_rows(all->copies), tide_columns(all->copies));
    int work_size = query && side > 0 ? ask_work_size(all, query) : 0;
    size_t item_size = tide_dtype_size(all->copies->dtype);
    all->tasks = tide_pool_scratch(pool, workers, sizeof *all->tasks);
    for (int i = 0; all->tasks && i < workers; i++) {
        tide_matrix_task *task = &all->tasks[i];
        *task = (tide_matrix_task){.work_size = work_size, .integer_count = 8 * (side + 1)};
        task->scales = tide_pool_scratch(pool, side, item_size);
        task->work = tide_pool_scratch(pool, work_size, item_size);
        task->integers = tide_pool_scratch(pool, task->integer_count, sizeof(int));
        if (!task->scales || !task->work || !task->integers)
            return TIDE_OUT_OF_MEMORY;
    }
    return all->tasks ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

tide_status tide_for_each_matrix(tide_call *call, tide_pool *pool, tide_tensor *copies,
                                 tide_matrix_step *step, tide_matrix_step *query)
{
    enum { COST_OF_A_CALL = 256 };
    int batch_rank = copies->shape.rank - 2;
    batch all = {call, copies, tide_shape_product(&copies->shape, 0, batch_rank), step, NULL};
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        if (holds_matrices(&all, call->results.tensors[i]))
            TIDE_TRY(require_countable(call->results.tensors[i]));
    TIDE_TRY(tide_openblas_load());

    int64_t rows = tide_rows(copies), columns = tide_columns(copies);
    int64_t cost = rows * columns * tide_min(rows, columns) + COST_OF_A_CALL;
    int workers = tide_workers_for(all.count, tide_ceil_div(TIDE_GRAIN, cost));
    TIDE_TRY(prepare_tasks(&all, pool, workers, query));
    tide_run_workers(workers, all.count, run_share, &all);

    for (const tide_matrix_task *task = all.tasks; task < all.tasks + workers; task++) {
        TIDE_REQUIRE(!task->problem || all.count > 1, "the matrix %s %s", TIDE_SHOW(call->args[0].tensor),
                     task->problem);
        TIDE_REQUIRE(!task->problem, "matrix " TIDE_I64 " of %s %s", task->index + 1, TIDE_SHOW(copies),
                     task->problem);
    }
    return TIDE_OK;
}
