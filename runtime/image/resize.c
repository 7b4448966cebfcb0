/* Resizing in two passes of float32. Each source row that is needed is resized across, once, into a ring
 * that stays in the cache; each row of the result is then a weighted sum of the ring's. */
#include <string.h>

#include "core/scalar_math.h"
#include "image/filters.h"

/* One pixel's three channels, and a fourth value that is ignored. */
typedef float pixel __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float)), may_alias));

typedef struct resizing {
    tide_image out, source;
    tide_filter across, down;
    bool rounds_between; /* as Pillow does for uint8 */
    float *line;         /* a source row, then zeros for the taps and the lane that overshoot */
    float *ring;         /* down.taps rows, where source row y has place y % down.taps */
    int64_t ring_pitch;
    float *sum;
} resizing;

/* The nearest level of uint8. A NaN becomes 0. */
TIDE_INLINE int32_t level(float x)
{
    x = x > 0 ? x : 0;
    return (int32_t)((x < 255 ? x : 255) + 0.5f);
}

/* With a constant `taps`, the sums unroll and take their zero weights too; with 0, each has its own count. */
TIDE_INLINE void filter_line(float *restrict out, const resizing *job, int taps)
{
    const tide_filter filter = job->across;
    const float *line = job->line, *weights = filter.weights;
    const int64_t width = job->out.width;
    if (job->out.channels == 3) {
        for (int64_t x = 0; x < width; x++, weights += filter.taps) {
            const float *first = line + 3 * filter.firsts[x];
            pixel total = weights[0] * *(const pixel *)first;
            for (int64_t tap = 1; tap < (taps ? taps : filter.counts[x]); tap++)
                total += weights[tap] * *(const pixel *)(first + 3 * tap);
            *(pixel *)(out + 3 * x) = total;
        }
        return;
    }
    for (int64_t x = 0; x < width; x++, weights += filter.taps) {
        const float *first = line + filter.firsts[x];
        float total = weights[0] * first[0];
        for (int64_t tap = 1; tap < (taps ? taps : filter.counts[x]); tap++)
            total += weights[tap] * first[tap];
        out[x] = total;
    }
}

TIDE_INLINE void resize_across(float *restrict out, const resizing *job, int64_t y)
{
    int64_t length = job->source.width * job->source.channels;
    float *restrict line = job->line;
    if (job->source.dtype == TIDE_FLOAT32) {
        /* A zero weight would not hide an infinite neighbour. */
        memcpy(line, tide_image_row(&job->source, y), (size_t)length * sizeof *line);
        filter_line(out, job, 0);
        return;
    }
    const uint8_t *restrict levels = tide_image_row(&job->source, y);
    for (int64_t i = 0; i < length; i++)
        line[i] = levels[i];
    switch (job->across.taps) {
    case 1:
        filter_line(out, job, 1);
        break;
    case 2:
        filter_line(out, job, 2);
        break;
    case 3:
        filter_line(out, job, 3);
        break;
    case 4:
        filter_line(out, job, 4);
        break;
    case 5:
        filter_line(out, job, 5);
        break;
    default:
        filter_line(out, job, 0);
    }
    for (int64_t i = 0, count = job->rounds_between ? job->ring_pitch : 0; i < count; i++)
        out[i] = (float)level(out[i]);
}

TIDE_INLINE float *ring_row(const resizing *job, int64_t y)
{
    return job->ring + y % job->down.taps * job->ring_pitch;
}

TIDE_INLINE void resize_down(const resizing *job, int64_t y)
{
    const float *weights = job->down.weights + y * job->down.taps;
    const int64_t length = job->out.width * job->out.channels, padded = job->ring_pitch;
    float *restrict sum = job->sum;
    for (int64_t tap = 0; tap < job->down.counts[y]; tap++) {
        const float *restrict row = ring_row(job, job->down.firsts[y] + tap);
        const float weight = weights[tap];
        for (int64_t i = 0; i < padded; i++)
            sum[i] = tap == 0 ? weight * row[i] : sum[i] + weight * row[i];
    }

    if (job->out.dtype == TIDE_UINT8) {
        uint8_t *restrict levels = tide_image_row(&job->out, y);
        for (int64_t i = 0; i < length; i++)
            levels[i] = (uint8_t)level(sum[i]);
    } else {
        float *restrict values = tide_image_row(&job->out, y);
        const bool is_rounded = job->source.dtype == TIDE_UINT8;
        for (int64_t i = 0; i < length; i++)
            values[i] = is_rounded ? (float)level(sum[i]) : sum[i];
    }
}

TIDE_INLINE void resize_rows(const resizing *job)
{
    for (int64_t y = 0, next = 0; y < job->out.height; y++) {
        int64_t first = job->down.firsts[y];
        for (next = tide_max(next, first); next < first + job->down.counts[y]; next++)
            resize_across(ring_row(job, next), job, next);
        resize_down(job, y);
    }
}

TIDE_DEFINE_BUILDS(resize_rows, resizing)

static tide_status resize_in(tide_pool *pool, resizing *job, tide_resampling resampling)
{
    enum { WIDEST_VECTOR = 16 };
    const tide_image *out = &job->out, *source = &job->source;
    TIDE_TRY(tide_filters_make(&job->across, &job->down, pool,
                               (tide_image_size){source->height, source->width},
                               (tide_image_size){out->height, out->width}, resampling));
    TIDE_REQUIRE(tide_min(source->height, job->down.taps * out->height) * out->width <= TIDE_MAX_IMAGE_PIXELS,
                 "resizing " TIDE_I64 " by " TIDE_I64 " to " TIDE_I64 " by " TIDE_I64
                 " would pass through more than %d pixels",
                 source->width, source->height, out->width, out->height, TIDE_MAX_IMAGE_PIXELS);

    job->ring_pitch = tide_ceil_div(out->width * out->channels + 1, WIDEST_VECTOR) * WIDEST_VECTOR;
    int64_t line_start = (job->down.taps + 1) * job->ring_pitch;
    int64_t count = line_start + (source->width + job->across.taps + 1) * source->channels;
    float *memory = tide_pool_scratch(pool, count, sizeof *memory);
    if (!memory)
        return TIDE_OUT_OF_MEMORY;
    job->sum = memset(memory, 0, (size_t)count * sizeof *memory);
    job->ring = memory + job->ring_pitch;
    job->line = memory + line_start;
    resize_rows_builds[tide_get_isa()](job);
    return TIDE_OK;
}

tide_status tide_image_resize(const tide_image *out, const tide_image *source, tide_resampling resampling)
{
    TIDE_TRY(tide_image_check(source));
    TIDE_TRY(tide_image_check(out));
    TIDE_REQUIRE(out->channels == source->channels, "the image's channels are " TIDE_I64 ", not " TIDE_I64,
                 source->channels, out->channels);
    tide_pool pool = {0};
    resizing job = {*out, *source, .rounds_between = resampling.antialias};
    tide_status status = resize_in(&pool, &job, resampling);
    tide_pool_release(&pool);
    return status;
}
