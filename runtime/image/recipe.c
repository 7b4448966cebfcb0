/* From a file's bytes to a sample. */
#include <math.h>

#include "image/image.h"

static bool has_size(const tide_image_recipe *recipe)
{
    return recipe->size.height != 0 || recipe->size.width != 0;
}

tide_status tide_image_recipe_check(const tide_image_recipe *recipe)
{
    if (has_size(recipe))
        TIDE_TRY(tide_image_size_check(recipe->size));
    TIDE_REQUIRE(recipe->crop == TIDE_CROP_NONE || has_size(recipe), "a crop needs a size to be resized to");
    if (recipe->crop == TIDE_CROP_RANDOM)
        TIDE_TRY(tide_random_crop_check(&recipe->random_crop));
    TIDE_REQUIRE(recipe->crop != TIDE_CROP_CENTER ||
                     (recipe->center_fraction > 0 && recipe->center_fraction <= 1),
                 "crop_fraction must be in (0, 1], not %g", recipe->center_fraction);
    TIDE_REQUIRE(recipe->mirror_probability >= 0 && recipe->mirror_probability <= 1,
                 "the probability of a mirror must be in [0, 1], not %g", recipe->mirror_probability);
    if (recipe->dtype == TIDE_UINT8)
        return TIDE_OK;
    TIDE_REQUIRE(recipe->dtype == TIDE_FLOAT32, "dtype must be uint8 or float32, not %s",
                 tide_dtype_name(recipe->dtype));
    return tide_normalization_check(&recipe->normalization,
                                    tide_color_channels(recipe->decoding.color_space));
}

static tide_shape shape_for(const tide_image_recipe *recipe, tide_image_size size)
{
    int64_t channels = tide_color_channels(recipe->decoding.color_space);
    return recipe->normalization.channels_last ? (tide_shape){3, {size.height, size.width, channels}}
                                               : (tide_shape){3, {channels, size.height, size.width}};
}

tide_status tide_image_recipe_shape(tide_shape *out, const tide_image_recipe *recipe, tide_bytes encoded)
{
    tide_image_size size = recipe->size;
    if (!has_size(recipe))
        TIDE_TRY(tide_image_probe(&size, encoded, recipe->decoding));
    *out = shape_for(recipe, size);
    return TIDE_OK;
}

static tide_image_window window_for(const tide_image_recipe *recipe, tide_image_size whole,
                                    tide_generator key)
{
    if (recipe->crop == TIDE_CROP_RANDOM)
        return tide_random_crop_draw(&recipe->random_crop, whole, key);
    if (recipe->crop != TIDE_CROP_CENTER)
        return (tide_image_window){0, 0, whole.height, whole.width};
    double height = (double)recipe->size.height, width = (double)recipe->size.width;
    double scale = recipe->center_fraction * fmin((double)whole.height / height, (double)whole.width / width);
    int64_t rows = tide_max(llround(height * scale), 1), columns = tide_max(llround(width * scale), 1);
    return (tide_image_window){(whole.height - rows) / 2, (whole.width - columns) / 2, rows, columns};
}

static tide_status scratch_image(tide_image *out, tide_pool *pool, tide_image_size size, int64_t channels)
{
    void *pixels = tide_pool_scratch(pool, size.height * size.width, (size_t)channels);
    *out = tide_image_at(pixels, size, channels, TIDE_UINT8);
    return pixels ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status run_in(tide_pool *pool, void *out, const tide_shape *shape,
                          const tide_image_recipe *recipe, tide_bytes encoded, tide_generator key)
{
    tide_image_size whole;
    TIDE_TRY(tide_image_probe(&whole, encoded, recipe->decoding));
    tide_image_size size = has_size(recipe) ? recipe->size : whole;
    tide_shape own = shape_for(recipe, size);
    TIDE_REQUIRE(
        tide_shape_equal(&own, shape),
        "the image has the shape %s, but its batch takes %s\n  hint: give a size, to resize them all",
        TIDE_SHOW_SHAPE(&own), TIDE_SHOW_SHAPE(shape));

    int64_t channels = tide_color_channels(recipe->decoding.color_space);
    tide_image_window window = window_for(recipe, whole, key);
    tide_image image;
    TIDE_TRY(scratch_image(&image, pool, (tide_image_size){window.height, window.width}, channels));
    TIDE_TRY(tide_image_decode(&image, encoded, recipe->decoding, &window));
    if (image.height != size.height || image.width != size.width) {
        tide_image decoded = image;
        TIDE_TRY(scratch_image(&image, pool, size, channels));
        TIDE_TRY(tide_image_resize(&image, &decoded, recipe->resampling));
    }

    bool mirrors = tide_random_mirror_draw(recipe->mirror_probability, key);
    if (recipe->dtype == TIDE_FLOAT32)
        return tide_image_normalize(out, &image, &recipe->normalization, mirrors);
    tide_image_arrange(out, &image, recipe->normalization.channels_last, mirrors);
    return TIDE_OK;
}

tide_status tide_image_recipe_run(void *out, const tide_shape *shape, const tide_image_recipe *recipe,
                                  tide_bytes encoded, tide_generator key)
{
    tide_pool pool = {0};
    tide_status status = run_in(&pool, out, shape, recipe, encoded, key);
    tide_pool_release(&pool);
    return status;
}
