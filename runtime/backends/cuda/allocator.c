/* The driver's own allocation takes long, and its freeing waits for the device. So segments are taken from
 * it once and cut into blocks, which merge with their neighbours when they are freed.
 *
 * A block is freed while kernels that use it are still queued. It may be handed out again at once, because
 * each stream has pools of its own, and the next owner's work is then queued behind them. */
#include "backends/cuda/allocator.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "backends/cuda/streams.h"

enum {
    GRAIN = 512,
    SMALL = 1 << 20, /* such blocks have pools apart, so that one which lasts does not pin a large segment */
    SMALL_SEGMENT = 2 << 20,
    LEAST_LARGE_SEGMENT = 16 << 20,
    CLASS_BITS = 2,
    CLASS_COUNT = 64 << CLASS_BITS,
    BUCKET_BITS = 14,
};

typedef struct block {
    char *address;
    size_t size;
    struct pool *pool;
    bool is_free;
    struct block *below, *above; /* its neighbours in the segment */
    LIST_ENTRY(block) link;      /* in its size class if it is free, and otherwise in its address's bucket */
    tide_cuda_uses uses;
} block;

typedef LIST_HEAD(, block) block_list;

typedef struct pool {
    block_list classes[CLASS_COUNT];
    uint64_t stocked[CLASS_COUNT / 64]; /* a bit for each class that is not empty */
    block_list spare_records;           /* a collector merges more at once than malloc's quick lists hold */
    int stream;
} pool;

typedef struct heap {
    tide_memory_stats stats;
    size_t handed_out;
    const tide_storage *lender; /* see tide_cuda_allocate_from */
    size_t lent;
    pool pools[TIDE_CUDA_STREAMS][2];
    block_list in_use[1 << BUCKET_BITS];
} heap;

static heap heaps[TIDE_CUDA_MAX_DEVICES];

/* Makes each block a segment that is never reused, so that a memory checker sees its bounds and its end. */
static bool is_uncached;

__attribute__((constructor)) static void read_environment(void)
{
    is_uncached = getenv("TIDE_CUDA_UNCACHED") != NULL;
}

/* Asks nothing of the driver that needs a context, which takes long to make and much memory. */
static heap *lock(int index)
{
    tide_cuda_device *device = &tide_cuda_devices[index];
    pthread_mutex_lock(&device->lock);
    if (!heaps[index].stats.capacity)
        cuDeviceTotalMem(&heaps[index].stats.capacity, device->handle);
    return &heaps[index];
}

static void unlock(int index)
{
    pthread_mutex_unlock(&tide_cuda_devices[index].lock);
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* Free blocks ---------------------------------------------------------------------------------- */

static int class_of(size_t size)
{
    int shift = 63 - __builtin_clzll(size) - CLASS_BITS;
    return (shift << CLASS_BITS) + (int)(size >> shift);
}

static void add_free(block *b)
{
    int group = class_of(b->size);
    b->is_free = true;
    LIST_INSERT_HEAD(&b->pool->classes[group], b, link);
    b->pool->stocked[group / 64] |= (uint64_t)1 << group % 64;
}

static void remove_free(block *b)
{
    int group = class_of(b->size);
    LIST_REMOVE(b, link);
    if (LIST_EMPTY(&b->pool->classes[group]))
        b->pool->stocked[group / 64] &= ~((uint64_t)1 << group % 64);
}

/* The first class from `group` on that has a block, or CLASS_COUNT. */
static int next_stocked(const pool *from, int group)
{
    for (; group < CLASS_COUNT; group += 64 - group % 64) {
        uint64_t rest = from->stocked[group / 64] >> group % 64;
        if (rest)
            return group + __builtin_ctzll(rest);
    }
    return CLASS_COUNT;
}

/* The tightest of the first few in the smallest class that has any which fit. */
static block *take_free(pool *from, size_t size)
{
    block *best = NULL, *b;
    for (int group = class_of(size); !best && (group = next_stocked(from, group)) < CLASS_COUNT; group++) {
        int patience = 16;
        LIST_FOREACH (b, &from->classes[group], link) {
            best = b->size >= size && (!best || b->size < best->size) ? b : best;
            if (best && (best->size == size || --patience == 0))
                break;
        }
    }
    if (best)
        remove_free(best);
    return best;
}

static block *new_record(pool *owner)
{
    block *record = LIST_FIRST(&owner->spare_records);
    if (!record)
        return tide_malloc(1, sizeof *record);
    LIST_REMOVE(record, link);
    return record;
}

/* Without memory for the record of the rest, the block stays whole. */
static void trim(block *b, size_t size)
{
    block *rest = b->size > size ? new_record(b->pool) : NULL;
    if (!rest)
        return;
    *rest = (block){b->address + size, b->size - size, b->pool, .below = b, .above = b->above};
    if (b->above)
        b->above->below = rest;
    b->above = rest;
    b->size = size;
    add_free(rest);
}

static void absorb_above(block *b)
{
    block *above = b->above;
    b->size += above->size;
    b->above = above->above;
    if (b->above)
        b->above->below = b;
    LIST_INSERT_HEAD(&b->pool->spare_records, above, link);
}

static void merge_and_free(block *b)
{
    if (b->above && b->above->is_free) {
        remove_free(b->above);
        absorb_above(b);
    }
    if (b->below && b->below->is_free) {
        b = b->below;
        remove_free(b);
        absorb_above(b);
    }
    add_free(b);
}

/* Segments ------------------------------------------------------------------------------------- */

static tide_status return_segment(block *segment, int index)
{
    CUdeviceptr address = (CUdeviceptr)segment->address;
    heaps[index].stats.reserved -= segment->size;
    free(segment);
    TIDE_CUDA_VISIT(index);
    return TIDE_DRIVER(cuMemFree, address);
}

static void return_segments_in(block_list *list, int index)
{
    for (block *b = LIST_FIRST(list), *next; b; b = next) {
        next = LIST_NEXT(b, link);
        if (!b->below && !b->above) {
            remove_free(b);
            return_segment(b, index);
        }
    }
}

static tide_status return_unused_segments(int index)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(tide_cuda_drain());
    heap *h = &heaps[index];
    for (int stream = 0; stream < TIDE_CUDA_STREAMS; stream++)
        for (int kind = 0; kind < 2; kind++)
            for (int group = 0; group < CLASS_COUNT; group++)
                return_segments_in(&h->pools[stream][kind].classes[group], index);
    return TIDE_OK;
}

static tide_status new_segment(block **out, pool *owner, size_t size, int index)
{
    TIDE_CUDA_VISIT(index);
    size_t least = size <= SMALL ? SMALL_SEGMENT : LEAST_LARGE_SEGMENT;
    size = is_uncached ? size : round_up(size > least ? size : least, SMALL_SEGMENT);
    block *segment = new_record(owner);
    if (!segment)
        return TIDE_OUT_OF_MEMORY;
    CUdeviceptr address;
    tide_status status = TIDE_DRIVER(cuMemAlloc, &address, size);
    if (status == TIDE_OUT_OF_MEMORY && return_unused_segments(index) == TIDE_OK)
        status = TIDE_DRIVER(cuMemAlloc, &address, size);
    if (status != TIDE_OK) {
        free(segment);
        return status;
    }
    *segment = (block){tide_cuda_pointer(address), size, .pool = owner};
    heaps[index].stats.reserved += size;
    *out = segment;
    return TIDE_OK;
}

/* Blocks in use -------------------------------------------------------------------------------- */

static block_list *bucket_of(heap *h, const void *address)
{
    return &h->in_use[(uintptr_t)address * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)];
}

static block *find_in_use(heap *h, const void *address)
{
    block *b = LIST_FIRST(bucket_of(h, address));
    while (b && b->address != address)
        b = LIST_NEXT(b, link);
    return b;
}

static tide_status lend(void **out, heap *h, size_t bytes)
{
    size_t size = round_up(bytes + (bytes == 0), GRAIN);
    if (size > h->lender->bytes - h->lent)
        return TIDE_OUT_OF_MEMORY;
    *out = (char *)h->lender->data + h->lent;
    h->lent += size;
    return TIDE_OK;
}

static tide_status hand_out(void **out, heap *h, size_t bytes, int index)
{
    size_t size = round_up(bytes + (bytes == 0), is_uncached ? 1 : GRAIN);
    if (bytes > h->stats.capacity || h->stats.allocated + size > h->stats.capacity)
        return TIDE_OUT_OF_MEMORY;
    int stream = tide_cuda_stream_number(index);
    pool *from = &h->pools[stream][size > SMALL];
    from->stream = stream;
    block *b = is_uncached ? NULL : take_free(from, size);
    if (!b)
        TIDE_TRY(new_segment(&b, from, size, index));
    trim(b, size);
    b->is_free = false;
    b->uses = tide_cuda_first_use(index, stream);
    LIST_INSERT_HEAD(bucket_of(h, b->address), b, link);

    h->handed_out += round_up(b->size, GRAIN);
    tide_gpu_bytes += b->size;
    h->stats.allocated += b->size;
    h->stats.peak = h->stats.allocated > h->stats.peak ? h->stats.allocated : h->stats.peak;
    *out = b->address;
    return TIDE_OK;
}

tide_status tide_cuda_allocate(void **out, size_t bytes, int index)
{
    heap *h = lock(index);
    tide_status status = h->lender ? lend(out, h, bytes) : hand_out(out, h, bytes, index);
    if (status == TIDE_OUT_OF_MEMORY)
        tide_set_error(
            "out of memory on cuda:%d: cannot allocate %.1f MB, with %.1f of %.1f MB in use and %.1f MB "
            "reserved",
            index, (double)bytes / 1e6, (double)h->stats.allocated / 1e6, (double)h->stats.capacity / 1e6,
            (double)h->stats.reserved / 1e6);
    unlock(index);
    return status;
}

static tide_status call_home(block *b, int index)
{
    TIDE_CUDA_VISIT(index);
    if (tide_cuda_note_use(&b->uses, b->pool->stream, true) == TIDE_OK)
        return TIDE_OK;
    return tide_cuda_drain();
}

static void take_back(heap *h, block *b, int index)
{
    if (tide_cuda_has_side_streams(index))
        call_home(b, index);
    LIST_REMOVE(b, link);
    tide_gpu_bytes -= b->size;
    h->stats.allocated -= b->size;
    if (is_uncached)
        return_segment(b, index);
    else
        merge_and_free(b);
}

void tide_cuda_release(void *memory, size_t bytes, int index)
{
    (void)bytes;
    heap *h = lock(index);
    if (!h->lender || (uintptr_t)memory - (uintptr_t)h->lender->data >= h->lender->bytes)
        take_back(h, find_in_use(h, memory), index);
    unlock(index);
}

size_t tide_cuda_bytes_handed_out(void)
{
    return heaps[tide_cuda_here->index].handed_out;
}

void tide_cuda_allocate_from(const tide_storage *storage)
{
    heaps[tide_cuda_here->index].lender = storage;
    heaps[tide_cuda_here->index].lent = 0;
}

tide_status tide_cuda_use(const tide_tensor *tensor, bool writes)
{
    int index = tensor->device.index;
    block *b = tide_cuda_has_side_streams(index) ? find_in_use(&heaps[index], tensor->storage->data) : NULL;
    return b ? tide_cuda_note_use(&b->uses, tide_cuda_stream_number(index), writes) : TIDE_OK;
}

/* Figures and limits --------------------------------------------------------------------------- */

tide_memory_stats tide_cuda_memory_stats(int index)
{
    tide_memory_stats stats = lock(index)->stats;
    unlock(index);
    return stats;
}

void tide_cuda_reset_peak(int index)
{
    heap *h = lock(index);
    h->stats.peak = h->stats.allocated;
    unlock(index);
}

void tide_cuda_empty_cache(int index)
{
    if (tide_cuda_memory_stats(index).reserved > 0)
        return_unused_segments(index);
}

void tide_cuda_set_limit(size_t bytes, int index)
{
    size_t total = 0;
    heap *h = lock(index);
    cuDeviceTotalMem(&total, tide_cuda_devices[index].handle);
    h->stats.capacity = bytes < total ? bytes + (bytes == 0) : total;
    unlock(index);
}
