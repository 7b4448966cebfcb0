/* Applying a banded matrix along one dim. Memory is seen as [outer, dim, inner]. */
#include "backends/cpu/kernels/simd.h"
#include "ops/taps.h"

typedef struct resampling {
    tide_taps taps;
    const real *weights, *in;
    real *out;
    int64_t inner;
} resampling;

/* Items are the rows of `inner` elements in the result. */
static void blend_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const resampling *r = context;
    const int64_t inner = r->inner;
    const real *plane = r->in + begin / r->taps.outputs * r->taps.inputs * inner;
    for (int64_t row = begin, output = begin % r->taps.outputs; row < end; row++) {
        const tide_span span = r->taps.spans[output];
        const real *weights = r->weights + span.offset, *in = plane + span.first * inner;
        for (int64_t j = 0; j < inner; j += LANES) {
            int64_t lanes = tide_min(LANES, inner - j);
            vec sum = {0};
            for (int64_t k = 0; k < span.count; k++)
                sum += weights[k] * vec_load_first(in + k * inner + j, lanes);
            vec_store_first(r->out + row * inner + j, sum, lanes);
        }
        if (++output == r->taps.outputs) {
            output = 0;
            plane += r->taps.inputs * inner;
        }
    }
}

/* Along the innermost dim, several lines share each span and its weights, and their sums overlap. */
TIDE_INLINE void blend_lines_from(const resampling *r, int64_t line, const int lines)
{
    const int64_t inputs = r->taps.inputs, outputs = r->taps.outputs;
    for (int64_t output = 0; output < outputs; output++) {
        const tide_span span = r->taps.spans[output];
        const real *weights = r->weights + span.offset, *in = r->in + line * inputs + span.first;
        real sums[8] = {0};
        for (int64_t k = 0; k < span.count; k++) {
#pragma GCC unroll 8
            for (int i = 0; i < lines; i++)
                sums[i] += weights[k] * in[i * inputs + k];
        }
#pragma GCC unroll 8
        for (int i = 0; i < lines; i++)
            r->out[(line + i) * outputs + output] = sums[i];
    }
}

static void blend_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    for (; begin + 8 <= end; begin += 8)
        blend_lines_from(context, begin, 8);
    for (; begin < end; begin++)
        blend_lines_from(context, begin, 1);
}

static tide_status resample(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[TIDE_RESAMPLE_INPUT].tensor, *result = call->results.tensors[0],
                *out = result;
    tide_memory_format format = tide_tensor_nearest_format(result);
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, format));
    TIDE_TRY(tide_cpu_stage(&out, pool, REAL_DTYPE, format));
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &out->shape, format);
    resampling r = {.in = tide_tensor_data(x),
                    .out = tide_tensor_data(out),
                    .inner = strides[call->args[TIDE_RESAMPLE_DIM].integer]};
    TIDE_TRY(tide_taps_of(&r.taps, pool, call->args));
    real *weights = tide_pool_scratch(pool, r.taps.weight_count + 1, sizeof(real));
    if (!weights)
        return TIDE_OUT_OF_MEMORY;
    for (int64_t i = 0; i < r.taps.weight_count; i++)
        weights[i] = (real)r.taps.weights[i];
    r.weights = weights;

    int64_t item = r.inner > 1 ? r.inner : r.taps.outputs;
    int64_t work = item * (1 + r.taps.weight_count / r.taps.outputs);
    tide_parallel_for(out->numel / item, tide_ceil_div(TIDE_GRAIN, work),
                      r.inner > 1 ? blend_rows : blend_lines, &r);
    tide_cpu_copy(result, out);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(resample, resample);
