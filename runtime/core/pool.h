/* Owns temporary tensors, so that the code that makes them can return early. */
#pragma once

#include "core/tensor.h"

TIDE_BEGIN_API

/* All zeros is an empty pool. */
typedef struct tide_pool {
    size_t count;
    tide_tensor *first[8];
    tide_tensor **rest;
} tide_pool;

/* Takes over the caller's reference, also when it fails. */
tide_status tide_pool_add(tide_pool *pool, tide_tensor *tensor);
void tide_pool_release(tide_pool *pool);

/* `count` items of uninitialised host memory, aligned to 64 bytes, that last as long as the pool.
 * NULL means TIDE_OUT_OF_MEMORY. */
void *tide_pool_scratch(tide_pool *pool, int64_t count, size_t size);

TIDE_END_API
