/* Where the windows of a pooling op lie, for any number of dims. */
#pragma once

#include "dispatch/op.h"

/* Five parameters in a row describe the windows. `size` has an item for each pooled dim: the size
 * of a window, or of the result if `fit` is adaptive. The other lists may have one item for all. */
#define TIDE_WINDOW_PARAMS \
    "int[] size, int[] stride, int[] padding, int[] dilation, {floor|ceil|adaptive} fit"

typedef enum tide_window_fit { TIDE_FIT_FLOOR, TIDE_FIT_CEIL, TIDE_FIT_ADAPTIVE } tide_window_fit;

enum { TIDE_WINDOW_AXES = 3 };

typedef struct tide_window_axis {
    int64_t inputs, outputs;
    int64_t size; /* 0 if the windows divide the inputs among themselves */
    int64_t stride, padding, dilation;
} tide_window_axis;

/* No window is empty, and int32 holds every field of an axis and the number of positions in a plane. */
typedef struct tide_windows {
    int rank;                                /* the number of pooled dims */
    tide_window_axis axes[TIDE_WINDOW_AXES]; /* those dims, after as many of size 1 as it takes */
    tide_shape input, output;
} tide_windows;

/* One window along one axis. */
typedef struct tide_window {
    int64_t first, count; /* of the inputs that it holds, which are `dilation` apart */
    int64_t padded_count; /* with the padding that it holds too */
} tide_window;

TIDE_BEGIN_API

/* Checks `args`, which are TIDE_WINDOW_PARAMS, against the shape of the input. */
tide_status tide_windows_describe(tide_windows *out, const tide_shape *input, const tide_value *args);

TIDE_END_API

tide_window tide_window_at(const tide_window_axis *axis, int64_t output);
