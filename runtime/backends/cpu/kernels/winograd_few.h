/* Winograd's convolution of so few tiles that moving the weight would take longer than multiplying by it, as
 * in the last layers of a network that sees one image. The kernels' points then exist only in registers. */
#pragma once

#include "backends/cpu/kernels/winograd.h"

#define tide_few_tiles_suit PER_BUILD(tide_few_tiles_suit)
#define tide_convolve_few_tiles PER_BUILD(tide_convolve_few_tiles)

bool tide_few_tiles_suit(const tide_winograd *w);

/* As tide_winograd_convolve. */
tide_status tide_convolve_few_tiles(bool *is_finite, const tide_winograd *w, const real *bias,
                                    tide_pool *pool);
