/* Recurrent layers, at two launches a step in each direction. */
#include "ops/recurrence.h"

#include "backends/cuda/kernels/recurrence.cuh"
#include "backends/cuda/product.h"
#include "backends/cuda/program.h"
#include "dispatch/builder.h"

/* The call's arguments, with every tensor row-major. */
static tide_status require_all(tide_tensor **tensors, const tide_call *call, tide_pool *pool)
{
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tensors[i] = call->args[i].kind == TIDE_VALUE_TENSOR ? call->args[i].tensor : NULL;
        TIDE_TRY(tide_cuda_require(&tensors[i], pool, call->args[0].tensor->dtype, TIDE_ROW_MAJOR));
    }
    return TIDE_OK;
}

static tide_step first_step(const tide_call *call, bool is_backward)
{
    const tide_value *args = call->args;
    return tide_first_step(args[TIDE_RECUR_BATCH_SIZES].ints, args[TIDE_RECUR_GATES].tensor->shape.dims[0],
                           (args[TIDE_RECUR_REVERSE].integer != 0) != is_backward);
}

/* A window, which holds no reference. */
static tide_tensor rows_of(const tide_tensor *x, int64_t first, int64_t count)
{
    tide_tensor window = *x;
    window.offset += first * x->shape.dims[1];
    window.shape.dims[0] = count;
    window.numel = count * x->shape.dims[1];
    return window;
}

/* Passes NULL on. */
static void *data_at(const tide_tensor *packed, const tide_step *step)
{
    if (!packed)
        return NULL;
    tide_tensor rows = rows_of(packed, step->first_row, step->rows);
    return tide_tensor_data(&rows);
}

static tide_cuda_cell cell_at(const tide_call *call, const tide_step *step, const tide_tensor *gates,
                              const tide_tensor *sums, const void *previous)
{
    tide_cell kind = (tide_cell)call->args[TIDE_RECUR_CELL].integer;
    int64_t width = call->args[TIDE_RECUR_WEIGHT].tensor->shape.dims[1];
    return (tide_cuda_cell){step->rows * width,
                            tide_cuda_divisor_of(width),
                            tide_gate_count(kind),
                            kind == TIDE_CELL_RELU,
                            data_at(gates, step),
                            data_at(sums, step),
                            previous};
}

static tide_status copy_state(tide_tensor **out, tide_pool *pool, const tide_tensor *first)
{
    TIDE_TRY(tide_cuda_temporary(out, pool, &first->shape, NULL, first->dtype));
    return tide_cuda_copy(*out, first);
}

static tide_status recur(tide_call *call, tide_pool *pool)
{
    tide_tensor *in[TIDE_MAX_ARGS] = {0}, *const *results = call->results.tensors, *hidden, *cell = NULL;
    TIDE_TRY(require_all(in, call, pool));
    TIDE_TRY(copy_state(&hidden, pool, call->args[TIDE_RECUR_FIRST_HIDDEN].tensor));
    if (in[TIDE_RECUR_FIRST_CELL])
        TIDE_TRY(copy_state(&cell, pool, in[TIDE_RECUR_FIRST_CELL]));
    for (tide_step step = first_step(call, false); tide_step_exists(&step); tide_next_step(&step)) {
        tide_tensor active = rows_of(hidden, 0, step.rows),
                    sums = rows_of(results[1], step.first_row, step.rows);
        TIDE_TRY(tide_cuda_multiply(&sums, &active, in[TIDE_RECUR_WEIGHT], true, in[TIDE_RECUR_BIAS], pool));
        tide_cuda_advance arguments = {
            cell_at(call, &step, in[TIDE_RECUR_GATES], results[1], tide_cuda_data(cell ? cell : hidden)),
            tide_cuda_data(hidden), tide_cuda_data(cell), data_at(results[0], &step),
            data_at(results[2], &step)};
        TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(active.numel), &arguments, "recurrence", "advance<%t>",
                                  sums.dtype));
    }
    return TIDE_OK;
}

static tide_status recur_backward(tide_call *call, tide_pool *pool)
{
    tide_tensor *in[TIDE_MAX_ARGS] = {0}, *const *results = call->results.tensors;
    tide_tensor *through_sums = results[2], *carried = results[3];
    bool is_gru = call->args[TIDE_RECUR_CELL].integer == TIDE_CELL_GRU;
    TIDE_TRY(require_all(in, call, pool));
    if (is_gru)
        TIDE_TRY(tide_cuda_temporary(&carried, pool, &through_sums->shape, NULL, through_sums->dtype));
    TIDE_TRY(tide_cuda_fill(through_sums, TIDE_VALUE(0)));
    if (carried)
        TIDE_TRY(tide_cuda_fill(carried, TIDE_VALUE(0)));
    for (tide_step step = first_step(call, true); tide_step_exists(&step); tide_next_step(&step)) {
        tide_tensor active = rows_of(through_sums, 0, step.rows),
                    sums = rows_of(results[1], step.first_row, step.rows);
        tide_cuda_retreat arguments = {cell_at(call, &step, in[TIDE_RECUR_GATES], in[TIDE_RECUR_SUMS],
                                               data_at(in[TIDE_RECUR_PREVIOUS], &step)),
                                       data_at(in[TIDE_RECUR_GRAD_HIDDEN], &step),
                                       data_at(in[TIDE_RECUR_GRAD_SUMS], &step),
                                       data_at(in[TIDE_RECUR_GRAD_CELLS], &step),
                                       tide_cuda_data(through_sums),
                                       tide_cuda_data(carried),
                                       data_at(results[0], &step),
                                       data_at(results[1], &step)};
        TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(active.numel), &arguments, "recurrence", "retreat<%t>",
                                  sums.dtype));
        TIDE_TRY(tide_cuda_multiply(&active, &sums, in[TIDE_RECUR_WEIGHT], false, NULL, pool));
    }
    return is_gru ? tide_cuda_add_to(through_sums, carried, false) : TIDE_OK;
}

TIDE_CUDA_KERNEL(recur, recur);
TIDE_CUDA_KERNEL(recur_backward, recur_backward);
