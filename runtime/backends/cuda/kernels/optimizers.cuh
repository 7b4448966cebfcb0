/* Kernels over many tensors at once. The addresses come in the kernel's arguments, so nothing is copied to
 * the device, and each block looks up the chunk of one tensor that is its own. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "ops/optimizers.h"

enum { TIDE_CUDA_LIST_THREADS = 256, TIDE_CUDA_LIST_WIDTH = 4, TIDE_CUDA_ROSTER_WORDS = 496 };

/* The words of an entry in a roster. It has one array or more. */
enum { TIDE_CUDA_FIRST_BLOCK, TIDE_CUDA_NUMEL, TIDE_CUDA_ARRAYS };
enum {
    TIDE_CUDA_PLAIN_ENTRY = TIDE_CUDA_ARRAYS + 1,
    TIDE_CUDA_UPDATE_ENTRY = TIDE_CUDA_ARRAYS + TIDE_STEP_MAX_LISTS,
};

typedef struct tide_cuda_roster {
    int count, chunk; /* of entries; of elements for a block */
    tide_cuda_word words[TIDE_CUDA_ROSTER_WORDS];
} tide_cuda_roster;

typedef struct tide_cuda_update {
    tide_update_settings settings;
    tide_cuda_roster roster; /* with an array for each list */
} tide_cuda_update;

typedef struct tide_cuda_squares {
    void *totals; /* one for each block */
    tide_cuda_roster roster;
} tide_cuda_squares;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"
#include "ops/update_rules.h"

static_assert(sizeof(tide_cuda_update) <= 4096, "the most that every driver can pass to a kernel");

template <int N> struct width {
    static constexpr int value = N;
};

/* This block's elements, in a roster whose entries have Words words. */
template <int Words> struct chunk {
    const tide_cuda_word *arrays;
    int64_t first;
    int count;

    chunk(const tide_cuda_roster &roster)
    {
        int low = 0;
        for (int high = roster.count; high - low > 1;) {
            int middle = (low + high) / 2;
            if (roster.words[middle * Words + TIDE_CUDA_FIRST_BLOCK].integer <= blockIdx.x)
                low = middle;
            else
                high = middle;
        }
        const tide_cuda_word *entry = &roster.words[low * Words];
        arrays = entry + TIDE_CUDA_ARRAYS;
        first = (blockIdx.x - entry[TIDE_CUDA_FIRST_BLOCK].integer) * roster.chunk;
        count = min(entry[TIDE_CUDA_NUMEL].integer - first, (int64_t)roster.chunk);
    }

    template <class T> bool is_aligned(int array) const
    {
        return arrays[array].integer % alignof(pack<T, TIDE_CUDA_LIST_WIDTH>) == 0;
    }

    template <class T, int N> pack<T, N> &at(int array, int i) const
    {
        return *(pack<T, N> *)((T *)arrays[array].pointer + first + i);
    }

    /* Calls work(width, i) for whole packs if the arrays allow it, and then for the elements that remain. */
    template <int Unrolling, class Work> void each(bool are_aligned, Work work) const
    {
        constexpr int WIDTH = TIDE_CUDA_LIST_WIDTH;
        int packed = are_aligned ? count / WIDTH * WIDTH : 0;
#pragma unroll Unrolling
        for (int i = threadIdx.x * WIDTH; i < packed; i += TIDE_CUDA_LIST_THREADS * WIDTH)
            work(width<WIDTH>(), i);
#pragma unroll 1
        for (int i = packed + threadIdx.x; i < count; i += TIDE_CUDA_LIST_THREADS)
            work(width<1>(), i);
    }
};

/* Lists has a bit for each list that is not empty. The step counts are only read, since other blocks may not
 * have started: `advance_steps` follows. */
template <class T, int Rule, unsigned Lists> __global__ void update(ARGUMENTS tide_cuda_update a)
{
    typedef math_type<T> real;
    chunk<TIDE_CUDA_UPDATE_ENTRY> own(a.roster);
    __shared__ tide_update_settings settled; /* by one thread, as Adam's takes powers in double */
    if (threadIdx.x == 0) {
        const int64_t *steps = (const int64_t *)own.arrays[TIDE_STEP_COUNTS].pointer;
        settled = a.settings;
        tide_settle_step(&settled, (tide_update_rule)Rule, steps ? *steps + 1 : 1);
    }
    __syncthreads();
    const tide_update_settings settings = settled;

    bool are_aligned = own.is_aligned<T>(TIDE_STEP_PARAMS) && own.is_aligned<T>(TIDE_STEP_GRADS);
    for (int list = TIDE_STEP_STATE; list < TIDE_STEP_MAX_LISTS; list++)
        are_aligned &= own.is_aligned<real>(list);
    own.each<1>(are_aligned, [&](auto width, int i) {
        constexpr int N = width.value;
        pack<real, N> packs[TIDE_STEP_MAX_LISTS];
        real *arrays[TIDE_STEP_MAX_LISTS];
#pragma unroll
        for (int list = 0; list < TIDE_STEP_MAX_LISTS; list++) {
            arrays[list] = packs[list].items;
            if (list < TIDE_STEP_COUNTS)
                packs[list] = convert<real>(pack<T, N>(own.at<T, N>(list, i)));
            else if (list >= TIDE_STEP_STATE && Lists >> list & 1)
                packs[list] = own.at<real, N>(list, i);
        }
#pragma unroll
        for (int k = 0; k < N; k++)
            tide_update_element(arrays, k, (tide_update_rule)Rule, Lists, &settings);
        own.at<T, N>(TIDE_STEP_PARAMS, i) = convert<T>(packs[TIDE_STEP_PARAMS]);
#pragma unroll
        for (int list = TIDE_STEP_STATE; list < TIDE_STEP_MAX_LISTS; list++)
            if (Lists >> list & 1)
                own.at<real, N>(list, i) = packs[list];
    });
}

/* One block, with a thread for each entry. */
template <int = 0> __global__ void advance_steps(ARGUMENTS tide_cuda_roster roster)
{
    static_assert(TIDE_CUDA_ROSTER_WORDS / TIDE_CUDA_PLAIN_ENTRY <= TIDE_CUDA_LIST_THREADS);
    if (threadIdx.x < roster.count)
        ++*(int64_t *)roster.words[threadIdx.x * TIDE_CUDA_PLAIN_ENTRY + TIDE_CUDA_ARRAYS].pointer;
}

template <class T, class Total> __global__ void sum_squares(ARGUMENTS tide_cuda_squares a)
{
    chunk<TIDE_CUDA_PLAIN_ENTRY> own(a.roster);
    Total total = 0;
    own.each<4>(own.is_aligned<T>(0), [&](auto width, int i) {
        constexpr int N = width.value;
        pack<Total, N> x = convert<Total>(pack<T, N>(own.at<T, N>(0, i)));
#pragma unroll
        for (int k = 0; k < N; k++)
            total += x[k] * x[k];
    });
    total = block_reduce(total, {}, plus());
    if (threadIdx.x == 0)
        ((Total *)a.totals)[blockIdx.x] = total;
}

#endif
