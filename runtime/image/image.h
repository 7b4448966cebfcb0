/* What the files of this folder share. */
#pragma once

#include "core/isa.h"
#include "core/pool.h"
#include "tide/image.h"

/* Whether it is of a dtype and a size that the functions on images take. */
tide_status tide_image_check(const tide_image *image);

static inline void *tide_image_row(const tide_image *image, int64_t y)
{
    return (char *)image->data + y * image->pitch * (int64_t)tide_dtype_size(image->dtype);
}

/* An image without gaps. */
static inline tide_image tide_image_at(void *data, tide_image_size size, int64_t channels, tide_dtype dtype)
{
    return (tide_image){data, size.height, size.width, channels, size.width * channels, dtype};
}

tide_status tide_normalization_check(const tide_normalization *normalization, int64_t channels);

/* tide_image_normalize from uint8 to uint8, without the arithmetic. */
void tide_image_arrange(void *out, const tide_image *source, bool channels_last, bool mirrors);

/* Defines NAME_builds, which has the inline function `void NAME(const type *)` for each instruction set. */
#define TIDE_DEFINE_BUILDS(name, type) \
    TIDE_EACH_ISA(TIDE_DEFINE_BUILD, name, type) \
    static void (*const name##_builds[TIDE_ISA_COUNT])(const type *) = {TIDE_EACH_ISA(TIDE_LIST_BUILD, name)};
#define TIDE_DEFINE_BUILD(isa, attributes, name, type) \
    attributes static void name##_##isa(const type *job) \
    { \
        name(job); \
    }
#define TIDE_LIST_BUILD(isa, attributes, name) [isa] = name##_##isa,
