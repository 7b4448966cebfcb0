/* Device memory and pinned host memory. A device address lies in a mapping that the host may not touch; the
 * bytes are elsewhere. */
#include "driver.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 256,           /* what the driver promises, so addresses have no more */
    POISONED_BYTES = 64 << 20, /* of each allocation, so that filling a device costs the host little */
};

static allocation *allocations; /* by address */
static size_t allocation_count;

static size_t count_up_to(CUdeviceptr address)
{
    size_t low = 0, high = allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (allocations[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(size_t index, CUdeviceptr address, size_t size)
{
    if (index >= allocation_count)
        return false;
    size_t offset = address - allocations[index].address;
    return offset < allocations[index].size && size <= allocations[index].size - offset;
}

const allocation *find_allocation(CUdeviceptr address, size_t size, size_t *hint)
{
    if (holds(*hint, address, size))
        return &allocations[*hint];
    *hint = count_up_to(address) - 1;
    return holds(*hint, address, size) ? &allocations[*hint] : NULL;
}

char *reach(CUcontext context, CUdeviceptr address, size_t size, size_t *hint)
{
    const allocation *found = find_allocation(address, size, hint);
    if (!found || (found->owner && found->owner != context))
        return NULL;
    return found->bytes + (address - found->address);
}

void *simulator_host_pointer(CUdeviceptr address, size_t size)
{
    LOCK();
    char *bytes = reach(working_context(), address, size, &(size_t){0});
    if (!bytes)
        report("the %zu bytes at %#llx are not within an allocation of this device", size, address);
    return bytes;
}

static char *map(size_t size, int protection)
{
    char *mapping = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

static void add_allocation(allocation added)
{
    memset(added.bytes, POISON, MIN(added.size, POISONED_BYTES));
    size_t index = count_up_to(added.address);
    allocations = with_room(allocations, allocation_count, sizeof added);
    memmove(&allocations[index + 1], &allocations[index], (allocation_count++ - index) * sizeof added);
    allocations[index] = added;
}

CUresult allocate_on_device(CUdeviceptr *address, CUcontext context, size_t size)
{
    REQUIRE(size <= DEVICE_BYTES - context->allocated, OUT_OF_MEMORY);
    char *forbidden = map(ALIGNMENT + size, PROT_NONE);
    REQUIRE(forbidden, OUT_OF_MEMORY);
    *address = (CUdeviceptr)forbidden + ALIGNMENT;
    add_allocation((allocation){*address, size, zeroed(size), context});
    context->allocated += size;
    return CUDA_SUCCESS;
}

static void free_at(size_t index)
{
    allocation *freed = &allocations[index];
    if (freed->owner) {
        freed->owner->allocated -= freed->size;
        munmap(as_pointer(freed->address - ALIGNMENT), ALIGNMENT + freed->size);
        free(freed->bytes);
    } else {
        munmap(freed->bytes, freed->size);
    }
    memmove(freed, freed + 1, (--allocation_count - index) * sizeof *freed);
}

void free_allocation(CUdeviceptr address)
{
    size_t index = 0;
    if (find_allocation(address, 1, &index))
        free_at(index);
}

void free_allocations_of(CUcontext context)
{
    for (size_t i = allocation_count; i-- > 0;)
        if (allocations[i].owner == context)
            free_at(i);
}

static CUresult free_when_idle(CUdeviceptr address, bool on_device)
{
    ENTER();
    if (!address)
        return CUDA_SUCCESS;
    TRY(check_unsafe_call());
    const allocation *found = find_allocation(address, 1, &(size_t){0});
    REQUIRE(found && found->address == address && (found->owner != NULL) == on_device, INVALID_VALUE);
    counts.waits++;
    TRY(finish_context(found->owner));
    free_allocation(address);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    ENTER();
    TRY(check_unsafe_call());
    REQUIRE(size > 0, INVALID_VALUE);
    TRY(allocate_on_device(address, current_context(), size));
    counts.allocations++;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    return free_when_idle(address, true);
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    ENTER();
    *available = DEVICE_BYTES - current_context()->allocated;
    *total = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

/* With unified addressing, pinned memory is portable and mapped whatever the flags say. */
CUresult cuMemHostAlloc(void **pp, size_t size, unsigned flags)
{
    ENTER();
    TRY(check_unsafe_call());
    REQUIRE(size > 0 && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, INVALID_VALUE);
    char *bytes = size <= DEVICE_BYTES ? map(size, PROT_READ | PROT_WRITE) : NULL;
    REQUIRE(bytes, OUT_OF_MEMORY);
    add_allocation((allocation){(CUdeviceptr)bytes, size, bytes, NULL});
    *pp = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **pointer, size_t size)
{
    return cuMemHostAlloc(pointer, size, 0);
}

CUresult cuMemFreeHost(void *pointer)
{
    return free_when_idle((CUdeviceptr)pointer, false);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
    ENTER();
    const allocation *found = find_allocation((CUdeviceptr)pointer, 1, &(size_t){0});
    REQUIRE(found && !found->owner && flags == 0, INVALID_VALUE);
    *address = (CUdeviceptr)pointer;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *pointer)
{
    TRY(cuMemHostGetDevicePointer(&(CUdeviceptr){0}, pointer, 0));
    *flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}
