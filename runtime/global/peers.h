/* Communication between ranks, in terms of local tensors.
 *
 * Ranks first tell their neighbours what they are about to do. So one that has skipped a call, made another
 * or exited causes an error that names both sides, as do ranks that wait for each other in a cycle. The
 * transport alone would hang or mix up the data. */
#pragma once

#include "core/placement.h"
#include "core/pool.h"
#include "global/transport.h"

/* The ranks of either placement. `own` is -1 if the caller is in neither. */
tide_status tide_group_of_both(tide_group *out, tide_pool *pool, const tide_placement *a,
                               const tide_placement *b);
/* The caller, who must be in `placement`, and those who differ from it only along `axes`, which are bits. */
tide_status tide_group_along(tide_group *out, tide_pool *pool, const tide_placement *placement,
                             unsigned axes);

/* Fails, for good, unless the ranks of `group` are all "doing ..." the same. */
tide_status tide_agree(const tide_group *group, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These follow a tide_agree, and take gapless tensors whose layouts are equal on the ranks. */

/* Either tensor may be NULL. */
tide_status tide_swap(tide_tensor *sent, int to, tide_tensor *received, int from);
tide_status tide_share(const tide_group *group, tide_tensor *tensor, int source);
/* In place. With `pending`, which starts out NULL, it is done only after tide_finish_sum. */
tide_status tide_sum_over(tide_transfer **pending, const tide_group *group, tide_tensor *tensor);
tide_status tide_finish_sum(tide_transfer *pending);

/* The `size` bytes of every rank of the world, by rank. They last as long as the pool. */
tide_status tide_gather_records(const void **out, tide_pool *pool, const void *own, size_t size,
                                const char *doing);
/* Gives the ranks of `placement` the record of its first. */
tide_status tide_share_record(void *record, size_t size, const tide_placement *placement, const char *doing);
/* Gives every rank of the world the status, and the message, of rank 0. */
tide_status tide_share_outcome(tide_status status, const char *doing);
