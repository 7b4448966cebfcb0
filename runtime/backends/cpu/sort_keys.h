/* Unsigned keys that have the order of the numbers that they stand for. */
#pragma once

#include <stdint.h>
#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)

/* Both zeros share a key, and every NaN has the largest. */
static inline uint64_t key_of_real(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint64_t size = bits & ~SIGN_BIT, key = bits & SIGN_BIT ? SIGN_BIT - size : SIGN_BIT + size;
    return __builtin_isnan(x) ? UINT64_MAX : key;
}
