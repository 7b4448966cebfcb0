/* The two passes over memory that normalising by channel takes, for either layout.
 *
 * Results do not depend on the number of threads: the work is cut by shape alone, and partial sums
 * are added in order. */
#pragma once

#include "backends/cpu/fused.h"
#include "backends/cpu/kernels/simd.h"

#define tide_channels_open PER_BUILD(tide_channels_open)
#define tide_channels_each_group PER_BUILD(tide_channels_each_group)
#define tide_channels_sum PER_BUILD(tide_channels_sum)
#define tide_channels_combine PER_BUILD(tide_channels_combine)

/* What the passes read and write for one channel. Below, d is x - centre. */
typedef struct tide_channel {
    real centre;
    real slope, gain, offset; /* out = d * slope + grad * gain + offset */
    double sum, moment;       /* of grad and grad * d; without a grad, of d and d * d */
} tide_channel;

/* Gapless tensors of one layout, each seen as [outer, count, inner]. */
typedef struct tide_channels {
    const real *x, *grad; /* grad may be NULL */
    real *out;
    int64_t outer, count, inner;
    tide_channel *items;
    const tide_cpu_chain *epilogue; /* for `out`; may be NULL */
    /* The passes' own. */
    int64_t period; /* see channels.c; 0 if channels are taken one at a time */
    real *partial_sums, *columns;
    double *column_sums;
} tide_channels;

/* Channels [first, end), which a pass takes together. */
typedef struct tide_channel_group {
    const tide_channels *all;
    int64_t first, end;
} tide_channel_group;

/* The tensors are gapless in `format`. `grad` and `out` may be NULL. */
tide_status tide_channels_open(tide_channels *channels, tide_pool *pool, tide_memory_format format,
                               const tide_tensor *x, const tide_tensor *grad, tide_tensor *out);

/* Calls `finish` for every group, perhaps from several threads. Where the layout allows, a group is
 * one channel, so that its second pass finds it in the cache. */
void tide_channels_each_group(const tide_channels *channels,
                              void (*finish)(tide_channel_group group, const void *context),
                              const void *context);

/* Sets each channel's `sum` and `moment`. */
void tide_channels_sum(tide_channel_group group);

/* Writes `out`. */
void tide_channels_combine(tide_channel_group group);
