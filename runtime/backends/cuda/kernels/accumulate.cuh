/* Merging values into the elements that addresses lead to. Sorting makes neighbours of the addresses of one
 * place, and one thread totals each column of them: no atomics, and the same result on every run.
 *
 * A place may have thousands. So above the values stand levels of subtotals, each for FAN neighbours of the
 * level below, and a thread reads fewer than 2 FAN of each level. */
#pragma once

#include "backends/cuda/kernels/addresses.cuh"

enum { TIDE_CUDA_FAN_BITS = 5, TIDE_CUDA_FAN = 1 << TIDE_CUDA_FAN_BITS, TIDE_CUDA_MOST_LEVELS = 13 };

/* tide_merge, and one more. */
typedef enum tide_cuda_merger {
    TIDE_CUDA_MULTIPLY,
    TIDE_CUDA_RAISE,
    TIDE_CUDA_LOWER,
    TIDE_CUDA_ADD
} tide_cuda_merger;

typedef struct tide_cuda_accumulation {
    void *target;
    const void *values, *sorted;
    const void *weights; /* a factor for each address; may be NULL */
    tide_cuda_merger merger;
    /* A launch makes the subtotals of `level`, or if that is `levels` changes the target. Level 0 is the
     * values. */
    int level, levels;
    void *subtotals[TIDE_CUDA_MOST_LEVELS];
    int64_t rows; /* of this launch */
    /* Neighbouring threads take neighbouring columns, or else rows. This is how many there are. */
    bool runs_along_rows;
    tide_cuda_divisor neighbours;
    int64_t value_strides[TIDE_CUDA_WALK_DIMS]; /* for the addresses' dims */
    tide_cuda_walk columns; /* the target and the values, along the dims that come whole */
    tide_cuda_addresses addresses;
} tide_cuda_accumulation;

#ifdef __CUDACC__

#include "core/scalar_math.h"

template <class T, int Width, class Word> struct column_total {
    typedef pack<math_type<T>, Width> Totals;

    const tide_cuda_accumulation &a;
    int64_t column, value_offset;

    Totals &subtotal(int level, int64_t row) const
    {
        return ((Totals *)a.subtotals[level])[row * a.columns.numel + column];
    }

    Totals term(int level, int64_t row) const
    {
        if (level > 0)
            return subtotal(level, row);
        int64_t address = ((const item<Word> *)a.sorted)[row].number;
        const T *value =
            (const T *)a.values + value_offset + offset_in(a.value_strides, a.addresses, address);
        Totals terms = convert<math_type<T>>(*(const pack<T, Width> *)value);
#pragma unroll
        for (int k = 0; a.weights && k < Width; k++)
            terms[k] *= convert<math_type<T>>(((const T *)a.weights)[address]);
        return terms;
    }

    void merge(Totals &totals, int level, int64_t first, int64_t end) const
    {
#pragma unroll 1
        for (int64_t row = first; row < end; row++) {
            Totals terms = term(level, row);
#pragma unroll
            for (int k = 0; k < Width; k++)
                totals[k] = a.merger == TIDE_CUDA_ADD        ? totals[k] + terms[k]
                            : a.merger == TIDE_CUDA_MULTIPLY ? totals[k] * terms[k]
                            : a.merger == TIDE_CUDA_RAISE    ? s_max(terms[k], totals[k])
                                                             : s_min(terms[k], totals[k]);
        }
    }

    /* Takes the ragged ends of [first, end) from each level, and what lies between from the next. */
    void merge_sorted(Totals &totals, int64_t first, int64_t end) const
    {
        for (int level = 0; first < end; level++) {
            int64_t low = (first + TIDE_CUDA_FAN - 1) >> TIDE_CUDA_FAN_BITS, high = end >> TIDE_CUDA_FAN_BITS;
            if (level + 1 == a.levels || low >= high)
                return merge(totals, level, first, end);
            merge(totals, level, first, low * TIDE_CUDA_FAN);
            merge(totals, level, high * TIDE_CUDA_FAN, end);
            first = low;
            end = high;
        }
    }
};

/* Where the items with the key of `first` end. Most runs are short, so it looks nearby first. */
template <class Word> inline int64_t end_of_run(const item<Word> *items, int64_t first, int64_t count)
{
    auto has_key = [&, key = items[first].key](int64_t i) { return items[i].key == key; };
    int64_t reach = 1;
    while (first + reach < count && has_key(first + reach))
        reach *= 2;
    return bisect(first + reach / 2 + 1, min(first + reach, count), has_key);
}

template <class T, int Width, class Word> __global__ void accumulate(ARGUMENTS tide_cuda_accumulation a)
{
    const item<Word> *items = (const item<Word> *)a.sorted;
    EACH_INDEX (int64_t, i, a.rows * a.columns.numel) {
        int64_t outer = divide(i, a.neighbours), inner = i - outer * a.neighbours.value;
        int64_t row = a.runs_along_rows ? outer : inner, column = a.runs_along_rows ? inner : outer;
        auto [target_offset, value_offset] = locate<2>(a.columns, column).of;
        column_total<T, Width, Word> own = {a, column, value_offset};
        if (a.level < a.levels) {
            int64_t span = 1L << (a.level * TIDE_CUDA_FAN_BITS), first = row * TIDE_CUDA_FAN;
            if (items[row * span].key != items[(row + 1) * span - 1].key)
                continue;
            auto totals = own.term(a.level - 1, first);
            own.merge(totals, a.level - 1, first + 1, first + TIDE_CUDA_FAN);
            own.subtotal(a.level, row) = totals;
        } else if (Word place = items[row].key;
                   place != (Word)NOWHERE && (row == 0 || items[row - 1].key != place)) {
            auto &target = *(pack<T, Width> *)((T *)a.target + place + target_offset);
            auto totals = convert<math_type<T>>(pack<T, Width>(target));
            own.merge_sorted(totals, row, end_of_run(items, row, a.rows));
            target = convert<T>(totals);
        }
    }
}

#endif
