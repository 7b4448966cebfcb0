/* Tensors: reference-counted strided views on storages.
 *
 * Any thread may retain or release a tensor; everything else on one tensor, and on the tape
 * behind it, belongs to one thread at a time. */
#pragma once

#include <stdint.h>

#include "tide/device.h"
#include "tide/dtype.h"

TIDE_BEGIN_API

enum {
    TIDE_MAX_DIMS = 12,
    /* The first position, for positions stored in tensors: indices, labels, argmax. */
    TIDE_INDEX_BASE = 1,
};

typedef struct tide_tensor tide_tensor;

typedef struct tide_shape {
    int rank;
    int64_t dims[TIDE_MAX_DIMS];
} tide_shape;

/* A row-major tensor whose elements are not initialised. */
tide_status tide_tensor_empty(tide_tensor **out, const tide_shape *shape, tide_dtype dtype,
                              tide_device device);

/* Returns `tensor`. Both accept NULL. */
tide_tensor *tide_tensor_retain(tide_tensor *tensor);
void tide_tensor_release(tide_tensor *tensor);

const tide_shape *tide_tensor_shape(const tide_tensor *tensor);
int64_t tide_tensor_numel(const tide_tensor *tensor);
tide_dtype tide_tensor_dtype(const tide_tensor *tensor);
tide_device tide_tensor_device(const tide_tensor *tensor);

/* A sparse tensor lists its non-zero elements, and has no layout. Few ops take one. */
bool tide_tensor_is_sparse(const tide_tensor *tensor);
/* Whether it is known to list its positions in order, each once. */
bool tide_tensor_is_coalesced(const tide_tensor *tensor);
/* Counts the writes to the tensor's memory, through any view. */
uint64_t tide_tensor_version(const tide_tensor *tensor);

/* "f32[2, 3]", as messages show a tensor, and "[2, 3]". */
tide_text tide_tensor_describe(const tide_tensor *tensor);
tide_text tide_shape_describe(const tide_shape *shape);

typedef enum tide_memory_format {
    TIDE_ROW_MAJOR,
    TIDE_CHANNELS_LAST, /* dim 1 varies fastest; for any rank from 3 */
} tide_memory_format;

/* Where a tensor's elements are. Valid while the tensor lives and its data is not replaced. */
typedef struct tide_layout {
    void *data;                     /* the first element, in the device's address space */
    int64_t strides[TIDE_MAX_DIMS]; /* in elements */
    int64_t offset;                 /* of `data` in the storage, in elements */
    bool row_major, channels_last;  /* whether it is gapless in that order */
    bool repeats_elements;          /* several share an address, so that ops refuse to write to it */
} tide_layout;

/* May move the elements: see "Layouts" in docs/architecture.md. For a tensor fresh from
 * tide_tensor_empty it cannot fail. A bool element must be written as 0 or 1. */
tide_status tide_tensor_layout(tide_layout *out, tide_tensor *tensor);
/* The same without `data`, so that it need not wait for a compiler's queue. */
tide_status tide_tensor_strides(tide_layout *out, tide_tensor *tensor);

/* Copies row-major host memory of `dtype` into a new tensor. */
tide_status tide_tensor_from_host(tide_tensor **out, const void *data, const tide_shape *shape,
                                  tide_dtype dtype, tide_device device);

/* Writes every element to host memory, row-major, converted to `dtype`. */
tide_status tide_tensor_to_host(void *out, tide_tensor *tensor, tide_dtype dtype);

/* Makes `tensor` show `source`'s memory, shape, dtype and device, unrecorded. It keeps its
 * identity, and its gradient if that still fits. */
tide_status tide_tensor_set_data(tide_tensor *tensor, tide_tensor *source);

/* A parameter is a tensor that a module registers, and trains, when it is assigned to a field. */
bool tide_tensor_is_parameter(const tide_tensor *tensor);
/* A new leaf on `data`'s memory. */
tide_status tide_parameter_new(tide_tensor **out, tide_tensor *data, bool requires_grad);

TIDE_END_API
