#include "ops/cells.h"

/* An LSTM's four gates, or a GRU's three. */
enum { ADMIT, FORGET, CANDIDATE, EMIT };
enum { RESET, KEEP, PROPOSAL };

static tide_tensor *gate_of(tide_builder *b, tide_tensor *all, tide_cell cell, int gate)
{
    int64_t width = all->shape.dims[1] / tide_gate_count(cell);
    return TIDE_CALL(b, slice, all, 1, gate * width, width);
}

static tide_activity activate_gru(tide_builder *b, tide_tensor *gates, tide_tensor *sums, tide_tensor *hidden)
{
    tide_activity a = {0};
    for (int gate = RESET; gate <= PROPOSAL; gate++) {
        tide_tensor *sum = gate_of(b, sums, TIDE_CELL_GRU, gate);
        sum = gate == PROPOSAL ? TIDE_CALL(b, mul, sum, a.gates[RESET]) : sum;
        sum = TIDE_CALL(b, add, sum, gate_of(b, gates, TIDE_CELL_GRU, gate));
        a.gates[gate] = gate == PROPOSAL ? TIDE_CALL(b, tanh, sum) : TIDE_CALL(b, sigmoid, sum);
    }
    tide_tensor *change = TIDE_CALL(b, sub, hidden, a.gates[PROPOSAL]);
    a.hidden = TIDE_CALL(b, add, a.gates[PROPOSAL], TIDE_CALL(b, mul, change, a.gates[KEEP]));
    return a;
}

tide_activity tide_activate(tide_builder *b, tide_cell cell, tide_tensor *gates, tide_tensor *sums,
                            tide_tensor *previous)
{
    if (cell == TIDE_CELL_GRU)
        return activate_gru(b, gates, sums, previous);
    tide_tensor *total = TIDE_CALL(b, add, gates, sums);
    if (cell != TIDE_CELL_LSTM)
        return (tide_activity){.hidden = cell == TIDE_CELL_TANH ? TIDE_CALL(b, tanh, total)
                                                                : TIDE_CALL(b, relu, total)};

    tide_activity a;
    for (int gate = ADMIT; gate <= EMIT; gate++) {
        tide_tensor *sum = gate_of(b, total, cell, gate);
        a.gates[gate] = gate == CANDIDATE ? TIDE_CALL(b, tanh, sum) : TIDE_CALL(b, sigmoid, sum);
    }
    tide_tensor *admitted = TIDE_CALL(b, mul, a.gates[ADMIT], a.gates[CANDIDATE]);
    a.cell = TIDE_CALL(b, add, admitted, TIDE_CALL(b, mul, a.gates[FORGET], previous));
    a.squashed_cell = TIDE_CALL(b, tanh, a.cell);
    a.hidden = TIDE_CALL(b, mul, a.gates[EMIT], a.squashed_cell);
    return a;
}

static tide_step_grads differentiate_gru(tide_builder *b, const tide_activity *a, tide_tensor *sums,
                                         tide_tensor *previous, tide_tensor *grad)
{
    tide_tensor *const *gates = a->gates, *kept = TIDE_CALL(b, mul, grad, gates[KEEP]);
    tide_tensor *proposal = TIDE_CALL(b, tanh_backward, TIDE_CALL(b, sub, grad, kept), gates[PROPOSAL]);
    tide_tensor *keep = TIDE_CALL(b, mul, grad, TIDE_CALL(b, sub, previous, gates[PROPOSAL]));
    tide_tensor *reset = TIDE_CALL(b, mul, proposal, gate_of(b, sums, TIDE_CELL_GRU, PROPOSAL));
    keep = TIDE_CALL(b, sigmoid_backward, keep, gates[KEEP]);
    reset = TIDE_CALL(b, sigmoid_backward, reset, gates[RESET]);
    tide_tensor *proposal_sum = TIDE_CALL(b, mul, proposal, gates[RESET]);
    return (tide_step_grads){.hidden = kept,
                             .gates = TIDE_CALL(b, join, TIDE_TENSORS(reset, keep, proposal), 1),
                             .sums = TIDE_CALL(b, join, TIDE_TENSORS(reset, keep, proposal_sum), 1)};
}

static tide_step_grads differentiate_lstm(tide_builder *b, const tide_activity *a, tide_tensor *previous,
                                          tide_step_grads grad)
{
    tide_tensor *emitted = TIDE_CALL(b, mul, grad.hidden, a->gates[EMIT]);
    tide_tensor *cell = TIDE_CALL(b, add, grad.cell, TIDE_CALL(b, tanh_backward, emitted, a->squashed_cell));
    tide_tensor *partners[] = {a->gates[CANDIDATE], previous, a->gates[ADMIT], a->squashed_cell}, *parts[4];
    for (int gate = ADMIT; gate <= EMIT; gate++) {
        tide_tensor *part = TIDE_CALL(b, mul, gate == EMIT ? grad.hidden : cell, partners[gate]);
        parts[gate] = gate == CANDIDATE ? TIDE_CALL(b, tanh_backward, part, a->gates[gate])
                                        : TIDE_CALL(b, sigmoid_backward, part, a->gates[gate]);
    }
    tide_tensor *gates = TIDE_CALL(b, join, ((tide_tensors){parts, 4}), 1);
    return (tide_step_grads){
        .cell = TIDE_CALL(b, mul, cell, a->gates[FORGET]), .gates = gates, .sums = gates};
}

tide_step_grads tide_differentiate_step(tide_builder *b, tide_cell cell, tide_tensor *gates,
                                        tide_tensor *sums, tide_tensor *previous, tide_step_grads grad)
{
    tide_activity a = tide_activate(b, cell, gates, sums, previous);
    if (cell == TIDE_CELL_GRU)
        return differentiate_gru(b, &a, sums, previous, grad.hidden);
    if (cell == TIDE_CELL_LSTM)
        return differentiate_lstm(b, &a, previous, grad);
    tide_tensor *total = cell == TIDE_CELL_TANH ? TIDE_CALL(b, tanh_backward, grad.hidden, a.hidden)
                                                : TIDE_CALL(b, gate, grad.hidden, a.hidden, 0);
    return (tide_step_grads){.gates = total, .sums = total};
}
