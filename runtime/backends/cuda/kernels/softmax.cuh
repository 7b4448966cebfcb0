/* Softmax and its gradient. One pass finds both a row's largest element and its total, by rescaling the total
 * whenever the largest grows (Milakov and Gimelshein, 2018). */
#pragma once

#include <stdbool.h>

#include "backends/cuda/kernels/rows.cuh"

typedef struct tide_cuda_softmax {
    void *out;
    const void *x, *grad; /* going backward, x is the forward result */
    tide_cuda_rows rows;
    bool is_log;
} tide_cuda_softmax;

#ifdef __CUDACC__

/* 16-bit floats arrive faster than the careful exponential could take them. The hardware's own is within
 * 10^-5 of it, and gives 0 for a subnormal. */
template <class T> inline math_type<T> exp_for(math_type<T> x)
{
    if constexpr (is_half<T>) {
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * (float)M_LOG2E));
        return x;
    } else {
        return exp(x);
    }
}

/* The `total` of e^(x - largest) over a row. `largest` passes over NaN, which reaches the total anyway. */
template <class T> struct normaliser {
    typedef math_type<T> real;
    /* Finite, so that a thread that has met only -inf keeps a total of 0. */
    static constexpr real LOWEST = is_same<T, double> ? -0x1.fffffffffffffp1023 : -0x1.fffffep127;
    real largest = LOWEST, total = 0;

    void raise_to(real new_largest)
    {
        total *= exp_for<T>(largest - new_largest);
        largest = new_largest;
    }

    /* Absent elements must be -inf. */
    template <int Held, int Width> void add(const held_elements<T, Held, Width> &x)
    {
        real new_largest = largest, sum = 0;
        EACH_HELD (i)
            new_largest = fmax(new_largest, x[i]);
        raise_to(new_largest);
        EACH_HELD (i)
            sum += exp_for<T>(x[i] - largest);
        total += sum;
    }

    template <class Team> void join(const Team &team)
    {
        raise_to(team.reduce(largest, LOWEST, [](real a, real b) { return fmax(a, b); }));
        total = team.reduce(total);
    }
};

template <class T, int Held, bool IsStrided> ROW_KERNEL softmax(ARGUMENTS tide_cuda_softmax a)
{
    typedef math_type<T> real;
    row_team<T, Held, IsStrided> team(a.rows);
    team.each_row([&] {
        typename decltype(team)::template share<T> x;
        auto load = [&] { x = team.load((const T *)a.x + team.start, -INFINITY); };
        normaliser<T> n;
        team.align();
        team.forth(load, [&] { n.add(x); });
        n.join(team);

        T *out = (T *)a.out + team.start;
        real factor = a.is_log ? log(n.total) : 1 / n.total;
        team.back(load, [&] {
            team.store(out, [&](int i) {
                return a.is_log ? (x[i] - n.largest) - factor : exp_for<T>(x[i] - n.largest) * factor;
            });
        });
    });
}

template <class T, int Held, bool IsStrided> ROW_KERNEL softmax_backward(ARGUMENTS tide_cuda_softmax a)
{
    typedef math_type<T> real;
    row_team<T, Held, IsStrided> team(a.rows);
    team.each_row([&] {
        typename decltype(team)::template share<T> y, grad;
        auto load = [&] {
            y = team.load((const T *)a.x + team.start);
            grad = team.load((const T *)a.grad + team.start);
        };
        real total = 0;
        team.align();
        team.forth(load, [&] {
            real sum = 0;
            EACH_HELD (i)
                sum += grad[i] * (a.is_log ? 1 : y[i]);
            total += sum;
        });
        total = team.reduce(total);
        team.back(load, [&] {
            team.store((T *)a.out + team.start, [&](int i) {
                return a.is_log ? grad[i] - exp_for<T>(y[i]) * total : y[i] * (grad[i] - total);
            });
        });
    });
}

#endif
