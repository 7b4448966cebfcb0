/* The memory behind global tensors.
 *
 * A global tensor has the strides and offset that it would have in one process, so views, the tape and
 * in-place ops need no code of their own. Its storage holds a shard in place of elements: the tensor that
 * first filled the storage, called the root, its layout, and this rank's piece of it.
 *
 * A view's layout follows from its strides. It is *aligned* if some dim of it is divided just as the root is,
 * and then its piece is a view of the root's. Any other counts as broadcast: reading it gathers the root, and
 * writing to it also hands the root out again. */
#pragma once

#include "global/redistribute.h"

typedef struct tide_shard {
    bool has_root;
    /* A blank that a gradient function made is broadcast only until something else is written to it. */
    bool is_flexible;
    tide_sbp sbp;
    tide_dtype dtype;
    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor *local; /* gapless, with its dims in the order of `strides`; NULL outside the placement */
} tide_shard;

static inline tide_shard *tide_shard_of(const tide_tensor *tensor)
{
    return tensor->storage->data;
}

bool tide_shard_is_flexible(const tide_tensor *tensor);

/* Sets the tensor's layout, and says whether it is aligned. */
bool tide_shard_align(tide_sbp *out, const tide_tensor *tensor);

/* The tensor's value, with a piece that lasts as long as the pool. */
tide_status tide_shard_read(tide_spread *out, tide_pool *pool, const tide_tensor *tensor);

/* Stores `value`, whose piece must not overlap the tensor's. */
tide_status tide_shard_write(tide_tensor *tensor, tide_pool *pool, const tide_spread *value);

/* Makes a fresh tensor the root of its storage, with `value` in the layout `sbp`. With `may_keep`, the
 * value's piece itself will do if it fits. */
tide_status tide_shard_fill(tide_tensor *tensor, tide_pool *pool, const tide_sbp *sbp,
                            const tide_spread *value, bool may_keep);

/* The same for a new tensor, which lasts as long as the pool, and whose dims lie in the order of
 * `strides`. */
tide_status tide_shard_new(tide_tensor **out, tide_pool *pool, const tide_spread *like,
                           const int64_t *strides, const tide_spread *value, bool may_keep);
