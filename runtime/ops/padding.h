/* What the padding ops share with their kernel. */
#pragma once

#include "dispatch/op.h"

#define TIDE_PAD_MODE "{constant|reflect|replicate|circular} mode"

typedef enum tide_pad_mode {
    TIDE_PAD_CONSTANT,
    TIDE_PAD_REFLECT,
    TIDE_PAD_REPLICATE,
    TIDE_PAD_CIRCULAR,
} tide_pad_mode;

typedef struct tide_margins {
    int64_t before, after;
} tide_margins;

/* `pad` has a pair for each of the last dims of a tensor of `rank`, starting with the very last. */
static inline tide_margins tide_margins_of(tide_ints pad, int rank, int dim)
{
    size_t first = 2 * (size_t)(rank - 1 - dim);
    return first < pad.count ? (tide_margins){pad.items[first], pad.items[first + 1]} : (tide_margins){0, 0};
}
