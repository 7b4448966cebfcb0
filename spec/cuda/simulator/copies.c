/* Copies and memsets, which block the host only where "API synchronization behavior" says that they must. */
#include "driver.h"

typedef enum { PAGEABLE = 1, PINNED = 2, DEVICE = 4, HOST = PAGEABLE | PINNED, ANY = HOST | DEVICE } place;

typedef struct {
    CUdeviceptr address;
    place place;
} endpoint;

typedef struct {
    endpoint to, from;
    size_t size;
    char staged[]; /* a pageable source, as it was during the call */
} transfer;

/* Narrows the places where the caller allows a range to be to the one where it is. */
static CUresult locate(endpoint *end, size_t size)
{
    size_t hint = 0;
    const allocation *found = find_allocation(end->address, 1, &hint);
    end->place &= !found ? PAGEABLE : found->owner ? DEVICE : PINNED;
    REQUIRE(end->address && end->place, INVALID_VALUE);
    REQUIRE(!found || find_allocation(end->address, size, &hint), INVALID_VALUE);
    return CUDA_SUCCESS;
}

static char *bytes_at(endpoint end, size_t size)
{
    if (end.place == PAGEABLE)
        return as_pointer(end.address);
    const allocation *found = find_allocation(end.address, size, &(size_t){0});
    if (!found)
        report("a copy or memset uses %#llx, which has been freed", end.address);
    return found ? found->bytes + (end.address - found->address) : NULL;
}

static CUresult run_transfer(void *arguments)
{
    transfer *job = arguments;
    char *to = bytes_at(job->to, job->size);
    const char *from = job->from.place == PAGEABLE ? job->staged : bytes_at(job->from, job->size);
    REQUIRE(to && from, ILLEGAL_ADDRESS);
    if (to != from && to < from + job->size && from < to + job->size) {
        report("a copy of %zu bytes to %#llx overlaps its source", job->size, job->to.address);
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    memmove(to, from, job->size);
    return CUDA_SUCCESS;
}

static CUresult copy(endpoint to, endpoint from, size_t size, CUstream stream, bool asynchronous)
{
    ENTER();
    TRY(resolve_stream(&stream));
    if (size == 0)
        return CUDA_SUCCESS;
    TRY(locate(&to, size));
    TRY(locate(&from, size));
    if ((to.place | from.place) & PAGEABLE)
        TRY(check_stream_not_captured(stream));

    bool on_device = to.place == DEVICE && from.place == DEVICE;
    bool waits = to.place == PAGEABLE || !((to.place | from.place) & DEVICE) || (!asynchronous && !on_device);
    /* An upload of pageable memory returns once it is staged, which is before it has arrived. */
    bool waits_before = waits && from.place == PAGEABLE && to.place == DEVICE;
    counts.waits += waits;
    if (waits_before)
        TRY(finish_stream(stream));

    size_t staged_size = from.place == PAGEABLE ? size : 0;
    task *queued = new_task(run_transfer, NULL, sizeof(transfer) + staged_size);
    transfer *job = (transfer *)queued->arguments;
    *job = (transfer){to, from, size};
    memcpy(job->staged, as_pointer(from.address), staged_size);
    TRY(submit(stream, queued, &counts.copies));
    return waits && !waits_before ? finish_stream(stream) : CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t count)
{
    return copy((endpoint){dst, ANY}, (endpoint){src, ANY}, count, NULL, false);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t count, CUstream stream)
{
    return copy((endpoint){dst, ANY}, (endpoint){src, ANY}, count, stream, true);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    return copy((endpoint){to, DEVICE}, (endpoint){(CUdeviceptr)from, HOST}, size, NULL, false);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return copy((endpoint){to, DEVICE}, (endpoint){(CUdeviceptr)from, HOST}, size, stream, true);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    return copy((endpoint){(CUdeviceptr)to, HOST}, (endpoint){from, DEVICE}, size, NULL, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy((endpoint){(CUdeviceptr)to, HOST}, (endpoint){from, DEVICE}, size, stream, true);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return copy((endpoint){to, DEVICE}, (endpoint){from, DEVICE}, size, NULL, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy((endpoint){to, DEVICE}, (endpoint){from, DEVICE}, size, stream, true);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext dstContext, CUdeviceptr src, CUcontext srcContext,
                           size_t count, CUstream stream)
{
    ENTER();
    TRY(check_context(dstContext));
    TRY(check_context(srcContext));
    size_t hint = 0;
    REQUIRE(count == 0 || (reach(dstContext, dst, count, &hint) && reach(srcContext, src, count, &hint)),
            INVALID_VALUE);
    return cuMemcpyDtoDAsync(dst, src, count, stream);
}

/* Ordered with the legacy streams of both contexts, and of the current one. */
CUresult cuMemcpyPeer(CUdeviceptr dst, CUcontext dstContext, CUdeviceptr src, CUcontext srcContext,
                      size_t count)
{
    ENTER();
    TRY(check_context(dstContext));
    TRY(check_context(srcContext));
    TRY(finish_stream(dstContext->legacy_stream));
    TRY(finish_stream(srcContext->legacy_stream));
    TRY(cuMemcpyPeerAsync(dst, dstContext, src, srcContext, count, NULL));
    return finish_stream(current_context()->legacy_stream);
}

typedef struct {
    endpoint to;
    size_t size, width;
    uint32_t value;
} filling;

static CUresult run_filling(void *arguments)
{
    const filling *job = arguments;
    char *to = bytes_at(job->to, job->size);
    REQUIRE(to, ILLEGAL_ADDRESS);
    memcpy(to, &job->value, job->width);
    for (size_t done = job->width; done < job->size; done *= 2)
        memcpy(to + done, to, MIN(done, job->size - done));
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, uint32_t value, size_t width, size_t count, CUstream stream)
{
    ENTER();
    TRY(resolve_stream(&stream));
    if (count == 0)
        return CUDA_SUCCESS;
    REQUIRE(to % width == 0 && count <= DEVICE_BYTES, INVALID_VALUE);
    REQUIRE(reach(stream->context, to, width * count, &(size_t){0}), INVALID_VALUE);
    filling job = {{to, DEVICE}, width * count, width, value};
    return submit(stream, new_task(run_filling, &job, sizeof job), &counts.copies);
}

#define MEMSETS(blocking, asynchronous, type) \
    CUresult blocking(CUdeviceptr dst, type u, size_t n) \
    { \
        return fill(dst, u, sizeof u, n, NULL); \
    } \
    CUresult asynchronous(CUdeviceptr dst, type u, size_t n, CUstream stream) \
    { \
        return fill(dst, u, sizeof u, n, stream); \
    }

MEMSETS(cuMemsetD8, cuMemsetD8Async, unsigned char)
MEMSETS(cuMemsetD16, cuMemsetD16Async, unsigned short)
MEMSETS(cuMemsetD32, cuMemsetD32Async, unsigned)
