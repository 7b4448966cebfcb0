/* Running totals along a dim. One opaque op, _scan, makes every kind. */
#pragma once

#include "dispatch/builder.h"

/* In the order of _scan's `kind`. */
typedef enum tide_scan_kind {
    TIDE_SCAN_SUM,
    TIDE_SCAN_PROD,
    TIDE_SCAN_MAX,
    TIDE_SCAN_MIN,
    TIDE_SCAN_LOGSUMEXP,
    TIDE_SCAN_KINDS,
} tide_scan_kind;

/* The positions of a dim of `x`, as int64, shaped to broadcast against it. */
tide_tensor *tide_positions_along(tide_builder *b, const tide_tensor *x, int64_t dim);
