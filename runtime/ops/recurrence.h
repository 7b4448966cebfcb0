/* What the recurrent ops share with their kernels.
 *
 * Sequences are packed: the rows of step 1, then those of step 2, and so on. Step t has a row for each
 * of the first batch_sizes[t] sequences, so the longest come first. */
#pragma once

#include "dispatch/op.h"

#define TIDE_SCHEDULE_PARAMS "int[] batch_sizes, {tanh|relu|gru|lstm} cell, bool reverse"

typedef enum tide_cell { TIDE_CELL_TANH, TIDE_CELL_RELU, TIDE_CELL_GRU, TIDE_CELL_LSTM } tide_cell;

static inline int tide_gate_count(tide_cell cell)
{
    return cell == TIDE_CELL_LSTM ? 4 : cell == TIDE_CELL_GRU ? 3 : 1;
}

/* Both _recur and its backward op start with these arguments. `gates` is what the inputs add to the
 * gates; what the hidden state adds, through `weight`, is called the sums. */
enum {
    TIDE_RECUR_GATES,
    TIDE_RECUR_WEIGHT,
    TIDE_RECUR_BATCH_SIZES,
    TIDE_RECUR_CELL,
    TIDE_RECUR_REVERSE,
    TIDE_RECUR_SHARED_ARGS,
};

enum { TIDE_RECUR_BIAS = TIDE_RECUR_SHARED_ARGS, TIDE_RECUR_FIRST_HIDDEN, TIDE_RECUR_FIRST_CELL };

enum {
    TIDE_RECUR_SUMS = TIDE_RECUR_SHARED_ARGS,
    TIDE_RECUR_PREVIOUS, /* the state that each row started from: an LSTM's cell, or else the hidden one */
    TIDE_RECUR_GRAD_HIDDEN,
    TIDE_RECUR_GRAD_SUMS,
    TIDE_RECUR_GRAD_CELLS,
};

/* A place in time. */
typedef struct tide_step {
    int64_t index, first_row, rows;
    int direction;
    tide_ints batch_sizes;
} tide_step;

/* for (tide_step s = tide_first_step(...); tide_step_exists(&s); tide_next_step(&s)) */

static inline tide_step tide_first_step(tide_ints batch_sizes, int64_t total_rows, bool reverse)
{
    int64_t index = reverse ? (int64_t)batch_sizes.count - 1 : 0, rows = batch_sizes.items[index];
    return (tide_step){index, reverse ? total_rows - rows : 0, rows, reverse ? -1 : 1, batch_sizes};
}

static inline bool tide_step_exists(const tide_step *s)
{
    return s->index >= 0 && s->index < (int64_t)s->batch_sizes.count;
}

static inline void tide_next_step(tide_step *s)
{
    s->index += s->direction;
    int64_t rows = tide_step_exists(s) ? s->batch_sizes.items[s->index] : 0;
    s->first_row += s->direction > 0 ? s->rows : -rows;
    s->rows = rows;
}
