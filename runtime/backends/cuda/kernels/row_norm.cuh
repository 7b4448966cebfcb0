/* Layer and RMS normalisation. The gradient works a row's statistics out again, in the pass that it needs
 * anyway, and adds up the gradients of the parameters while it has the row in registers. */
#pragma once

#include <stdbool.h>

#include "backends/cuda/kernels/rows.cuh"

typedef struct tide_cuda_row_norm {
    void *out;
    const void *x, *weight;
    const void *bias, *grad; /* going forward; going backward */
    void *parts[2];          /* of the gradients of the weight and the bias: a row from each team */
    tide_cuda_rows rows;
    double eps;
    bool centres;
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

/* P is the type of the parameters. */
template <class T, class P, int Held> ROW_KERNEL row_norm(ARGUMENTS tide_cuda_row_norm a)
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
            auto weight = team.load((const P *)a.weight, 1);
            real scaled[Held];
            EACH_HELD (i)
                scaled[i] = (x[i] - m.mean) * scale * weight[i];
            auto bias = team.load((const P *)a.bias);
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

template <class T, class P, int Held, bool HasParameters>
__global__ __launch_bounds__(TIDE_CUDA_ROW_THREADS,
                             HasParameters ? 1 : 2) void row_norm_backward(ARGUMENTS tide_cuda_row_norm a)
{
    typedef math_type<T> real;
    row_team<T, Held> team(a.rows);
    column_sums<real, Held> of_weight = {(real *)a.parts[0] + team.number * a.rows.size},
                            of_bias = {(real *)a.parts[1] + team.number * a.rows.size};
    bool is_long = a.rows.size > team.stretch_size();
    team.each_row([&] {
        typename decltype(team)::template share<T> x, grad;
        typename decltype(team)::template share<P> weight;
        auto load = [&] {
            x = team.load((const T *)a.x + team.start);
            grad = team.load((const T *)a.grad + team.start);
            weight = team.load(HasParameters ? (const P *)a.weight : nullptr, 1);
        };
        auto weighted = [&](int i) { return grad[i] * weight[i]; };
        moments<real> m = {a.centres};
        if (!HasParameters)
            team.align();
        team.forth(load, [&] { m.add(x, weighted, team.present); });
        m.agree_on_mean(team);
        auto all = team.reduce(m.of);
        real share = 1 / (real)a.rows.size, scale = 1 / sqrt(all.squares * share + (real)a.eps);
        real mean_grad = a.centres ? all.grads * share : 0, slope = all.products * scale * share;
        auto standard = [&](int i) { return (x[i] - m.mean) * scale; };

        team.back(load, [&] {
            team.store((T *)a.out + team.start,
                       [&](int i) { return (weighted(i) - mean_grad - standard(i) * slope) * scale; });
            if (!HasParameters || team.size == 0)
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
