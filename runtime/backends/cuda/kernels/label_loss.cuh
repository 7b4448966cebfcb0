/* The loss of labels, and its gradient. Going forward the logits are read once and nothing of their size is
 * written. The gradient computes the softmax again. Rows that are ignored are never read. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/softmax.cuh"

/* Of the rows that are not ignored. */
typedef struct tide_cuda_tally {
    double total;
    int64_t kept;
} tide_cuda_tally;

typedef struct tide_cuda_label_loss {
    void *out;
    const void *x, *grad;
    const int64_t *labels;
    int64_t ignore_index, first_label;
    tide_cuda_rows rows;
    /* One for each block of the first launch, or NULL where one launch does everything. */
    tide_cuda_tally *tallies;
    int64_t tally_count;
    bool is_reduced, is_mean, from_logits;
    tide_cuda_check check;
} tide_cuda_label_loss;

#ifdef __CUDACC__

/* Tallies ------------------------------------------------------------------------------------- */

inline tide_cuda_tally operator+(tide_cuda_tally a, tide_cuda_tally b)
{
    return {a.total + b.total, a.kept + b.kept};
}

inline tide_cuda_tally join_tallies(const tide_cuda_label_loss &a)
{
    tide_cuda_tally tally = {};
    for (int64_t i = threadIdx.x; i < a.tally_count; i += blockDim.x)
        tally = tally + a.tallies[i];
    return block_reduce(tally, {}, plus());
}

/* Over the block, whose first thread starts at the label `first`. */
inline int64_t count_kept(const tide_cuda_label_loss &a, int64_t first, int64_t step)
{
    int64_t kept = 0;
#pragma unroll 4
    for (int64_t i = first + threadIdx.x; i < a.rows.count; i += step)
        kept += a.labels[i] != a.ignore_index;
    return block_reduce(kept, {}, plus());
}

template <class Real> inline void write_loss(const tide_cuda_label_loss &a, tide_cuda_tally tally)
{
    if (threadIdx.x == 0)
        *(Real *)a.out = a.is_mean ? (Real)tally.total / (Real)tally.kept : (Real)tally.total;
}

template <class Real> __global__ void finish_loss(ARGUMENTS tide_cuda_label_loss a)
{
    write_loss<Real>(a, join_tallies(a));
}

template <int = 0> __global__ void tally_labels(ARGUMENTS tide_cuda_label_loss a)
{
    int64_t kept = count_kept(a, (int64_t)blockIdx.x * blockDim.x, (int64_t)gridDim.x * blockDim.x);
    if (threadIdx.x == 0)
        a.tallies[blockIdx.x] = {0, kept};
}

/* Rows ---------------------------------------------------------------------------------------- */

/* The column that the row's label names, or -1 if the row is ignored, refused or past the last. */
inline int64_t labelled_column(const tide_cuda_label_loss &a, int64_t row)
{
    int64_t label = row < a.rows.count ? a.labels[row] : a.ignore_index;
    if (label == a.ignore_index)
        return -1;
    if (label >= a.first_label && label - a.first_label < a.rows.size)
        return label - a.first_label;
    refuse(a.check, label, row, a.rows.size);
    return -1;
}

template <class T, int Held> ROW_KERNEL label_loss(ARGUMENTS tide_cuda_label_loss a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    tide_cuda_tally tally = {};
    team.each_row([&] {
        const T *row = (const T *)a.x + team.start;
        int64_t column = labelled_column(a, team.row);
        real loss = column < 0 ? 0 : -convert<real>(row[column]);
        if (a.from_logits) {
            typename decltype(team)::template share<T> x;
            normaliser<T> n;
            team.align();
            if (column >= 0)
                team.forth([&] { x = team.load(row, -INFINITY); }, [&] { n.add(x); });
            n.join(team);
            loss = column < 0 ? 0 : log(n.total) + (loss + n.largest);
        }
        if (team.member == 0 && a.is_reduced)
            tally = tally + tide_cuda_tally{loss, column >= 0};
        else if (team.member == 0 && team.row < a.rows.count)
            ((real *)a.out)[team.row] = loss;
    });
    if (!a.is_reduced)
        return;
    tally = block_reduce(tally, {}, plus());
    if (!a.tallies)
        write_loss<real>(a, tally);
    else if (threadIdx.x == 0)
        a.tallies[blockIdx.x] = tally;
}

template <class T, int Held> ROW_KERNEL label_loss_backward(ARGUMENTS tide_cuda_label_loss a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    real divisor = !a.is_mean ? 1 : a.tallies ? join_tallies(a).kept : count_kept(a, 0, blockDim.x);
    team.each_row([&] {
        int64_t column = labelled_column(a, team.row);
        real grad = column < 0 ? 0 : ((const real *)a.grad)[a.is_reduced ? 0 : team.row] / divisor;
        /* A row that is not read is all -inf, and so has powers of 0. */
        const T *row = a.from_logits && column >= 0 ? (const T *)a.x + team.start : nullptr;
        typename decltype(team)::template share<T> x;
        auto load = [&] { x = team.load(row, -INFINITY); };
        normaliser<T> n;
        team.align();
        team.forth(load, [&] { n.add(x); });
        n.join(team);

        T *out = (T *)a.out + team.start;
        real scale = row ? grad / n.total : 0;
        team.back(load, [&] {
            int labelled = team.element_at(column);
            team.store(out, [&](int i) {
                real slope = exp_for<T>(x[i] - n.largest) * scale;
                return i == labelled ? slope - grad : slope;
            });
        });
    });
}

#endif
