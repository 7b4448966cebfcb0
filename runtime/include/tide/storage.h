/* Storages, and tensors on memory that the caller provides. docs/c-api.md has examples. */
#pragma once

#include "tide/tensor.h"

TIDE_BEGIN_API

/* A reference-counted block of a device's memory. Its address and size never change. */
typedef struct tide_storage tide_storage;

/* Gives a caller's memory back. It runs on the thread that drops the last reference, which in Lua may
 * be inside a finaliser, and it may release tensors but not otherwise use tide. All zeros does nothing. */
typedef struct tide_deleter {
    void (*release)(void *context, void *data, size_t bytes);
    void *context;
} tide_deleter;

/* `allocate` returns memory that is aligned for the elements, or NULL. It is never asked for 0 bytes.
 * The struct is copied, but `context` must last until the block has been released. */
typedef struct tide_allocator {
    void *(*allocate)(void *context, size_t bytes);
    void (*release)(void *context, void *data, size_t bytes);
    void *context;
} tide_allocator;

/* Storages -------------------------------------------------------------------------------- */

/* From the device's own allocator; not initialised. */
tide_status tide_storage_new(tide_storage **out, size_t bytes, tide_device device);
tide_status tide_storage_with_allocator(tide_storage **out, size_t bytes, tide_device device,
                                        const tide_allocator *allocator);

/* Copies nothing, and takes the memory over whatever it returns: `deleter` runs exactly once, when the
 * last user goes or, on failure, before this returns. */
tide_status tide_storage_from_blob(tide_storage **out, void *data, size_t bytes, tide_device device,
                                   tide_deleter deleter);

/* Returns `storage`. Both accept NULL. */
tide_storage *tide_storage_retain(tide_storage *storage);
void tide_storage_release(tide_storage *storage);

void *tide_storage_data(const tide_storage *storage);
size_t tide_storage_bytes(const tide_storage *storage);
tide_device tide_storage_device(const tide_storage *storage);

/* Tells the tape that the memory was written to other than by an op. */
void tide_storage_mark_changed(tide_storage *storage);

/* Tensors --------------------------------------------------------------------------------- */

/* Which elements of a block a tensor shows. Each bool among them must hold 0 or 1. */
typedef struct tide_geometry {
    tide_dtype dtype;
    tide_shape shape;
    const int64_t *strides; /* in elements, and not negative; NULL is row-major */
    int64_t offset;         /* of the first element, in elements */
} tide_geometry;

/* The size of the smallest block that holds every element; 0 if there are none. */
tide_status tide_geometry_bytes(size_t *out, const tide_geometry *geometry);

/* Fails unless every element is aligned and inside the storage. */
tide_status tide_tensor_from_storage(tide_tensor **out, tide_storage *storage, const tide_geometry *geometry);

/* On a storage of tide_geometry_bytes, made as the function of the same name above makes it. */
tide_status tide_tensor_from_blob(tide_tensor **out, void *data, const tide_geometry *geometry,
                                  tide_device device, tide_deleter deleter);
tide_status tide_tensor_with_allocator(tide_tensor **out, const tide_geometry *geometry, tide_device device,
                                       const tide_allocator *allocator);

/* A new reference. Like tide_tensor_layout, it may first move the elements. */
tide_status tide_tensor_storage(tide_storage **out, tide_tensor *tensor);

/* Raw handles ----------------------------------------------------------------------------- */

/* A handle is a tensor's or a storage's own pointer, which has been through code that knows only
 * `void *`. With `retain` the result is a new reference; without, it is the one that the handle held. */
tide_status tide_tensor_from_handle(tide_tensor **out, void *handle, bool retain);
tide_status tide_storage_from_handle(tide_storage **out, void *handle, bool retain);

TIDE_END_API
