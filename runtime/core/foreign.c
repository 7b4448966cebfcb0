/* Storages and tensors on memory whose layout, and perhaps whose ownership, comes from outside. */
#include "core/recycler.h"
#include "core/tensor.h"

static tide_status wrap(tide_storage **out, void *data, size_t bytes, tide_device device,
                        tide_deleter deleter)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    TIDE_REQUIRE(data || bytes == 0, "a block of %zu bytes cannot be at NULL", bytes);
    TIDE_REQUIRE(bytes <= PTRDIFF_MAX, "a block cannot have %zu bytes", bytes);
    tide_storage *storage = tide_recycler_take(TIDE_RECYCLED_STORAGE, sizeof *storage);
    if (!storage)
        return TIDE_OUT_OF_MEMORY;
    *storage =
        (tide_storage){.references = 1, .device = device, .deleter = deleter, .data = data, .bytes = bytes};
    tide_foreign_host_bytes += tide_storage_foreign_host_bytes(storage);
    *out = storage;
    return TIDE_OK;
}

tide_status tide_storage_from_blob(tide_storage **out, void *data, size_t bytes, tide_device device,
                                   tide_deleter deleter)
{
    /* Kernels may pass an empty tensor's address to memcpy, which must not see NULL. */
    bool needs_address = !data && bytes == 0;
    tide_status status =
        needs_address ? tide_storage_new(out, 0, device) : wrap(out, data, bytes, device, deleter);
    if (status != TIDE_OK || needs_address)
        tide_deleter_run(deleter, data, bytes);
    return status;
}

tide_status tide_storage_with_allocator(tide_storage **out, size_t bytes, tide_device device,
                                        const tide_allocator *allocator)
{
    TIDE_REQUIRE(allocator && allocator->allocate, "the allocator has no allocate function");
    if (bytes == 0)
        return tide_storage_new(out, 0, device);
    void *data = allocator->allocate(allocator->context, bytes);
    if (!data)
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: the caller's allocator refused %zu bytes",
                         bytes);
    return tide_storage_from_blob(out, data, bytes, device,
                                  (tide_deleter){allocator->release, allocator->context});
}

tide_status tide_geometry_bytes(size_t *out, const tide_geometry *geometry)
{
    const tide_shape *shape = &geometry->shape;
    int64_t numel, last = geometry->offset, reach;
    TIDE_REQUIRE((unsigned)geometry->dtype < TIDE_DTYPE_COUNT, "unknown dtype %d", (int)geometry->dtype);
    TIDE_TRY(tide_shape_count(&numel, shape));
    TIDE_REQUIRE(last >= 0, "the offset " TIDE_I64 " is negative", last);

    tide_shape strides = {.rank = shape->rank};
    tide_strides_for(strides.dims, shape, TIDE_ROW_MAJOR);
    for (int dim = 0; geometry->strides && dim < shape->rank; dim++)
        strides.dims[dim] = geometry->strides[dim];
    /* As with sizes, those that no element uses must be safe to compute with too. */
    const int64_t most = INT64_MAX / 64;
    bool fits = last <= most;
    for (int dim = 0; dim < shape->rank; dim++) {
        int64_t stride = strides.dims[dim];
        TIDE_REQUIRE(stride >= 0, "the strides %s have a negative one", TIDE_SHOW_SHAPE(&strides));
        fits = fits && stride <= most &&
               !__builtin_mul_overflow(stride, tide_max(shape->dims[dim] - 1, 0), &reach) &&
               !__builtin_add_overflow(last, reach, &last) && last <= most;
    }
    TIDE_REQUIRE(fits, "the shape %s overflows with the strides %s and the offset " TIDE_I64,
                 TIDE_SHOW_SHAPE(shape), TIDE_SHOW_SHAPE(&strides), geometry->offset);
    *out = numel == 0 ? 0 : (size_t)(last + 1) * tide_dtype_size(geometry->dtype);
    return TIDE_OK;
}

tide_status tide_tensor_from_storage(tide_tensor **out, tide_storage *storage, const tide_geometry *geometry)
{
    size_t bytes;
    TIDE_TRY(tide_geometry_bytes(&bytes, geometry));
    TIDE_REQUIRE(
        bytes <= storage->bytes, "with its strides and offset, %s%s needs %zu bytes, but the storage has %zu",
        tide_dtype_short_name(geometry->dtype), TIDE_SHOW_SHAPE(&geometry->shape), bytes, storage->bytes);
    size_t item_size = tide_dtype_size(geometry->dtype);
    TIDE_REQUIRE((uintptr_t)storage->data % item_size == 0,
                 "%s elements cannot be at %p, which is not aligned", tide_dtype_name(geometry->dtype),
                 storage->data);

    tide_tensor *tensor;
    TIDE_TRY(tide_tensor_describe_new(&tensor, &geometry->shape, geometry->strides, geometry->dtype,
                                      storage->device));
    tensor->storage = tide_storage_retain(storage);
    tensor->offset = tide_min(geometry->offset, (int64_t)(storage->bytes / item_size)); /* if it is empty */
    *out = tensor;
    return TIDE_OK;
}

/* Takes over the reference to `storage`, also when it fails. */
static tide_status take_storage(tide_tensor **out, tide_storage *storage, const tide_geometry *geometry)
{
    tide_status status = tide_tensor_from_storage(out, storage, geometry);
    tide_storage_release(storage);
    return status;
}

tide_status tide_tensor_from_blob(tide_tensor **out, void *data, const tide_geometry *geometry,
                                  tide_device device, tide_deleter deleter)
{
    size_t bytes;
    tide_status status = tide_geometry_bytes(&bytes, geometry);
    if (status != TIDE_OK) {
        tide_deleter_run(deleter, data, 0);
        return status;
    }
    tide_storage *storage;
    TIDE_TRY(tide_storage_from_blob(&storage, data, bytes, device, deleter));
    return take_storage(out, storage, geometry);
}

tide_status tide_tensor_with_allocator(tide_tensor **out, const tide_geometry *geometry, tide_device device,
                                       const tide_allocator *allocator)
{
    size_t bytes;
    TIDE_TRY(tide_geometry_bytes(&bytes, geometry));
    tide_storage *storage;
    TIDE_TRY(tide_storage_with_allocator(&storage, bytes, device, allocator));
    return take_storage(out, storage, geometry);
}

tide_status tide_tensor_from_handle(tide_tensor **out, void *handle, bool retain)
{
    TIDE_REQUIRE(handle, "the tensor's handle is NULL");
    *out = retain ? tide_tensor_retain(handle) : handle;
    return TIDE_OK;
}

tide_status tide_storage_from_handle(tide_storage **out, void *handle, bool retain)
{
    TIDE_REQUIRE(handle, "the storage's handle is NULL");
    *out = retain ? tide_storage_retain(handle) : handle;
    return TIDE_OK;
}
