/* Layer, RMS and group normalisation. The gradient works a row's statistics out again, in the pass that it
 * needs anyway, and adds up the gradients of the parameters while it has the row in registers. */
#pragma once

#include <stdbool.h>

#include "backends/cuda/kernels/rows.cuh"

/* What a weight and a bias have a value for. */
typedef enum tide_cuda_affine {
    TIDE_CUDA_NOT_AFFINE,
    TIDE_CUDA_BY_COLUMN,
    TIDE_CUDA_BY_CHANNEL
} tide_cuda_affine;

typedef struct tide_cuda_row_norm {
    void *out;
    const void *x, *weight;
    const void *bias, *grad; /* going forward; going backward */
    void *parts[2];          /* of the gradients of the weight and the bias, from each team or sample */
    tide_cuda_rows rows;
    double eps;
    bool centres;
    /* By channel, a row is one group of one sample. The backward kernel notes its mean and scale. */
    tide_cuda_divisor groups, channels, pixels;
    void *statistics;
} tide_cuda_row_norm;

typedef struct tide_cuda_part_sums {
    void *totals[2];
    const void *parts[2];
    tide_cuda_rows rows;
} tide_cuda_part_sums;

#ifdef __CUDACC__

/* Sums over elements x with gradients g. They are taken about the mean so far, and corrected when that moves
 * (Chan, Golub and LeVeque, 1983), so a large mean costs neither precision nor a pass of its own. */
template <class Real> struct moments {
    struct sums {
        Real squares, grads, products; /* of (x - mean)^2, g, and g (x - mean) */

        sums operator+(const sums &other) const
        {
            return {squares + other.squares, grads + other.grads, products + other.products};
        }
    };

    bool centres;
    Real count = 0, mean = 0;
    sums of = {};

    void move_to(Real new_mean)
    {
        Real shift = mean - new_mean;
        of.squares += count * shift * shift;
        of.products += of.grads * shift;
        mean = new_mean;
    }

    /* Absent elements must be 0. */
    template <class T, int Held, int Width, class Grad>
    void add(const held_elements<T, Held, Width> &x, Grad grad, unsigned present)
    {
        Real sum = 0, added = __popc(present);
        EACH_HELD (i)
            sum += x[i];
        if (centres && present)
            move_to(mean + (sum - added * mean) / (count + added));
        count += added;
        sums fresh = {};
        EACH_HELD (i) {
            Real centred = present >> i & 1 ? x[i] - mean : 0;
            fresh = fresh + sums{centred * centred, grad(i), grad(i) * centred};
        }
        of = of + fresh;
    }

    /* Afterwards the sums are about the whole row's mean, but are still this thread's alone. */
    template <class Team> void agree_on_mean(const Team &team)
    {
        if (centres)
            move_to(team.reduce(count * mean) / (Real)team.rows.size);
    }
};

/* The weight or the bias of each element that a thread holds. P is its type. */
template <int Affine, class P, class Team>
inline auto load_parameter(const tide_cuda_row_norm &a, const Team &team, const P *values,
                           math_type<P> absent)
{
    if constexpr (Affine != TIDE_CUDA_BY_CHANNEL) {
        return team.load(Affine == TIDE_CUDA_BY_COLUMN ? values : nullptr, absent);
    } else {
        constexpr int WIDTH = Team::WIDTH, Held = Team::PACKS * WIDTH;
        pack<math_type<P>, Held> held;
        EACH_HELD (i)
            held[i] = absent;
        if (!values)
            return held;
        values += (team.row - divide(team.row, a.groups) * a.groups.value) * a.channels.value;
        auto channel_of = [&](int i) {
            int column = team.first + team.distance(i); /* the host sees to it that this fits */
            return divide(min(max(column, 0), (int)a.rows.size - 1), a.pixels);
        };
#pragma unroll
        for (int i = 0; i < Held; i += WIDTH) {
            int first = channel_of(i), last = channel_of(i + WIDTH - 1);
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                held[i + j] = convert<math_type<P>>(values[first]);
            if (first == last)
                continue;
#pragma unroll
            for (int j = 1; j < WIDTH; j++)
                held[i + j] = convert<math_type<P>>(values[channel_of(i + j)]);
        }
        return held;
    }
}

template <class T, class P, int Held, int Affine> ROW_KERNEL row_norm(ARGUMENTS tide_cuda_row_norm a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    team.each_row([&] {
        typename decltype(team)::template share<T> x;
        auto load = [&] { x = team.load((const T *)a.x + team.start); };
        moments<real> m = {a.centres};
        team.align();
        team.forth(load, [&] {
            m.add(
                x, [](int) { return (real)0; }, team.present);
        });
        m.agree_on_mean(team);
        real scale = 1 / sqrt(team.reduce(m.of.squares) / (real)a.rows.size + (real)a.eps);
        team.back(load, [&] {
            /* One parameter at a time, for want of registers. */
            auto weight = load_parameter<Affine>(a, team, (const P *)a.weight, 1);
            real scaled[Held];
            EACH_HELD (i)
                scaled[i] = (x[i] - m.mean) * scale * weight[i];
            auto bias = load_parameter<Affine>(a, team, (const P *)a.bias, 0);
            team.store((T *)a.out + team.start, [&](int i) { return scaled[i] + bias[i]; });
        });
    });
}

/* A team's part of a parameter's gradient. It stays in registers if a row is one stretch. */
template <class Real, int Held> struct column_sums {
    Real *array;
    Real sums[Held] = {};

    template <class Team> void resume(const Team &team)
    {
        auto saved = team.load(team.row == team.number ? (const Real *)nullptr : array);
        EACH_HELD (i)
            sums[i] = saved[i];
    }

    template <class Team> void save(const Team &team)
    {
        team.store(array, [&](int i) { return sums[i]; });
    }
};

template <class T, class P, int Held, int Affine>
__global__ __launch_bounds__(TIDE_CUDA_ROW_THREADS,
                             Affine == TIDE_CUDA_NOT_AFFINE
                                 ? 2
                                 : 1) void row_norm_backward(ARGUMENTS tide_cuda_row_norm a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    column_sums<real, Held> of_weight = {(real *)a.parts[0] + team.number * a.rows.size},
                            of_bias = {(real *)a.parts[1] + team.number * a.rows.size};
    bool is_long = a.rows.size > team.stretch_size();
    team.each_row([&] {
        typename decltype(team)::template share<T> x, grad;
        auto load_weight = [&] { return load_parameter<Affine>(a, team, (const P *)a.weight, 1); };
        decltype(load_weight()) weight;
        auto load = [&] {
            x = team.load((const T *)a.x + team.start);
            grad = team.load((const T *)a.grad + team.start);
            weight = load_weight();
        };
        auto weighted = [&](int i) { return grad[i] * weight[i]; };
        moments<real> m = {a.centres};
        if (Affine != TIDE_CUDA_BY_COLUMN)
            team.align();
        team.forth(load, [&] { m.add(x, weighted, team.present); });
        m.agree_on_mean(team);
        auto all = team.reduce(m.of);
        real share = 1 / (real)a.rows.size, scale = 1 / sqrt(all.squares * share + (real)a.eps);
        real mean_grad = a.centres ? all.grads * share : 0, slope = all.products * scale * share;
        auto standard = [&](int i) { return (x[i] - m.mean) * scale; };
        if (Affine == TIDE_CUDA_BY_CHANNEL && team.member == 0 && team.size > 0)
            ((pack<real, 2> *)a.statistics)[team.row] = {m.mean, scale};

        team.back(load, [&] {
            team.store((T *)a.out + team.start,
                       [&](int i) { return (weighted(i) - mean_grad - standard(i) * slope) * scale; });
            if (Affine != TIDE_CUDA_BY_COLUMN || team.size == 0)
                return;
            if (is_long)
                of_weight.resume(team), of_bias.resume(team);
            EACH_HELD (i) {
                of_weight.sums[i] += grad[i] * standard(i);
                of_bias.sums[i] += grad[i];
            }
            if (is_long || team.is_last_row())
                of_weight.save(team), of_bias.save(team);
        });
    });
}

/* Fills the parts by channel. Here a row is one channel of one sample. */
template <class T, int Held> ROW_KERNEL sum_channels(ARGUMENTS tide_cuda_row_norm a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    team.each_row([&] {
        typename decltype(team)::template share<T> x, grad;
        auto load = [&] {
            x = team.load((const T *)a.x + team.start);
            grad = team.load((const T *)a.grad + team.start);
        };
        auto statistics =
            ((const pack<real, 2> *)a.statistics)[divide(min(team.row, a.rows.count - 1), a.channels)];
        real mean = statistics[0], scale = statistics[1], products = 0, grads = 0;
        team.align();
        team.forth(load, [&] {
            EACH_HELD (i) {
                products += grad[i] * (x[i] - mean);
                grads += grad[i];
            }
        });
        products = team.reduce(products);
        grads = team.reduce(grads);
        if (team.member == 0 && team.size > 0) {
            ((real *)a.parts[0])[team.row] = products * scale;
            ((real *)a.parts[1])[team.row] = grads;
        }
    });
}

/* Down the columns of the parts. blockIdx.y chooses the parameter. */
template <class Real, int Held, bool IsStrided> ROW_KERNEL sum_parts(ARGUMENTS tide_cuda_part_sums a)
{
    row_team<Real, Held, IsStrided> team(a.rows);
    team.each_row([&] {
        typename decltype(team)::template share<Real> x;
        Real total = 0;
        team.forth([&] { x = team.load((const Real *)a.parts[blockIdx.y] + team.start); },
                   [&] {
                       EACH_HELD (i)
                           total += x[i];
                   });
        total = team.reduce(total);
        if (team.member == 0 && team.row < a.rows.count)
            ((Real *)a.totals[blockIdx.y])[team.row] = total;
    });
}

#endif
