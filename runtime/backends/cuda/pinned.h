/* Page-locked host memory. */
#pragma once

#include "core/storage.h"

tide_status tide_cuda_pin(tide_storage **out, size_t bytes);

/* Around a copy to or from pinned memory, on a visit. The copy waits for those before it, and afterwards the
 * storage is busy until it is over. */
tide_status tide_cuda_before_pinned_copy(const tide_storage *storage);
tide_status tide_cuda_after_pinned_copy(tide_storage *storage);

/* Returns the freed blocks to the system. */
void tide_cuda_empty_pinned_cache(void);
