/* Host memory for elements. These are tide_backend's functions of the same names. */
#pragma once

#include "tide/device.h"

tide_status tide_cpu_allocate(void **out, size_t bytes, int index);
void tide_cpu_release(void *memory, size_t bytes, int index);
tide_memory_stats tide_cpu_memory_stats(int index);
void tide_cpu_reset_peak(int index);
void tide_cpu_empty_cache(int index);
void tide_cpu_set_limit(size_t bytes, int index);
