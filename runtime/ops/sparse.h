/* Sparse tensors in coordinate form: the positions of some slices of a tensor, and their values. A position
 * that is listed twice stands for the sum of its values. */
#pragma once

#include "dispatch/builder.h"

typedef struct tide_sparse_parts {
    tide_tensor *whole;   /* coalesced, if a gradient will flow through `values` */
    tide_tensor *indices; /* a row for each sparse dim */
    tide_tensors rows;    /* of `indices` */
    tide_tensor *values;
} tide_sparse_parts;

tide_sparse_parts tide_parts_of(tide_builder *b, tide_tensor *sparse);

/* `sparse` with other values at the same positions. */
tide_tensor *tide_with_values(tide_builder *b, tide_tensor *sparse, tide_tensor *values);
