/* Telling formats apart, and what holds for all of them. */
#include "codecs/codecs.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

#include "codecs/format.h"
#include "io/file.h"

static const image_format *const formats[] = {
    [TIDE_JPEG] = &jpeg_format,
    [TIDE_PNG] = &png_format,
    [TIDE_WEBP] = &webp_format,
};

/* Orientation ------------------------------------------------------------------------------- */

/* How the stored image becomes upright: first the reversals, then the transposition. */
typedef struct turn {
    bool reverses_columns, reverses_rows, transposes;
} turn;

static turn turn_for(int orientation)
{
    static const turn turns[] = {
        [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
        [5] = {false, false, true}, [6] = {false, true, true}, [7] = {true, true, true},
        [8] = {true, false, true},
    };
    return turns[(size_t)orientation < TIDE_COUNT_OF(turns) ? orientation : 0];
}

tide_status read_orientation(int *out, tide_bytes exif)
{
    static const char prefix[6] = "Exif";
    bool has_prefix = exif.count >= sizeof prefix && memcmp(exif.data, prefix, sizeof prefix) == 0;
    size_t added = has_prefix ? 0 : sizeof prefix;
    size_t count = (size_t)tide_min((int64_t)exif.count, UINT16_MAX); /* libexif reads no further */
    unsigned char *block = malloc(added + count);
    ExifData *tags = exif_data_new();
    bool has_memory = block && tags;
    if (has_memory) {
        memcpy(block, prefix, added);
        memcpy(block + added, exif.data, count);
        exif_data_unset_option(tags, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(tags, block, (unsigned)(added + count));
        const ExifEntry *entry = exif_content_get_entry(tags->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
        if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
            *out = exif_get_short(entry->data, exif_data_get_byte_order(tags));
    }
    exif_data_unref(tags);
    free(block);
    return has_memory ? TIDE_OK : fail_for_memory();
}

/* Decoding ---------------------------------------------------------------------------------- */

typedef struct image_file {
    const image_format *format;
    tide_image_size stored, upright;
    turn turn;
} image_file;

static tide_status blame(const image_format *format, tide_status status)
{
    if (status != TIDE_BAD_FILE)
        return status;
    return TIDE_FAIL(status, "cannot decode the %s image: %s", format->name, tide_error_message());
}

static tide_status open_image(image_file *out, tide_bytes encoded, tide_image_decoding decoding)
{
    TIDE_EXPECT(encoded.count > 0, "the image file is empty");
    const image_format *format = NULL;
    for (size_t i = 0; i < TIDE_COUNT_OF(formats); i++)
        if (formats[i]->recognises(encoded))
            format = formats[i];
    TIDE_EXPECT(format, "the content is not a JPEG, PNG or WebP image");

    image_header header = {0};
    TIDE_TRY(blame(format, format->read_header(&header, encoded)));
    tide_image_size size = header.size;
    TIDE_EXPECT(tide_image_size_check(size) == TIDE_OK, "%s", tide_error_message());
    *out = (image_file){format, size, size, turn_for(decoding.ignores_orientation ? 0 : header.orientation)};
    if (out->turn.transposes)
        out->upright = (tide_image_size){size.width, size.height};
    return TIDE_OK;
}

static tide_status probe(tide_image_size *out, tide_bytes encoded, tide_image_decoding decoding)
{
    image_file file;
    TIDE_TRY(open_image(&file, encoded, decoding));
    *out = file.upright;
    return TIDE_OK;
}

/* For `crop` of the upright image to fill `out`. */
static canvas canvas_for(const tide_image *out, const image_file *file, tide_image_window crop,
                         tide_color_space color_space)
{
    canvas target = {crop, color_space, out->dtype, .across = out->channels, .down = out->pitch};
    if (file->turn.transposes) {
        target.window = (tide_image_window){crop.left, crop.top, crop.width, crop.height};
        target.across = out->pitch;
        target.down = out->channels;
    }
    tide_image_window *window = &target.window;
    int64_t first = 0;
    if (file->turn.reverses_columns) {
        window->left = file->stored.width - window->left - window->width;
        first += (window->width - 1) * target.across;
        target.across = -target.across;
    }
    if (file->turn.reverses_rows) {
        window->top = file->stored.height - window->top - window->height;
        first += (window->height - 1) * target.down;
        target.down = -target.down;
    }
    target.origin = (char *)out->data + first * (int64_t)tide_dtype_size(out->dtype);
    return target;
}

static tide_status decode(const tide_image *out, tide_bytes encoded, tide_image_decoding decoding,
                          const tide_image_window *crop)
{
    image_file file;
    TIDE_TRY(open_image(&file, encoded, decoding));
    tide_image_size size = file.upright;
    tide_image_window window = crop ? *crop : (tide_image_window){0, 0, size.height, size.width};
    TIDE_REQUIRE(window.top >= 0 && window.height > 0 && window.height <= size.height - window.top &&
                     window.left >= 0 && window.width > 0 && window.width <= size.width - window.left,
                 "the crop does not lie within the image, which is " TIDE_I64 " by " TIDE_I64, size.width,
                 size.height);
    TIDE_REQUIRE(out->height == window.height && out->width == window.width &&
                     out->channels == tide_color_channels(decoding.color_space),
                 "the memory for the decoded image has another shape than the image");
    canvas target = canvas_for(out, &file, window, decoding.color_space);
    return blame(file.format, file.format->decode(&target, encoded));
}

static tide_status encode(tide_bytes *out, const tide_image *image, tide_image_format format, int quality)
{
    char *bytes = NULL;
    size_t count = 0;
    FILE *stream = open_memstream(&bytes, &count);
    if (!stream)
        return fail_for_memory();
    tide_status status = formats[format]->encode(stream, image, quality);
    if (fclose(stream) != 0 || !bytes)
        status = fail_for_memory();
    if (status == TIDE_OK)
        *out = (tide_bytes){bytes, count};
    else
        free(bytes);
    return status;
}

const tide_codecs tide_codec_table = {probe, decode, encode};
