/* The kernels that run a program of pointwise steps: see program.h. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_PROGRAM_WORDS = 24, TIDE_CUDA_REDUCE_THREADS = 256 };

/* The addresses and numbers that a program takes. */
typedef struct tide_cuda_words {
    tide_cuda_word items[TIDE_CUDA_PROGRAM_WORDS];
} tide_cuda_words;

typedef struct tide_cuda_totals {
    void *data; /* a row of results for each blockIdx.y */
    tide_cuda_word identity;
} tide_cuda_totals;

#ifdef __CUDACC__

#include "core/special_math.h"

template <class T> inline T number_in(const tide_cuda_word &word)
{
    if constexpr (is_same<T, double>)
        return word.real;
    else if constexpr (is_real<T>)
        return convert<T>(word.single);
    else
        return word.integer;
}

/* Width neighbouring elements of each array. */
template <class Index, int Layouts, int Width> struct place {
    const tide_cuda_words &words;
    offsets<Index, Layouts> at;

    template <class T> T *address(int word, int layout) const
    {
        return (T *)words.items[word].pointer + at.of[layout];
    }

    template <class T> pack<T, Width> load(int word, int layout) const
    {
        return *(const pack<T, Width> *)address<T>(word, layout);
    }

    template <class T> void store(int word, int layout, const pack<T, Width> &values) const
    {
        *(pack<T, Width> *)address<T>(word, layout) = values;
    }

    template <class T> static pack<T, Width> spread(T value)
    {
        pack<T, Width> values;
#pragma unroll
        for (int i = 0; i < Width; i++)
            values[i] = value;
        return values;
    }

    template <class T> pack<T, Width> load_repeated(int word, int layout) const
    {
        return spread(*address<T>(word, layout));
    }

    template <class T> pack<T, Width> number(int word) const
    {
        return spread(number_in<T>(words.items[word]));
    }
};

template <class Result, class Step, int Width, class... Operands>
inline pack<Result, Width> apply(const pack<Operands, Width> &...operands)
{
    pack<Result, Width> results;
#pragma unroll
    for (int i = 0; i < Width; i++)
        results[i] = convert<Result>(Step::of({convert<typename Step::T>(operands[i])...}));
    return results;
}

/* Rows are whole multiples of Width, unless there is only one. */
template <class Program, class Index, int Rank, int Width>
__global__ void map(ARGUMENTS tide_cuda_words words, ARGUMENTS short_walk<Rank> walk)
{
    constexpr int layouts = Program::layouts;
    Index packs = (uint64_t)walk.numel / Width;
    EACH_INDEX (Index, i, packs)
        Program::run(place<Index, layouts, Width>{words, locate<layouts>(walk, i * Width)});
    if constexpr (Rank == 1 && Width > 1) {
        Index rest = packs * Width + threadIdx.x;
        if (blockIdx.x == 0 && rest < walk.numel)
            Program::run(place<Index, layouts, 1>{words, locate<layouts>(walk, rest)});
    }
}

/* A team of threads shares the elements that go into a result. Neighbouring threads must read neighbouring
 * memory: so if that runs along a reduced dim (Folds) a team is a row of the block, and otherwise it is a
 * column, and makes Width results. The results are the walk's last array. */
template <class Program, class Reduction, class Result, class Index, int Rank, int Width, bool Folds>
__global__ void __launch_bounds__(TIDE_CUDA_REDUCE_THREADS)
    reduce(ARGUMENTS tide_cuda_words words, ARGUMENTS short_walk<Rank> kept,
           ARGUMENTS short_walk<Rank> reduced, ARGUMENTS tide_cuda_totals out)
{
    typedef typename Reduction::T T;
    constexpr int layouts = Program::layouts, results = Folds ? 1 : Width, stride = Width / results;
    int member = Folds ? threadIdx.x : threadIdx.y, members = Folds ? blockDim.x : blockDim.y;
    int team = Folds ? threadIdx.y : threadIdx.x, teams = Folds ? blockDim.y : blockDim.x;
    Index first = ((Index)blockIdx.x * teams + team) * results;
    bool has_results = first < kept.numel;

    auto start = locate<layouts + 1>(kept, has_results ? first : 0);
    auto totals = place<Index, 1, results>::spread(number_in<T>(out.identity));
    Index end = has_results ? reduced.numel : 0, leap = gridDim.y * members * stride;
#pragma unroll 4
    for (Index i = (blockIdx.y * members + member) * stride; i < end; i += leap) {
        auto items = Program::run(place<Index, layouts + 1, Width>{words, locate(reduced, i, start)});
#pragma unroll
        for (int k = 0; k < Width; k++)
            totals[k % results] = Reduction::join(totals[k % results], Reduction::term(convert<T>(items[k])));
    }

    __shared__ pack<T, results> handed[TIDE_CUDA_REDUCE_THREADS];
    int own = threadIdx.y * blockDim.x + threadIdx.x, next_member = Folds ? 1 : blockDim.x;
    for (int half = members / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half)
            handed[own] = totals;
        __syncthreads();
#pragma unroll
        for (int k = 0; member < half && k < results; k++)
            totals[k] = Reduction::join(totals[k], handed[own + half * next_member][k]);
    }

    Result *target = (Result *)out.data + blockIdx.y * kept.numel + start.of[layouts];
#pragma unroll
    for (int k = 0; member == 0 && has_results && k < results; k++)
        target[k * kept.dims[0].strides[layouts]] = convert<Result>(totals[k]);
}

#endif
