/* Sorting the lines of a tensor, and searching sorted ones. */
#pragma once

#include "backends/cuda/kernels/sort.cuh"

enum { TIDE_CUDA_SOURCE, TIDE_CUDA_RANKED };

typedef struct tide_cuda_order {
    const void *source;
    void *values;
    int64_t *positions;
    int64_t first; /* the first rank that is wanted */
    tide_cuda_divisor count;
    bool descends;
    int64_t steps[2]; /* along a line of the source, and of both results */
    tide_cuda_sort sort;
    tide_cuda_walk lines;
} tide_cuda_order;

typedef struct tide_cuda_search {
    int64_t *out;
    const void *sorted, *values;
    int64_t length, count;
    tide_cuda_divisor values_per_row;
    bool right;
} tide_cuda_search;

#ifdef __CUDACC__

/* The value is read again, since a key does not tell the zeros or the NaNs apart. */
template <class T>
inline void write_rank(const tide_cuda_order &a, int64_t line, int64_t rank, int64_t number)
{
    auto [source, ranked] = locate<2>(a.lines, line).of;
    ranked += (rank - a.first) * a.steps[TIDE_CUDA_RANKED];
    a.positions[ranked] = number + TIDE_CUDA_FIRST_POSITION;
    ((T *)a.values)[ranked] = ((const T *)a.source)[source + number * a.steps[TIDE_CUDA_SOURCE]];
}

/* Lines that are one run long need no other kernel. */
template <class T, class Word>
__global__ void __launch_bounds__(TIDE_CUDA_SORT_THREADS) sort_lines(ARGUMENTS tide_cuda_order a)
{
    auto key_at = [&](int64_t line, int64_t number) {
        int64_t at = locate<1>(a.lines, line).of[0] + number * a.steps[TIDE_CUDA_SOURCE];
        Word key = key_of<Word>(((const T *)a.source)[at]);
        return a.descends ? ~key : key;
    };
    sort_tiles<Word>(a.sort, key_at, [&](int64_t line, int64_t place, item<Word> own) {
        if (a.sort.sorted.items)
            row_of<Word>(a.sort.sorted, line)[place] = own;
        else if (place >= a.first)
            write_rank<T>(a, line, place, own.number);
    });
}

template <int Bytes, class Word> __global__ void write_ranks(ARGUMENTS tide_cuda_order a)
{
    EACH_INDEX (int64_t, i, a.lines.numel * a.count.value) {
        int64_t line = divide(i, a.count), rank = a.first + i - line * a.count.value;
        write_rank<unit<Bytes>>(a, line, rank, row_of<Word>(a.sort.sorted, line)[rank].number);
    }
}

/* It probes where the CPU does, so that the two agree even on a row that is not sorted. */
template <class T> __global__ void find_insertion_points(ARGUMENTS tide_cuda_search a)
{
    typedef choose<sizeof(T) <= 4, uint32_t, uint64_t> Word;
    EACH_INDEX (int64_t, i, a.count) {
        const T *row = (const T *)a.sorted + divide(i, a.values_per_row) * a.length;
        Word own = key_of<Word>(((const T *)a.values)[i]);
        int64_t place = 0;
        for (int64_t gaps = a.length + 1; gaps > 1; gaps -= gaps >> 1) {
            Word key = key_of<Word>(row[place + (gaps >> 1) - 1]);
            place += key < own || (a.right && key == own) ? gaps >> 1 : 0;
        }
        a.out[i] = place + TIDE_CUDA_FIRST_POSITION;
    }
}

#endif
