/* One file format. A decoder only yields rows as they are stored: cropping, orientation, colour and
 * depth are the canvas's work, and so are alike for all. */
#pragma once

#include <stdio.h>

#include "core/base.h"
#include "tide/image.h"

/* The row at `top` of the stored image, from column `left` on. */
typedef struct stored_row {
    const void *pixels;
    int64_t top, left;
    tide_color_space color_space;
    int step;     /* samples from one pixel to the next; any beyond the colours are dropped */
    bool is_deep; /* samples have 16 bits rather than 8 */
} stored_row;

/* Where the pixels of a window of the stored image go. */
typedef struct canvas {
    tide_image_window window;
    tide_color_space color_space;
    tide_dtype dtype;
    void *origin;         /* of the window's first pixel */
    int64_t across, down; /* to the next stored column and row, in elements */
} canvas;

/* Ignores a row that is above or below the window. Any other must span it. */
void canvas_take_row(const canvas *target, stored_row row);

typedef struct image_header {
    tide_image_size size; /* as stored */
    int orientation;      /* as EXIF numbers them; anything but 2 to 8 means upright */
} image_header;

/* From an EXIF block, with or without its "Exif" prefix. One that is damaged says nothing. */
tide_status read_orientation(int *out, tide_bytes exif);

typedef struct image_format {
    const char *name;
    bool (*recognises)(tide_bytes file);
    tide_status (*read_header)(image_header *out, tide_bytes file);
    tide_status (*decode)(const canvas *target, tide_bytes file);
    tide_status (*encode)(FILE *stream, const tide_image *image, int quality);
} image_format;

extern const image_format jpeg_format, png_format, webp_format;

static inline tide_status fail_for_memory(void)
{
    return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory in an image codec");
}
