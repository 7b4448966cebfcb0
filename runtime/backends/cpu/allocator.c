/* Freed blocks are kept for reuse, because memory that comes fresh from the system costs a page
 * fault every 4 KB: more than most kernels spend on it. The most recently freed block of a size
 * class is reused first, while it is still in the processor's caches. */
#include "backends/cpu/allocator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "core/base.h"
#include "core/storage.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

enum {
    ALIGNMENT = 64,
    HUGE_PAGE = 2 << 20,
    CLASS_BITS = 3, /* eight classes for each power of two, so at most an eighth is wasted */
    CLASS_COUNT = 64 << CLASS_BITS,
    WORTH_A_CLOCK = 4096, /* freeing a smaller block goes by the time last read */
    IDLE_SECONDS = 10,    /* a block that waits this long goes back to the system */
};

/* A free block holds its own entry. */
typedef struct block {
    LIST_ENTRY(block) in_class;
    TAILQ_ENTRY(block) by_age;
    size_t size;
    time_t freed_at;
} block;

_Static_assert(sizeof(block) <= ALIGNMENT, "the smallest block must hold an entry");

static struct {
    pthread_mutex_t lock;
    bool is_locked; /* a process with one thread goes without */
    tide_memory_stats stats;
    atomic_size_t in_use; /* `allocated`, for readers without the lock */
    size_t high_water;    /* `peak`, but never reset */
    time_t now;
    LIST_HEAD(, block) classes[CLASS_COUNT];
    TAILQ_HEAD(, block) oldest_first;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .oldest_first = TAILQ_HEAD_INITIALIZER(cache.oldest_first)};

static void lock(void)
{
    if (TIDE_IS_ONLY_THREAD)
        return;
    pthread_mutex_lock(&cache.lock);
    cache.is_locked = true;
}

static void unlock(void)
{
    if (!cache.is_locked)
        return;
    cache.is_locked = false;
    pthread_mutex_unlock(&cache.lock);
}

/* Linux hands out more memory than there is and kills whoever touches it, so the limit is ours. */
static size_t usable_memory(void)
{
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    char line[32] = "";
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    if (file) {
        (void)!fgets(line, sizeof line, file);
        fclose(file);
    }
    size_t container = strtoull(line, NULL, 10);
    return container > 0 && container < physical ? container : physical;
}

__attribute__((constructor)) static void start_allocator(void)
{
    cache.stats.capacity = usable_memory();
    pthread_atfork(lock, unlock, unlock);
}

static int class_shift(size_t size)
{
    return 63 - __builtin_clzll(size) - CLASS_BITS;
}

static size_t block_size(size_t bytes)
{
    size_t step = bytes <= ALIGNMENT << CLASS_BITS ? ALIGNMENT : (size_t)1 << class_shift(bytes);
    return (bytes + (bytes == 0) + step - 1) & ~(step - 1);
}

static size_t class_of(size_t size)
{
    int shift = class_shift(size);
    return ((size_t)shift << CLASS_BITS) + (size >> shift);
}

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec;
}

static void take_out(block *entry)
{
    LIST_REMOVE(entry, in_class);
    TAILQ_REMOVE(&cache.oldest_first, entry, by_age);
}

/* Frees the oldest blocks while more than `limit` bytes are reserved, and those that are idle. */
static void trim(size_t limit, time_t now)
{
    block *entry = TAILQ_FIRST(&cache.oldest_first);
    while (entry && (cache.stats.reserved > limit || now - entry->freed_at > IDLE_SECONDS)) {
        block *younger = TAILQ_NEXT(entry, by_age);
        take_out(entry);
        cache.stats.reserved -= entry->size;
        free(entry);
        entry = younger;
    }
}

static void *ask_system(size_t size)
{
    void *memory;
    if (posix_memalign(&memory, size >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT, size) != 0)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

/* Sizes peak at different moments of a training step, so the cache needs room above the highest
 * use to serve them all: 1.8 times for a small convolutional network. */
static void *new_block(size_t size)
{
    tide_memory_stats *stats = &cache.stats;
    size_t in_use = stats->allocated + size;
    size_t limit = (in_use > cache.high_water ? in_use : cache.high_water) * 2;
    cache.now = seconds_now();
    trim((limit < stats->capacity ? limit : stats->capacity) - size, cache.now);

    void *memory = ask_system(size);
    if (!memory) {
        trim(0, 0);
        memory = ask_system(size);
    }
    stats->reserved += memory ? size : 0;
    return memory;
}

static void *find_block(size_t size)
{
    const tide_memory_stats *stats = &cache.stats;
    if (size > stats->capacity || stats->allocated > stats->capacity - size)
        return NULL;
    block *freed = LIST_FIRST(&cache.classes[class_of(size)]);
    if (!freed)
        return new_block(size);
    take_out(freed);
    return freed;
}

tide_status tide_cpu_allocate(void **out, size_t bytes, int index)
{
    (void)index;
    size_t size = block_size(bytes);
    lock();
    tide_memory_stats *stats = &cache.stats;
    void *memory = find_block(size);
    size_t capacity = stats->capacity;
    size_t in_use = stats->allocated += memory ? size : 0;
    atomic_store_explicit(&cache.in_use, in_use, memory_order_relaxed);
    stats->peak = in_use > stats->peak ? in_use : stats->peak;
    cache.high_water = in_use > cache.high_water ? in_use : cache.high_water;
    unlock();

    if (!memory)
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY,
                         "out of memory: cannot allocate %.1f MB, with %.1f of %.1f MB in use",
                         (double)bytes / 1e6, (double)in_use / 1e6, (double)capacity / 1e6);
    ASAN_POISON_MEMORY_REGION(memory, size);
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    *out = memory;
    return TIDE_OK;
}

void tide_cpu_release(void *memory, size_t bytes, int index)
{
    (void)index;
    size_t size = block_size(bytes);
    ASAN_POISON_MEMORY_REGION(memory, size);
    ASAN_UNPOISON_MEMORY_REGION(memory, sizeof(block));
    block *entry = memory;
    entry->size = size;

    lock();
    bool is_large = size >= WORTH_A_CLOCK;
    if (is_large)
        cache.now = seconds_now();
    entry->freed_at = cache.now;
    LIST_INSERT_HEAD(&cache.classes[class_of(size)], entry, in_class);
    TAILQ_INSERT_TAIL(&cache.oldest_first, entry, by_age);
    cache.stats.allocated -= size;
    if (is_large)
        trim(cache.stats.capacity, cache.now);
    atomic_store_explicit(&cache.in_use, cache.stats.allocated, memory_order_relaxed);
    unlock();
}

tide_memory_stats tide_cpu_memory_stats(int index)
{
    (void)index;
    lock();
    tide_memory_stats stats = cache.stats;
    unlock();
    return stats;
}

size_t tide_host_bytes_in_use(void)
{
    return atomic_load_explicit(&cache.in_use, memory_order_relaxed) +
           atomic_load_explicit(&tide_foreign_host_bytes, memory_order_relaxed);
}

void tide_cpu_reset_peak(int index)
{
    (void)index;
    lock();
    cache.stats.peak = cache.stats.allocated;
    unlock();
}

void tide_cpu_empty_cache(int index)
{
    (void)index;
    lock();
    trim(0, 0);
    unlock();
}

void tide_cpu_set_limit(size_t bytes, int index)
{
    (void)index;
    size_t usable = usable_memory();
    lock();
    cache.stats.capacity = bytes < usable ? bytes : usable;
    trim(cache.stats.capacity, cache.now);
    unlock();
}
