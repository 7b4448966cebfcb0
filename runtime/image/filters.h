/* What each pixel of a resized axis takes from the source's. */
#pragma once

#include "image/image.h"

/* Pixel i is the sum, over t < counts[i], of weights[i * taps + t] * source[firsts[i] + t]. Neither end of
 * that span ever moves back, and the weights past it are 0. */
typedef struct tide_filter {
    int64_t taps; /* the greatest count */
    int32_t *firsts, *counts;
    float *weights;
} tide_filter;

/* The filters from one size to another, in `pool`'s memory. */
tide_status tide_filters_make(tide_filter *across, tide_filter *down, tide_pool *pool, tide_image_size from,
                              tide_image_size to, tide_resampling resampling);
