/* Attention without the matrix of scores. A worker takes one panel of queries at a time, and keeps their
 * scores transposed: a row for each key and a vector lane for each query. Softmax then runs down the rows
 * and never adds across lanes. Going backward, the weights are worked out again. */
#include "ops/attention.h"

#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/tile.h"

enum { CHUNK_ROWS = 32 * TILE_ROWS };

/* Products on one thread -------------------------------------------------------------------- */

typedef struct matrix {
    real *data;
    int64_t rows, columns, row_step, column_step;
} matrix;

static matrix transposed(matrix m)
{
    return (matrix){m.data, m.columns, m.rows, m.column_step, m.row_step};
}

/* Up to `count` rows, from `first`. */
static matrix rows_of(matrix m, int64_t first, int64_t count)
{
    m.data += first * m.row_step;
    m.rows = tide_min(count, m.rows - first);
    return m;
}

static matrix columns_of(matrix m, int64_t first, int64_t count)
{
    return transposed(rows_of(transposed(m), first, count));
}

static void list_offsets(int64_t *offsets, int64_t count, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        offsets[i] = i * step;
}

/* Copies `source`, which is at most a panel wide, to rows that are whole vectors. */
static matrix pack(real *panel, matrix source)
{
    int64_t pitch = tide_panel_pitch(source.columns), offsets[BLOCK_DEPTH];
    list_offsets(offsets, tide_min(source.rows, BLOCK_DEPTH), source.row_step);
    for (int64_t row = 0; row < source.rows; row += BLOCK_DEPTH) {
        matrix part = rows_of(source, row, BLOCK_DEPTH);
        tide_pack_panels(panel + row * pitch, 0, pitch,
                         (tide_matrix){part.data, offsets, part.rows, part.columns, part.column_step});
    }
    return (matrix){panel, source.rows, source.columns, pitch, 1};
}

/* Whether to read `right` where it lies. Rows that are far apart would evict each other from the cache
 * before a second tile came by. */
static bool is_readable(matrix right, int64_t left_rows)
{
    return right.column_step == 1 && right.columns % LANES == 0 &&
           (right.row_step == right.columns || left_rows <= TILE_ROWS);
}

/* `right` is at most one block deep and one panel wide. */
static void multiply_panel(matrix out, matrix left, matrix right, bool accumulates, real *scratch)
{
    right = is_readable(right, left.rows) ? right : pack(scratch, right);
    int64_t left_rows[CHUNK_ROWS], out_rows[CHUNK_ROWS], left_depth[BLOCK_DEPTH], right_depth[BLOCK_DEPTH];
    list_offsets(left_rows, tide_min(out.rows, CHUNK_ROWS), left.row_step);
    list_offsets(out_rows, tide_min(out.rows, CHUNK_ROWS), out.row_step);
    list_offsets(left_depth, right.rows, left.column_step);
    list_offsets(right_depth, right.rows, right.row_step);
    for (int64_t row = 0; row < out.rows; row += CHUNK_ROWS)
        tide_multiply_block(&(tide_block){
            .rows = tide_min(CHUNK_ROWS, out.rows - row),
            .depth = right.rows,
            .columns = right.columns,
            .left = left.data + row * left.row_step,
            .right = right.data,
            .out = out.data + row * out.row_step,
            .left_rows = left_rows,
            .out_rows = out_rows,
            .left_depth = left_depth,
            .right_depth = right_depth,
            .accumulates = accumulates,
        });
}

/* Sets `out`, whose rows are contiguous, to the product or adds that. `scratch` holds one block's panel. */
static void multiply(matrix out, matrix left, matrix right, bool accumulates, real *scratch)
{
    for (int64_t column = 0; column < right.columns; column += PANEL) {
        matrix panel = columns_of(right, column, PANEL);
        for (int64_t k = 0; k == 0 || k < panel.rows; k += BLOCK_DEPTH)
            multiply_panel(columns_of(out, column, PANEL), columns_of(left, k, BLOCK_DEPTH),
                           rows_of(panel, k, BLOCK_DEPTH), accumulates || k > 0, scratch);
    }
}

/* Softmax down the rows of a panel ---------------------------------------------------------- */

/* e^x for x <= 0. Results near the subnormal range, where arithmetic may be slow, become 0. */
TIDE_INLINE real flushed_exp(real x)
{
    const real lowest = sizeof(real) == sizeof(float) ? -80 : -700;
    return x < lowest ? 0 : s_exp(x < lowest ? lowest : x);
}

/* Query i, counted from `first_query`, may see keys up to i. */
static void hide_future(matrix scores, int64_t first_query)
{
    for (int64_t key = first_query + 1; key < scores.rows; key++) {
        real *row = scores.data + key * scores.row_step;
        for (int lane = 0; lane < (int)scores.row_step; lane++)
            row[lane] = lane < (int)(key - first_query) ? -(real)INFINITY : row[lane];
    }
}

/* A column that is all -infinity becomes zeros. */
static void normalise_columns(matrix scores)
{
    const int64_t step = scores.row_step, end = scores.rows * step;
    for (real *x = scores.data; x < scores.data + step; x += LANES) {
        vec largest = vec_splat(-(real)INFINITY), total = {0};
        for (int64_t at = 0; at < end; at += step)
            largest = vec_larger(vec_load(x + at), largest);
        real shift[LANES];
        vec_store(shift, vec_select(largest == -(real)INFINITY, (vec){0}, largest));
        for (int64_t at = 0; at < end; at += step) {
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++)
                x[at + lane] = flushed_exp(x[at + lane] - shift[lane]);
            total += vec_load(x + at);
        }
        vec factor = vec_select(total == 0, (vec){0}, 1 / total);
        for (int64_t at = 0; at < end; at += step)
            vec_store(x + at, vec_load(x + at) * factor);
    }
}

/* Turns the gradient of `weights` into that of the scores, times `scale`. */
static void differentiate_columns(matrix grad, const real *weights, real scale)
{
    const int64_t step = grad.row_step, end = grad.rows * step;
    for (int64_t column = 0; column < step; column += LANES) {
        vec mean = {0};
        for (int64_t at = column; at < end; at += step)
            mean += vec_load(weights + at) * vec_load(grad.data + at);
        for (int64_t at = column; at < end; at += step)
            vec_store(grad.data + at, vec_load(weights + at) * (vec_load(grad.data + at) - mean) * scale);
    }
}

/* One head ---------------------------------------------------------------------------------- */

/* A worker's memory. Each part is a panel wide. */
typedef struct workspace {
    real *block;            /* for multiply */
    real *queries;          /* transposed; or their results' gradients */
    real *weights, *slopes; /* a row for each key; `slopes` only going backward */
} workspace;

typedef struct head {
    matrix q, k, v, mask; /* without a mask, its data is NULL */
    bool is_causal;
    real scale;
    workspace space;
} head;

/* left * rows^T * scale, added to what `panel` holds if `accumulates`. Its spare lanes are computed too. */
static matrix multiply_into_panel(real *panel, const head *h, matrix left, matrix rows, real scale,
                                  bool accumulates)
{
    matrix right = pack(h->space.queries, transposed(rows));
    right.columns = right.row_step;
    for (int64_t i = 0; scale != 1 && i < right.rows * right.columns; i++)
        right.data[i] *= scale;
    matrix out = {.rows = left.rows, .columns = rows.rows, .row_step = right.columns, .column_step = 1};
    out.data = panel;
    multiply(out, left, right, accumulates, h->space.block);
    return out;
}

/* For the panel of queries from `first`, with rows for as many keys as they can see. */
static matrix weights_of(const head *h, int64_t first)
{
    matrix q = rows_of(h->q, first, PANEL), k = h->is_causal ? rows_of(h->k, 0, first + q.rows) : h->k;
    if (h->mask.data)
        pack(h->space.weights, rows_of(transposed(rows_of(h->mask, first, PANEL)), 0, k.rows));
    matrix scores = multiply_into_panel(h->space.weights, h, k, q, h->scale, h->mask.data != NULL);
    if (h->is_causal)
        hide_future(scores, first);
    normalise_columns(scores);
    return scores;
}

/* One query, as in generating text, would fill one lane. So its vectors run along the features, and its
 * weights are one contiguous column. */
static bool has_lone_query(const head *h)
{
    return h->q.rows == 1 && !h->is_causal && h->q.column_step == 1 && h->k.column_step == 1;
}

static matrix lone_weights_of(const head *h)
{
    const int64_t keys = h->k.rows;
    real *x = h->space.weights;
    for (int64_t key = 0; key < keys; key++)
        x[key] = h->scale * row_dot(h->q.data, h->k.data + key * h->k.row_step, h->q.columns);
    for (int64_t key = 0; h->mask.data && key < keys; key++)
        x[key] += h->mask.data[key * h->mask.column_step];

    real largest = row_largest(x, keys), shift = largest == -(real)INFINITY ? 0 : largest;
#pragma omp simd
    for (int64_t key = 0; key < keys; key++)
        x[key] = flushed_exp(x[key] - shift);
    real total = row_sum(x, keys), factor = total == 0 ? 0 : 1 / total;
    for (int64_t key = 0; key < keys; key++)
        x[key] *= factor;
    return (matrix){x, keys, 1, 1, 1};
}

static void attend(const head *h, int64_t first, matrix out)
{
    matrix weights = has_lone_query(h) ? lone_weights_of(h) : weights_of(h, first);
    multiply(rows_of(out, first, PANEL), transposed(weights), rows_of(h->v, 0, weights.rows), false,
             h->space.block);
}

/* Sets the panel's rows of the query's gradient, and adds to the other two. */
static void attend_backward(const head *h, int64_t first, matrix grad, const matrix *grads)
{
    grad = rows_of(grad, first, PANEL);
    matrix weights = weights_of(h, first);
    const int64_t keys = weights.rows;
    matrix slopes = multiply_into_panel(h->space.slopes, h, rows_of(h->v, 0, keys), grad, 1, false);
    differentiate_columns(slopes, weights.data, h->scale);

    real *block = h->space.block;
    multiply(rows_of(grads[ARG_VALUE], 0, keys), weights, grad, true, block);
    multiply(rows_of(grads[ARG_KEY], 0, keys), slopes, rows_of(h->q, first, PANEL), true, block);
    multiply(rows_of(grads[ARG_QUERY], first, PANEL), transposed(slopes), rows_of(h->k, 0, keys), false,
             block);
}

/* Sharing the heads ------------------------------------------------------------------------- */

typedef struct attention_job {
    const tide_call *call;
    int64_t heads, panels;
    int64_t keys, width; /* the longer of a query's and a value's rows */
    real *scratch;
    int64_t scratch_step;
} attention_job;

/* Matrix number `index` of `x`, broadcast to the query's stack. Its sizes are left to the caller. */
static matrix locate(const attention_job *job, const tide_tensor *x, int64_t index)
{
    const tide_shape *shape = &job->call->args[ARG_QUERY].tensor->shape;
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, x, shape->rank);
    real *data = tide_tensor_data(x);
    for (int dim = shape->rank - 3; dim >= 0; index /= shape->dims[dim--])
        data += index % shape->dims[dim] * strides[dim];
    return (matrix){
        .data = data, .row_step = strides[shape->rank - 2], .column_step = strides[shape->rank - 1]};
}

static matrix matrix_at(const attention_job *job, const tide_tensor *x, int64_t index)
{
    matrix m = locate(job, x, index);
    m.rows = x->shape.dims[x->shape.rank - 2];
    m.columns = x->shape.dims[x->shape.rank - 1];
    return m;
}

static head head_at(const attention_job *job, int64_t index, int worker)
{
    const tide_value *args = job->call->args;
    head h = {
        .q = matrix_at(job, args[ARG_QUERY].tensor, index),
        .k = matrix_at(job, args[ARG_KEY].tensor, index),
        .v = matrix_at(job, args[ARG_VALUE].tensor, index),
        .is_causal = args[ARG_CAUSAL].integer,
        .scale = (real)args[ARG_SCALE].real,
    };
    if (args[ARG_MASK].tensor) {
        h.mask = locate(job, args[ARG_MASK].tensor, index);
        h.mask.rows = h.q.rows;
        h.mask.columns = h.k.rows;
    }
    h.space.block = job->scratch + worker * job->scratch_step;
    h.space.queries = h.space.block + BLOCK_DEPTH * PANEL;
    h.space.weights = h.space.queries + job->width * PANEL;
    h.space.slopes = h.space.weights + job->keys * PANEL;
    return h;
}

static void forward_panels(void *context, int64_t begin, int64_t end, int worker)
{
    const attention_job *job = context;
    for (int64_t item = begin; item < end; item++) {
        /* From both ends in turn, since later queries of a causal head see more keys. */
        int64_t index = item / job->panels, turn = item % job->panels;
        int64_t panel = turn % 2 ? job->panels - 1 - turn / 2 : turn / 2;
        head h = head_at(job, index, worker);
        attend(&h, panel * PANEL, matrix_at(job, job->call->results.tensors[0], index));
    }
}

static void backward_heads(void *context, int64_t begin, int64_t end, int worker)
{
    const attention_job *job = context;
    for (int64_t index = begin; index < end; index++) {
        head h = head_at(job, index, worker);
        matrix grad = matrix_at(job, job->call->args[ARG_GRAD].tensor, index), grads[3];
        for (int i = ARG_QUERY; i <= ARG_VALUE; i++)
            grads[i] = matrix_at(job, job->call->results.tensors[i], index);
        for (int i = ARG_KEY; i <= ARG_VALUE; i++)
            for (int64_t key = 0; key < job->keys; key++)
                memset(rows_of(grads[i], key, 1).data, 0, (size_t)grads[i].columns * sizeof(real));
        for (int64_t panel = 0; panel < job->panels; panel++)
            attend_backward(&h, panel * PANEL, grad, grads);
    }
}

static tide_status run(const tide_call *call, tide_pool *pool, bool is_backward)
{
    const tide_shape *q = &call->args[ARG_QUERY].tensor->shape, *v = &call->args[ARG_VALUE].tensor->shape;
    const int rank = q->rank;
    attention_job job = {
        .call = call,
        .heads = tide_shape_product(q, 0, rank - 2),
        .panels = tide_ceil_div(q->dims[rank - 2], PANEL),
        .keys = v->dims[rank - 2],
        .width = tide_max(q->dims[rank - 1], v->dims[rank - 1]),
    };
    int64_t items = is_backward ? job.heads : job.heads * job.panels;
    /* Each item reads its head's keys and values at least once. */
    int64_t grain = tide_ceil_div(tide_ceil_div(TIDE_GRAIN / 4, job.keys + 1), job.width + 1);
    int workers = tide_workers_for(items, grain);
    int64_t rows = BLOCK_DEPTH + job.width + (is_backward ? 2 : 1) * job.keys;
    job.scratch = tide_pool_scratch(pool, rows, (size_t)workers * PANEL * sizeof(real));
    if (!job.scratch)
        return TIDE_OUT_OF_MEMORY;
    job.scratch_step = rows * PANEL;
    tide_run_workers(workers, items, is_backward ? backward_heads : forward_panels, &job);
    return TIDE_OK;
}

static tide_status forward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, false);
}

static tide_status backward(tide_call *call, tide_pool *pool)
{
    return run(call, pool, true);
}

TIDE_CPU_KERNEL(attention, forward);
TIDE_CPU_KERNEL(attention_backward, backward);
