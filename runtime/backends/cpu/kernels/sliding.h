/* Depthwise convolution at a stride of 1. Neighbouring pixels read nearly the same elements, so each is
 * loaded once for all the taps of a line that use it. The register tile would load it for every product. */
#pragma once

#include "backends/cpu/kernels/tile.h"

#define tide_multiply_depthwise PER_BUILD(tide_multiply_depthwise)

/* As tide_multiply_block, which gets the rows that have no such neighbours. For TIDE_LANES_APART. */
void tide_multiply_depthwise(const tide_block *block);
