/* Element types. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "tide/status.h"

TIDE_BEGIN_API

/* Within the integers and within the floats, later means wider. */
typedef enum tide_dtype {
    TIDE_BOOL,
    TIDE_UINT8,
    TIDE_INT8,
    TIDE_INT16,
    TIDE_INT32,
    TIDE_INT64,
    TIDE_FLOAT16,
    TIDE_BFLOAT16,
    TIDE_FLOAT32,
    TIDE_FLOAT64,
} tide_dtype;

enum { TIDE_DTYPE_COUNT = TIDE_FLOAT64 + 1 };

const char *tide_dtype_name(tide_dtype dtype);
tide_status tide_dtype_parse(tide_dtype *out, const char *name);

static inline size_t tide_dtype_size(tide_dtype dtype)
{
    static const unsigned char sizes[TIDE_DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
    return sizes[dtype];
}

/* The narrowest dtype that holds both, by PyTorch's rules. */
tide_dtype tide_dtype_promote(tide_dtype a, tide_dtype b);

static inline bool tide_dtype_is_floating(tide_dtype dtype)
{
    return dtype >= TIDE_FLOAT16;
}

TIDE_END_API
