/* Pinning takes about as long as copying, so freed blocks are kept. One may be freed while a GPU is still
 * copying it, and is reused only once that is over. */
#include "backends/cuda/pinned.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "backends/cuda/streams.h"

/* Past this much in freed blocks, the oldest is waited for or given back before another is made. */
enum { LEAST_BLOCK = 4096, MOST_CACHED = 1 << 30 };

typedef struct block {
    TAILQ_ENTRY(block) link;
    void *memory;
    size_t size;
    tide_cuda_event *copied; /* the end of the last copy, or NULL if that is known to be over */
} block;

static struct {
    pthread_mutex_t lock; /* never held while asking for a device's */
    TAILQ_HEAD(, block) oldest_first;
    size_t bytes;
} cache = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(cache.oldest_first), 0};

static size_t block_size(size_t bytes)
{
    size_t step = bytes <= 8 * LEAST_BLOCK ? LEAST_BLOCK : (size_t)1 << (60 - __builtin_clzll(bytes));
    return (bytes + (bytes == 0) + step - 1) & ~(step - 1);
}

static void keep(void *context, void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    block *b = context;
    pthread_mutex_lock(&cache.lock);
    TAILQ_INSERT_TAIL(&cache.oldest_first, b, link);
    cache.bytes += b->size;
    pthread_mutex_unlock(&cache.lock);
}

/* The oldest block of that size, or of any if it is 0, provided that more than `least` bytes are cached. */
static block *take(size_t size, size_t least)
{
    pthread_mutex_lock(&cache.lock);
    block *b = cache.bytes > least ? TAILQ_FIRST(&cache.oldest_first) : NULL;
    while (b && size && b->size != size)
        b = TAILQ_NEXT(b, link);
    if (b) {
        TAILQ_REMOVE(&cache.oldest_first, b, link);
        cache.bytes -= b->size;
    }
    pthread_mutex_unlock(&cache.lock);
    return b;
}

static tide_status discard(block *b)
{
    void *memory = b->memory;
    tide_cuda_event *copied = b->copied;
    free(b);
    tide_status status = copied ? tide_cuda_wait_quietly(copied) : TIDE_OK;
    tide_cuda_release_event(copied);
    TIDE_TRY(status);
    TIDE_CUDA_VISIT(tide_cuda_device_in_use());
    return TIDE_DRIVER(cuMemFreeHost, memory);
}

static void shrink_cache(size_t bytes)
{
    for (block *b; (b = take(0, bytes));)
        discard(b);
}

void tide_cuda_empty_pinned_cache(void)
{
    shrink_cache(0);
}

static tide_status lock_pages(block *b)
{
    TIDE_CUDA_VISIT(tide_cuda_device_in_use());
    tide_status status = TIDE_DRIVER(cuMemHostAlloc, &b->memory, b->size, CU_MEMHOSTALLOC_PORTABLE);
    if (status == TIDE_OUT_OF_MEMORY)
        tide_set_error("out of memory: cannot pin %.1f MB", (double)b->size / 1e6);
    return status;
}

static block *find_idle(size_t size)
{
    block *b = take(size, 0);
    bool is_idle = true;
    if (b && b->copied && (tide_cuda_has_passed(&is_idle, b->copied) != TIDE_OK || !is_idle)) {
        pthread_mutex_lock(&cache.lock);
        TAILQ_INSERT_HEAD(&cache.oldest_first, b, link);
        cache.bytes += b->size;
        pthread_mutex_unlock(&cache.lock);
        return NULL;
    }
    return b;
}

static tide_status new_block(block **out, size_t size)
{
    shrink_cache(MOST_CACHED);
    block *b = tide_calloc(1, sizeof *b);
    if (!b)
        return TIDE_OUT_OF_MEMORY;
    b->size = size;
    tide_status status = lock_pages(b);
    if (status == TIDE_OK)
        *out = b;
    else
        free(b);
    return status;
}

tide_status tide_cuda_pin(tide_storage **out, size_t bytes)
{
    tide_memory_stats host;
    TIDE_TRY(tide_get_memory_stats(&host, TIDE_CPU));
    if (bytes > host.capacity || tide_host_bytes_in_use() > host.capacity - bytes)
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: cannot pin %.1f MB, with %.1f of %.1f MB in use",
                         (double)bytes / 1e6, (double)tide_host_bytes_in_use() / 1e6,
                         (double)host.capacity / 1e6);
    block *b = find_idle(block_size(bytes));
    if (!b)
        TIDE_TRY(new_block(&b, block_size(bytes)));
    TIDE_TRY(tide_storage_from_blob(out, b->memory, bytes, TIDE_CPU, (tide_deleter){keep, b}));
    (*out)->is_pinned = true;
    return TIDE_OK;
}

/* Copies --------------------------------------------------------------------------------------- */

static tide_status finish_copy(tide_storage *storage)
{
    storage->finish_copy = NULL;
    return tide_cuda_wait(((block *)storage->deleter.context)->copied);
}

tide_status tide_cuda_before_pinned_copy(const tide_storage *storage)
{
    const block *b = storage->deleter.context;
    int index = tide_cuda_here->index;
    return storage->finish_copy ? tide_cuda_wait_in_stream(index, tide_cuda_stream_number(index), b->copied)
                                : TIDE_OK;
}

tide_status tide_cuda_after_pinned_copy(tide_storage *storage)
{
    block *b = storage->deleter.context;
    tide_cuda_event *copied;
    if (tide_cuda_mark(&copied) != TIDE_OK)
        return TIDE_DRIVER(cuStreamSynchronize, tide_cuda_stream());
    tide_cuda_release_event(b->copied);
    b->copied = copied;
    storage->finish_copy = finish_copy;
    return TIDE_OK;
}
