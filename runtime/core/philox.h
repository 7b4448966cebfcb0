/* Philox4x32-10 (Salmon et al., 2011): random bits as a pure function of a seed and a counter. */
#pragma once

#include "tide/random.h"

typedef struct tide_philox_block {
    uint32_t words[4];
} tide_philox_block;

/* Block number `block` of the stream that `source` stands at. */
static inline tide_philox_block tide_philox(tide_generator source, uint64_t block)
{
    uint32_t c0 = (uint32_t)block, c1 = (uint32_t)(block >> 32);
    uint32_t c2 = (uint32_t)source.stream, c3 = (uint32_t)(source.stream >> 32);
    uint32_t k0 = (uint32_t)source.seed, k1 = (uint32_t)(source.seed >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t p0 = (uint64_t)0xD2511F53u * c0, p1 = (uint64_t)0xCD9E8D57u * c2;
        c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
        c1 = (uint32_t)p1;
        c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
        c3 = (uint32_t)p0;
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    tide_philox_block result = {{c0, c1, c2, c3}};
    return result;
}

/* 64 random bits: draw number `index` of the stream. */
static inline uint64_t tide_philox_bits(tide_generator source, uint64_t index)
{
    tide_philox_block block = tide_philox(source, index / 2);
    const uint32_t *pair = &block.words[index % 2 * 2];
    return (uint64_t)pair[1] << 32 | pair[0];
}

/* Maps 64 random bits to [0, bound), with a bias below bound / 2^64. */
static inline uint64_t tide_random_below(uint64_t bits, uint64_t bound)
{
#ifdef __CUDACC__
    return __umul64hi(bits, bound);
#else
    return (uint64_t)((unsigned __int128)bits * bound >> 64);
#endif
}

TIDE_BEGIN_API

/* Reserves the generator's next stream for the caller. NULL is the process's own generator. */
tide_generator tide_generator_take_stream(tide_generator *generator);

TIDE_END_API
