/* The last step of a pipeline: mirroring, the layout and the normalisation, a row at a time. */
#include <math.h>

#include "core/scalar_math.h"
#include "image/image.h"

typedef struct writing {
    void *out;
    tide_dtype dtype;
    tide_image source;
    bool channels_last, mirrors;
    float mean[3], scale[3];
} writing;

/* The functions below are inlined with constant dtypes, channels and layout, and then vectorise. */

TIDE_INLINE float load(const void *row, tide_dtype dtype, int64_t i)
{
    return dtype == TIDE_UINT8 ? (float)((const uint8_t *)row)[i] : ((const float *)row)[i];
}

TIDE_INLINE void store(void *row, tide_dtype dtype, int64_t i, float value)
{
    if (dtype == TIDE_UINT8)
        ((uint8_t *)row)[i] = (uint8_t)(int32_t)value;
    else
        ((float *)row)[i] = value;
}

/* Of `count` items, each of `size` elements, from element `start` on. */
TIDE_INLINE void reverse(void *row, tide_dtype dtype, int64_t start, int64_t count, int size)
{
#pragma omp simd
    for (int64_t i = 0; i < count / 2; i++) {
        for (int part = 0; part < size; part++) {
            int64_t left = start + i * size + part, right = start + (count - 1 - i) * size + part;
            float held = load(row, dtype, left);
            store(row, dtype, left, load(row, dtype, right));
            store(row, dtype, right, held);
        }
    }
}

TIDE_INLINE void write_rows(const writing job, tide_dtype from, tide_dtype to, int channels,
                            bool channels_last)
{
    const int64_t width = job.source.width, plane = job.source.height * width;
    for (int64_t y = 0; y < job.source.height; y++) {
        const void *row = tide_image_row(&job.source, y);
        const int64_t start = y * width;
#pragma omp simd
        for (int64_t x = 0; x < width; x++)
#pragma GCC unroll 3
            for (int c = 0; c < channels; c++)
                store(job.out, to, channels_last ? (start + x) * channels + c : c * plane + start + x,
                      (load(row, from, x * channels + c) - job.mean[c]) * job.scale[c]);
        if (job.mirrors && channels_last)
            reverse(job.out, to, start * channels, width, channels);
        for (int c = 0; job.mirrors && !channels_last && c < channels; c++)
            reverse(job.out, to, c * plane + start, width, 1);
    }
}

TIDE_INLINE void write_as(const writing *job, tide_dtype from, tide_dtype to)
{
    if (job->source.channels == 1)
        write_rows(*job, from, to, 1, false);
    else if (job->channels_last)
        write_rows(*job, from, to, 3, true);
    else
        write_rows(*job, from, to, 3, false);
}

TIDE_INLINE void write_image(const writing *job)
{
    if (job->dtype == TIDE_UINT8)
        write_as(job, TIDE_UINT8, TIDE_UINT8);
    else if (job->source.dtype == TIDE_UINT8)
        write_as(job, TIDE_UINT8, TIDE_FLOAT32);
    else
        write_as(job, TIDE_FLOAT32, TIDE_FLOAT32);
}

TIDE_DEFINE_BUILDS(write_image, writing)

tide_status tide_normalization_check(const tide_normalization *normalization, int64_t channels)
{
    for (int64_t c = 0; c < channels; c++) {
        TIDE_REQUIRE(isfinite(normalization->mean[c]), "mean must be finite, not %g",
                     (double)normalization->mean[c]);
        TIDE_REQUIRE(isnormal(normalization->std[c]), "std must be finite and not 0, not %g",
                     (double)normalization->std[c]);
    }
    return TIDE_OK;
}

tide_status tide_image_normalize(float *out, const tide_image *source,
                                 const tide_normalization *normalization, bool mirrors)
{
    TIDE_TRY(tide_image_check(source));
    TIDE_TRY(tide_normalization_check(normalization, source->channels));
    writing job = {NULL, TIDE_FLOAT32, *source, normalization->channels_last, .mirrors = mirrors};
    job.out = out;
    for (int64_t c = 0; c < source->channels; c++) {
        job.mean[c] = normalization->mean[c];
        job.scale[c] = 1 / normalization->std[c];
    }
    write_image_builds[tide_get_isa()](&job);
    return TIDE_OK;
}

void tide_image_arrange(void *out, const tide_image *source, bool channels_last, bool mirrors)
{
    writing job = {out, TIDE_UINT8, *source, channels_last, mirrors, .scale = {1, 1, 1}};
    write_image_builds[tide_get_isa()](&job);
}
