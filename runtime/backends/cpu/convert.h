/* Converting runs of elements between dtypes. */
#pragma once

#include "dispatch/op.h"

/* Steps are in bytes. Floats become integers by truncation, and integers narrow by wrapping. */
void tide_convert(void *target, tide_dtype target_dtype, int64_t target_step, const void *source,
                  tide_dtype source_dtype, int64_t source_step, int64_t count);

/* Rows of elements, with the bytes from one element to the next and from one row to the next. */
typedef struct tide_rows {
    char *data;
    tide_dtype dtype;
    int64_t step, row_step;
} tide_rows;

/* For rows so short that a call for each would cost more than its elements: goes a column at a time. */
void tide_convert_rows(tide_rows target, tide_rows source, int64_t rows, int64_t width);

/* Writes `count` copies of a Scalar. */
void tide_convert_scalar(void *target, tide_dtype dtype, tide_value scalar, int64_t count);

/* Kernels convert a tile at a time, so that it stays in the first-level cache. */
enum { TIDE_TILE = 512 };

typedef union tide_tile {
    _Alignas(64) float floats[TIDE_TILE];
    double doubles[TIDE_TILE];
    int64_t integers[TIDE_TILE];
} tide_tile;

/* At most a tile of elements as a contiguous array of `dtype`: in `tile` unless they are already. */
static inline const void *tide_load_tile(tide_tile *tile, tide_dtype dtype, const void *source,
                                         tide_dtype source_dtype, int64_t step, int64_t count)
{
    int64_t size = (int64_t)tide_dtype_size(dtype);
    if (source_dtype == dtype && (step == size || count == 1))
        return source;
    tide_convert(tile, dtype, size, source, source_dtype, step, count);
    return tile;
}
