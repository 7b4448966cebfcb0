/* The loss of labels, and its gradient. Each is one launch for a small batch, and otherwise two. */
#include "backends/cuda/kernels/label_loss.cuh"

#include "backends/cuda/rows.h"
#include "ops/losses.h"

enum { HELD = 32, TALLY_THREADS = 256, MOST_COUNTING_BLOCKS = 128 };

/* Each block of the gradient counts this many labels sooner than another launch could. */
enum { FEW_LABELS = 1024 };

static void explain_label(const tide_cuda_word *details)
{
    (void)tide_refuse_label(details[0].integer, details[1].integer, details[2].integer);
}

static tide_status describe(tide_cuda_label_loss *a, const tide_call *call, bool reads_input, tide_pool *pool)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[TIDE_LABEL_LOSS_INPUT].tensor, *labels = args[TIDE_LABEL_LOSS_TARGET].tensor;
    if (reads_input)
        TIDE_TRY(tide_cuda_require(&x, pool, x->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&labels, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    *a = (tide_cuda_label_loss){
        .out = tide_tensor_data(call->results.tensors[0]),
        .x = tide_tensor_data(x),
        .labels = tide_tensor_data(labels),
        .ignore_index = args[TIDE_LABEL_LOSS_IGNORE_INDEX].integer,
        .first_label = TIDE_INDEX_BASE,
        .rows = tide_cuda_rows_of(&x->shape, 1, x->dtype, HELD),
        .is_reduced = args[TIDE_LABEL_LOSS_REDUCTION].integer != TIDE_LOSS_NONE,
        .is_mean = args[TIDE_LABEL_LOSS_REDUCTION].integer == TIDE_LOSS_MEAN,
        .from_logits = args[TIDE_LABEL_LOSS_FROM_LOGITS].integer,
        .check = tide_cuda_check_for(explain_label),
    };
    return TIDE_OK;
}

static tide_status add_tallies(tide_cuda_label_loss *a, int64_t count, tide_pool *pool)
{
    a->tally_count = count;
    a->tallies = tide_cuda_scratch(pool, count, sizeof *a->tallies);
    return a->tallies ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    tide_cuda_label_loss a;
    TIDE_TRY(describe(&a, call, true, pool));
    if (!a.from_logits) { /* one element of each row is all that counts */
        a.rows.members = 1;
        a.rows.teams = TIDE_CUDA_ROW_THREADS;
    }
    tide_cuda_grid grid = tide_cuda_rows_grid(&a.rows);
    grid.blocks = tide_max(grid.blocks, 1); /* an empty batch has a loss too */
    if (a.is_reduced && grid.blocks > 1)
        TIDE_TRY(add_tallies(&a, grid.blocks, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &a, "label_loss", "label_loss<%t, %d>",
                              call->args[TIDE_LABEL_LOSS_INPUT].tensor->dtype, a.rows.held));
    tide_cuda_grid last = {a.tallies ? 1 : 0, .threads = TIDE_CUDA_ROW_THREADS};
    return TIDE_CUDA_LAUNCH(last, &a, "label_loss", "finish_loss<%t>", call->results.tensors[0]->dtype);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    tide_cuda_label_loss a;
    tide_tensor *grad = call->args[TIDE_LABEL_LOSS_GRAD].tensor;
    TIDE_TRY(describe(&a, call, call->args[TIDE_LABEL_LOSS_FROM_LOGITS].integer, pool));
    TIDE_TRY(tide_cuda_require(&grad, pool, grad->dtype, TIDE_ROW_MAJOR));
    a.grad = tide_tensor_data(grad);
    if (a.is_mean && a.rows.count > FEW_LABELS) {
        tide_cuda_grid grid = {tide_min(tide_ceil_div(a.rows.count, FEW_LABELS), MOST_COUNTING_BLOCKS),
                               .threads = TALLY_THREADS};
        TIDE_TRY(add_tallies(&a, grid.blocks, pool));
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &a, "label_loss", "tally_labels<>"));
    }
    return TIDE_CUDA_LAUNCH(tide_cuda_rows_grid(&a.rows), &a, "label_loss", "label_loss_backward<%t, %d>",
                            call->results.tensors[0]->dtype, a.rows.held);
}

TIDE_CUDA_KERNEL(label_loss, forward);
TIDE_CUDA_KERNEL(label_loss_backward, backward);
