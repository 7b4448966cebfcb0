/* What the ops that read and write at positions share. */
#pragma once

#include "ops/copies.h"

/* How _put_reduce merges an element with those that are put on it. */
typedef enum tide_merge { TIDE_MERGE_PROD, TIDE_MERGE_AMAX, TIDE_MERGE_AMIN } tide_merge;

/* How kernels refuse a position. It takes that, which element of the index holds it, and the dim's size. */
#define TIDE_BAD_POSITION \
    "the position " TIDE_I64 ", element " TIDE_I64 " of the index, is out of range\n" \
    "  positions count from 1: it must be in 1.." TIDE_I64

/* `like` at one of the two places that _restride is given, with no storage yet. */
static inline tide_tensor tide_placed(const tide_tensor *like, const tide_value *strides_and_offset)
{
    tide_tensor place = {.dtype = like->dtype,
                         .offset = strides_and_offset[1].integer,
                         .numel = like->numel,
                         .shape = like->shape};
    for (int dim = 0; dim < like->shape.rank; dim++)
        place.strides[dim] = strides_and_offset[0].ints.items[dim];
    return place;
}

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
