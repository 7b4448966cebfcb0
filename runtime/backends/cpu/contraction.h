/* Matrix products and convolutions as one kind of sum:
 *
 *     result[batch, row, column] = sum over k of left[batch, row, k] * right[batch, k, column]
 *
 * Each index but the column stands for any number of strided dims. In a convolution the row is a
 * pixel and k is a tap and a channel, so the matrix that im2col would build is read where it lies. */
#pragma once

#include "backends/cpu/cpu.h"

typedef enum tide_operand { TIDE_LEFT, TIDE_RIGHT, TIDE_OUT, TIDE_OPERANDS } tide_operand;

/* Dims are listed from the outermost, and steps are in elements. There is always at least one. */
typedef struct tide_axis {
    int rank;
    int64_t count;
    struct tide_axis_dim {
        int64_t size, steps[TIDE_OPERANDS];
    } dims[TIDE_MAX_DIMS];
} tide_axis;

typedef struct tide_contraction {
    int64_t start[TIDE_OPERANDS]; /* the offsets of the first elements */
    tide_axis batch, rows, depth;
    int64_t columns, column_step; /* in the right operand; the result's columns are contiguous */
} tide_contraction;

/* Leaves every axis with one position. */
void tide_contraction_begin(tide_contraction *c, int64_t columns, int64_t column_step);

/* Adds an innermost dim. */
void tide_axis_add(tide_axis *axis, int64_t size, int64_t left_step, int64_t right_step, int64_t out_step);

void tide_axis_offsets_across_dims(int64_t *offsets, const tide_axis *axis, tide_operand operand,
                                   int64_t first, int64_t count);

/* Lists where `operand` has `count` positions of a non-empty axis, from `first`. Inline, so that a matrix's
 * are made with the kernel's own vectors. */
static inline void tide_axis_offsets(int64_t *offsets, const tide_axis *axis, tide_operand operand,
                                     int64_t first, int64_t count)
{
    if (axis->rank > 1) {
        tide_axis_offsets_across_dims(offsets, axis, operand, first, count);
        return;
    }
    const int64_t step = axis->dims[0].steps[operand];
    for (int64_t i = 0, offset = first * step; i < count; i++, offset += step)
        offsets[i] = offset;
}

/* Where each operand has the matrix at `index` in the batch. */
void tide_contraction_locate(int64_t *offsets, const tide_contraction *c, int64_t index);

/* The product of `left`, whose last dim is summed, and the matrices of `right` or their transposes.
 * The result is row-major. */
void tide_contraction_of_product(tide_contraction *c, const tide_tensor *left, const tide_tensor *right,
                                 bool transposes_right);

/* Sharing the work ------------------------------------------------------------------------- */

typedef struct tide_extents {
    int64_t batch, rows, depth, columns;
} tide_extents;

/* How many ways each index is split. It depends on the sizes and the thread count alone, so results
 * are the same from run to run. */
typedef struct tide_grid {
    int workers;
    tide_extents ways;
    int64_t column_unit;
} tide_grid;

/* Columns are handed out in multiples of `column_unit`. With `splits_depth` the depth is split in
 * place of the rows, and the caller has to add up ways.depth partial results. */
tide_grid tide_grid_for(tide_extents size, int64_t column_unit, bool splits_depth);

static inline tide_extents tide_contraction_extents(const tide_contraction *c)
{
    return (tide_extents){c->batch.count, c->rows.count, c->depth.count, c->columns};
}

typedef struct tide_range {
    int64_t first, count;
} tide_range;

typedef struct tide_share {
    tide_range batch, rows, depth, columns;
    int64_t partial; /* which of the partial results it adds to */
} tide_share;

tide_share tide_share_of(const tide_grid *grid, const tide_contraction *c, int worker);
