/* The steps of TIDE_CUDA_LAUNCH, for kernels whose text is generated. */
#pragma once

#include <stdio.h>

#include "backends/cuda/cuda.h"

/* Writes a kernel's source, and the name of the instance, from its key. */
typedef void tide_cuda_writer(FILE *source, FILE *name, const void *key, size_t size);

/* Everything that decides a kernel is in the bytes of its key, which are compared and hashed on each launch.
 * Only the first makes any text. */
typedef struct tide_cuda_recipe {
    tide_cuda_writer *write;
    bool fuses; /* see tide_cuda_compile */
} tide_cuda_recipe;

/* `parameters` has the address of each of the kernel's. */
tide_status tide_cuda_launch_by(const tide_cuda_recipe *recipe, const void *key, size_t size,
                                tide_cuda_grid grid, const void **parameters);

const char *tide_cuda_type_name(tide_dtype dtype);
