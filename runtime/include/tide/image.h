/* Decoding, resizing and normalising one image at a time. docs/images.md gives the arithmetic.
 *
 * Every function here runs on the caller's thread alone, and any number of threads may call them at
 * once. The caller supplies the memory of each result, which a failure may leave partly written. The
 * codecs are in libtide-codecs.so, beside libtide, and are loaded on first use. */
#pragma once

#include "tide/random.h"
#include "tide/records.h"

TIDE_BEGIN_API

enum {
    TIDE_MAX_IMAGE_PIXELS = 1 << 28, /* 16384 x 16384 */
    TIDE_MAX_IMAGE_SIDE = 1000000,   /* the most that libpng writes */
};

/* Borrowed pixels of uint8 or float32: rows from the top, each pixel's channels together. */
typedef struct tide_image {
    void *data;
    int64_t height, width, channels;
    int64_t pitch; /* from one row to the next, in elements */
    tide_dtype dtype;
} tide_image;

typedef struct tide_image_size {
    int64_t height, width;
} tide_image_size;

/* Whether it has pixels, and keeps to the limits. */
tide_status tide_image_size_check(tide_image_size size);

typedef struct tide_image_window {
    int64_t top, left, height, width;
} tide_image_window;

/* Files ----------------------------------------------------------------------------------- */

typedef enum tide_color_space { TIDE_RGB, TIDE_BGR, TIDE_GRAY } tide_color_space;

static inline int64_t tide_color_channels(tide_color_space color_space)
{
    return color_space == TIDE_GRAY ? 1 : 3;
}

/* All zeros gives upright RGB. */
typedef struct tide_image_decoding {
    tide_color_space color_space;
    bool ignores_orientation; /* that EXIF states */
} tide_image_decoding;

/* The size that a JPEG, PNG or WebP file decodes to, from its header. Here and below, a file that is
 * damaged, of another format or over the limits is TIDE_BAD_FILE. */
tide_status tide_image_probe(tide_image_size *out, tide_bytes encoded, tide_image_decoding decoding);

/* Fills `out`, which has the size of `crop`, or of the whole image if that is NULL. 16-bit samples are
 * scaled to fit uint8, and keep their values in float32. */
tide_status tide_image_decode(const tide_image *out, tide_bytes encoded, tide_image_decoding decoding,
                              const tide_image_window *crop);

typedef enum tide_image_format { TIDE_JPEG, TIDE_PNG, TIDE_WEBP } tide_image_format;

/* A file's bytes for a uint8 image, grey or RGB; release them with free(). `quality` is from 1 to 100.
 * PNG ignores it, and at 100 WebP loses nothing. */
tide_status tide_image_encode(tide_bytes *out, const tide_image *image, tide_image_format format,
                              int quality);

/* Random choices -------------------------------------------------------------------------- */

typedef struct tide_random_crop {
    double area[2];         /* the least and the greatest share of the image's */
    double aspect_ratio[2]; /* width over height */
    int64_t attempts;       /* before it settles for the largest window that keeps to both */
} tide_random_crop;

tide_status tide_random_crop_check(const tide_random_crop *crop);

/* A function of its arguments alone. `crop` has passed the check. */
tide_image_window tide_random_crop_draw(const tide_random_crop *crop, tide_image_size size,
                                        tide_generator key);

/* True with that probability, and independent of a crop with the same key. */
bool tide_random_mirror_draw(double probability, tide_generator key);

/* Resizing -------------------------------------------------------------------------------- */

typedef enum tide_interpolation {
    TIDE_INTERPOLATE_AUTO, /* area if the image loses pixels, or else bilinear */
    TIDE_INTERPOLATE_NEAREST,
    TIDE_INTERPOLATE_BILINEAR,
    TIDE_INTERPOLATE_BICUBIC,
    TIDE_INTERPOLATE_AREA,
} tide_interpolation;

typedef struct tide_resampling {
    tide_interpolation interpolation;
    bool antialias; /* Pillow's filters, which widen as the image shrinks, in place of OpenCV's */
} tide_resampling;

/* Stretches `source` over `out`. They have the same channels, and do not overlap. */
tide_status tide_image_resize(const tide_image *out, const tide_image *source, tide_resampling resampling);

/* Normalising ----------------------------------------------------------------------------- */

typedef struct tide_normalization {
    float mean[3], std[3]; /* by channel, in the source's units */
    bool channels_last;    /* (H, W, C) rather than (C, H, W) */
} tide_normalization;

/* Writes (source - mean) / std without gaps, from right to left if `mirrors`. The source has 1 or 3
 * channels. */
tide_status tide_image_normalize(float *out, const tide_image *source,
                                 const tide_normalization *normalization, bool mirrors);

/* Recipes: from a file's bytes to a slot of a batch ---------------------------------------- */

typedef enum tide_crop_kind { TIDE_CROP_NONE, TIDE_CROP_CENTER, TIDE_CROP_RANDOM } tide_crop_kind;

/* Decode, crop, resize, mirror, normalise. It is plain data, to be copied freely. */
typedef struct tide_image_recipe {
    tide_image_decoding decoding;
    tide_crop_kind crop;
    double center_fraction; /* of each side of the largest window that is shaped like `size` */
    tide_random_crop random_crop;
    tide_image_size size; /* {0, 0} keeps each image's own, and allows no crop */
    tide_resampling resampling;
    double mirror_probability;
    tide_dtype dtype; /* float32, or uint8, which has the normalisation's layout but not its arithmetic */
    tide_normalization normalization;
} tide_image_recipe;

/* The two functions after it take only recipes that have passed. */
tide_status tide_image_recipe_check(const tide_image_recipe *recipe);

/* The shape of one result. `encoded` is read only if the recipe has no size. */
tide_status tide_image_recipe_shape(tide_shape *out, const tide_image_recipe *recipe, tide_bytes encoded);

/* Fills `out`, which is row-major with that `shape` and the recipe's dtype; an image that would have
 * another shape is TIDE_INVALID. Every random choice is a function of `key`, so give each sample its
 * own: {seed, the sample's position in the run}. */
tide_status tide_image_recipe_run(void *out, const tide_shape *shape, const tide_image_recipe *recipe,
                                  tide_bytes encoded, tide_generator key);

TIDE_END_API
