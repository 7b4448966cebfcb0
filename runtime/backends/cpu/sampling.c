/* Poisson draws. */
#include "backends/cpu/cpu.h"
#include "core/poisson.h"

typedef struct counter {
    double *out;
    const double *rates;
    tide_generator source;
} counter;

static void count_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const counter *c = context;
    for (int64_t i = begin; i < end; i++)
        c->out[i] = tide_poisson(c->rates[i], c->source, i);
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
