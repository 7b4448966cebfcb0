/* Poisson draws, whose work depends on their rates. Every back end makes them this way. */
#pragma once

#include "core/philox.h"
#include "core/special_math.h"

/* In (0, 1). An element's later draws lie beyond the first draw of any tensor that fits in memory. */
static inline double tide_open_unit(tide_generator source, int64_t element, uint64_t attempt)
{
    return ((double)(tide_philox_bits(source, attempt << 48 | (uint64_t)element) >> 12) + 0.5) * 0x1p-52;
}

static inline double tide_poisson_by_inversion(double rate, double draw)
{
    int count = 0;
    double chance = exp(-rate);
    while (draw > chance && chance > 0x1p-52) {
        draw -= chance;
        chance *= rate / ++count;
    }
    return count;
}

/* W. Hoermann's transformed rejection with squeeze (PTRS), for rates from 10 on. */
static inline double tide_poisson_by_rejection(double rate, tide_generator source, int64_t element)
{
    double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
    double hat_scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    for (uint64_t attempt = 0;; attempt += 2) {
        double u = tide_open_unit(source, element, attempt) - 0.5,
               v = tide_open_unit(source, element, attempt + 1);
        double margin = 0.5 - fabs(u), count = floor((2 * a / margin + b) * u + rate + 0.43);
        if (margin >= 0.07 && v <= squeeze)
            return count;
        if (count >= 0 && (margin >= 0.013 || v <= margin) &&
            log(v * hat_scale / (a / (margin * margin) + b)) <=
                count * log(rate) - rate - tide_lgamma(count + 1))
            return count;
    }
}

/* The draw for an element whose rate is finite and not negative. */
static inline double tide_poisson(double rate, tide_generator source, int64_t element)
{
    return rate < 10 ? tide_poisson_by_inversion(rate, tide_open_unit(source, element, 0))
                     : tide_poisson_by_rejection(rate, source, element);
}
