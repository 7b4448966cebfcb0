#include "backends/cpu/contraction.h"

static void begin_axis(tide_axis *axis)
{
    axis->rank = 1;
    axis->count = 1;
    axis->dims[0] = (struct tide_axis_dim){.size = 1};
}

void tide_contraction_begin(tide_contraction *c, int64_t columns, int64_t column_step)
{
    c->start[TIDE_LEFT] = c->start[TIDE_RIGHT] = c->start[TIDE_OUT] = 0;
    begin_axis(&c->batch);
    begin_axis(&c->rows);
    begin_axis(&c->depth);
    c->columns = columns;
    c->column_step = columns == 1 ? 1 : column_step;
}

void tide_axis_add(tide_axis *axis, int64_t size, int64_t left_step, int64_t right_step, int64_t out_step)
{
    if (size == 1)
        return;
    struct tide_axis_dim inner = {size, {left_step, right_step, out_step}};
    const struct tide_axis_dim *outer = &axis->dims[axis->rank - 1];
    bool continues = true;
    for (int operand = 0; operand < TIDE_OPERANDS; operand++)
        continues &= outer->steps[operand] == size * inner.steps[operand];
    if (continues || outer->size == 1)
        inner.size *= outer->size;
    else
        axis->rank++;
    axis->dims[axis->rank - 1] = inner;
    axis->count *= size;
}

void tide_axis_offsets_across_dims(int64_t *offsets, const tide_axis *axis, tide_operand operand,
                                   int64_t first, int64_t count)
{
    const struct tide_axis_dim *dims = axis->dims;
    int last = axis->rank - 1;
    int64_t place[TIDE_MAX_DIMS], offset = 0;
    for (int dim = last; dim > 0; first /= dims[dim--].size)
        place[dim] = first % dims[dim].size;
    place[0] = first;
    for (int dim = 0; dim <= last; dim++)
        offset += place[dim] * dims[dim].steps[operand];

    const int64_t step = dims[last].steps[operand];
    while (count > 0) {
        int64_t run = tide_min(count, dims[last].size - place[last]);
        for (int64_t i = 0; i < run; i++, offset += step)
            *offsets++ = offset;
        count -= run;
        place[last] += run;
        for (int dim = last; dim > 0 && place[dim] == dims[dim].size; dim--) {
            offset += dims[dim - 1].steps[operand] - dims[dim].size * dims[dim].steps[operand];
            place[dim] = 0;
            place[dim - 1]++;
        }
    }
}

void tide_contraction_locate(int64_t *offsets, const tide_contraction *c, int64_t index)
{
    for (tide_operand operand = 0; operand < TIDE_OPERANDS; operand++) {
        tide_axis_offsets(&offsets[operand], &c->batch, operand, index, 1);
        offsets[operand] += c->start[operand];
    }
}

static int64_t broadcast_size(const tide_tensor *x, int rank, int dim)
{
    int own = dim - (rank - x->shape.rank);
    return own >= 0 ? x->shape.dims[own] : 1;
}

void tide_contraction_of_product(tide_contraction *c, const tide_tensor *left, const tide_tensor *right,
                                 bool transposes_right)
{
    int rank = (int)tide_max(left->shape.rank, right->shape.rank);
    int inner = rank - 2 + transposes_right, across = rank - 1 - transposes_right;
    int64_t left_steps[TIDE_MAX_DIMS], right_steps[TIDE_MAX_DIMS], out_steps[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(left_steps, left, rank);
    tide_tensor_broadcast_strides(right_steps, right, rank);

    tide_shape out = {rank, {0}};
    int first_row = 0; /* from here on, one right matrix serves all, so the dims count as rows */
    for (int dim = 0; dim < rank - 1; dim++) {
        int64_t matrices = dim < rank - 2 ? broadcast_size(right, rank, dim) : 1;
        out.dims[dim] = matrices == 1 ? broadcast_size(left, rank, dim) : matrices;
        first_row = matrices == 1 ? first_row : dim + 1;
    }
    out.dims[rank - 1] = broadcast_size(right, rank, across);
    tide_strides_for(out_steps, &out, TIDE_ROW_MAJOR);

    tide_contraction_begin(c, out.dims[rank - 1], right_steps[across]);
    tide_axis_add(&c->depth, broadcast_size(right, rank, inner), left_steps[rank - 1], right_steps[inner], 0);
    for (int dim = 0; dim < first_row; dim++)
        tide_axis_add(&c->batch, out.dims[dim], left_steps[dim], right_steps[dim], out_steps[dim]);
    for (int dim = first_row; dim < rank - 1; dim++)
        tide_axis_add(&c->rows, out.dims[dim], left_steps[dim], 0, out_steps[dim]);
}

/* Sharing the work -------------------------------------------------------------------------- */

enum {
    ELEMENT_COST = 8,      /* fetching an element takes about as long as this many multiply-adds */
    WORKER_COST = 1 << 20, /* and a thread is worth waking for this many */
};

/* Of the largest share, in multiply-adds. */
static double cost_of(tide_extents size, tide_extents ways, int64_t column_unit)
{
    int64_t units = tide_ceil_div(tide_ceil_div(size.columns, column_unit), ways.columns);
    double columns = (double)(units * column_unit), rows = (double)tide_ceil_div(size.rows, ways.rows);
    double depth = (double)tide_ceil_div(size.depth, ways.depth);
    double elements = rows * depth + depth * columns + rows * columns;
    return (double)tide_ceil_div(size.batch, ways.batch) * (rows * depth * columns + ELEMENT_COST * elements);
}

tide_grid tide_grid_for(tide_extents size, int64_t column_unit, bool splits_depth)
{
    tide_grid grid = {1, {1, 1, 1, 1}, column_unit};
    double best = cost_of(size, grid.ways, column_unit), deserved = best / WORKER_COST;
    int workers = tide_workers_for(deserved < INT32_MAX ? (int64_t)deserved : INT32_MAX, 1);
    for (int batch = 1; batch <= workers; batch++) {
        for (int columns = 1; batch * columns <= workers; columns++) {
            int rest = workers / (batch * columns);
            tide_extents ways = {batch, splits_depth ? 1 : rest, splits_depth ? rest : 1, columns};
            double cost = cost_of(size, ways, column_unit);
            if (cost < best) {
                best = cost;
                grid = (tide_grid){batch * columns * rest, ways, column_unit};
            }
        }
    }
    return grid;
}

/* Takes one digit of `*worker`, in base `ways`. */
static tide_range next_range(int64_t count, int64_t ways, int64_t *worker)
{
    if (ways == 1)
        return (tide_range){0, count};
    int64_t way = *worker % ways, even = count / ways, extra = count % ways;
    *worker /= ways;
    return (tide_range){way * even + tide_min(way, extra), even + (way < extra)};
}

tide_share tide_share_of(const tide_grid *grid, const tide_contraction *c, int worker)
{
    int64_t digits = worker, unit = grid->column_unit;
    tide_share share = {.partial = digits % grid->ways.depth};
    share.depth = next_range(c->depth.count, grid->ways.depth, &digits);
    tide_range units = next_range(tide_ceil_div(c->columns, unit), grid->ways.columns, &digits);
    share.columns.first = tide_min(units.first * unit, c->columns);
    share.columns.count = tide_min(units.count * unit, c->columns - share.columns.first);
    share.rows = next_range(c->rows.count, grid->ways.rows, &digits);
    share.batch = next_range(c->batch.count, grid->ways.batch, &digits);
    return share;
}
