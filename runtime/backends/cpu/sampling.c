/* Poisson draws, whose work depends on their rates. */
#include <float.h>

#include "backends/cpu/cpu.h"
#include "core/philox.h"
#include "core/special_math.h"

typedef struct counter {
    double *out;
    const double *rates;
    tide_generator source;
} counter;

/* In (0, 1). An element's later draws lie beyond the first draw of any tensor that fits in memory. */
static double unit_draw(tide_generator source, int64_t element, uint64_t attempt)
{
    return ((double)(tide_philox_bits(source, attempt << 48 | (uint64_t)element) >> 12) + 0.5) * 0x1p-52;
}

static double count_by_inversion(double rate, double draw)
{
    int count = 0;
    double chance = exp(-rate);
    while (draw > chance && chance > DBL_EPSILON) {
        draw -= chance;
        chance *= rate / ++count;
    }
    return count;
}

/* W. Hoermann's transformed rejection with squeeze (PTRS), for rates from 10 on. */
static double count_by_rejection(double rate, tide_generator source, int64_t element)
{
    double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
    double hat_scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    for (uint64_t attempt = 0;; attempt += 2) {
        double u = unit_draw(source, element, attempt) - 0.5, v = unit_draw(source, element, attempt + 1);
        double margin = 0.5 - fabs(u), count = floor((2 * a / margin + b) * u + rate + 0.43);
        if (margin >= 0.07 && v <= squeeze)
            return count;
        if (count >= 0 && (margin >= 0.013 || v <= margin) &&
            log(v * hat_scale / (a / (margin * margin) + b)) <=
                count * log(rate) - rate - tide_lgamma(count + 1))
            return count;
    }
}

static void count_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const counter *c = context;
    for (int64_t i = begin; i < end; i++)
        c->out[i] = c->rates[i] < 10 ? count_by_inversion(c->rates[i], unit_draw(c->source, i, 0))
                                     : count_by_rejection(c->rates[i], c->source, i);
}

static tide_status poisson(tide_call *call, tide_pool *pool)
{
    tide_tensor *rates = call->args[0].tensor, *result = call->results.tensors[0], *counts = result;
    TIDE_TRY(tide_cpu_require(&rates, pool, TIDE_FLOAT64, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_stage(&counts, pool, TIDE_FLOAT64, TIDE_ROW_MAJOR));
    counter c = {tide_tensor_data(counts), tide_tensor_data(rates),
                 tide_generator_take_stream(call->args[1].generator)};
    for (int64_t i = 0; i < rates->numel; i++)
        TIDE_REQUIRE(c.rates[i] >= 0 && isfinite(c.rates[i]),
                     "rates must be finite and not negative, but element " TIDE_I64 " is %g", i + 1,
                     c.rates[i]);
    tide_parallel_for(rates->numel, TIDE_GRAIN / 16, count_share, &c);
    tide_cpu_copy(result, counts);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(poisson, poisson);
