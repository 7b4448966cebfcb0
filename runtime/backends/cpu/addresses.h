/* From the positions in index tensors to places in memory. */
#pragma once

#include <stdatomic.h>

#include "backends/cpu/cpu.h"

/* An element's place along the addressed dims is its byte offset plus its position times `step`.
 * The largest index serves as those positions if it can, so that gather and scatter need no offsets
 * as large as their data. */
typedef struct tide_addresses {
    tide_tensor *offsets, *positions;
    int64_t step, size;     /* along the dim that the positions address */
    tide_dtype dtype;       /* of the elements */
    atomic_bool has_strays; /* reading met a position that is not plainly in range */
    /* The indices' dims, as bits counted from the last, along which no two addresses are the same. */
    unsigned distinct;
} tide_addresses;

/* Writing checks every position first, so that nothing is changed before a bad one is found. Reading tries
 * without that pass over the largest index, and checks as it goes. */
typedef enum tide_purpose { TIDE_TO_WRITE, TIDE_TO_READ, TIDE_TO_TRY_READING } tide_purpose;

/* `indices` address the first dims of `x`, and may be negative if `from_end`. The tensors are the pool's. */
tide_status tide_find_addresses(tide_addresses *out, const tide_tensor *x, tide_tensors indices,
                                bool from_end, tide_purpose aim, tide_pool *pool);
