/* Telling cheaply whether many words are the same as last time. */
#pragma once

#include <stdint.h>

static inline void tide_mix(uint64_t *print, int64_t word)
{
    uint64_t x = (*print ^ (uint64_t)word) * 0x9E3779B97F4A7C15u;
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93u;
    *print = (x ^ x >> 32) + 1;
}
