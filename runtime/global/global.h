/* What the rest of the runtime asks of global tensors. */
#pragma once

#include "core/placement.h"
#include "dispatch/op.h"

/* tide_call_run and tide_copy_elements, where a device is a placement. */
tide_status tide_global_run(tide_call *call);
tide_status tide_global_copy(tide_tensor *target, tide_tensor *source);

/* Whether reading it takes every rank of the world. */
bool tide_is_spread(const tide_tensor *tensor);

static inline tide_status tide_require_local(const tide_tensor *tensor)
{
    TIDE_REQUIRE(!tide_is_global(tensor->device),
                 "needs a local tensor, but %s is on %s\n  hint: use to_local()", TIDE_SHOW(tensor),
                 tide_device_name(tensor->device).text);
    return TIDE_OK;
}

/* Whether each rank has some of a matrix's rows, and not all. */
bool tide_splits_rows(const tide_tensor *table);
/* _look_up in such a table, without gathering it. */
tide_tensor *tide_look_up_split(tide_builder *b, tide_tensor *table, tide_tensor *ids, tide_value padding);

/* The leaves' gradients that a backward pass is summing over ranks. NULL is none. */
typedef struct tide_buckets tide_buckets;

/* Takes charge of adding `grad` to the gradient of a global leaf, in the leaf's layout. */
tide_status tide_buckets_add(tide_buckets **buckets, tide_tensor *leaf, tide_tensor *grad);
/* Completes the sums, or after a failed `status` only waits for them, and frees the buckets. */
tide_status tide_buckets_finish(tide_buckets *buckets, tide_status status);
