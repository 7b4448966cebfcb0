/* Placements as a back end. Their memory is that of the device which has this rank's pieces. */
#include <stdlib.h>

#include "dispatch/registry.h"
#include "global/global.h"
#include "global/shard.h"

static const tide_placement *placement_at(int index)
{
    return tide_placement_of((tide_device){TIDE_DEVICE_GLOBAL, index});
}

static tide_device local_device(int index)
{
    return placement_at(index) ? placement_at(index)->local_device : TIDE_CPU;
}

static tide_status allocate(void **out, size_t bytes, int index)
{
    (void)bytes;
    TIDE_REQUIRE(placement_at(index), "there is no placement %d", index);
    *out = tide_calloc(1, sizeof(tide_shard));
    return *out ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static void release(void *block, size_t bytes, int index)
{
    (void)bytes, (void)index;
    tide_tensor_release(((tide_shard *)block)->local);
    free(block);
}

static tide_memory_stats memory_stats(int index)
{
    tide_memory_stats stats = {0};
    tide_get_memory_stats(&stats, local_device(index));
    return stats;
}

static void reset_peak(int index)
{
    tide_reset_peak_memory(local_device(index));
}

static void empty_cache(int index)
{
    tide_empty_cache(local_device(index));
}

static void set_limit(size_t bytes, int index)
{
    tide_set_memory_limit(local_device(index), bytes);
}

/* All ranks must decompose the same calls, and a GPU's kernels choose by what only one rank sees. So the
 * CPU's decide for every placement, and a piece that its own device cannot run is decomposed there. */
static bool can_run(const tide_call *call)
{
    const tide_backend *cpu;
    return tide_backend_of(&cpu, TIDE_CPU) == TIDE_OK && cpu->can_run(call);
}

__attribute__((constructor(TIDE_LOAD_BACKEND))) static void register_backend(void)
{
    static const tide_backend backend = {
        .allocate = allocate,
        .release = release,
        .memory_stats = memory_stats,
        .reset_peak = reset_peak,
        .empty_cache = empty_cache,
        .set_limit = set_limit,
        .can_run = can_run,
        .run = tide_global_run,
    };
    tide_backend_register(TIDE_DEVICE_GLOBAL, &backend);
}
