/* All of a recurrent cell's arithmetic for one step, so that a step is a product and one more launch. A
 * thread takes one unit of one sequence, with all of its gates. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

/* Arrays are row-major, and start at the step's first row. A state has a row for each sequence. */
typedef struct tide_cuda_cell {
    int64_t count; /* rows times width */
    tide_cuda_divisor width;
    int gate_count; /* which tells an LSTM, a GRU and the rest apart */
    bool is_relu;
    const void *gates, *sums;
    const void *previous; /* an LSTM's cell, or else the hidden state */
} tide_cuda_cell;

typedef struct tide_cuda_advance {
    tide_cuda_cell cell;
    void *hidden_state, *cell_state;
    void *hiddens, *cells;
} tide_cuda_advance;

typedef struct tide_cuda_retreat {
    tide_cuda_cell cell;
    const void *grad_hiddens, *extra_grad_sums, *grad_cells; /* each may be NULL */
    const void *through_sums; /* a state: what the later step's sums add to the hidden state's gradient */
    void *carried;            /* a state: the gradient of `previous`, but for that */
    void *grad_gates, *grad_sums;
} tide_cuda_retreat;

#ifdef __CUDACC__

#include "core/scalar_math.h"

/* An LSTM's four gates, or a GRU's three. */
enum { ADMIT, FORGET, CANDIDATE, EMIT };
enum { RESET, KEEP, PROPOSAL };
enum { GRU = 3, LSTM = 4 };

template <class T> inline math_type<T> read(const void *array, int64_t at)
{
    return array ? convert<math_type<T>>(((const T *)array)[at]) : 0;
}

template <class T> inline void write(void *array, int64_t at, math_type<T> value)
{
    ((T *)array)[at] = convert<T>(value);
}

template <class T> struct activity {
    typedef math_type<T> real;
    int64_t first, width; /* where the unit's gates are */
    real gates[4], previous, hidden, cell, squashed_cell, proposal_sum;

    int64_t place(int gate) const
    {
        return first + gate * width;
    }

    activity(const tide_cuda_cell &c, int64_t i) : width(c.width.value)
    {
        first = i + divide(i, c.width) * width * (c.gate_count - 1);
        auto total = [&](int gate) { return read<T>(c.gates, place(gate)) + read<T>(c.sums, place(gate)); };
        previous = read<T>(c.previous, i);
        if (c.gate_count == LSTM) {
#pragma unroll
            for (int gate = ADMIT; gate <= EMIT; gate++)
                gates[gate] = gate == CANDIDATE ? s_tanh(total(gate)) : s_sigmoid(total(gate));
            cell = gates[FORGET] * previous + gates[ADMIT] * gates[CANDIDATE];
            squashed_cell = s_tanh(cell);
            hidden = gates[EMIT] * squashed_cell;
        } else if (c.gate_count == GRU) {
            gates[RESET] = s_sigmoid(total(RESET));
            gates[KEEP] = s_sigmoid(total(KEEP));
            proposal_sum = read<T>(c.sums, place(PROPOSAL));
            gates[PROPOSAL] = s_tanh(read<T>(c.gates, place(PROPOSAL)) + gates[RESET] * proposal_sum);
            hidden = gates[PROPOSAL] + gates[KEEP] * (previous - gates[PROPOSAL]);
        } else {
            real sum = total(0);
            hidden = !c.is_relu ? s_tanh(sum) : sum < 0 ? 0 : sum;
        }
    }
};

template <class T> __global__ void advance(ARGUMENTS tide_cuda_advance a)
{
    EACH_INDEX (int64_t, i, a.cell.count) {
        activity<T> now(a.cell, i);
        write<T>(a.hidden_state, i, now.hidden);
        write<T>(a.hiddens, i, now.hidden);
        if (a.cell.gate_count == LSTM) {
            write<T>(a.cell_state, i, now.cell);
            write<T>(a.cells, i, now.cell);
        }
    }
}

template <class T> __global__ void retreat(ARGUMENTS tide_cuda_retreat a)
{
    typedef math_type<T> real;
    auto sigmoid_slope = [](real y) { return y * (1 - y); };
    auto tanh_slope = [](real y) { return 1 - y * y; };
    EACH_INDEX (int64_t, i, a.cell.count) {
        activity<T> now(a.cell, i);
        const real *gates = now.gates;
        auto give = [&](int gate, real grad, real share_of_sum = 1) {
            int64_t at = now.place(gate);
            write<T>(a.grad_gates, at, grad);
            write<T>(a.grad_sums, at, grad * share_of_sum + read<T>(a.extra_grad_sums, at));
        };
        real hidden = read<T>(a.through_sums, i) + read<T>(a.grad_hiddens, i),
             carried = read<T>(a.carried, i);
        if (a.cell.gate_count == LSTM) {
            real cell =
                carried + read<T>(a.grad_cells, i) + hidden * gates[EMIT] * tanh_slope(now.squashed_cell);
            give(ADMIT, cell * gates[CANDIDATE] * sigmoid_slope(gates[ADMIT]));
            give(FORGET, cell * now.previous * sigmoid_slope(gates[FORGET]));
            give(CANDIDATE, cell * gates[ADMIT] * tanh_slope(gates[CANDIDATE]));
            give(EMIT, hidden * now.squashed_cell * sigmoid_slope(gates[EMIT]));
            write<T>(a.carried, i, cell * gates[FORGET]);
        } else if (a.cell.gate_count == GRU) {
            hidden += carried;
            real proposal = hidden * (1 - gates[KEEP]) * tanh_slope(gates[PROPOSAL]);
            give(RESET, proposal * now.proposal_sum * sigmoid_slope(gates[RESET]));
            give(KEEP, hidden * (now.previous - gates[PROPOSAL]) * sigmoid_slope(gates[KEEP]));
            give(PROPOSAL, proposal, gates[RESET]);
            write<T>(a.carried, i, hidden * gates[KEEP]);
        } else {
            give(0, !a.cell.is_relu ? hidden * tanh_slope(now.hidden) : now.hidden <= 0 ? 0 : hidden);
        }
    }
}

#endif
