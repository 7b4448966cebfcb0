/* Convolution by a 1x1 kernel, as a plain matrix product on the weight where it lies. With few pixels,
 * rearranging the whole weight first, or its gradient afterwards, would take as long as the product. */
#pragma once

#include "backends/cpu/kernels/contract.h"

#define tide_one_tap_suits PER_BUILD(tide_one_tap_suits)
#define tide_one_tap_convolve PER_BUILD(tide_one_tap_convolve)
#define tide_one_tap_derive_weight PER_BUILD(tide_one_tap_derive_weight)

/* Whether the call is one that this method can do, and do faster. Pixels of `target` read pixels of `source`,
 * and both are channels-last and not empty. */
bool tide_one_tap_suits(const tide_call *call, const tide_tensor *source, const tide_tensor *weight,
                        const tide_tensor *target);

/* Each fills the call's result. `target_dim` is the dim of the weight that has the target's channels. */
tide_status tide_one_tap_convolve(tide_call *call, tide_pool *pool, const tide_tensor *source,
                                  const real *bias, int target_dim);
tide_status tide_one_tap_derive_weight(const tide_call *call, tide_pool *pool, const tide_tensor *source,
                                       const tide_tensor *target);
