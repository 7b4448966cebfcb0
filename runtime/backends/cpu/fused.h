/* A chain of pointwise calls, run a tile at a time, so that what passes between them stays in the cache.
 *
 * Every result in the chain is gapless and has the same number of elements, and an element's number is its
 * place in memory. The calls use the vector loops that they would use alone, so the results are the same bit
 * for bit. */
#pragma once

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"

typedef struct tide_cpu_chain tide_cpu_chain;

/* Computes elements [first, first + count), at most a tile, and returns those of the last result. They last
 * until `scratch`, which has TIDE_MAX_CHAIN tiles, is next used. */
const void *tide_cpu_chain_tile(const tide_cpu_chain *chain, tide_tile *scratch, int64_t first,
                                int64_t count);

/* For a kernel that writes its first result in runs of adjacent elements. If this returns a chain, which is
 * only under a compiler, the kernel must hand each element to tide_cpu_finish once, when it has its final
 * value. */
const tide_cpu_chain *tide_cpu_take_epilogue(tide_call *call);
/* Accepts NULL, and any thread. `first` counts from the result's first element. */
void tide_cpu_finish(const tide_cpu_chain *epilogue, int64_t first, int64_t count);

/* Fills a tile with the number that is operand `i` of a pointwise call, as the call's loop takes it. */
void tide_cpu_spread_number(tide_tile *tile, const tide_call *call, int i, int64_t count);

/* tide_cpu_reduce of an input that `chain` computes. */
tide_status tide_cpu_reduce_chain(tide_call *call, tide_pool *pool, const tide_cpu_chain *chain);

tide_status tide_cpu_run_fused(const tide_fusion *fusion);
