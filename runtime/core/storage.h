/* A reference-counted block of a device's memory, which tensors look into. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "core/backend.h"
#include "tide/storage.h"

TIDE_BEGIN_API

/* What compiled code has made from a weight: see compile/weights.c. */
typedef struct tide_derived {
    uint64_t fingerprint;
    tide_tensor *weight, *bias, *packed;
} tide_derived;

struct tide_storage {
    atomic_int references;
    tide_device device;
    const tide_backend *backend; /* NULL if the memory is a caller's, and goes back through `deleter` */
    tide_deleter deleter;
    void *data;
    size_t bytes;
    uint64_t version; /* counts writes, so that the tape notices when a saved value has changed */
    bool is_exposed;  /* a caller has its address for good, and may write there at any time */
    bool is_pinned;
    /* Set while a GPU may be copying to or from this pinned memory. It waits for that, and clears itself. */
    tide_status (*finish_copy)(struct tide_storage *storage);

    /* Set while a queued kernel will read or write it; until then, `data` may be NULL.
     * See compile/trace.h. */
    struct tide_compiler *compiler;
    int slot;
    uint64_t identity; /* unlike the address, never reused; 0 until a compiler needs it */
    tide_derived *derived;
};

/* A storage whose memory is allocated later. */
tide_status tide_storage_promise(tide_storage **out, size_t bytes, tide_device device);

/* Leaves it with a tide_derived that holds only `fingerprint`. */
tide_status tide_storage_renew_derived(tide_storage *storage, uint64_t fingerprint);

/* Whether only one tensor, and perhaps a queue, refers to it. */
static inline bool tide_storage_is_unshared(const tide_storage *storage)
{
    return storage->references == 1 + (storage->compiler != NULL);
}

/* Whether its memory must not be touched before tide_storage_await. */
static inline bool tide_storage_is_busy(const tide_storage *storage)
{
    return storage->compiler || storage->finish_copy;
}

static inline void tide_deleter_run(tide_deleter deleter, void *data, size_t bytes)
{
    if (deleter.release)
        deleter.release(deleter.context, data, bytes);
}

/* The host memory that callers have handed over with a deleter, and that is still in use. */
extern atomic_size_t tide_foreign_host_bytes;

/* What tensors and running kernels use on all GPUs. */
extern atomic_size_t tide_gpu_bytes;

static inline size_t tide_storage_foreign_host_bytes(const tide_storage *storage)
{
    return storage->deleter.release && storage->device.type == TIDE_DEVICE_CPU ? storage->bytes : 0;
}

/* Until a process starts a second thread, counting needs no locked instructions. */
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define TIDE_IS_ONLY_THREAD __libc_single_threaded
#else
#define TIDE_IS_ONLY_THREAD false
#endif

/* Returns the earlier count. */
static inline int tide_count_references(atomic_int *references, int change, memory_order order)
{
    if (!TIDE_IS_ONLY_THREAD)
        return atomic_fetch_add_explicit(references, change, order);
    int count = atomic_load_explicit(references, memory_order_relaxed);
    atomic_store_explicit(references, count + change, memory_order_relaxed);
    return count;
}

/* Drops one reference and says whether it was the last. */
static inline bool tide_drop_reference(atomic_int *references)
{
    /* A sole owner cannot race with anyone, and skips the locked instruction. */
    return atomic_load_explicit(references, memory_order_acquire) == 1 ||
           tide_count_references(references, -1, memory_order_acq_rel) == 1;
}

static inline void tide_add_reference(atomic_int *references)
{
    tide_count_references(references, 1, memory_order_relaxed);
}

TIDE_END_API
