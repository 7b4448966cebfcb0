/* JPEG, through libjpeg-turbo, which reports a failure by calling a function that must not return. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

/* It needs the configuration that jpeglib.h brings. */
#include <jerror.h>

#include "codecs/format.h"
#include "io/file.h"

enum {
    EXIF_MARKER = JPEG_APP0 + 1,
    /* Real progressive files have about ten. Each one costs a pass over the image, and a few bytes. */
    MOST_SCANS = 500,
    /* Columns decoded beside a crop, so that its colours are upsampled as the whole image's would be. */
    MARGIN = 4,
};

/* Failures ---------------------------------------------------------------------------------- */

typedef struct guard {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
} guard;

static void give_up(j_common_ptr codec)
{
    char reason[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, reason);
    tide_set_error("%s", reason);
    longjmp(((guard *)codec->err)->escape, 1);
}

/* After these warnings libjpeg would make pixels up. The others, such as stray bytes between segments,
 * lose nothing and are common in real data. */
static void heed_warning(j_common_ptr codec, int level)
{
    int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                      code == JWRN_ARITH_BAD_CODE || code == JWRN_MUST_RESYNC))
        give_up(codec);
}

static void limit_scans(j_common_ptr codec)
{
    if (((j_decompress_ptr)codec)->input_scan_number > MOST_SCANS) {
        tide_set_error("it has more than %d scans", MOST_SCANS);
        longjmp(((guard *)codec->err)->escape, 1);
    }
}

typedef tide_status guarded_step(j_common_ptr codec, void *context);

/* Runs `step`, which creates the zeroed `codec`, and destroys that however the step ends. */
static tide_status run_guarded(j_common_ptr codec, guarded_step *step, void *context, tide_status failure)
{
    guard errors;
    codec->err = jpeg_std_error(&errors.manager);
    errors.manager.error_exit = give_up;
    errors.manager.emit_message = heed_warning;
    volatile tide_status status = failure;
    if (setjmp(errors.escape) == 0)
        status = step(codec, context);
    else if (codec->err->msg_code == JERR_OUT_OF_MEMORY)
        status = TIDE_OUT_OF_MEMORY;
    jpeg_destroy(codec);
    codec->err = NULL;
    return status;
}

/* Decoding ---------------------------------------------------------------------------------- */

static bool recognises(tide_bytes file)
{
    return file.count >= 3 && memcmp(file.data, "\xFF\xD8\xFF", 3) == 0;
}

typedef struct reading {
    tide_bytes file;
    image_header *header;
    const canvas *target;
    struct jpeg_progress_mgr progress;
} reading;

static j_decompress_ptr start_reading(j_common_ptr codec, tide_bytes file)
{
    j_decompress_ptr jpeg = (j_decompress_ptr)codec;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, (const unsigned char *)file.data, file.count);
    return jpeg;
}

static tide_status header_step(j_common_ptr codec, void *context)
{
    const reading *job = context;
    j_decompress_ptr jpeg = start_reading(codec, job->file);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    job->header->size = (tide_image_size){jpeg->image_height, jpeg->image_width};
    /* XMP has the same marker. */
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof "Exif" && memcmp(marker->data, "Exif", sizeof "Exif") == 0)
            return read_orientation(&job->header->orientation,
                                    (tide_bytes){(const char *)marker->data, marker->data_length});
    return TIDE_OK;
}

static tide_status read_header(image_header *out, tide_bytes file)
{
    struct jpeg_decompress_struct jpeg = {0};
    return run_guarded((j_common_ptr)&jpeg, header_step, &(reading){file, .header = out}, TIDE_BAD_FILE);
}

/* Decoding stops below the crop, but whether a file is cut short should not depend on the crop. */
static bool has_end_marker(const struct jpeg_source_mgr *source)
{
    const JOCTET *rest = source->next_input_byte;
    for (size_t end = source->bytes_in_buffer; end >= 2; end--)
        if (rest[end - 2] == 0xFF && rest[end - 1] == JPEG_EOI)
            return true;
    return false;
}

/* Adobe's convention, which all writers follow: 255 is no ink. */
static void inks_to_rgb(JSAMPLE *pixels, JDIMENSION count)
{
    for (JSAMPLE *pixel = pixels; count-- > 0; pixel += 4)
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (JSAMPLE)((pixel[channel] * pixel[3] + 127) / 255);
}

static tide_status decode_step(j_common_ptr codec, void *context)
{
    static const J_COLOR_SPACE spaces[] = {
        [TIDE_RGB] = JCS_EXT_RGB, [TIDE_BGR] = JCS_EXT_BGR, [TIDE_GRAY] = JCS_GRAYSCALE};
    reading *job = context;
    const canvas *target = job->target;
    j_decompress_ptr jpeg = start_reading(codec, job->file);
    jpeg->progress = &job->progress;
    jpeg_read_header(jpeg, TRUE);
    TIDE_EXPECT(has_end_marker(jpeg->src), "it is cut short");
    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    if (!has_inks)
        jpeg->out_color_space = spaces[target->color_space];
    jpeg_start_decompress(jpeg);

    tide_image_window window = target->window;
    JDIMENSION left = (JDIMENSION)tide_max(window.left - MARGIN, 0);
    JDIMENSION width = (JDIMENSION)tide_min(window.left + window.width + MARGIN, jpeg->output_width) - left;
    jpeg_crop_scanline(jpeg, &left, &width);
    if (window.top > 0)
        jpeg_skip_scanlines(jpeg, (JDIMENSION)window.top);

    /* One byte off: to an aligned row, libjpeg writes past the cache, and reading it back is slow. */
    size_t line_size = (size_t)width * (size_t)jpeg->output_components;
    JSAMPROW line = (JSAMPROW)jpeg->mem->alloc_large(codec, JPOOL_IMAGE, line_size + 1) + 1;
    stored_row row = {line, window.top, left, has_inks ? TIDE_RGB : target->color_space,
                      .step = jpeg->output_components};
    for (; row.top < window.top + window.height; row.top++) {
        TIDE_EXPECT(jpeg_read_scanlines(jpeg, &line, 1) == 1, "it is cut short");
        if (has_inks)
            inks_to_rgb(line, width);
        canvas_take_row(target, row);
    }
    return TIDE_OK;
}

static tide_status decode(const canvas *target, tide_bytes file)
{
    struct jpeg_decompress_struct jpeg = {0};
    reading job = {file, .target = target, .progress = {.progress_monitor = limit_scans}};
    return run_guarded((j_common_ptr)&jpeg, decode_step, &job, TIDE_BAD_FILE);
}

/* Encoding ---------------------------------------------------------------------------------- */

typedef struct writing {
    const tide_image *image;
    int quality;
    FILE *stream;
} writing;

static tide_status encode_step(j_common_ptr codec, void *context)
{
    const writing *job = context;
    const tide_image *image = job->image;
    j_compress_ptr jpeg = (j_compress_ptr)codec;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, job->stream);
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->input_components = (int)image->channels;
    jpeg->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, job->quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    for (int64_t y = 0; y < image->height; y++)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPLE *)image->data + y * image->pitch}, 1);
    jpeg_finish_compress(jpeg);
    return TIDE_OK;
}

static tide_status encode(FILE *stream, const tide_image *image, int quality)
{
    struct jpeg_compress_struct jpeg = {0};
    return run_guarded((j_common_ptr)&jpeg, encode_step, &(writing){image, quality, stream}, TIDE_INVALID);
}

const image_format jpeg_format = {"JPEG", recognises, read_header, decode, encode};
