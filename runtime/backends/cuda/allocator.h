/* Device memory, as tide_backend takes it. */
#pragma once

#include "core/tensor.h"

tide_status tide_cuda_allocate(void **out, size_t bytes, int index);
void tide_cuda_release(void *memory, size_t bytes, int index);
tide_memory_stats tide_cuda_memory_stats(int index);
void tide_cuda_reset_peak(int index);
void tide_cuda_empty_cache(int index);
void tide_cuda_set_limit(size_t bytes, int index);

/* TIDE_TRY for a call in which the driver or a library takes device memory for itself, which the cache may be
 * holding. Needs a visit. */
#define TIDE_CUDA_TRY_WITH_ROOM(call) \
    do { \
        tide_status first_try = (call); \
        if (first_try == TIDE_OUT_OF_MEMORY) \
            tide_cuda_empty_cache(tide_cuda_here->index); \
        TIDE_TRY(first_try == TIDE_OUT_OF_MEMORY ? (call) : first_try); \
    } while (0)

/* The bytes ever handed out on the visit's device, so that a difference is what some work took. */
size_t tide_cuda_bytes_handed_out(void);
/* Makes the visit's device cut new blocks from `storage`, starting at its beginning; with NULL, as usual. */
void tide_cuda_allocate_from(const tide_storage *storage);

/* Orders the work that is about to be queued after that on other streams which it would race with for the
 * tensor. Needs a visit to its device. */
tide_status tide_cuda_use(const tide_tensor *tensor, bool writes);
