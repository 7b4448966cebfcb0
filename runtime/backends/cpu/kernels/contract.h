/* Running contractions on the register tile. */
#pragma once

#include "backends/cpu/contraction.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/kernels/tile.h"

#define tide_job_prepare PER_BUILD(tide_job_prepare)
#define tide_job_prepack PER_BUILD(tide_job_prepack)
#define tide_job_run PER_BUILD(tide_job_run)
#define tide_job_share_out PER_BUILD(tide_job_share_out)
#define tide_product_run PER_BUILD(tide_product_run)

/* The memory that one or more contractions work on, and how workers share them. */
typedef struct tide_job {
    const real *left, *right;
    real *out;
    const real *bias;  /* NULL, or contiguous, with an element for each column */
    int64_t bias_step; /* from one matrix of the batch to the next */
    tide_lanes lanes;
    int64_t group_width; /* for TIDE_LANES_SWAPPED */
    /* If not 0, the job adds to grid.ways.depth partial results that lie this far apart. Unlike those
     * of other jobs, its contractions may have rows in common. */
    int64_t partial_step;
    const tide_cpu_chain *epilogue; /* for `out`, or NULL; not with partial results or TIDE_LANES_DEPTH */
    tide_tensor **kept;             /* where tide_job_prepack may keep its copy, or NULL */

    tide_grid grid;
    int64_t panel_step; /* if `right` is packed already */
    real *scratch;      /* if not, where workers pack blocks of it */
    int64_t scratch_step;
} tide_job;

/* Replaces the job's right operand, which `c` describes, by a copy in panels: for one that many
 * contractions will read. They find row k of a matrix at k * tide_panel_pitch(columns), and matrices
 * `*matrix_step` apart. If the depth has steps in the result, they give each k its row instead. */
tide_status tide_job_prepack(int64_t *matrix_step, tide_job *job, tide_pool *pool, const tide_contraction *c);

/* Plans for contractions that together have about this size, and none of them a larger one. */
tide_status tide_job_prepare(tide_job *job, tide_pool *pool, tide_extents size);

/* Does one worker's share of `c`. */
void tide_job_run(const tide_job *job, const tide_contraction *c, int worker);

/* Has the workers `run` the shares of a prepared job. It may first cut them smaller, down to `least_rows`, so
 * that a worker that is ahead can help another. */
void tide_job_share_out(tide_job *job, tide_extents size, int64_t least_rows, tide_task *run, void *context);

/* A job of one contraction. */
typedef struct tide_product {
    tide_job job;
    tide_contraction contraction;
} tide_product;

/* Prepares it, and has the workers do all of it. */
tide_status tide_product_run(tide_product *p, tide_pool *pool);
