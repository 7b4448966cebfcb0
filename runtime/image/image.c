/* Limits and windows, and the way to the codecs. */
#include "image/image.h"

#include "codecs/codecs.h"
#include "core/library.h"

tide_status tide_image_size_check(tide_image_size size)
{
    TIDE_REQUIRE(size.height > 0 && size.width > 0, "an image of " TIDE_I64 " by " TIDE_I64 " has no pixels",
                 size.width, size.height);
    TIDE_REQUIRE(tide_max(size.height, size.width) <= TIDE_MAX_IMAGE_SIDE &&
                     size.height * size.width <= TIDE_MAX_IMAGE_PIXELS,
                 "an image of " TIDE_I64 " by " TIDE_I64 " is over the limit of %d pixels, or of %d a side",
                 size.width, size.height, TIDE_MAX_IMAGE_PIXELS, TIDE_MAX_IMAGE_SIDE);
    return TIDE_OK;
}

tide_status tide_image_check(const tide_image *image)
{
    TIDE_REQUIRE(image->dtype == TIDE_UINT8 || image->dtype == TIDE_FLOAT32,
                 "an image must be uint8 or float32, not %s", tide_dtype_name(image->dtype));
    TIDE_REQUIRE(image->channels == 1 || image->channels == 3,
                 "an image must have 1 or 3 channels, in its last dim, not " TIDE_I64, image->channels);
    return tide_image_size_check((tide_image_size){image->height, image->width});
}

/* Codecs ------------------------------------------------------------------------------------ */

static const tide_codecs *codecs;
static const tide_symbol symbols[] = {{"tide_codec_table", &codecs}, {0}};
TIDE_LIBRARY(library, .name = "the image codecs", .file = "libtide-codecs.so", .is_ours = true,
             .symbols = symbols)

tide_status tide_image_probe(tide_image_size *out, tide_bytes encoded, tide_image_decoding decoding)
{
    TIDE_TRY(tide_library_require(&library));
    return codecs->probe(out, encoded, decoding);
}

tide_status tide_image_decode(const tide_image *out, tide_bytes encoded, tide_image_decoding decoding,
                              const tide_image_window *crop)
{
    TIDE_TRY(tide_image_check(out));
    TIDE_REQUIRE((unsigned)decoding.color_space <= TIDE_GRAY, "there is no colour space %d",
                 decoding.color_space);
    TIDE_TRY(tide_library_require(&library));
    return codecs->decode(out, encoded, decoding, crop);
}

tide_status tide_image_encode(tide_bytes *out, const tide_image *image, tide_image_format format, int quality)
{
    TIDE_TRY(tide_image_check(image));
    TIDE_REQUIRE(image->dtype == TIDE_UINT8, "only a uint8 image can be encoded");
    TIDE_REQUIRE((unsigned)format <= TIDE_WEBP, "there is no image format %d", format);
    TIDE_REQUIRE(quality >= 1 && quality <= 100, "quality must be from 1 to 100, not %d", quality);
    TIDE_TRY(tide_library_require(&library));
    return codecs->encode(out, image, format, quality);
}
