/* Uniform and normal draws. */
#include "backends/cpu/kernels/simd.h"
#include "core/philox.h"

enum {
    WORDS_PER_DRAW = sizeof(real) / sizeof(uint32_t),
    CHUNK = 256, /* draws */
    BLOCKS_PER_CHUNK = CHUNK * WORDS_PER_DRAW / 4,
};

typedef struct sampler {
    real *out;
    int64_t skipped, end; /* the draws between these go to `out` */
    tide_generator source;
    real first, second; /* the distribution's parameters */
    void (*shape)(real *draws, const struct sampler *s);
} sampler;

/* Evenly spaced in [0, 1), with as many bits as `real` has. */
static void draw_units(real *draws, tide_generator source, int64_t chunk)
{
    uint32_t words[4 * BLOCKS_PER_CHUNK];
#pragma omp simd
    for (int i = 0; i < BLOCKS_PER_CHUNK; i++) {
        tide_philox_block block = tide_philox(source, (uint64_t)(chunk * BLOCKS_PER_CHUNK + i));
        for (int k = 0; k < 4; k++)
            words[4 * i + k] = block.words[k];
    }
    for (int i = 0; i < CHUNK; i++) {
#ifdef TIDE_REAL_IS_DOUBLE
        draws[i] = (real)(((uint64_t)words[2 * i + 1] << 32 | words[2 * i]) >> 11) * 0x1p-53;
#else
        draws[i] = (real)(int32_t)(words[i] >> 8) * 0x1p-24f;
#endif
    }
}

static void shape_uniform(real *draws, const sampler *s)
{
    real low = s->first, high = s->second;
    for (int i = 0; i < CHUNK; i++) {
        real value = low + draws[i] * (high - low);
        draws[i] = value < high ? value : low; /* rounding can reach the excluded end */
    }
}

/* The cosine and sine of a whole number of turns plus `turns`. */
TIDE_INLINE void point_on_circle(real *x, real *y, real turns)
{
#ifdef TIDE_REAL_IS_DOUBLE
    *x = cos(2 * M_PI * turns);
    *y = sin(2 * M_PI * turns);
#else
    /* Taylor series for half of the angle, which is within a quarter turn of 0, then doubled. */
    static const float sine[] = {1, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f, 1 / 362880.0f, -1 / 39916800.0f};
    static const float cosine[] = {
        1, -1 / 2.0f, 1 / 24.0f, -1 / 720.0f, 1 / 40320.0f, -1 / 3628800.0f, 1 / 479001600.0f};
    float half = (float)M_PI * (turns < 0.5f ? turns : turns - 1);
    float s = half * tide_polynomial(half * half, sine, 6), c = tide_polynomial(half * half, cosine, 7);
    *x = c * c - s * s;
    *y = 2 * s * c;
#endif
}

/* Box-Muller: each pair of draws becomes a radius and an angle. */
static void shape_normal(real *draws, const sampler *s)
{
    real mean = s->first, deviation = s->second;
    for (int i = 0; i < CHUNK; i += 2) {
        real radius = deviation * s_sqrt(-2 * s_log(1 - draws[i])), x, y;
        point_on_circle(&x, &y, draws[i + 1]);
        draws[i] = mean + radius * x;
        draws[i + 1] = mean + radius * y;
    }
}

static void sample_chunks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const sampler *s = context;
    for (int64_t chunk = s->skipped / CHUNK + begin; chunk < s->skipped / CHUNK + end; chunk++) {
        real draws[CHUNK];
        draw_units(draws, s->source, chunk);
        s->shape(draws, s);
        int64_t first = tide_max(chunk * CHUNK, s->skipped), last = tide_min((chunk + 1) * CHUNK, s->end);
        memcpy(s->out + (first - s->skipped), draws + first % CHUNK, (size_t)(last - first) * sizeof(real));
    }
}

static tide_status sample(tide_call *call, tide_pool *pool, int64_t skipped,
                          void (*shape)(real *, const sampler *))
{
    tide_tensor *result = call->results.tensors[0], *values = result;
    TIDE_TRY(tide_cpu_stage(&values, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    sampler s = {
        .out = tide_tensor_data(values),
        .skipped = skipped,
        .end = skipped + values->numel,
        .source = tide_generator_take_stream(call->args[3].generator),
        .first = (real)call->args[1].real,
        .second = (real)call->args[2].real,
        .shape = shape,
    };
    tide_parallel_for(tide_ceil_div(s.end, CHUNK) - skipped / CHUNK, TIDE_GRAIN / 4 / CHUNK, sample_chunks,
                      &s);
    tide_cpu_copy(result, values);
    return TIDE_OK;
}

static tide_status uniform(tide_call *call, tide_pool *pool)
{
    return sample(call, pool, 0, shape_uniform);
}

static tide_status uniform_after(tide_call *call, tide_pool *pool)
{
    return sample(call, pool, call->args[4].integer, shape_uniform);
}

static tide_status normal(tide_call *call, tide_pool *pool)
{
    return sample(call, pool, 0, shape_normal);
}

static tide_status normal_after(tide_call *call, tide_pool *pool)
{
    return sample(call, pool, call->args[4].integer, shape_normal);
}

TIDE_CPU_KERNEL(uniform, uniform);
TIDE_CPU_KERNEL(uniform_after, uniform_after);
TIDE_CPU_KERNEL(normal, normal);
TIDE_CPU_KERNEL(normal_after, normal_after);
