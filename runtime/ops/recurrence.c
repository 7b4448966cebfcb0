/* Recurrent layers.
 *
 * Only the product with the hidden state has to wait for the step before. One fused op, _recur, runs
 * that loop; the products with the inputs, and every weight's gradient, are each one large product. */
#include "ops/recurrence.h"

#include "ops/cells.h"

typedef struct schedule {
    tide_ints batch_sizes;
    tide_cell cell;
    bool reverse;
    int64_t batch, rows;
} schedule;

/* `args` are TIDE_SCHEDULE_PARAMS, and `packed` has a row for each step of each sequence. */
static tide_status read_schedule(schedule *out, const tide_value *args, const tide_tensor *packed)
{
    tide_ints sizes = args[0].ints;
    *out = (schedule){sizes, (tide_cell)args[1].integer, args[2].integer, 0, 0};
    TIDE_REQUIRE(packed->shape.rank == 2 && sizes.count > 0, "%s is not the rows of at least one step",
                 TIDE_SHOW(packed));
    out->batch = sizes.items[0];
    bool fits = true;
    for (size_t t = 0; fits && t < sizes.count; t++) {
        int64_t limit = tide_min(sizes.items[t - (t > 0)], packed->shape.dims[0] - out->rows);
        fits = sizes.items[t] >= 0 && sizes.items[t] <= limit;
        out->rows += sizes.items[t];
    }
    TIDE_REQUIRE(fits && out->rows == packed->shape.dims[0],
                 "batch_sizes does not fit %s\n  it must add up to the number of rows, and never rise",
                 TIDE_SHOW(packed));
    return TIDE_OK;
}

static tide_status require_like(const tide_tensor *x, const char *name, const tide_shape *shape,
                                const tide_tensor *model)
{
    TIDE_REQUIRE(!x || (x->dtype == model->dtype && tide_shape_equal(&x->shape, shape)),
                 "%s is %s, but must be %s%s", name, TIDE_SHOW(x), tide_dtype_short_name(model->dtype),
                 TIDE_SHOW_SHAPE(shape));
    return TIDE_OK;
}

/* Every step, in ops ------------------------------------------------------------------------ */

/* A slice's gradient is as large as what it was cut from, so steps are reached by halving. */
// NOLINTNEXTLINE(misc-no-recursion)
static void cut_steps(tide_builder *b, tide_tensor **steps, tide_tensor *packed, tide_ints batch_sizes)
{
    if (batch_sizes.count == 1) {
        *steps = packed;
        return;
    }
    size_t half = batch_sizes.count / 2;
    int64_t rows = 0;
    for (size_t t = 0; t < half; t++)
        rows += batch_sizes.items[t];
    cut_steps(b, steps, TIDE_CALL(b, slice, packed, 0, 0, rows), (tide_ints){batch_sizes.items, half});
    cut_steps(b, steps + half, TIDE_CALL(b, slice, packed, 0, rows, packed->shape.dims[0] - rows),
              (tide_ints){batch_sizes.items + half, batch_sizes.count - half});
}

/* The next four pass NULL on. */

static tide_tensor *rows_at(tide_builder *b, tide_tensor *packed, const tide_step *step)
{
    return packed ? TIDE_CALL(b, slice, packed, 0, step->first_row, step->rows) : NULL;
}

static tide_tensor *first_rows(tide_builder *b, tide_tensor *state, int64_t count)
{
    return !state || count == state->shape.dims[0] ? state : TIDE_CALL(b, slice, state, 0, 0, count);
}

static tide_tensor *with_first_rows(tide_builder *b, tide_tensor *state, tide_tensor *rows)
{
    if (!state || rows->shape.dims[0] == state->shape.dims[0])
        return rows;
    int64_t count = rows->shape.dims[0];
    tide_tensor *rest = TIDE_CALL(b, slice, state, 0, count, state->shape.dims[0] - count);
    return TIDE_CALL(b, join, TIDE_TENSORS(rows, rest), 0);
}

static tide_tensor *plus(tide_builder *b, tide_tensor *x, tide_tensor *extra)
{
    return x && extra ? TIDE_CALL(b, add, x, extra) : x;
}

typedef struct unrolling {
    tide_tensor *weight, *bias, *projection;
    tide_tensor *hidden, *cell;        /* the first state, and afterwards the last */
    tide_tensors hiddens, sums, cells; /* of each step */
} unrolling;

static tide_status unroll(tide_builder *b, unrolling *u, const schedule *s, tide_tensor *gates)
{
    size_t count = s->batch_sizes.count;
    tide_tensors inputs = tide_builder_list(b, count);
    u->hiddens = tide_builder_list(b, count);
    u->sums = tide_builder_list(b, count);
    u->cells = tide_builder_list(b, count);
    TIDE_TRY(b->status);
    cut_steps(b, inputs.items, gates, s->batch_sizes);
    for (tide_step step = tide_first_step(s->batch_sizes, s->rows, s->reverse); tide_step_exists(&step);
         tide_next_step(&step)) {
        tide_tensor *hidden = first_rows(b, u->hidden, step.rows), *cell = first_rows(b, u->cell, step.rows);
        tide_tensor *sums = u->sums.items[step.index] = TIDE_CALL(b, affine, hidden, u->weight, u->bias);
        tide_activity a = tide_activate(b, s->cell, inputs.items[step.index], sums, cell ? cell : hidden);
        hidden = u->projection ? TIDE_CALL(b, affine, a.hidden, u->projection) : a.hidden;
        u->hidden = with_first_rows(b, u->hidden, u->hiddens.items[step.index] = hidden);
        u->cell = with_first_rows(b, u->cell, u->cells.items[step.index] = a.cell);
    }
    return b->status;
}

/* The fused op ------------------------------------------------------------------------------ */

/* `width` is that of the hidden state. */
static tide_status check_shared_args(schedule *s, int64_t *width, const tide_value *args)
{
    const tide_tensor *gates = args[TIDE_RECUR_GATES].tensor;
    TIDE_TRY(read_schedule(s, &args[TIDE_RECUR_BATCH_SIZES], gates));
    *width = gates->shape.dims[1] / tide_gate_count(s->cell);
    int64_t all = *width * tide_gate_count(s->cell);
    TIDE_TRY(require_like(gates, "gates", TIDE_SHAPE(s->rows, all), gates));
    return require_like(args[TIDE_RECUR_WEIGHT].tensor, "weight_hh", TIDE_SHAPE(all, *width), gates);
}

static tide_status check_has_cell(const schedule *s, const tide_tensor *cell)
{
    TIDE_REQUIRE((cell != NULL) == (s->cell == TIDE_CELL_LSTM),
                 "an LSTM, and only an LSTM, has a cell state");
    return TIDE_OK;
}

static tide_status infer_recur(tide_call *call)
{
    const tide_value *args = call->args;
    const tide_tensor *gates = args[TIDE_RECUR_GATES].tensor, *cell = args[TIDE_RECUR_FIRST_CELL].tensor;
    schedule s;
    int64_t width;
    TIDE_TRY(check_shared_args(&s, &width, args));
    TIDE_TRY(check_has_cell(&s, cell));
    TIDE_TRY(require_like(args[TIDE_RECUR_BIAS].tensor, "bias_hh", TIDE_SHAPE(gates->shape.dims[1]), gates));
    TIDE_TRY(require_like(args[TIDE_RECUR_FIRST_HIDDEN].tensor, "hidden", TIDE_SHAPE(s.batch, width), gates));
    TIDE_TRY(require_like(cell, "cell_state", TIDE_SHAPE(s.batch, width), gates));
    TIDE_TRY(tide_infer(call, 0, gates->dtype, TIDE_SHAPE(s.rows, width), NULL));
    TIDE_TRY(tide_infer(call, 1, gates->dtype, &gates->shape, NULL));
    return cell ? tide_infer(call, 2, gates->dtype, TIDE_SHAPE(s.rows, width), NULL) : TIDE_OK;
}

static tide_status recur(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    unrolling u = {.weight = args[TIDE_RECUR_WEIGHT].tensor,
                   .bias = args[TIDE_RECUR_BIAS].tensor,
                   .hidden = args[TIDE_RECUR_FIRST_HIDDEN].tensor,
                   .cell = args[TIDE_RECUR_FIRST_CELL].tensor};
    schedule s;
    TIDE_TRY(read_schedule(&s, &args[TIDE_RECUR_BATCH_SIZES], args[TIDE_RECUR_GATES].tensor));
    TIDE_TRY(unroll(b, &u, &s, args[TIDE_RECUR_GATES].tensor));
    tide_return_at(call, 1, TIDE_CALL(b, join, u.sums, 0));
    if (u.cell)
        tide_return_at(call, 2, TIDE_CALL(b, join, u.cells, 0));
    return tide_return(call, TIDE_CALL(b, join, u.hiddens, 0));
}

/* For each row, the position of the state that it started from; then that of each sequence's last state.
 * The positions count the rows of all steps, and then those of the first state. */
static tide_tensor *trace_states(tide_builder *b, const schedule *s, tide_device device)
{
    int64_t *positions = tide_pool_scratch(&b->owned, s->rows + s->batch, sizeof *positions);
    if (!positions) {
        tide_builder_fail(b, TIDE_OUT_OF_MEMORY);
        return NULL;
    }
    int64_t *latest = positions + s->rows;
    for (int64_t i = 0; i < s->batch; i++)
        latest[i] = TIDE_INDEX_BASE + s->rows + i;
    for (tide_step step = tide_first_step(s->batch_sizes, s->rows, s->reverse); tide_step_exists(&step);
         tide_next_step(&step)) {
        for (int64_t i = 0; i < step.rows; i++) {
            positions[step.first_row + i] = latest[i];
            latest[i] = TIDE_INDEX_BASE + step.first_row + i;
        }
    }
    tide_tensor *trace = NULL;
    if (tide_builder_check(
            b, tide_tensor_from_host(&trace, positions, TIDE_SHAPE(s->rows + s->batch), TIDE_INT64, device)))
        tide_builder_check(b, tide_pool_add(&b->owned, trace));
    else
        tide_tensor_release(trace);
    return b->status == TIDE_OK ? trace : NULL;
}

static tide_tensor *previous_states(tide_builder *b, tide_tensor *positions, tide_tensor *all,
                                    tide_value first)
{
    return TIDE_CALL(b, index_select, TIDE_CALL(b, join, TIDE_TENSORS(all, first.tensor), 0), 0, positions);
}

static void recur_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    tide_tensor *gates = args[TIDE_RECUR_GATES].tensor;
    schedule s;
    if (!tide_builder_check(b, read_schedule(&s, &args[TIDE_RECUR_BATCH_SIZES], gates)))
        return;
    tide_tensor *trace = trace_states(b, &s, gates->device),
                *positions = TIDE_CALL(b, slice, trace, 0, 0, s.rows);
    tide_tensor *hidden = previous_states(b, positions, v->results[0], args[TIDE_RECUR_FIRST_HIDDEN]);
    tide_tensor *previous = s.cell == TIDE_CELL_LSTM
                                ? previous_states(b, positions, v->results[2], args[TIDE_RECUR_FIRST_CELL])
                                : hidden;
    tide_results grads =
        TIDE_CALL_ALL(b, recur_backward, gates, args[TIDE_RECUR_WEIGHT], s.batch_sizes, s.cell, s.reverse,
                      v->results[1], previous, v->grad_out[0], v->grad_out[1], v->grad_out[2]);
    tide_tensor *sums = grads.tensors[1];
    v->grad_in[TIDE_RECUR_GATES] = grads.tensors[0];
    if (v->wanted[TIDE_RECUR_WEIGHT])
        v->grad_in[TIDE_RECUR_WEIGHT] = TIDE_CALL(b, matmul, TIDE_CALL(b, t, sums), hidden);
    v->grad_in[TIDE_RECUR_BIAS] = sums;
    v->grad_in[TIDE_RECUR_FIRST_HIDDEN] = grads.tensors[2];
    v->grad_in[TIDE_RECUR_FIRST_CELL] = grads.tensors[3];
}

#define SHARED_PARAMS "Tensor gates, Tensor weight, " TIDE_SCHEDULE_PARAMS
#define EVERYTHING \
    (TIDE_ARG(TIDE_RECUR_GATES) | TIDE_ARG(TIDE_RECUR_WEIGHT) | TIDE_ARG(TIDE_RECUR_FIRST_HIDDEN) | \
     TIDE_ARG(TIDE_RECUR_FIRST_CELL) | TIDE_RESULT(0) | TIDE_RESULT(1) | TIDE_RESULT(2))

TIDE_OP(recur,
    "_recur(" SHARED_PARAMS ", Tensor? bias, Tensor hidden, Tensor? cell_state=nil) -> Tensor, Tensor, Tensor?",
    .doc = "For every step: the hidden state, the sums, and an LSTM's cell state.",
    .dtypes = TIDE_FLOATS, .infer = infer_recur, .compose = recur, .vjp = recur_vjp, .domain = {-0.7, 0.7},
    .reads = {EVERYTHING, EVERYTHING, [TIDE_RECUR_BIAS] = EVERYTHING, EVERYTHING, EVERYTHING},
    .samples = "f[2*n+1,4*k], f[4*k,k], {n,n,1}, 'lstm', false, f[4*k], f[n,k], f[n,k]; "
               "f[2*n+1,3*k], f[3*k,k], {n,n,1}, 'gru', true, f[3*k], f[n,k]; "
               "f[4,k+16], f[k+16,k+16], {2,2}, 'tanh', false, nil, f[2,k+16]; "
               "f[3,k], f[k,k], {2,1}, 'relu', true, f[k], f[2,k]");

static tide_status infer_recur_backward(tide_call *call)
{
    const tide_value *args = call->args;
    const tide_tensor *gates = args[TIDE_RECUR_GATES].tensor;
    schedule s;
    int64_t width;
    TIDE_TRY(check_shared_args(&s, &width, args));
    for (int i = TIDE_RECUR_SUMS; i <= TIDE_RECUR_GRAD_CELLS; i++) {
        bool is_sums = i == TIDE_RECUR_SUMS || i == TIDE_RECUR_GRAD_SUMS;
        TIDE_TRY(require_like(args[i].tensor, call->op->schema.params[i].name,
                              is_sums ? &gates->shape : TIDE_SHAPE(s.rows, width), gates));
    }
    for (int i = 0; i < 3 + (s.cell == TIDE_CELL_LSTM); i++)
        TIDE_TRY(tide_infer(call, i, gates->dtype, i < 2 ? &gates->shape : TIDE_SHAPE(s.batch, width), NULL));
    return TIDE_OK;
}

static tide_status recur_backward(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *gates = args[TIDE_RECUR_GATES].tensor, *weight = args[TIDE_RECUR_WEIGHT].tensor;
    schedule s;
    TIDE_TRY(read_schedule(&s, &args[TIDE_RECUR_BATCH_SIZES], gates));
    tide_tensors of_gates = tide_builder_list(b, s.batch_sizes.count),
                 of_sums = tide_builder_list(b, of_gates.count);
    tide_tensor *hidden = TIDE_CALL(b, new_zeros, gates, TIDE_SHAPE(s.batch, weight->shape.dims[1]));
    tide_tensor *cell = s.cell == TIDE_CELL_LSTM ? hidden : NULL;
    TIDE_TRY(b->status);
    for (tide_step step = tide_first_step(s.batch_sizes, s.rows, !s.reverse); tide_step_exists(&step);
         tide_next_step(&step)) {
        tide_tensor *now[TIDE_RECUR_GRAD_CELLS + 1];
        for (int i = TIDE_RECUR_SUMS; i <= TIDE_RECUR_GRAD_CELLS; i++)
            now[i] = rows_at(b, args[i].tensor, &step);
        tide_step_grads grad = {.hidden =
                                    plus(b, first_rows(b, hidden, step.rows), now[TIDE_RECUR_GRAD_HIDDEN]),
                                .cell = plus(b, first_rows(b, cell, step.rows), now[TIDE_RECUR_GRAD_CELLS])};
        grad = tide_differentiate_step(b, s.cell, rows_at(b, gates, &step), now[TIDE_RECUR_SUMS],
                                       now[TIDE_RECUR_PREVIOUS], grad);
        of_gates.items[step.index] = grad.gates;
        tide_tensor *sums = of_sums.items[step.index] = plus(b, grad.sums, now[TIDE_RECUR_GRAD_SUMS]);
        hidden = with_first_rows(b, hidden, plus(b, TIDE_CALL(b, matmul, sums, weight), grad.hidden));
        cell = with_first_rows(b, cell, grad.cell);
    }
    tide_return_at(call, 1, TIDE_CALL(b, join, of_sums, 0));
    tide_return_at(call, 2, hidden);
    if (cell)
        tide_return_at(call, 3, cell);
    return tide_return(call, TIDE_CALL(b, join, of_gates, 0));
}

TIDE_OP(recur_backward,
    "_recur_backward(" SHARED_PARAMS ", Tensor sums, Tensor previous, Tensor? grad_hidden, "
    "Tensor? grad_sums=nil, Tensor? grad_cells=nil) -> Tensor, Tensor, Tensor, Tensor?",
    .doc = "The gradients of _recur's gates, of its sums, and of its first hidden and cell states.",
    .dtypes = TIDE_FLOATS, .infer = infer_recur_backward, .compose = recur_backward, .domain = {-0.7, 0.7},
    .samples = "f[3,4*k], f[4*k,k], {2,1}, 'lstm', true, f[3,4*k], f[3,k], f[3,k], f[3,4*k], f[3,k]; "
               "f[3,3*k], f[3*k,k], {2,1}, 'gru', false, f[3,3*k], f[3,k], f[3,k]; "
               "f[2*n,k], f[k,k], {n,n}, 'tanh', false, f[2*n,k], f[2*n,k], nil, f[2*n,k]");

/* A layer ----------------------------------------------------------------------------------- */

static tide_status recurrent_layer(tide_builder *b, tide_call *call)
{
    enum { INPUT, SCHEDULE, HIDDEN = SCHEDULE + 3, CELL, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, WEIGHT_HR };
    const tide_value *args = call->args;
    unrolling u = {.weight = args[WEIGHT_HH].tensor,
                   .bias = args[BIAS_HH].tensor,
                   .projection = args[WEIGHT_HR].tensor,
                   .hidden = args[HIDDEN].tensor,
                   .cell = args[CELL].tensor};
    schedule s;
    TIDE_TRY(read_schedule(&s, &args[SCHEDULE], args[INPUT].tensor));
    TIDE_TRY(check_has_cell(&s, u.cell));
    tide_tensor *gates = TIDE_CALL(b, affine, args[INPUT], args[WEIGHT_IH], args[BIAS_IH]);
    TIDE_TRY(b->status);
    int64_t all = gates->shape.dims[1], width = all / tide_gate_count(s.cell);
    int64_t outputs = u.projection ? u.projection->shape.dims[0] : width;
    TIDE_TRY(require_like(u.projection, "weight_hr", TIDE_SHAPE(outputs, width), gates));
    TIDE_TRY(require_like(u.weight, "weight_hh", TIDE_SHAPE(all, outputs), gates));
    TIDE_TRY(require_like(u.hidden, "hidden", TIDE_SHAPE(s.batch, outputs), gates));
    TIDE_TRY(require_like(u.cell, "cell_state", TIDE_SHAPE(s.batch, width), gates));

    /* The fused op has no projection, and one step does not repay its rearranging of the weight. */
    tide_tensor *output;
    if (u.projection || s.batch_sizes.count == 1) {
        TIDE_TRY(unroll(b, &u, &s, gates));
        output = TIDE_CALL(b, join, u.hiddens, 0);
    } else {
        tide_results all_steps = TIDE_CALL_ALL(b, recur, gates, u.weight, s.batch_sizes, s.cell, s.reverse,
                                               u.bias, u.hidden, u.cell);
        tide_tensor *trace = trace_states(b, &s, call->device),
                    *last = TIDE_CALL(b, slice, trace, 0, s.rows, s.batch);
        output = all_steps.tensors[0];
        u.hidden = TIDE_CALL(b, index_select, output, 0, last);
        u.cell = u.cell ? TIDE_CALL(b, index_select, all_steps.tensors[2], 0, last) : NULL;
    }
    tide_return_at(call, 1, u.hidden);
    if (u.cell)
        tide_return_at(call, 2, u.cell);
    return tide_return(call, output);
}

TIDE_OP(recurrent_layer,
    "_recurrent_layer(Tensor input, " TIDE_SCHEDULE_PARAMS ", Tensor hidden, Tensor? cell_state, "
    "Tensor weight_ih, Tensor weight_hh, Tensor? bias_ih=nil, Tensor? bias_hh=nil, Tensor? weight_hr=nil) "
    "-> Tensor, Tensor, Tensor?",
    .doc = "One direction of one layer on packed sequences: every hidden state, the last, and the last cell state.",
    .dtypes = TIDE_FLOATS, .compose = recurrent_layer, .domain = {-0.7, 0.7},
    .samples = "f[5,m], {2,2,1}, 'lstm', true, f[2,j], f[2,2], f[8,m], f[8,j], f[8], f[8], f[j,2]; "
               "f[5,m], {2,2,1}, 'lstm', false, f[2,2], f[2,2], f[8,m], f[8,2]; "
               "f[n,m], {n}, 'gru', false, f[n,2], nil, f[6,m], f[6,2], f[6], f[6]",
    TIDE_AUTOCAST(LOWER, LOWER));
