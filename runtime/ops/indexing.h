/* What the ops that read and write at positions share. */
#pragma once

#include "ops/copies.h"

/* How _put_reduce merges an element with those that are put on it. */
typedef enum tide_merge { TIDE_MERGE_PROD, TIDE_MERGE_AMAX, TIDE_MERGE_AMIN } tide_merge;

/* Ops along a dim treat a tensor with no dims as a vector. */
static inline tide_tensor *tide_with_a_dim(tide_builder *b, tide_tensor *x)
{
    return x->shape.rank > 0 ? x : TIDE_CALL(b, unsqueeze, x, 0);
}

/* The index of an op that works on whole slices, as a list of one vector. */
tide_tensors tide_address_slices(tide_builder *b, tide_tensor *index);

/* Addresses `x` by `index` along `dim`, and along every other dim by the position in `index`. */
tide_tensors tide_address_along(tide_builder *b, tide_tensor *x, int64_t dim, tide_tensor *index);

/* Gapless strides for `part`, the shape of what `index_count` indices address in `x`. Its dims lie as
 * they do in `x`, with the indices' dims in place of the first. */
void tide_strides_for_addressed(int64_t *strides, const tide_shape *part, const tide_tensor *x,
                                size_t index_count);

/* The `infer` of an op that takes (input, indices, values) and gives a changed input. */
tide_status tide_infer_put(tide_call *call);
