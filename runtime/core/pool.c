#include "core/pool.h"

#include <stdlib.h>

enum { INLINE_SLOTS = TIDE_COUNT_OF(((tide_pool *)NULL)->first) };

static tide_tensor **slot(tide_pool *pool, size_t index)
{
    return index < INLINE_SLOTS ? &pool->first[index] : &pool->rest[index - INLINE_SLOTS];
}

tide_status tide_pool_add(tide_pool *pool, tide_tensor *tensor)
{
    /* The capacity doubles, so the pool is full exactly at powers of two. */
    if (pool->count >= INLINE_SLOTS && (pool->count & (pool->count - 1)) == 0) {
        tide_tensor **rest = tide_realloc(pool->rest, 2 * pool->count - INLINE_SLOTS, sizeof(tide_tensor *));
        if (!rest) {
            tide_tensor_release(tensor);
            return TIDE_OUT_OF_MEMORY;
        }
        pool->rest = rest;
    }
    *slot(pool, pool->count++) = tensor;
    return TIDE_OK;
}

void tide_pool_release(tide_pool *pool)
{
    while (pool->count > 0)
        tide_tensor_release(*slot(pool, --pool->count));
    free(pool->rest);
    pool->rest = NULL;
}

void *tide_pool_scratch(tide_pool *pool, int64_t count, size_t size)
{
    tide_tensor *block;
    if (tide_tensor_empty(&block, TIDE_SHAPE(count, (int64_t)size), TIDE_UINT8, TIDE_CPU) != TIDE_OK)
        return NULL;
    return tide_pool_add(pool, block) == TIDE_OK ? tide_tensor_data(block) : NULL;
}
