#include "core/base.h"

#include <stdlib.h>
#include <string.h>

void *tide_realloc(void *memory, size_t count, size_t size)
{
    size_t bytes;
    void *resized = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX) {
        bytes += bytes == 0;
        resized = memory ? realloc(memory, bytes) : malloc(bytes);
    }
    if (!resized)
        tide_set_error("out of memory: cannot allocate %zu items of %zu bytes", count, size);
    return resized;
}

void *tide_malloc(size_t count, size_t size)
{
    return tide_realloc(NULL, count, size);
}

void *tide_calloc(size_t count, size_t size)
{
    void *memory = tide_malloc(count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}
