/* A reference-counted block of a device's memory, which tensors look into. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "core/backend.h"

typedef struct tide_storage {
    atomic_int references;
    tide_device device;
    const tide_backend *backend;
    void *data;
    size_t bytes;
    uint64_t version; /* counts writes, so that the tape notices when a saved value has changed */
} tide_storage;

tide_status tide_storage_new(tide_storage **out, size_t bytes, tide_device device);

/* Returns `storage`. Both accept NULL. */
tide_storage *tide_storage_retain(tide_storage *storage);
void tide_storage_release(tide_storage *storage);

/* Drops one reference and says whether it was the last. */
static inline bool tide_drop_reference(atomic_int *references)
{
    /* A sole owner cannot race with anyone, and skips the locked instruction. */
    return atomic_load_explicit(references, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

static inline void tide_add_reference(atomic_int *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}
