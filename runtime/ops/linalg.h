/* What the ops on matrices share. Matrices are the last two dims, and any others are a batch. */
#pragma once

#include "dispatch/builder.h"

/* The dtypes that LAPACK computes in. */
enum { TIDE_LAPACK_DTYPES = TIDE_ONLY(TIDE_FLOAT32) | TIDE_ONLY(TIDE_FLOAT64) };

/* The fields of every op in tide.linalg that needs LAPACK. */
#define TIDE_LINALG .scope = TIDE_SCOPE_LINALG, .dtypes = TIDE_LAPACK_DTYPES

/* Which singular vectors _svd finds. */
typedef enum tide_svd_vectors { TIDE_SVD_NONE, TIDE_SVD_REDUCED, TIDE_SVD_FULL } tide_svd_vectors;

/* 1 for a builder's placeholder, so that straight-line code needs no checks. */
static inline int64_t tide_rows(const tide_tensor *x)
{
    return x->shape.rank >= 2 ? x->shape.dims[x->shape.rank - 2] : 1;
}

static inline int64_t tide_columns(const tide_tensor *x)
{
    return x->shape.rank >= 1 ? x->shape.dims[x->shape.rank - 1] : 1;
}

static inline tide_shape tide_batch_of(const tide_tensor *x)
{
    tide_shape batch = x->shape;
    batch.rank = batch.rank > 2 ? batch.rank - 2 : 0;
    return batch;
}

static inline tide_status tide_require_matrices(const tide_tensor *x)
{
    TIDE_REQUIRE(x->shape.rank >= 2, "%s needs at least 2 dims", TIDE_SHOW(x));
    return TIDE_OK;
}

static inline tide_status tide_require_square(const tide_tensor *x)
{
    TIDE_TRY(tide_require_matrices(x));
    TIDE_REQUIRE(tide_rows(x) == tide_columns(x), "%s is not square in its last two dims", TIDE_SHOW(x));
    return TIDE_OK;
}

/* Makes `batch` the shape of a batch of matrices, and gives it column-major strides, which is how
 * LAPACK writes them and PyTorch returns them. */
static inline tide_status tide_lay_out_matrices(int64_t *strides, tide_shape *batch, int64_t rows,
                                                int64_t columns)
{
    int row_dim = batch->rank;
    int64_t count;
    TIDE_TRY(tide_shape_insert(batch, row_dim, rows));
    TIDE_TRY(tide_shape_insert(batch, row_dim + 1, columns));
    TIDE_TRY(tide_shape_count(&count, batch));
    tide_strides_for(strides, batch, TIDE_ROW_MAJOR);
    strides[row_dim] = 1;
    strides[row_dim + 1] = tide_max(rows, 1);
    return TIDE_OK;
}

/* Describes such a result, with the first argument's dtype. */
static inline tide_status tide_infer_matrices(tide_call *call, int result, tide_shape batch, int64_t rows,
                                              int64_t columns)
{
    int64_t strides[TIDE_MAX_DIMS];
    TIDE_TRY(tide_lay_out_matrices(strides, &batch, rows, columns));
    return tide_infer(call, result, call->args[0].tensor->dtype, &batch, strides);
}

static inline tide_tensor *tide_transposed(tide_builder *b, tide_tensor *x)
{
    return TIDE_CALL(b, transpose, x, -2, -1);
}

static inline tide_tensor *tide_times(tide_builder *b, tide_tensor *left, tide_tensor *right)
{
    return TIDE_CALL(b, product, left, right);
}

/* An identity matrix that fits the square matrices of `x`. */
static inline tide_tensor *tide_identity_for(tide_builder *b, const tide_tensor *x)
{
    return TIDE_CALL(b, eye, tide_rows(x), TIDE_NONE, x->dtype, x->device);
}

/* Whether `rhs` is a vector for all matrices of `x`, or one for each, and not a batch of matrices. */
static inline bool tide_is_vector_for(const tide_tensor *rhs, const tide_tensor *x)
{
    tide_shape vectors = x->shape;
    vectors.rank--;
    return rhs->shape.rank == 1 || tide_shape_equal(&rhs->shape, &vectors);
}
