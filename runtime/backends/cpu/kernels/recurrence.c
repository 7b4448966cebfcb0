/* The loop of a recurrent layer. Its weight is packed once; each step is then a product on the register
 * tile, and one pass that does all the gates. */
#include "ops/recurrence.h"

#include "backends/cpu/kernels/contract.h"

/* An element of a state costs about as much as this many of a plain pointwise op. */
enum { COST_OF_GATE = 4 };

/* A step's rows times the weight. */
typedef struct step_product {
    tide_job job;
    tide_contraction contraction;
    int64_t depth, columns;
} step_product;

static void describe_product(step_product *p, int64_t rows, int64_t depth_step, int64_t column_step)
{
    tide_contraction_begin(&p->contraction, p->columns, column_step);
    tide_axis_add(&p->contraction.depth, p->depth, 1, depth_step, 0);
    tide_axis_add(&p->contraction.rows, rows, p->depth, 0, p->columns);
}

/* `weight` is row-major. */
static tide_status pack_weight(step_product *p, tide_pool *pool, const tide_tensor *weight, bool transposes)
{
    int64_t width = weight->shape.dims[1], matrix_step;
    p->job = (tide_job){.right = tide_tensor_data(weight)};
    p->depth = weight->shape.dims[transposes];
    p->columns = weight->shape.dims[!transposes];
    describe_product(p, 1, transposes ? 1 : width, transposes ? width : 1);
    return tide_job_prepack(&matrix_step, &p->job, pool, &p->contraction);
}

static void multiply_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end;
    const step_product *p = context;
    tide_job_run(&p->job, &p->contraction, worker);
}

static tide_status multiply(step_product *p, tide_pool *pool, real *out, const real *left, int64_t rows)
{
    if (rows == 0)
        return TIDE_OK;
    p->job.left = left;
    p->job.out = out;
    describe_product(p, rows, tide_panel_pitch(p->columns), 1);
    TIDE_TRY(tide_job_prepare(&p->job, pool, tide_contraction_extents(&p->contraction)));
    tide_run_workers(p->job.grid.workers, p->job.grid.workers, multiply_share, p);
    return TIDE_OK;
}

/* What both directions work on. `hidden` and `cell` have a row for each sequence, and hold its state
 * or that state's gradient; the arguments and results have a row for each step of each. */
typedef struct loop {
    tide_cell kind;
    int64_t width, all_gates;
    tide_step step;
    const real *args[TIDE_MAX_ARGS];
    real *results[TIDE_MAX_RESULTS], *hidden, *cell;
    real *through_sums; /* the part of the hidden state's gradient that a product gave */
} loop;

static tide_status begin_loop(loop *l, tide_call *call, tide_pool *pool, step_product *p, bool is_backward)
{
    const tide_value *args = call->args;
    const tide_shape *shape = &args[TIDE_RECUR_GATES].tensor->shape;
    *l = (loop){.kind = (tide_cell)args[TIDE_RECUR_CELL].integer,
                .width = args[TIDE_RECUR_WEIGHT].tensor->shape.dims[1],
                .all_gates = shape->dims[1],
                .step = tide_first_step(args[TIDE_RECUR_BATCH_SIZES].ints, shape->dims[0],
                                        args[TIDE_RECUR_REVERSE].integer != is_backward)};
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensor *x = args[i].kind == TIDE_VALUE_TENSOR ? args[i].tensor : NULL;
        TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
        l->args[i] = x ? tide_tensor_data(x) : NULL;
        if (x && i == TIDE_RECUR_WEIGHT)
            TIDE_TRY(pack_weight(p, pool, x, !is_backward));
    }
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        l->results[i] = call->results.tensors[i] ? tide_tensor_data(call->results.tensors[i]) : NULL;
    return TIDE_OK;
}

static void for_each_row(loop *l, tide_task *task)
{
    tide_parallel_for(l->step.rows, tide_ceil_div(TIDE_GRAIN, COST_OF_GATE * l->all_gates), task, l);
}

/* Forward ----------------------------------------------------------------------------------- */

static void lstm_row(int64_t n, const real *gates, const real *sums, real *hidden, real *cell)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real admit = s_sigmoid(gates[j] + sums[j]), forget = s_sigmoid(gates[n + j] + sums[n + j]);
        real candidate = s_tanh(gates[2 * n + j] + sums[2 * n + j]);
        cell[j] = forget * cell[j] + admit * candidate;
    }
#pragma omp simd
    for (int64_t j = 0; j < n; j++)
        hidden[j] = s_sigmoid(gates[3 * n + j] + sums[3 * n + j]) * s_tanh(cell[j]);
}

static void gru_row(int64_t n, const real *gates, const real *sums, real *hidden)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real reset = s_sigmoid(gates[j] + sums[j]), keep = s_sigmoid(gates[n + j] + sums[n + j]);
        real proposal = s_tanh(gates[2 * n + j] + reset * sums[2 * n + j]);
        hidden[j] = proposal + keep * (hidden[j] - proposal);
    }
}

static void plain_row(int64_t n, const real *gates, const real *sums, real *hidden, bool is_relu)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real total = gates[j] + sums[j];
        hidden[j] = is_relu ? (total < 0 ? 0 : total) : s_tanh(total);
    }
}

static void advance_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const loop *l = context;
    const int64_t n = l->width;
    for (int64_t i = begin; i < end; i++) {
        int64_t row = l->step.first_row + i;
        const real *gates = l->args[TIDE_RECUR_GATES] + row * l->all_gates,
                   *sums = l->results[1] + row * l->all_gates;
        real *hidden = l->hidden + i * n;
        if (l->kind == TIDE_CELL_LSTM) {
            lstm_row(n, gates, sums, hidden, l->cell + i * n);
            memcpy(l->results[2] + row * n, l->cell + i * n, (size_t)n * sizeof(real));
        } else if (l->kind == TIDE_CELL_GRU) {
            gru_row(n, gates, sums, hidden);
        } else {
            plain_row(n, gates, sums, hidden, l->kind == TIDE_CELL_RELU);
        }
        memcpy(l->results[0] + row * n, hidden, (size_t)n * sizeof(real));
    }
}

static tide_status recur(tide_call *call, tide_pool *pool)
{
    loop l;
    step_product p = {0};
    TIDE_TRY(begin_loop(&l, call, pool, &p, false));
    p.job.bias = l.args[TIDE_RECUR_BIAS];
    int64_t count = call->args[TIDE_RECUR_FIRST_HIDDEN].tensor->numel;
    l.hidden = tide_pool_scratch(pool, 2 * count, sizeof(real));
    if (!l.hidden)
        return TIDE_OUT_OF_MEMORY;
    l.cell = l.hidden + count;
    memcpy(l.hidden, l.args[TIDE_RECUR_FIRST_HIDDEN], (size_t)count * sizeof(real));
    if (l.kind == TIDE_CELL_LSTM)
        memcpy(l.cell, l.args[TIDE_RECUR_FIRST_CELL], (size_t)count * sizeof(real));

    for (; tide_step_exists(&l.step); tide_next_step(&l.step)) {
        TIDE_TRY(multiply(&p, pool, l.results[1] + l.step.first_row * l.all_gates, l.hidden, l.step.rows));
        for_each_row(&l, advance_rows);
    }
    return TIDE_OK;
}

TIDE_CPU_KERNEL(recur, recur);

/* Backward ---------------------------------------------------------------------------------- */

/* One row of one step. The gates are computed again, which costs less than keeping them. */
typedef struct row_grads {
    const real *gates, *sums, *previous;
    real *of_hidden, *of_cell, *of_gates, *of_sums;
} row_grads;

static void lstm_row_backward(int64_t n, row_grads r)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real admit = s_sigmoid(r.gates[j] + r.sums[j]), forget = s_sigmoid(r.gates[n + j] + r.sums[n + j]);
        real candidate = s_tanh(r.gates[2 * n + j] + r.sums[2 * n + j]);
        real emit = s_sigmoid(r.gates[3 * n + j] + r.sums[3 * n + j]);
        real squashed = s_tanh(forget * r.previous[j] + admit * candidate);
        real of_cell = r.of_cell[j] + r.of_hidden[j] * emit * (1 - squashed * squashed);
        r.of_gates[j] = of_cell * candidate * admit * (1 - admit);
        r.of_gates[n + j] = of_cell * r.previous[j] * forget * (1 - forget);
        r.of_gates[2 * n + j] = of_cell * admit * (1 - candidate * candidate);
        r.of_gates[3 * n + j] = r.of_hidden[j] * squashed * emit * (1 - emit);
        r.of_cell[j] = of_cell * forget;
    }
}

static void gru_row_backward(int64_t n, row_grads r)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real reset = s_sigmoid(r.gates[j] + r.sums[j]), keep = s_sigmoid(r.gates[n + j] + r.sums[n + j]);
        real proposal = s_tanh(r.gates[2 * n + j] + reset * r.sums[2 * n + j]);
        real of_proposal = r.of_hidden[j] * (1 - keep) * (1 - proposal * proposal);
        r.of_sums[j] = r.of_gates[j] = of_proposal * r.sums[2 * n + j] * reset * (1 - reset);
        r.of_sums[n + j] = r.of_gates[n + j] =
            r.of_hidden[j] * (r.previous[j] - proposal) * keep * (1 - keep);
        r.of_gates[2 * n + j] = of_proposal;
        r.of_sums[2 * n + j] = of_proposal * reset;
        r.of_hidden[j] *= keep;
    }
}

static void plain_row_backward(int64_t n, row_grads r, bool is_relu)
{
#pragma omp simd
    for (int64_t j = 0; j < n; j++) {
        real total = r.gates[j] + r.sums[j], hidden = s_tanh(total);
        r.of_gates[j] = is_relu ? (total <= 0 ? 0 : r.of_hidden[j]) : r.of_hidden[j] * (1 - hidden * hidden);
    }
}

/* `rows` may be NULL. */
static void add_row(real *total, const real *rows, int64_t row, int64_t n)
{
    for (int64_t j = 0; rows && j < n; j++)
        total[j] += rows[row * n + j];
}

static void retreat_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const loop *l = context;
    const int64_t n = l->width, all = l->all_gates;
    for (int64_t i = begin; i < end; i++) {
        int64_t row = l->step.first_row + i;
        row_grads r = {.gates = l->args[TIDE_RECUR_GATES] + row * all,
                       .sums = l->args[TIDE_RECUR_SUMS] + row * all,
                       .previous = l->args[TIDE_RECUR_PREVIOUS] + row * n,
                       .of_hidden = l->hidden + i * n,
                       .of_gates = l->results[0] + row * all,
                       .of_sums = l->results[1] + row * all};
        add_row(r.of_hidden, l->through_sums, i, n);
        add_row(r.of_hidden, l->args[TIDE_RECUR_GRAD_HIDDEN], row, n);
        if (l->kind == TIDE_CELL_LSTM) {
            r.of_cell = l->cell + i * n;
            add_row(r.of_cell, l->args[TIDE_RECUR_GRAD_CELLS], row, n);
            lstm_row_backward(n, r);
        } else if (l->kind == TIDE_CELL_GRU) {
            gru_row_backward(n, r);
        } else {
            plain_row_backward(n, r, l->kind == TIDE_CELL_RELU);
        }
        if (l->kind != TIDE_CELL_GRU) {
            memcpy(r.of_sums, r.of_gates, (size_t)all * sizeof(real));
            memset(r.of_hidden, 0, (size_t)n * sizeof(real));
        }
        add_row(r.of_sums, l->args[TIDE_RECUR_GRAD_SUMS], row, all);
    }
}

static tide_status recur_backward(tide_call *call, tide_pool *pool)
{
    loop l;
    step_product p = {0};
    TIDE_TRY(begin_loop(&l, call, pool, &p, true));
    int64_t count = call->results.tensors[2]->numel;
    l.hidden = l.results[2];
    l.cell = l.results[3];
    l.through_sums = tide_pool_scratch(pool, count, sizeof(real));
    if (!l.through_sums)
        return TIDE_OUT_OF_MEMORY;
    memset(l.through_sums, 0, (size_t)count * sizeof(real));
    memset(l.hidden, 0, (size_t)count * sizeof(real));
    if (l.kind == TIDE_CELL_LSTM)
        memset(l.cell, 0, (size_t)count * sizeof(real));

    for (; tide_step_exists(&l.step); tide_next_step(&l.step)) {
        for_each_row(&l, retreat_rows);
        TIDE_TRY(
            multiply(&p, pool, l.through_sums, l.results[1] + l.step.first_row * l.all_gates, l.step.rows));
    }
    add_row(l.hidden, l.through_sums, 0, count);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(recur_backward, recur_backward);
