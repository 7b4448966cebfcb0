#include "core/tensor.h"

#include <stdio.h>

#include "core/recycler.h"

/* Copies only the dims in use: the whole arrays are most of a tensor's size. */
static void set_geometry(tide_tensor *tensor, const tide_shape *shape, const int64_t *strides)
{
    tensor->shape.rank = shape->rank;
    int64_t row_major = 1;
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        tensor->shape.dims[dim] = shape->dims[dim];
        tensor->strides[dim] = strides ? strides[dim] : row_major;
        row_major *= tide_max(shape->dims[dim], 1);
    }
}

static void clear(tide_tensor *tensor)
{
    atomic_init(&tensor->references, 1);
    tensor->is_parameter = tensor->has_provisional_layout = false;
    tensor->storage = NULL;
    tensor->offset = 0;
    tensor->sparsity = (tide_sparsity){0};
    tensor->history = (tide_history){0};
}

static tide_tensor *blank_tensor(void)
{
    tide_tensor *tensor = tide_recycler_take(TIDE_RECYCLED_TENSOR, sizeof *tensor);
    if (tensor)
        clear(tensor);
    return tensor;
}

tide_status tide_tensor_describe_new(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                     tide_dtype dtype, tide_device device)
{
    int64_t numel;
    TIDE_TRY(tide_shape_count(&numel, shape));
    TIDE_REQUIRE((unsigned)dtype < TIDE_DTYPE_COUNT, "unknown dtype %d", (int)dtype);
    tide_tensor *tensor = blank_tensor();
    if (!tensor)
        return TIDE_OUT_OF_MEMORY;

    set_geometry(tensor, shape, strides);
    tensor->dtype = dtype;
    tensor->device = device;
    tensor->numel = numel;
    *out = tensor;
    return TIDE_OK;
}

tide_status tide_tensor_allocate(tide_tensor *tensor)
{
    size_t bytes = (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
    tide_status status = tide_storage_new(&tensor->storage, bytes, tensor->device);
    if (status == TIDE_OUT_OF_MEMORY)
        tide_set_error("%s\n  the tensor is %s", tide_error_message(), TIDE_SHOW(tensor));
    return status;
}

tide_status tide_tensor_empty_strided(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                      tide_dtype dtype, tide_device device)
{
    tide_tensor *tensor;
    TIDE_TRY(tide_tensor_describe_new(&tensor, shape, strides, dtype, device));
    tide_status status = tide_tensor_allocate(tensor);
    if (status != TIDE_OK) {
        tide_tensor_release(tensor);
        return status;
    }
    *out = tensor;
    return TIDE_OK;
}

tide_status tide_tensor_empty(tide_tensor **out, const tide_shape *shape, tide_dtype dtype,
                              tide_device device)
{
    return tide_tensor_empty_strided(out, shape, NULL, dtype, device);
}

static void copy_description(tide_tensor *tensor, const tide_tensor *source)
{
    set_geometry(tensor, &source->shape, source->strides);
    tensor->dtype = source->dtype;
    tensor->device = source->device;
    tensor->offset = source->offset;
    tensor->numel = source->numel;
    tensor->sparsity = source->sparsity;
    tensor->has_provisional_layout = source->has_provisional_layout;
}

void tide_tensor_describe_at(tide_tensor *tensor, const tide_tensor *model)
{
    clear(tensor);
    copy_description(tensor, model);
}

void tide_tensor_adopt(tide_tensor *tensor, const tide_tensor *source)
{
    tide_storage *previous = tensor->storage;
    tensor->storage = tide_storage_retain(source->storage);
    tide_storage_release(previous);
    copy_description(tensor, source);
}

tide_status tide_tensor_alias(tide_tensor **out, const tide_tensor *tensor)
{
    tide_tensor *alias = blank_tensor();
    if (!alias)
        return TIDE_OUT_OF_MEMORY;
    tide_tensor_adopt(alias, tensor);
    *out = alias;
    return TIDE_OK;
}

tide_tensor *tide_tensor_retain(tide_tensor *tensor)
{
    if (tensor)
        tide_add_reference(&tensor->references);
    return tensor;
}

void tide_tensor_release(tide_tensor *tensor)
{
    while (tensor && tide_drop_reference(&tensor->references)) {
        tide_tensor *grad = tensor->history.grad;
        if (tensor->history.node)
            tensor->history.forget(tensor);
        if (tensor->history.base)
            tide_tensor_release(tensor->history.base);
        tide_storage_release(tensor->storage);
        tide_recycler_give(TIDE_RECYCLED_TENSOR, tensor);
        tensor = grad; /* a gradient may have a gradient, to any depth */
    }
}

const tide_shape *tide_tensor_shape(const tide_tensor *tensor)
{
    return &tensor->shape;
}

int64_t tide_tensor_numel(const tide_tensor *tensor)
{
    return tensor->numel;
}

tide_dtype tide_tensor_dtype(const tide_tensor *tensor)
{
    return tensor->dtype;
}

tide_device tide_tensor_device(const tide_tensor *tensor)
{
    return tensor->device;
}

bool tide_tensor_is_sparse(const tide_tensor *tensor)
{
    return tensor->sparsity.is_sparse;
}

bool tide_tensor_is_coalesced(const tide_tensor *tensor)
{
    return tensor->sparsity.is_coalesced;
}

uint64_t tide_tensor_version(const tide_tensor *tensor)
{
    return tensor->storage ? tensor->storage->version : 0;
}

bool tide_tensor_is_parameter(const tide_tensor *tensor)
{
    return tensor->is_parameter;
}

tide_text tide_tensor_describe(const tide_tensor *tensor)
{
    tide_text out;
    snprintf(out.text, sizeof out.text, "%s%.4s%.265s", tensor->sparsity.is_sparse ? "sparse " : "",
             tide_dtype_short_name(tensor->dtype), TIDE_SHOW_SHAPE(&tensor->shape));
    return out;
}

static bool has_strides(const tide_tensor *tensor, const int64_t *strides)
{
    for (int dim = 0; dim < tensor->shape.rank; dim++)
        if (tensor->shape.dims[dim] > 1 && tensor->strides[dim] != strides[dim])
            return tensor->numel == 0;
    return true;
}

bool tide_tensor_is_contiguous(const tide_tensor *tensor, tide_memory_format format)
{
    if (format == TIDE_ROW_MAJOR)
        return tide_tensor_is_row_major(tensor);
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &tensor->shape, format);
    return has_strides(tensor, strides);
}

bool tide_tensor_is_gapless(const tide_tensor *tensor)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &tensor->shape, tensor->strides);
    return has_strides(tensor, strides);
}

bool tide_tensor_same_strides(const tide_tensor *a, const tide_tensor *b)
{
    return has_strides(a, b->strides);
}

void tide_tensor_broadcast_strides(int64_t *strides, const tide_tensor *tensor, int rank)
{
    int missing = rank - tensor->shape.rank;
    for (int dim = 0; dim < rank; dim++) {
        int own = dim - missing;
        strides[dim] = own >= 0 && tensor->shape.dims[own] != 1 ? tensor->strides[own] : 0;
    }
}

int64_t tide_tensor_span(const tide_tensor *tensor)
{
    if (tensor->numel == 0)
        return 0;
    int64_t span = 1;
    for (int dim = 0; dim < tensor->shape.rank; dim++)
        span += (tensor->shape.dims[dim] - 1) * tensor->strides[dim];
    return span;
}

/* Whether some steps along one dim lead where some along another do, as in windows that overlap. */
static bool dims_meet(const tide_tensor *tensor, int fine, int coarse)
{
    int64_t size = tensor->shape.dims[fine], step = tensor->strides[fine], leap = tensor->strides[coarse];
    if (fine == coarse || step == 0 || leap < step || leap > step * (size - 1))
        return false;
    int64_t divisor = step;
    for (int64_t rest = leap % step, previous; rest > 0; rest = previous % rest) {
        previous = divisor;
        divisor = rest;
    }
    return leap / divisor < size && step / divisor < tensor->shape.dims[coarse];
}

bool tide_tensor_repeats_elements(const tide_tensor *tensor)
{
    if (tide_tensor_is_row_major(tensor))
        return false;
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        if (tensor->shape.dims[dim] > 1 && tensor->strides[dim] == 0)
            return true;
        for (int other = 0; other < tensor->shape.rank; other++)
            if (dims_meet(tensor, dim, other))
                return true;
    }
    return false;
}

bool tide_tensor_may_overlap(const tide_tensor *a, const tide_tensor *b)
{
    int64_t a_size = (int64_t)tide_dtype_size(a->dtype), b_size = (int64_t)tide_dtype_size(b->dtype);
    return a->storage == b->storage && a->offset * a_size < (b->offset + tide_tensor_span(b)) * b_size &&
           b->offset * b_size < (a->offset + tide_tensor_span(a)) * a_size;
}
