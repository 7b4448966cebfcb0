/* The small structs that every op makes, tensors, storages and tape nodes, come from a per-thread list of
 * freed ones. A collector frees them in bursts of thousands, which overflow malloc's own quick lists. */
#pragma once

#include <stddef.h>

typedef enum tide_recycled_kind {
    TIDE_RECYCLED_TENSOR,
    TIDE_RECYCLED_STORAGE,
    TIDE_RECYCLED_NODE,
    TIDE_RECYCLED_KINDS
} tide_recycled_kind;

/* `size` is the same for every struct of a kind. Fails as tide_malloc does. */
void *tide_recycler_take(tide_recycled_kind kind, size_t size);
void tide_recycler_give(tide_recycled_kind kind, void *item);
