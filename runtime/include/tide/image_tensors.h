/* The functions of tide/image.h on tensors: files, and batches that tide's threads share out. An image is
 * a tensor on the CPU of shape (H, W, C), with any strides. A batch fails as its first bad image does. */
#pragma once

#include "tide/image.h"

TIDE_BEGIN_API

/* A uint8 image. */
tide_status tide_image_load(tide_tensor **out, const char *path, tide_image_decoding decoding);

/* Whatever was at `path` stays until the new file is complete and on disk. */
tide_status tide_image_save(tide_tensor *image, const char *path, tide_image_format format, int quality);

typedef struct tide_image_decoder {
    tide_image_decoding decoding;
    tide_dtype dtype;
    const tide_random_crop *random_crop; /* or NULL */
    tide_generator key;                  /* image i draws from stream `key.stream + i` */
} tide_image_decoder;

/* From uint8 vectors, or from each record's one string, to images in `out->list`. */
tide_status tide_images_decode(tide_results *out, tide_tensors files, const tide_image_decoder *decoder);
tide_status tide_decode_images(tide_results *out, tide_records records, const char *name,
                               const tide_image_decoder *decoder);

/* These two fill row-major `targets`, one for each source, which nothing else may be using. */

tide_status tide_images_resize(tide_tensors targets, tide_tensors sources, tide_resampling resampling);

/* `mirrors` is NULL, or has a flag for each image. */
tide_status tide_images_normalize(tide_tensors targets, tide_tensors sources,
                                  const tide_normalization *normalization, const char *mirrors);

TIDE_END_API
