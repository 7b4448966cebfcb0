/* Sampling images between their pixels. The taps of a strip of points are found once for all channels. */
#include "backends/cpu/kernels/simd.h"

enum { STRIP = 512, TAPS = 4 };

typedef struct sampling {
    const real *pixels, *grid;
    real *out;
    int64_t channels, point_count;
    int32_t height, width;
    bool border, align_corners;
} sampling;

/* A tap outside the image has the offset 0, and a mask that clears the pixel there. */
typedef struct taps {
    uint32_t offsets[TAPS][STRIP];
    lane_int masks[TAPS][STRIP];
    real weights[TAPS][STRIP];
} taps;

/* The two neighbours of a coordinate along one dim. */
typedef struct span {
    int32_t first; /* from -2, for all that lie before the image, to its size */
    real fraction;
} span;

TIDE_INLINE span span_at(const sampling *s, real coordinate, int32_t size)
{
    real place = (real)(size - 1) / 2 + coordinate * ((real)(size - s->align_corners) / 2);
    place = (s->border & (place < 0)) ? 0 : place;
    place = (s->border & (place > (real)(size - 1))) ? (real)(size - 1) : place;
    real whole = s_floor(place), near = whole > -2 ? whole : -2;
    return (span){(int32_t)(near < (real)size ? near : (real)size), place - whole};
}

static void find_taps(taps *restrict t, sampling s, const real *grid, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        span x = span_at(&s, grid[2 * i], s.width), y = span_at(&s, grid[2 * i + 1], s.height);
#pragma GCC unroll 4
        for (int tap = 0; tap < TAPS; tap++) {
            uint32_t row = (uint32_t)(y.first + tap / 2), column = (uint32_t)(x.first + tap % 2);
            int32_t mask = -((row < (uint32_t)s.height) & (column < (uint32_t)s.width));
            t->offsets[tap][i] = (row * (uint32_t)s.width + column) & (uint32_t)mask;
            t->masks[tap][i] = mask;
            t->weights[tap][i] =
                (tap % 2 ? x.fraction : 1 - x.fraction) * (tap / 2 ? y.fraction : 1 - y.fraction);
        }
    }
}

/* The taps must be filled to a whole number of vectors. */
static void blend_plane(real *out, const real *plane, const taps *t, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        vec sum = {0};
        for (int tap = 0; tap < TAPS; tap++) {
            vec pixels;
            int_vec mask;
            for (int lane = 0; lane < LANES; lane++)
                pixels[lane] = plane[t->offsets[tap][i + lane]];
            memcpy(&mask, &t->masks[tap][i], sizeof mask);
            sum += vec_load(&t->weights[tap][i]) * (vec)((int_vec)pixels & mask);
        }
        vec_store_first(out + i, sum, tide_min(LANES, count - i));
    }
}

/* Items are the strips of all images. */
static void sample_strips(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const sampling *s = context;
    int64_t strips = tide_ceil_div(s->point_count, STRIP);
    taps t = {0};
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / strips, first = item % strips * STRIP,
                count = tide_min(STRIP, s->point_count - first);
        find_taps(&t, *s, s->grid + 2 * (image * s->point_count + first), count);
        for (int64_t plane = image * s->channels; plane < (image + 1) * s->channels; plane++)
            blend_plane(s->out + plane * s->point_count + first, s->pixels + plane * s->height * s->width, &t,
                        count);
    }
}

static tide_status sample_bilinear(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor, *grid = call->args[1].tensor;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&grid, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    sampling s = {
        .pixels = tide_tensor_data(x),
        .grid = tide_tensor_data(grid),
        .out = tide_tensor_data(call->results.tensors[0]),
        .channels = x->shape.dims[1],
        .point_count = grid->shape.dims[1] * grid->shape.dims[2],
        .height = (int32_t)x->shape.dims[2],
        .width = (int32_t)x->shape.dims[3],
        .border = call->args[2].integer,
        .align_corners = call->args[3].integer,
    };
    int64_t work = TAPS * s.channels * tide_min(STRIP, s.point_count);
    tide_parallel_for(x->shape.dims[0] * tide_ceil_div(s.point_count, STRIP), tide_ceil_div(TIDE_GRAIN, work),
                      sample_strips, &s);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(sample_bilinear, sample_bilinear);
