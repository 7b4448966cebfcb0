/* From a decoder's rows to the pixels that were asked for. */
#include <string.h>

#include "codecs/format.h"

/* ITU-R BT.601, in 16-bit fixed point as libjpeg and Pillow have it. */
static uint32_t luma(uint32_t red, uint32_t green, uint32_t blue)
{
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

static uint32_t sample_at(const stored_row *row, int64_t index)
{
    return row->is_deep ? ((const uint16_t *)row->pixels)[index] : ((const uint8_t *)row->pixels)[index];
}

/* Channel `channel` of `color_space`, for the pixel whose first sample is at `first`. */
static uint32_t channel_at(const stored_row *row, int64_t first, tide_color_space color_space, int channel)
{
    if (row->color_space == TIDE_GRAY)
        return sample_at(row, first);
    if (color_space != TIDE_GRAY)
        return sample_at(row, first + (color_space == row->color_space ? channel : 2 - channel));
    int red = row->color_space == TIDE_RGB ? 0 : 2;
    return luma(sample_at(row, first + red), sample_at(row, first + 1), sample_at(row, first + 2 - red));
}

void canvas_take_row(const canvas *target, stored_row row)
{
    const canvas to = *target; /* a copy, which the stores below cannot alias */
    int64_t y = row.top - to.window.top, first = (to.window.left - row.left) * row.step;
    if (y < 0 || y >= to.window.height)
        return;
    int64_t channels = tide_color_channels(to.color_space), start = y * to.down;
    if (to.dtype == TIDE_UINT8 && !row.is_deep && row.color_space == to.color_space && row.step == channels &&
        to.across == channels) {
        memcpy((uint8_t *)to.origin + start, (const uint8_t *)row.pixels + first,
               (size_t)(to.window.width * channels));
        return;
    }
    for (int channel = 0; channel < channels; channel++) {
        for (int64_t x = 0; x < to.window.width; x++) {
            uint32_t value = channel_at(&row, first + x * row.step, to.color_space, channel);
            int64_t place = start + x * to.across + channel;
            if (to.dtype == TIDE_FLOAT32)
                ((float *)to.origin)[place] = (float)value;
            else
                ((uint8_t *)to.origin)[place] = (uint8_t)(row.is_deep ? (value + 128) / 257 : value);
        }
    }
}
