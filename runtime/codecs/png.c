/* PNG, through libpng. Gamma and colour profiles are ignored, as Pillow and OpenCV ignore them. */
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "codecs/format.h"

static bool recognises(tide_bytes file)
{
    return file.count >= 8 && png_sig_cmp((png_const_bytep)file.data, 0, 8) == 0;
}

typedef struct reading {
    tide_bytes rest;
    image_header *header;
    const canvas *target;
    png_structp png;
    png_infop info;
    png_bytep rows;
} reading;

static void give_up(png_structp png, png_const_charp reason)
{
    tide_set_error("%s", reason);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp text)
{
    (void)png, (void)text;
}

static void read_bytes(png_structp png, png_bytep out, size_t count)
{
    tide_bytes *rest = png_get_io_ptr(png);
    if (count > rest->count)
        png_error(png, "it is cut short");
    memcpy(out, rest->data, count);
    *rest = (tide_bytes){rest->data + count, rest->count - count};
}

typedef tide_status reading_step(reading *job);

static tide_status read_guarded(reading *job, reading_step *step)
{
    if (setjmp(png_jmpbuf(job->png)))
        return TIDE_BAD_FILE;
    png_set_read_fn(job->png, &job->rest, read_bytes);
    png_set_user_limits(job->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* tide has its own */
    /* Text and profiles are compressed, and may be bombs. */
    png_set_keep_unknown_chunks(job->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(job->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(job->png, job->info);
    return step(job);
}

/* Runs `step` once all that precedes the pixels has been read. */
static tide_status read_with(reading *job, reading_step *step)
{
    job->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, ignore_warning);
    job->info = png_create_info_struct(job->png);
    tide_status status = job->info ? read_guarded(job, step) : fail_for_memory();
    png_destroy_read_struct(&job->png, &job->info, NULL);
    free(job->rows);
    return status;
}

static tide_status header_step(reading *job)
{
    job->header->size = (tide_image_size){png_get_image_height(job->png, job->info),
                                          png_get_image_width(job->png, job->info)};
    png_uint_32 count;
    png_bytep exif;
    if (!png_get_eXIf_1(job->png, job->info, &count, &exif))
        return TIDE_OK;
    return read_orientation(&job->header->orientation, (tide_bytes){(const char *)exif, count});
}

static tide_status read_header(image_header *out, tide_bytes file)
{
    return read_with(&(reading){file, .header = out}, header_step);
}

/* Reads to the end whatever the crop, since the checksums are there. */
static tide_status decode_step(reading *job)
{
    png_structp png = job->png;
    png_set_expand(png);
    png_set_strip_alpha(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, job->info);

    size_t height = png_get_image_height(png, job->info), row_bytes = png_get_rowbytes(png, job->info);
    size_t kept = passes > 1 ? height : 1;
    job->rows = malloc(kept * row_bytes);
    if (!job->rows)
        return fail_for_memory();
    int channels = png_get_channels(png, job->info);
    stored_row row = {.color_space = channels == 1 ? TIDE_GRAY : TIDE_RGB,
                      .step = channels,
                      .is_deep = png_get_bit_depth(png, job->info) == 16};
    for (int pass = 1; pass <= passes; pass++) {
        for (size_t y = 0; y < height; y++) {
            png_bytep pixels = job->rows + y % kept * row_bytes;
            png_read_row(png, pixels, NULL);
            row.pixels = pixels;
            row.top = (int64_t)y;
            if (pass == passes)
                canvas_take_row(job->target, row);
        }
    }
    png_read_end(png, NULL);
    return TIDE_OK;
}

static tide_status decode(const canvas *target, tide_bytes file)
{
    return read_with(&(reading){file, .target = target}, decode_step);
}

static tide_status encode(FILE *stream, const tide_image *image, int quality)
{
    (void)quality;
    png_image png = {
        .version = PNG_IMAGE_VERSION,
        .width = (png_uint_32)image->width,
        .height = (png_uint_32)image->height,
        .format = image->channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB,
    };
    TIDE_REQUIRE(png_image_write_to_stdio(&png, stream, false, image->data, (png_int_32)image->pitch, NULL),
                 "%s", png.message);
    return TIDE_OK;
}

const image_format png_format = {"PNG", recognises, read_header, decode, encode};
