/* Running LAPACK on each matrix of a batch, which tide's workers share out. */
#pragma once

#include "backends/cpu/cpu.h"

/* Column-major and gapless, in float32 or float64. A vector is a column. */
typedef struct tide_matrix {
    void *data;
    int rows, columns;
    bool is_double;
} tide_matrix;

static inline double tide_matrix_get(tide_matrix m, int64_t row, int64_t column)
{
    int64_t at = row + column * m.rows;
    return m.is_double ? ((double *)m.data)[at] : (double)((float *)m.data)[at];
}

static inline void tide_matrix_set(tide_matrix m, int64_t row, int64_t column, double value)
{
    int64_t at = row + column * m.rows;
    if (m.is_double)
        ((double *)m.data)[at] = value;
    else
        ((float *)m.data)[at] = (float)value;
}

/* What a step has for one matrix of the batch. */
typedef struct tide_matrix_task {
    const tide_value *args;
    tide_matrix a; /* a copy, which may be overwritten */
    tide_matrix results[TIDE_MAX_RESULTS];
    void *scales; /* room for a diagonal of `a` */
    void *work;
    int work_size; /* -1 asks LAPACK only to write the size that it wants to `work` */
    int *integers;
    int integer_count; /* 8 for each element of that diagonal, and 8 more */
    int64_t index;
    const char *problem; /* set by a step that fails, to end "the matrix ..." */
} tide_matrix_task;

typedef void tide_matrix_step(tide_matrix_task *task);

/* Copies the matrices of the first argument, broadcast to `batch`, into column-major order. */
tide_status tide_copy_matrices(tide_tensor **out, const tide_call *call, tide_pool *pool, tide_shape batch);

/* Runs `step` on each of `copies`, with an equal share of each result. `query`, which may be NULL, is run
 * first with a work_size of -1, unless the matrices are empty. */
tide_status tide_for_each_matrix(tide_call *call, tide_pool *pool, tide_tensor *copies,
                                 tide_matrix_step *step, tide_matrix_step *query);
