/* Cutting a contraction into blocks. A block's right operand stays in the second-level cache while
 * strips of the left pass by, and each strip stays in the first while it meets every panel. */
#include "backends/cpu/kernels/contract.h"

#include "backends/cpu/kernels/sliding.h"
#include "core/balance.h"

enum {
    BLOCK_ROWS = 128 * TILE_ROWS,
    BLOCK_COLUMNS = (256 << 10) / BLOCK_DEPTH / sizeof(real), /* a right operand of 256 KB */
    ROWS_WORTH_PACKING_FOR = 8 * TILE_ROWS,
};

static int64_t whole_panels(int64_t columns)
{
    return tide_ceil_div(columns, PANEL) * PANEL;
}

/* The size of the fewest equal pieces of at most `limit`, a multiple of `unit`. */
static int64_t piece_size(int64_t count, int64_t limit, int64_t unit)
{
    if (count <= limit)
        return count;
    return tide_ceil_div(tide_ceil_div(count, tide_ceil_div(count, limit)), unit) * unit;
}

/* Packing ahead ----------------------------------------------------------------------------- */

typedef struct packing {
    const tide_contraction *c;
    const real *source;
    real *panels;
    int64_t pitch, panels_per_matrix;
} packing;

static void pack_some_panels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const packing *p = context;
    const tide_contraction *c = p->c;
    const int64_t panel_step = c->depth.count * p->pitch;
    const bool has_places = c->depth.dims[0].steps[TIDE_OUT] != 0;
    for (int64_t panel = begin, count; panel < end; panel += count) {
        int64_t at[TIDE_OPERANDS], offsets[BLOCK_DEPTH], places[BLOCK_DEPTH],
            first = panel % p->panels_per_matrix;
        count = tide_min(end - panel, p->panels_per_matrix - first);
        tide_contraction_locate(at, c, panel / p->panels_per_matrix);
        tide_matrix m = {.data = p->source + at[TIDE_RIGHT] + first * PANEL * c->column_step,
                         .offsets = offsets,
                         .columns = tide_min(count * PANEL, c->columns - first * PANEL),
                         .column_step = c->column_step};
        for (int64_t k = 0; k < c->depth.count; k += m.depth) {
            m.depth = tide_min(BLOCK_DEPTH, c->depth.count - k);
            tide_axis_offsets(offsets, &c->depth, TIDE_RIGHT, k, m.depth);
            if (has_places)
                tide_axis_offsets(places, &c->depth, TIDE_OUT, k, m.depth);
            tide_pack_rows(p->panels + panel * panel_step + (has_places ? 0 : k * p->pitch), panel_step,
                           p->pitch, has_places ? places : NULL, m);
        }
    }
}

tide_status tide_job_prepack(int64_t *matrix_step, tide_job *job, tide_pool *pool, const tide_contraction *c)
{
    packing p = {c, job->right, NULL, tide_panel_pitch(c->columns), tide_ceil_div(c->columns, PANEL)};
    int64_t panel_step = c->depth.count * p.pitch, count = c->batch.count * p.panels_per_matrix;
    bool is_filled;
    p.panels = tide_cpu_packing_space(&is_filled, job->kept, pool, count * c->depth.count,
                                      (size_t)p.pitch * sizeof(real));
    if (!p.panels)
        return TIDE_OUT_OF_MEMORY;
    tide_parallel_for(is_filled ? 0 : count, tide_ceil_div(TIDE_GRAIN, panel_step), pack_some_panels, &p);
    job->right = p.panels;
    job->panel_step = panel_step;
    *matrix_step = p.panels_per_matrix * panel_step;
    return TIDE_OK;
}

/* Running ----------------------------------------------------------------------------------- */

tide_status tide_job_prepare(tide_job *job, tide_pool *pool, tide_extents size)
{
    job->grid = tide_grid_for(size, PANEL, job->partial_step != 0);
    if (job->panel_step)
        return TIDE_OK;
    job->scratch_step =
        tide_min(size.depth, BLOCK_DEPTH) * whole_panels(tide_min(size.columns, BLOCK_COLUMNS));
    job->scratch = tide_pool_scratch(pool, job->grid.workers * job->scratch_step, sizeof(real));
    return job->scratch ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

/* One worker's share of one matrix of the batch. */
typedef struct task {
    const tide_job *job;
    const tide_contraction *c;
    tide_share share;
    const real *left, *right, *bias;
    real *out, *scratch;
} task;

/* Points the block at its part of the right operand, whose rows are at `offsets`. */
static void provide_right(tide_block *block, int64_t *offsets, const task *t, int64_t column)
{
    if (t->job->panel_step) {
        block->panel_step = t->job->panel_step;
        block->right = t->right + column / PANEL * block->panel_step;
        return;
    }
    tide_matrix source = {t->right + column * t->c->column_step, offsets, block->depth, block->columns,
                          t->c->column_step};
    if (source.column_step == 1 && source.columns % LANES == 0 && block->rows < ROWS_WORTH_PACKING_FOR) {
        block->panel_step = PANEL;
        block->right = source.data;
        return;
    }
    int64_t pitch = tide_panel_pitch(block->columns);
    block->panel_step = block->depth * pitch;
    block->right = t->scratch;
    tide_pack_panels(t->scratch, block->panel_step, pitch, source);
    for (int64_t k = 0; k < block->depth; k++)
        offsets[k] = k * pitch;
}

/* Finishes the block's rows and columns. With no depth at all, they get the bias. */
static void sum_over_depth(tide_block block, const task *t, int64_t column)
{
    int64_t left_depth[BLOCK_DEPTH], right_depth[BLOCK_DEPTH];
    block.left_depth = left_depth;
    block.right_depth = right_depth;
    block.left = t->left + (tide_lanes_are_apart(block.lanes) ? column : 0);
    block.right = t->right;
    const int64_t out_column = block.lanes == TIDE_LANES_DEPTH ? column / LANES : column;
    block.out = t->out + out_column;
    block.bias = t->bias ? t->bias + out_column : NULL;

    const tide_range depth = t->share.depth;
    int64_t piece = piece_size(depth.count, BLOCK_DEPTH, 16), done = 0;
    do {
        block.depth = tide_min(piece, depth.count - done);
        if (block.depth > 0) {
            tide_axis_offsets(left_depth, &t->c->depth, TIDE_LEFT, depth.first + done, block.depth);
            tide_axis_offsets(right_depth, &t->c->depth, TIDE_RIGHT, depth.first + done, block.depth);
            provide_right(&block, right_depth, t, column);
        }
        (block.lanes == TIDE_LANES_APART ? tide_multiply_depthwise : tide_multiply_block)(&block);
        block.accumulates = true;
        done += block.depth;
    } while (done < depth.count);
}

/* Hands the block to the epilogue, joining rows that are neighbours in memory. */
static void finish_block(const tide_block *block, const task *t, int64_t column)
{
    for (int64_t row = 0, next; row < block->rows; row = next) {
        for (next = row + 1;
             next < block->rows && block->out_rows[next] == block->out_rows[next - 1] + block->columns;)
            next++;
        tide_cpu_finish(t->job->epilogue, t->out - t->job->out + block->out_rows[row] + column,
                        (next - row) * block->columns);
    }
}

static void run_task(const task *t)
{
    int64_t left_rows[BLOCK_ROWS], out_rows[BLOCK_ROWS];
    tide_block block = {.left_rows = left_rows,
                        .out_rows = out_rows,
                        .accumulates = t->job->partial_step != 0,
                        .lanes = t->job->lanes,
                        .group_width = t->job->group_width};
    const tide_range rows = t->share.rows, columns = t->share.columns;
    const int64_t height = piece_size(rows.count, BLOCK_ROWS, TILE_ROWS);
    const int64_t width = piece_size(columns.count, BLOCK_COLUMNS, PANEL);
    for (int64_t row = 0; row < rows.count; row += height) {
        block.rows = tide_min(height, rows.count - row);
        tide_axis_offsets(left_rows, &t->c->rows, TIDE_LEFT, rows.first + row, block.rows);
        tide_axis_offsets(out_rows, &t->c->rows, TIDE_OUT, rows.first + row, block.rows);
        for (int64_t column = 0; column < columns.count; column += width) {
            block.columns = tide_min(width, columns.count - column);
            sum_over_depth(block, t, columns.first + column);
        }
        block.columns = columns.count; /* whole rows, so that the epilogue's other operands stream */
        if (t->job->epilogue)
            finish_block(&block, t, columns.first);
    }
}

void tide_job_run(const tide_job *job, const tide_contraction *c, int worker)
{
    task t = {.job = job, .c = c, .share = tide_share_of(&job->grid, c, worker)};
    t.scratch = job->scratch ? job->scratch + worker * job->scratch_step : NULL;
    for (int64_t index = t.share.batch.first; index < t.share.batch.first + t.share.batch.count; index++) {
        int64_t at[TIDE_OPERANDS];
        tide_contraction_locate(at, c, index);
        t.left = job->left + at[TIDE_LEFT];
        t.right = job->right + at[TIDE_RIGHT];
        t.out = job->out + at[TIDE_OUT] + t.share.partial * job->partial_step;
        t.bias = job->bias ? job->bias + index * job->bias_step : NULL;
        run_task(&t);
    }
}

/* With the right operand packed, a share needs no memory of its own, so there may be more than workers. */
void tide_job_share_out(tide_job *job, tide_extents size, int64_t least_rows, tide_task *run, void *context)
{
    enum { LEAST_PRODUCTS = 1 << 23, MOST_SLICES = 16 };
    tide_grid *grid = &job->grid;
    int64_t slices = 1;
    if (job->panel_step) {
        const int64_t least = tide_max(least_rows, LEAST_PRODUCTS / (size.batch * size.depth * size.columns));
        slices = tide_min(tide_max(size.rows / grid->ways.rows / least, 1), MOST_SLICES);
    }
    grid->ways.rows *= slices;
    tide_balance_workers(grid->workers, grid->workers * slices, 1, run, context);
}

static void multiply_shares(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tide_product *p = context;
    for (int64_t share = begin; share < end; share++)
        tide_job_run(&p->job, &p->contraction, (int)share);
}

tide_status tide_product_run(tide_product *p, tide_pool *pool)
{
    enum { LEAST_ROWS = 256 };
    const tide_extents size = tide_contraction_extents(&p->contraction);
    TIDE_TRY(tide_job_prepare(&p->job, pool, size));
    tide_job_share_out(&p->job, size, LEAST_ROWS, multiply_shares, p);
    return TIDE_OK;
}
