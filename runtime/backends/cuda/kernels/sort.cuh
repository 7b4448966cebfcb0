/* Sorting rows of items. A block sorts runs in shared memory, and passes then merge them in pairs. A run
 * keeps no more items than are wanted in the end, so finding the first few takes linear time. */
#pragma once

#include "backends/cuda/kernels/items.cuh"
#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_LONGEST_RUN = 2048, TIDE_CUDA_MERGE_SHARE = 1024, TIDE_CUDA_SORT_THREADS = 512 };

/* Each row has `length` items, in runs of `run` of which the last may be shorter. */
typedef struct tide_cuda_runs {
    void *items;
    int64_t length, run;
} tide_cuda_runs;

typedef struct tide_cuda_sort {
    int64_t rows, length, wanted;
    bool is_wide; /* an item's Word has 64 bits */
    int run_bits; /* a row is cut into runs of 2^run_bits */
    int tile;     /* how many items a block holds: whole runs */
    int64_t tiles;
    tide_cuda_divisor runs_per_row;
    tide_cuda_runs sorted;
} tide_cuda_sort;

typedef struct tide_cuda_merge {
    tide_cuda_runs from, to;
    int64_t shares;
    tide_cuda_divisor shares_per_pair, pairs_per_row;
} tide_cuda_merge;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

/* Batcher's bitonic network, on every run at once. */
template <class Item> inline void sort_runs(Item *items, int count, int run)
{
    for (int size = 2; size <= run; size *= 2) {
        for (int step = size / 2; step > 0; step /= 2) {
            __syncthreads();
            for (int pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
                int low = 2 * pair - (pair & (step - 1)), high = low ^ (2 * step == size ? size - 1 : step);
                Item first = items[low], second = items[high];
                if (second < first) {
                    items[low] = second;
                    items[high] = first;
                }
            }
        }
    }
    __syncthreads();
}

/* Sorts the keys that `key_at(row, number)` gives, and calls `keep(row, place, item)` with each wanted item
 * and its place in the row of `s.sorted`. Short rows share a block, so no thread idles. */
template <class Word, class Keys, class Keep>
inline void sort_tiles(const tide_cuda_sort &s, Keys key_at, Keep keep)
{
    __shared__ item<Word> items[TIDE_CUDA_LONGEST_RUN];
    int run = 1 << s.run_bits;
    for (int64_t tile = blockIdx.x; tile < s.tiles; tile += gridDim.x) {
        auto each_slot = [&](auto visit) {
            for (int slot = threadIdx.x; slot < s.tile; slot += blockDim.x) {
                int64_t runs = (tile * s.tile + slot) >> s.run_bits, row = divide(runs, s.runs_per_row);
                visit(items[slot], row, runs - row * s.runs_per_row.value, slot & (run - 1));
            }
        };
        each_slot([&](item<Word> &own, int64_t row, int64_t runs, int rank) {
            int64_t number = runs * run + rank;
            own = row < s.rows && number < s.length ? item<Word>{(Word)number, key_at(row, number)}
                                                    : item<Word>{own.LAST, own.LAST};
        });
        sort_runs(items, s.tile, run);
        each_slot([&](item<Word> own, int64_t row, int64_t runs, int rank) {
            if (own.number != own.LAST && rank < s.sorted.run)
                keep(row, runs * s.sorted.run + rank, own);
        });
    }
}

template <class Word> inline item<Word> *row_of(const tide_cuda_runs &runs, int64_t row)
{
    return (item<Word> *)runs.items + row * runs.length;
}

/* The same, leaving the runs to be merged. */
template <class Word, class Keys> inline void sort_tiles(const tide_cuda_sort &s, Keys key_at)
{
    sort_tiles<Word>(s, key_at, [&](int64_t row, int64_t place, item<Word> own) {
        row_of<Word>(s.sorted, row)[place] = own;
    });
}

/* `bisect` by a whole warp, which waits for memory a fifth as often. */
template <class Test> inline int64_t bisect_together(int64_t low, int64_t high, Test is_before)
{
    while (low < high) {
        int64_t step = (high - low + WARP - 1) / WARP, probe = low + threadIdx.x % WARP * step;
        int passed = __popc(__ballot_sync(WHOLE_WARP, probe < high && is_before(probe)));
        high = min(high, low + passed * step);
        low += passed ? (passed - 1) * step + 1 : 0;
    }
    return low;
}

/* A block makes a share of a merged run. It finds which part of each input goes there, and ranks the items of
 * one part among the other's in shared memory. */
template <class Word> __global__ void merge_runs(ARGUMENTS tide_cuda_merge a)
{
    __shared__ item<Word> items[TIDE_CUDA_MERGE_SHARE];
    __shared__ int64_t cuts[2];
    for (int64_t share = blockIdx.x; share < a.shares; share += gridDim.x) {
        int64_t pairs = divide(share, a.shares_per_pair), row = divide(pairs, a.pairs_per_row);
        int64_t pair = pairs - row * a.pairs_per_row.value, rest = a.from.length - 2 * pair * a.from.run;
        int64_t lefts = min(rest, a.from.run), rights = min(rest - lefts, a.from.run);
        int64_t first = (share - pairs * a.shares_per_pair.value) * TIDE_CUDA_MERGE_SHARE;
        int64_t end = min(first + TIDE_CUDA_MERGE_SHARE, min(lefts + rights, a.to.run));
        if (first >= end)
            continue;
        const item<Word> *left = row_of<Word>(a.from, row) + 2 * pair * a.from.run, *right = left + lefts;
        if (threadIdx.x < 2 * WARP) {
            int64_t merged = threadIdx.x < WARP ? first : end;
            int64_t cut = bisect_together(max(merged - rights, 0L), min(merged, lefts),
                                          [&](int64_t i) { return left[i] < right[merged - 1 - i]; });
            if (threadIdx.x % WARP == 0)
                cuts[threadIdx.x / WARP] = cut;
        }
        __syncthreads();
        int count = end - first, middle = cuts[1] - cuts[0];
        for (int i = threadIdx.x; i < count; i += blockDim.x)
            items[i] = i < middle ? left[cuts[0] + i] : right[first - cuts[0] + i - middle];
        __syncthreads();
        item<Word> *target = row_of<Word>(a.to, row) + pair * a.to.run + first;
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
            item<Word> own = items[i];
            int other = bisect(i < middle ? middle : 0, i < middle ? count : middle,
                               [&](int k) { return items[k] < own; });
            target[i + other - middle] = own;
        }
    }
}

#endif
