/* Kernels that make whole numbers: counting, random integers and permutations. */
#include "backends/cpu/cpu.h"
#include "core/philox.h"

typedef struct draw {
    int64_t *out;
    tide_generator source;
    int64_t low;
    uint64_t range;
} draw;

static tide_status count_up(tide_call *call, tide_pool *pool)
{
    (void)pool;
    int64_t *out = tide_tensor_data(call->results.tensors[0]);
    for (int64_t i = 0, count = call->args[0].integer; i < count; i++)
        out[i] = i;
    return TIDE_OK;
}

/* The draws of tide_philox_bits, made many at a time so that the blocks' rounds overlap. */
enum { BATCH = 64 };

static void draw_batch(uint64_t *bits, tide_generator source, uint64_t batch)
{
    for (uint64_t pair = 0; pair < BATCH / 2; pair++) {
        tide_philox_block block = tide_philox(source, batch * (BATCH / 2) + pair);
        bits[2 * pair] = (uint64_t)block.words[1] << 32 | block.words[0];
        bits[2 * pair + 1] = (uint64_t)block.words[3] << 32 | block.words[2];
    }
}

static void draw_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const draw d = *(const draw *)context;
    uint64_t bits[BATCH];
    for (int64_t i = begin; i < end; i++) {
        if (i == begin || i % BATCH == 0)
            draw_batch(bits, d.source, (uint64_t)i / BATCH);
        d.out[i] = d.low + (int64_t)tide_random_below(bits[i % BATCH], d.range);
    }
}

static tide_status random_integers(tide_call *call, tide_pool *pool)
{
    tide_tensor *result = call->results.tensors[0], *values = result;
    TIDE_TRY(tide_cpu_stage(&values, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    int64_t low = call->args[1].integer;
    draw d = {tide_tensor_data(values), tide_generator_take_stream(call->args[3].generator), low,
              (uint64_t)call->args[2].integer - (uint64_t)low};
    tide_parallel_for(values->numel, TIDE_GRAIN / 8, draw_share, &d);
    tide_cpu_copy(result, values);
    return TIDE_OK;
}

/* Fisher-Yates, growing the permutation by one position at a time. */
static tide_status random_permutation(tide_call *call, tide_pool *pool)
{
    tide_tensor *result = call->results.tensors[0], *values = result;
    TIDE_TRY(tide_cpu_stage(&values, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    tide_generator source = tide_generator_take_stream(call->args[1].generator);
    int64_t *out = tide_tensor_data(values);
    uint64_t bits[BATCH];
    for (uint64_t i = 0; i < (uint64_t)values->numel; i++) {
        if (i % BATCH == 0)
            draw_batch(bits, source, i / BATCH);
        uint64_t other = tide_random_below(bits[i % BATCH], i + 1);
        out[i] = out[other];
        out[other] = (int64_t)i + TIDE_INDEX_BASE;
    }
    tide_cpu_copy(result, values);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(count_up, count_up);
TIDE_CPU_KERNEL(random, random_integers);
TIDE_CPU_KERNEL(randperm, random_permutation);
