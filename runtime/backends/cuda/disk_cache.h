/* Compiled kernels, kept between runs. Where the folder cannot be used they are just compiled again. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct tide_cuda_blob {
    char *data; /* release it with free() */
    size_t size;
} tide_cuda_blob;

/* Adds bytes to a hash, which starts at 0. */
uint64_t tide_cuda_digest(uint64_t digest, const void *data, size_t size);

/* `data` is NULL if the file is missing or damaged. */
tide_cuda_blob tide_cuda_cache_read(uint64_t key);
void tide_cuda_cache_write(uint64_t key, tide_cuda_blob blob);
