/* Random draws, the same as the CPU's: each depends only on its stream and its row-major position. */
#pragma once

#include "backends/cuda/kernels/sort.cuh"
#include "core/philox.h"

typedef struct tide_cuda_draws {
    void *out;
    int64_t skipped, count;
    tide_generator source;
    double first, second; /* the parameters of a distribution of floats */
    int64_t low;          /* and of integers */
    uint64_t range;
    const void *rates;
} tide_cuda_draws;

typedef struct tide_cuda_shuffle {
    int64_t *out;
    tide_generator source;
    tide_cuda_sort sort;
} tide_cuda_shuffle;

#ifdef __CUDACC__

#include "core/poisson.h"

inline uint64_t pair_of(const tide_philox_block &block, int k)
{
    return (uint64_t)block.words[2 * k + 1] << 32 | block.words[2 * k];
}

/* Evenly spaced in [0, 1), with as many bits as Real has. */
template <class Real> inline auto units_of(const tide_philox_block &block)
{
    pack<Real, sizeof block / sizeof(Real)> units;
#pragma unroll
    for (int k = 0; k < sizeof block / sizeof(Real); k++)
        units[k] = is_same<Real, double> ? (Real)(pair_of(block, k % 2) >> 11) * (Real)0x1p-53
                                         : (Real)(block.words[k] >> 8) * (Real)0x1p-24;
    return units;
}

struct uniform {
    template <class Real> static auto of(const tide_philox_block &block, const tide_cuda_draws &a)
    {
        auto draws = units_of<Real>(block);
        Real low = a.first, high = a.second;
#pragma unroll
        for (Real &draw : draws.items) {
            Real value = low + draw * (high - low);
            draw = value < high ? value : low; /* rounding can reach the excluded end */
        }
        return draws;
    }
};

/* Box-Muller: each pair of draws becomes a radius and an angle. */
struct normal {
    template <class Real> static auto of(const tide_philox_block &block, const tide_cuda_draws &a)
    {
        auto draws = units_of<Real>(block);
#pragma unroll
        for (int k = 0; k < sizeof draws / sizeof(Real); k += 2) {
            Real radius = (Real)a.second * sqrt(-2 * log(1 - draws[k])), x, y;
            if constexpr (is_same<Real, double>)
                sincospi(2 * draws[k + 1], &y, &x);
            else
                sincospif(2 * draws[k + 1], &y, &x);
            draws[k] = (Real)a.first + radius * x;
            draws[k + 1] = (Real)a.first + radius * y;
        }
        return draws;
    }
};

struct whole_numbers {
    template <class> static auto of(const tide_philox_block &block, const tide_cuda_draws &a)
    {
        pack<int64_t, 2> draws;
#pragma unroll
        for (int k = 0; k < 2; k++)
            draws[k] = a.low + tide_random_below(pair_of(block, k), a.range);
        return draws;
    }
};

/* A thread uses every bit of a Philox block, and stores its draws at once. */
template <class T, class Distribution> __global__ void draw(ARGUMENTS tide_cuda_draws a)
{
    typedef choose<is_same<Distribution, whole_numbers>, int64_t, math_type<T>> Number;
    constexpr int width = sizeof(tide_philox_block) / sizeof(Number);
    int64_t blocks = (a.skipped % width + a.count + width - 1) / width;
    EACH_INDEX (int64_t, i, blocks) {
        tide_philox_block block = tide_philox(a.source, a.skipped / width + i);
        pack<T, width> draws = convert<T>(Distribution::template of<Number>(block, a));
        int64_t first = i * width - a.skipped % width;
        T *out = (T *)a.out + first;
        if (first >= 0 && first + width <= a.count && (uint64_t)out % sizeof draws == 0) {
            *(pack<T, width> *)out = draws;
            continue;
        }
#pragma unroll
        for (int k = 0; k < width; k++)
            if (first + k >= 0 && first + k < a.count)
                out[k] = draws[k];
    }
}

/* Another kernel refuses bad rates. */
template <class T> __global__ void draw_poisson(ARGUMENTS tide_cuda_draws a)
{
    EACH_INDEX (int64_t, i, a.count) {
        double rate = convert<double>(((const T *)a.rates)[i]);
        ((T *)a.out)[i] = convert<T>(rate >= 0 && rate < HUGE_VAL ? tide_poisson(rate, a.source, i) : 0);
    }
}

/* In the CPU's shuffle, step i moves what is at a drawn place to place i, and puts i there instead. With the
 * steps sorted by their drawn places, each number can follow its own moves: on average it makes one. */
inline uint64_t drawn_place(const tide_cuda_shuffle &a, uint64_t step)
{
    return tide_random_below(pair_of(tide_philox(a.source, step / 2), step % 2), step + 1);
}

template <class Word>
__global__ void __launch_bounds__(TIDE_CUDA_SORT_THREADS) sort_steps(ARGUMENTS tide_cuda_shuffle a)
{
    sort_tiles<Word>(a.sort, [&](int64_t, int64_t step) { return (Word)drawn_place(a, step); });
}

template <class Word> __global__ void follow_steps(ARGUMENTS tide_cuda_shuffle a)
{
    const item<Word> *steps = row_of<Word>(a.sort.sorted, 0);
    int64_t count = a.sort.length;
    EACH_INDEX (int64_t, i, count) {
        Word place = steps[i].key;
        for (int64_t next = i + 1; next < count && steps[next].key == place;) {
            place = steps[next].number;
            next = bisect(next, count, [&](int64_t k) { return steps[k] < item<Word>{place + 1, place}; });
        }
        a.out[place] = (int64_t)steps[i].number + TIDE_CUDA_FIRST_POSITION;
    }
}

#endif
