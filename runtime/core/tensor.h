/* The inside of a tensor. */
#pragma once

#include "core/dtype.h"
#include "core/shape.h"
#include "core/storage.h"

TIDE_BEGIN_API

/* A tensor's place on the tape. The tape itself is autograd's, which supplies `forget`. */
typedef struct tide_history {
    struct tide_node *node; /* made the tensor; NULL if it does not require a gradient */
    int result;             /* which of the node's results it is */
    uint32_t revision;      /* a base counts its recorded writes; a view, those it has seen */
    tide_tensor *base;      /* for a view, the tensor that owns the memory */
    tide_tensor *grad;
    bool is_untracked_view;              /* made under no_grad, so a write to it cannot reach `base`'s tape */
    void (*forget)(tide_tensor *tensor); /* lets go of `node`, when the tensor dies */
} tide_history;

/* A sparse tensor's storage holds its values and then their positions (ops/sparse.c). Its strides are 0,
 * so code that took it for a dense one would stay in bounds and refuse to write. */
typedef struct tide_sparsity {
    bool is_sparse, is_coalesced;
    int dims;      /* how many leading dims the positions address */
    int64_t count; /* of positions */
} tide_sparsity;

struct tide_tensor {
    atomic_int references;
    tide_dtype dtype;
    tide_device device;
    bool is_parameter;
    /* The strides are tide's choice for speed where PyTorch's would be row-major. Before anyone
     * can tell, the elements are moved to row-major order: see tide_settle_layout. */
    bool has_provisional_layout;
    /* NULL while a result is only described, and in the tape's record of a value it did not save. */
    tide_storage *storage;
    int64_t offset; /* in elements, like the strides, which are never negative */
    int64_t numel;
    tide_sparsity sparsity;
    tide_history history;
    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS];
};

/* A tensor with no storage yet. `strides` may be NULL for row-major. */
tide_status tide_tensor_describe_new(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                     tide_dtype dtype, tide_device device);

/* Gives storage to a described tensor, whose layout must be gapless. */
tide_status tide_tensor_allocate(tide_tensor *tensor);

/* tide_tensor_empty with the gapless `strides`. */
tide_status tide_tensor_empty_strided(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                      tide_dtype dtype, tide_device device);

/* Another tensor on the same elements, with no history. */
tide_status tide_tensor_alias(tide_tensor **out, const tide_tensor *tensor);

/* Makes the caller's memory a tensor like `model`, with no storage or history. Never release it. */
void tide_tensor_describe_at(tide_tensor *tensor, const tide_tensor *model);

/* Points `tensor` at `source`'s elements, leaving its history alone. */
void tide_tensor_adopt(tide_tensor *tensor, const tide_tensor *source);

static inline void *tide_tensor_data(const tide_tensor *tensor)
{
    return (char *)tensor->storage->data + tensor->offset * (int64_t)tide_dtype_size(tensor->dtype);
}

static inline bool tide_tensor_is_row_major(const tide_tensor *tensor)
{
    int64_t stride = 1;
    for (int dim = tensor->shape.rank - 1; dim >= 0; stride *= tensor->shape.dims[dim--])
        if (tensor->strides[dim] != stride && tensor->shape.dims[dim] != 1)
            return tensor->numel == 0;
    return true;
}

/* Whether the elements fill a block without gaps, in that order or in any. */
bool tide_tensor_is_contiguous(const tide_tensor *tensor, tide_memory_format format);
bool tide_tensor_is_gapless(const tide_tensor *tensor);

/* The format that a tensor has, or comes closest to. */
static inline tide_memory_format tide_tensor_nearest_format(const tide_tensor *tensor)
{
    bool has_adjacent_channels =
        tensor->shape.rank > 2 && tensor->shape.dims[1] > 1 && tensor->strides[1] == 1;
    return has_adjacent_channels ? TIDE_CHANNELS_LAST : TIDE_ROW_MAJOR;
}

/* Whether two tensors of one shape have their elements in the same relative places. */
bool tide_tensor_same_strides(const tide_tensor *a, const tide_tensor *b);

static inline bool tide_tensor_same_layout(const tide_tensor *a, const tide_tensor *b)
{
    return tide_shape_equal(&a->shape, &b->shape) && tide_tensor_same_strides(a, b);
}

/* The strides that show `tensor` broadcast to `rank` dims: 0 where it is repeated. */
void tide_tensor_broadcast_strides(int64_t *strides, const tide_tensor *tensor, int rank);

/* The number of elements from the first to the last, gaps included. */
int64_t tide_tensor_span(const tide_tensor *tensor);

/* Whether several of its elements share an address. */
bool tide_tensor_repeats_elements(const tide_tensor *tensor);

/* False only if the two certainly share no element. */
bool tide_tensor_may_overlap(const tide_tensor *a, const tide_tensor *b);

/* For messages: TIDE_REQUIRE(fits, "cannot use %s", TIDE_SHOW(x)). */
#define TIDE_SHOW(tensor) (tide_tensor_describe(tensor).text)
#define TIDE_SHOW_SHAPE(shape) (tide_shape_describe(shape).text)

TIDE_END_API
