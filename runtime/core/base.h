/* Small things that the whole runtime uses. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

#include "tide/status.h"

TIDE_BEGIN_API

#define TIDE_COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* printf's conversion for int64_t: "size " TIDE_I64 " is negative". */
#define TIDE_I64 "%" PRId64

static inline int64_t tide_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tide_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t tide_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

/* Host memory for anything but elements, which come from a back end; release it with free().
 * On failure these set the error message and return NULL: return TIDE_OUT_OF_MEMORY. */
void *tide_malloc(size_t count, size_t size);
void *tide_calloc(size_t count, size_t size);
/* `memory` survives a failure. */
void *tide_realloc(void *memory, size_t count, size_t size);

TIDE_END_API
