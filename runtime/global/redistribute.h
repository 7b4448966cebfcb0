/* Taking a value from one placement and layout to another. */
#pragma once

#include "core/placement.h"
#include "core/pool.h"

/* A global value, as one rank sees it. */
typedef struct tide_spread {
    const tide_placement *placement;
    tide_sbp sbp;
    const tide_shape *shape;
    tide_dtype dtype;
    tide_tensor *local; /* borrowed; NULL outside the placement */
} tide_spread;

/* `to` gives the placement and the layout. If it has a `local`, which must not overlap that of `from`, the
 * piece is written there; otherwise it gets one that lasts as long as the pool, and may be a view of
 * `from`. */
tide_status tide_redistribute(tide_spread *to, tide_pool *pool, const tide_spread *from);

/* An uninitialised tensor for this rank's piece, whose dims lie in the order of `strides`, or for NULL in
 * row-major order. It does nothing outside the placement. */
tide_status tide_spread_allocate(tide_spread *spread, tide_pool *pool, const int64_t *strides);

/* A view of `tensor`'s storage, without a history, that lasts as long as the pool. */
tide_status tide_pool_view(tide_tensor **out, tide_pool *pool, const tide_tensor *tensor,
                           const tide_shape *shape, const int64_t *strides, int64_t offset);
