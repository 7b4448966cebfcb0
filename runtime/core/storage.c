#include "core/storage.h"

#include <stdlib.h>

#include "core/base.h"
#include "core/recycler.h"

atomic_size_t tide_foreign_host_bytes, tide_gpu_bytes;

size_t tide_gpu_bytes_in_use(void)
{
    return atomic_load_explicit(&tide_gpu_bytes, memory_order_relaxed);
}

tide_status tide_storage_promise(tide_storage **out, size_t bytes, tide_device device)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    tide_storage *storage = tide_recycler_take(TIDE_RECYCLED_STORAGE, sizeof *storage);
    if (!storage)
        return TIDE_OUT_OF_MEMORY;

    *storage = (tide_storage){.references = 1, .device = device, .backend = backend, .bytes = bytes};
    *out = storage;
    return TIDE_OK;
}

tide_status tide_storage_new(tide_storage **out, size_t bytes, tide_device device)
{
    tide_storage *storage;
    TIDE_TRY(tide_storage_promise(&storage, bytes, device));
    tide_status status = storage->backend->allocate(&storage->data, bytes, device.index);
    if (status != TIDE_OK) {
        tide_recycler_give(TIDE_RECYCLED_STORAGE, storage);
        return status;
    }
    *out = storage;
    return TIDE_OK;
}

tide_storage *tide_storage_retain(tide_storage *storage)
{
    if (storage)
        tide_add_reference(&storage->references);
    return storage;
}

static void release_derived(const tide_derived *derived)
{
    tide_tensor_release(derived->weight);
    tide_tensor_release(derived->bias);
    tide_tensor_release(derived->packed);
}

tide_status tide_storage_renew_derived(tide_storage *storage, uint64_t fingerprint)
{
    if (storage->derived)
        release_derived(storage->derived);
    else if (!(storage->derived = tide_malloc(1, sizeof *storage->derived)))
        return TIDE_OUT_OF_MEMORY;
    *storage->derived = (tide_derived){.fingerprint = fingerprint};
    return TIDE_OK;
}

void tide_storage_release(tide_storage *storage)
{
    if (!storage || !tide_drop_reference(&storage->references))
        return;
    if (storage->derived) {
        release_derived(storage->derived);
        free(storage->derived);
    }
    if (storage->backend && storage->data) {
        storage->backend->release(storage->data, storage->bytes, storage->device.index);
    } else if (!storage->backend) {
        tide_foreign_host_bytes -= tide_storage_foreign_host_bytes(storage);
        tide_deleter_run(storage->deleter, storage->data, storage->bytes);
    }
    tide_recycler_give(TIDE_RECYCLED_STORAGE, storage);
}

void *tide_storage_data(const tide_storage *storage)
{
    return storage->data;
}

size_t tide_storage_bytes(const tide_storage *storage)
{
    return storage->bytes;
}

tide_device tide_storage_device(const tide_storage *storage)
{
    return storage->device;
}

void tide_storage_mark_changed(tide_storage *storage)
{
    storage->version++;
}
