/* What the libFuzzer targets share. Each gives its input to a reader as a file in memory. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tide/files.h"
#include "tide/op.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

/* Calls `reader` on a file that holds the bytes. It must give back all the memory that it took. */
static inline void read_as_file(void (*reader)(const char *path), const void *data, size_t size)
{
    int descriptor = memfd_create("input", 0);
    require(write(descriptor, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    reader(path);
    close(descriptor);
    require(tide_host_bytes_in_use() == 0);
}

/* Reads each tensor's first and last element, so that one that reaches outside its storage is caught. */
static inline void touch(const tide_datum *datum)
{
    for (size_t i = 0; datum->kind == TIDE_DATUM_TABLE && i < datum->count; i++)
        touch(&datum->entries[i].value);
    if (datum->kind != TIDE_DATUM_TENSOR || tide_tensor_numel(datum->tensor) == 0)
        return;
    tide_layout layout;
    require(tide_tensor_layout(&layout, datum->tensor) == TIDE_OK);
    const tide_shape *shape = tide_tensor_shape(datum->tensor);
    int64_t last = 0, size = (int64_t)tide_dtype_size(tide_tensor_dtype(datum->tensor));
    for (int dim = 0; dim < shape->rank; dim++)
        last += (shape->dims[dim] - 1) * layout.strides[dim];
    const volatile char *bytes = layout.data;
    (void)bytes[0];
    (void)bytes[(last + 1) * size - 1];
}

/* A small file has no excuse for exhausting the memory. */
static inline void load(const char *path)
{
    tide_datum datum = {0};
    require(tide_load(&datum, path, TIDE_CPU) != TIDE_OUT_OF_MEMORY);
    touch(&datum);
    tide_datum_release(&datum);
}
