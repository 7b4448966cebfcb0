/* Groups of ranks, and keeping them in step.
 *
 * Ranks first tell their neighbours what they are about to do. So one that has skipped a call, made another
 * or exited causes an error that names both sides, as do ranks that wait for each other in a cycle. The
 * transport alone would hang or mix up the data. */
#pragma once

#include "core/placement.h"
#include "core/pool.h"
#include "global/transport.h"

tide_status tide_group_of_world(tide_group *out, tide_pool *pool);
/* The ranks of either placement. `own` is -1 if the caller is in neither. */
tide_status tide_group_of_both(tide_group *out, tide_pool *pool, const tide_placement *a,
                               const tide_placement *b);
/* The caller, who must be in `placement`, and those who differ from it only along `axes`, which are bits. */
tide_status tide_group_along(tide_group *out, tide_pool *pool, const tide_placement *placement,
                             unsigned axes);

/* Fails, for good, unless the ranks of `group` are all "doing ..." the same. */
tide_status tide_agree(const tide_group *group, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Open once a tide_agree among several ranks has succeeded. */
const tide_network *tide_get_network(void);
/* Returns `status`. A failure leaves other ranks waiting, so it is the end of communication,
 * and of the job. */
tide_status tide_must_succeed(tide_status status);

/* After a tide_agree: the `size` bytes of each rank of the group, which last as long as the pool. */
tide_status tide_gather_within(const void **out, tide_pool *pool, const tide_group *group, const void *own,
                               size_t size);
/* The same for the world, with its own tide_agree. */
tide_status tide_gather_records(const void **out, tide_pool *pool, const void *own, size_t size,
                                const char *doing);
/* Gives the ranks of `placement` the record of its first. */
tide_status tide_share_record(void *record, size_t size, const tide_placement *placement, const char *doing);
/* Gives every rank of the world the status, and the message, of rank 0. */
tide_status tide_share_outcome(tide_status status, const char *doing);
