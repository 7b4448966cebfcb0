/* Convolution in groups too small to fill a vector, as in ResNeXt.
 *
 * If a group has 2^n channels each way, those of channel c's group are c ^ k, for each k below 2^n. So with
 * the weight in the order of k, it is a depthwise convolution whose vectors have their lanes swapped. */
#pragma once

#include "backends/cpu/kernels/simd.h"

#define tide_swap_weight PER_BUILD(tide_swap_weight)

/* Given the channels of a group. Narrower vectors have no quick way to swap their lanes. */
static inline bool tide_groups_are_small(int64_t groups, int64_t sources, int64_t targets)
{
    return LANES >= 8 && groups > 1 && sources == targets && sources > 1 && sources < LANES &&
           LANES % sources == 0;
}

/* Replaces `*weight` by a row-major copy in `pool` that has at [c, k] what channel c of the target takes from
 * channel c ^ k of the source. `target_dim` is the dim with the target's channels; if it is 0, doing this
 * twice gives the weight again. */
tide_status tide_swap_weight(tide_tensor **weight, tide_pool *pool, int target_dim);
