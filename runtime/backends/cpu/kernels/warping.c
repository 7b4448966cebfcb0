/* Reading and writing pixels at the taps of points; runtime/ops/warping.c has the shapes. */
#include "backends/cpu/kernels/simd.h"

typedef struct warp {
    int64_t taps, batch, channels, pixel_count, point_count;
    const int32_t *positions;
    real *pixels, *points, *weights;
} warp;

/* Taps of this many points stay in the second-level cache while the channels pass. */
enum { STRIP = 4096 };

/* Reads the three tensors that the ops share, in whichever places `call` has them. */
static tide_status describe(warp *w, tide_pool *pool, tide_tensor *pixels, tide_tensor *positions,
                            tide_tensor *weights, tide_tensor *points)
{
    TIDE_TRY(tide_cpu_require(&pixels, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&positions, pool, TIDE_INT32, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&weights, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&points, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const int64_t *sizes = pixels->shape.dims;
    *w = (warp){positions->shape.dims[0],
                sizes[0],
                sizes[1],
                sizes[2],
                points->shape.dims[2],
                tide_tensor_data(positions),
                tide_tensor_data(pixels),
                tide_tensor_data(points),
                tide_tensor_data(weights)};
    uint32_t count = (uint32_t)tide_min(w->pixel_count, INT32_MAX), strays = 0;
    for (int64_t i = 0; i < positions->numel; i++)
        strays |= (uint32_t)w->positions[i] - TIDE_INDEX_BASE >= count;
    TIDE_REQUIRE(!strays, "a tap is outside the " TIDE_I64 " pixels", w->pixel_count);
    return TIDE_OK;
}

/* Some points of one image, as they lie in one channel and one tap. */
typedef struct strip {
    int64_t count;
    const int32_t *positions;
    real *pixels, *points, *weights;
} strip;

TIDE_INLINE strip strip_at(const warp *w, int64_t image, int64_t channel, int64_t tap, int64_t first)
{
    int64_t plane = image * w->channels + channel, at = (tap * w->batch + image) * w->point_count + first;
    return (strip){tide_min(STRIP, w->point_count - first), w->positions + at,
                   w->pixels + plane * w->pixel_count, w->points + plane * w->point_count + first,
                   w->weights + at};
}

/* Adds `count` taps at once, so that a point is read and written once for them all. */
TIDE_INLINE void add_taps(const warp *w, strip s, const int count)
{
    const int64_t step = w->batch * w->point_count;
    for (int64_t i = 0; i < s.count; i++) {
        real sum = s.points[i];
#pragma GCC unroll 4
        for (int tap = 0; tap < count; tap++)
            sum +=
                s.weights[tap * step + i] * s.pixels[(int64_t)s.positions[tap * step + i] - TIDE_INDEX_BASE];
        s.points[i] = sum;
    }
}

/* For this and the next, items are the strips of all images. */
static void blend_strips(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const warp *w = context;
    int64_t strips = tide_ceil_div(w->point_count, STRIP);
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / strips, first = item % strips * STRIP;
        for (int64_t channel = 0; channel < w->channels; channel++) {
            int64_t tap = 0;
            for (; tap + 4 <= w->taps; tap += 4)
                add_taps(w, strip_at(w, image, channel, tap, first), 4);
            for (; tap < w->taps; tap++)
                add_taps(w, strip_at(w, image, channel, tap, first), 1);
        }
    }
}

static void match_strips(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const warp *w = context;
    int64_t strips = tide_ceil_div(w->point_count, STRIP);
    for (int64_t item = begin; item < end; item++) {
        for (int64_t channel = 0; channel < w->channels; channel++) {
            for (int64_t tap = 0; tap < w->taps; tap++) {
                strip s = strip_at(w, item / strips, channel, tap, item % strips * STRIP);
#pragma omp simd
                for (int64_t i = 0; i < s.count; i++)
                    s.weights[i] += s.points[i] * s.pixels[s.positions[i] - TIDE_INDEX_BASE];
            }
        }
    }
}

/* Items are channels of images, so no two workers write to one pixel. */
static void splat_planes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const warp *w = context;
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t first = 0; first < w->point_count; first += STRIP) {
            for (int64_t tap = 0; tap < w->taps; tap++) {
                strip s = strip_at(w, plane / w->channels, plane % w->channels, tap, first);
                for (int64_t i = 0; i < s.count; i++)
                    s.pixels[s.positions[i] - TIDE_INDEX_BASE] += s.weights[i] * s.points[i];
            }
        }
    }
}

static tide_status run(tide_call *call, warp *w, tide_task *task)
{
    tide_cpu_fill(call->results.tensors[0], (tide_value){TIDE_VALUE_INT, .integer = 0});
    bool by_planes = task == splat_planes;
    int64_t items = w->batch * (by_planes ? w->channels : tide_ceil_div(w->point_count, STRIP));
    int64_t work = w->taps * (by_planes ? w->point_count : w->channels * STRIP);
    tide_parallel_for(items, tide_ceil_div(TIDE_GRAIN, work + 1), task, w);
    return TIDE_OK;
}

static tide_status blend(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    warp w;
    TIDE_TRY(describe(&w, pool, args[0].tensor, args[1].tensor, args[2].tensor, call->results.tensors[0]));
    return run(call, &w, blend_strips);
}

static tide_status splat(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    warp w;
    TIDE_TRY(describe(&w, pool, call->results.tensors[0], args[1].tensor, args[2].tensor, args[0].tensor));
    return run(call, &w, splat_planes);
}

static tide_status match_taps(tide_call *call, tide_pool *pool)
{
    const tide_value *args = call->args;
    warp w;
    TIDE_TRY(describe(&w, pool, args[0].tensor, args[1].tensor, call->results.tensors[0], args[2].tensor));
    return run(call, &w, match_strips);
}

TIDE_CPU_KERNEL(blend, blend);
TIDE_CPU_KERNEL(splat, splat);
TIDE_CPU_KERNEL(match_taps, match_taps);
