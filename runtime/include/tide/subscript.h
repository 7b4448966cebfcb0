/* Reading and writing parts of a tensor, with NumPy's rules. Both are recorded on the tape. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

typedef enum tide_subscript_kind {
    TIDE_SUBSCRIPT_POSITION, /* `first`; drops the dim */
    TIDE_SUBSCRIPT_RANGE,    /* `first` to `last` inclusive, every `step`th */
    TIDE_SUBSCRIPT_ALL,
    TIDE_SUBSCRIPT_ELLIPSIS, /* all of as many dims as the other subscripts leave */
    TIDE_SUBSCRIPT_TENSOR,   /* a mask, or positions */
} tide_subscript_kind;

/* Unlike dims, positions here count as they do inside tensors: from TIDE_INDEX_BASE, or from -1
 * at the end. */
typedef struct tide_subscript {
    tide_subscript_kind kind;
    int64_t first, last, step;
    tide_tensor *tensor;
} tide_subscript;

/* A view, unless a subscript is a tensor. */
tide_status tide_subscript_get(tide_tensor **out, tide_tensor *tensor, const tide_subscript *subscripts,
                               int count);

/* `value` is a tensor that broadcasts to the part, a number or a bool. */
tide_status tide_subscript_set(tide_tensor *tensor, const tide_subscript *subscripts, int count,
                               tide_value value);

TIDE_END_API
