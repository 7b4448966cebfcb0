/* What the kernels that move elements, or choose among them, have in common. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TIDE_CUDA_FIRST_POSITION = 1, TIDE_CUDA_WIDEST_UNIT = 16 };

#ifdef __CUDACC__

/* Moving elements needs only their size. */
template <int Bytes>
using unit = choose<Bytes == 1, uint8_t, choose<Bytes == 2, uint16_t, pack<uint32_t, (Bytes + 3) / 4>>>;

/* A key and whose it is. Equal keys are in the order of their numbers, so any sort of items is stable. */
template <class Word> struct alignas(2 * sizeof(Word)) item {
    static constexpr Word LAST = ~(Word)0;
    Word number, key;

    bool operator<(const item &other) const
    {
        return key < other.key || (key == other.key && number < other.number);
    }
};

/* An unsigned number with the order of `x`. Both zeros share a key, and every NaN has the largest. */
template <class Word, class T> inline Word key_of(T x)
{
    constexpr Word sign = (Word)1 << (8 * sizeof(Word) - 1);
    if constexpr (is_real<T>) {
        auto real = convert<choose<sizeof(Word) == 4, float, double>>(x);
        Word bits;
        memcpy(&bits, &real, sizeof bits);
        Word size = bits & ~sign;
        return real != real ? item<Word>::LAST : bits & sign ? sign - size : sign + size;
    } else {
        return (Word)x ^ sign;
    }
}

/* The first number in [low, high) that `is_before` is false for, as it must be for all later; or `high`. */
template <class Index, class Test> inline Index bisect(Index low, Index high, Test is_before)
{
    while (low < high) {
        Index middle = low + (high - low) / 2;
        if (is_before(middle))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
