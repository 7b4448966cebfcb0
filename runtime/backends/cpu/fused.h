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

void tide_cpu_chain_range(const tide_cpu_chain *chain, int64_t first, int64_t count);

/* For a kernel that writes `target` in runs of adjacent elements. This returns a chain only under a compiler,
 * and if `target` is the call's first result. The kernel must then hand each element to tide_cpu_finish once,
 * from any thread, when it has done with it. */
static inline const tide_cpu_chain *tide_cpu_take_epilogue(tide_call *call, const tide_tensor *target)
{
    const tide_cpu_chain *epilogue = target == call->results.tensors[0] ? call->epilogue : NULL;
    call->epilogue = epilogue ? NULL : call->epilogue;
    return epilogue;
}

/* For a kernel that may have to start again: whether the call has an epilogue that writes over nothing that
 * it reads, apart from the call's result. */
bool tide_cpu_can_repeat_epilogue(const tide_call *call);

static inline void tide_cpu_finish(const tide_cpu_chain *epilogue, int64_t first, int64_t count)
{
    if (epilogue)
        tide_cpu_chain_range(epilogue, first, count);
}

/* Fills a tile with the number that is operand `i` of a pointwise call, as the call's loop takes it. */
void tide_cpu_spread_number(tide_tile *tile, const tide_call *call, int i, int64_t count);

/* tide_cpu_reduce of an input that `chain` computes. */
tide_status tide_cpu_reduce_chain(tide_call *call, tide_pool *pool, const tide_cpu_chain *chain);

tide_status tide_cpu_run_fused(const tide_fusion *fusion);
