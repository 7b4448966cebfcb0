/* WebP, through libwebp. An animation gives its first frame. */
#include <stdlib.h>
#include <string.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include "codecs/format.h"
#include "io/file.h"

/* libwebp gives no reasons. */
static const char damaged[] = "it is damaged or cut short";

static bool recognises(tide_bytes file)
{
    return file.count >= 12 && memcmp(file.data, "RIFF", 4) == 0 && memcmp(file.data + 8, "WEBP", 4) == 0;
}

static tide_status read_header(image_header *out, tide_bytes file)
{
    WebPDemuxer *chunks = WebPDemux(&(WebPData){(const uint8_t *)file.data, file.count});
    TIDE_EXPECT(chunks, damaged);
    out->size = (tide_image_size){WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                                  WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH)};
    tide_status status = TIDE_OK;
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
        status = read_orientation(&out->orientation,
                                  (tide_bytes){(const char *)exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
    WebPDemuxDelete(chunks);
    return status;
}

/* To the decoder of animations, a still image is one frame. */
static tide_status decode(const canvas *target, tide_bytes file)
{
    enum { RGBA = 4 };
    WebPAnimDecoder *frames = WebPAnimDecoderNew(&(WebPData){(const uint8_t *)file.data, file.count}, NULL);
    WebPAnimInfo info;
    uint8_t *pixels;
    int timestamp;
    bool is_sound = frames && WebPAnimDecoderGetInfo(frames, &info) &&
                    WebPAnimDecoderGetNext(frames, &pixels, &timestamp);
    for (int64_t y = 0; is_sound && y < info.canvas_height; y++)
        canvas_take_row(target,
                        (stored_row){pixels + y * info.canvas_width * RGBA, y, 0, TIDE_RGB, .step = RGBA});
    WebPAnimDecoderDelete(frames);
    TIDE_EXPECT(is_sound, damaged);
    return TIDE_OK;
}

static tide_status encode_rgb(FILE *stream, const tide_image *image, int quality)
{
    int width = (int)image->width, height = (int)image->height, pitch = (int)image->pitch;
    uint8_t *bytes = NULL;
    size_t count = quality == 100 ? WebPEncodeLosslessRGB(image->data, width, height, pitch, &bytes)
                                  : WebPEncodeRGB(image->data, width, height, pitch, (float)quality, &bytes);
    bool is_written = count > 0 && fwrite(bytes, 1, count, stream) == count;
    WebPFree(bytes);
    return is_written ? TIDE_OK : fail_for_memory();
}

static tide_status encode(FILE *stream, const tide_image *image, int quality)
{
    TIDE_REQUIRE(tide_max(image->height, image->width) <= WEBP_MAX_DIMENSION,
                 "the image is " TIDE_I64 " by " TIDE_I64 ", but WebP allows at most %d pixels a side",
                 image->width, image->height, WEBP_MAX_DIMENSION);
    if (image->channels == 3)
        return encode_rgb(stream, image, quality);

    /* The format has no grey. */
    tide_image rgb = {NULL, image->height, image->width, 3, 3 * image->width, TIDE_UINT8};
    rgb.data = malloc((size_t)(rgb.height * rgb.pitch));
    if (!rgb.data)
        return fail_for_memory();
    canvas target = {{0, 0, rgb.height, rgb.width}, TIDE_RGB, TIDE_UINT8, rgb.data, rgb.channels, rgb.pitch};
    for (int64_t y = 0; y < image->height; y++)
        canvas_take_row(&target,
                        (stored_row){(uint8_t *)image->data + y * image->pitch, y, 0, TIDE_GRAY, .step = 1});
    tide_status status = encode_rgb(stream, &rgb, quality);
    free(rgb.data);
    return status;
}

const image_format webp_format = {"WebP", recognises, read_header, decode, encode};
