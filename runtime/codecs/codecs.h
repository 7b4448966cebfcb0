/* What libtide-codecs.so gives libtide. The rest of this folder is private to that library. */
#pragma once

#include "tide/image.h"

typedef struct tide_codecs {
    __typeof__(tide_image_probe) *probe;
    __typeof__(tide_image_decode) *decode;
    __typeof__(tide_image_encode) *encode;
} tide_codecs;

/* Its one symbol. */
extern __attribute__((visibility("default"))) const tide_codecs tide_codec_table;
