/* Sets of dtypes, and what the runtime asks about a dtype. */
#pragma once

#include <stdint.h>

#include "tide/dtype.h"

TIDE_BEGIN_API

#define TIDE_ONLY(dtype) (1u << (dtype))

enum {
    TIDE_INTEGERS = TIDE_ONLY(TIDE_FLOAT16) - TIDE_ONLY(TIDE_UINT8),
    TIDE_FLOATS = TIDE_ONLY(TIDE_DTYPE_COUNT) - TIDE_ONLY(TIDE_FLOAT16),
    TIDE_NUMBERS = TIDE_INTEGERS | TIDE_FLOATS,
    TIDE_BITS = TIDE_ONLY(TIDE_BOOL) | TIDE_INTEGERS,
    TIDE_ANY_DTYPE = TIDE_BITS | TIDE_FLOATS,
};

typedef enum tide_category {
    TIDE_CATEGORY_BOOL,
    TIDE_CATEGORY_INTEGER,
    TIDE_CATEGORY_FLOATING,
} tide_category;

static inline tide_category tide_dtype_category(tide_dtype dtype)
{
    if (dtype == TIDE_BOOL)
        return TIDE_CATEGORY_BOOL;
    return tide_dtype_is_floating(dtype) ? TIDE_CATEGORY_FLOATING : TIDE_CATEGORY_INTEGER;
}

/* The type that arithmetic on `dtype` is done in: float32, float64 or int64. */
static inline tide_dtype tide_dtype_for_math(tide_dtype dtype)
{
    if (!tide_dtype_is_floating(dtype))
        return TIDE_INT64;
    return dtype == TIDE_FLOAT64 ? TIDE_FLOAT64 : TIDE_FLOAT32;
}

/* "f32" */
const char *tide_dtype_short_name(tide_dtype dtype);

/* Fails, naming the alternatives, unless `dtype` is in the set `allowed`. */
tide_status tide_dtype_require(tide_dtype dtype, unsigned allowed);

TIDE_END_API
