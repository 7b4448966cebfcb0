/* The bus carries only gapless blocks, so a GPU does any converting and rearranging, on its side. */
#include "backends/cuda/transfer.h"

#include "backends/cuda/allocator.h"
#include "backends/cuda/cuda.h"
#include "backends/cuda/pinned.h"
#include "backends/cuda/streams.h"
#include "dispatch/apply.h"

/* The driver takes a small block of ordinary memory at once. For a larger one it may wait for the stream,
 * which going through pinned memory avoids, and which matters little for a huge one. */
enum { LEAST_STAGED = 64 << 10, MOST_STAGED = 256 << 20 };

static size_t bytes_of(const tide_tensor *tensor)
{
    return (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
}

static CUdeviceptr address_of(const tide_tensor *tensor)
{
    return (CUdeviceptr)tide_tensor_data(tensor);
}

/* A gapless tensor in `pool`, of the shape, dtype and order of dims of `model`. */
static tide_status make_like(tide_tensor **out, tide_pool *pool, const tide_tensor *model, tide_device device,
                             bool is_pinned)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &model->shape, model->strides);
    TIDE_TRY(is_pinned ? tide_tensor_pinned_like(out, model)
                       : tide_tensor_empty_strided(out, &model->shape, strides, model->dtype, device));
    return tide_pool_add(pool, *out);
}

/* Replaces `*tensor`, which is on this visit's device, unless its bytes are laid out as those of `other`. */
static tide_status match(tide_tensor **tensor, tide_pool *pool, const tide_tensor *other)
{
    if ((*tensor)->dtype == other->dtype && tide_tensor_same_layout(*tensor, other))
        return TIDE_OK;
    return make_like(tensor, pool, other, (*tensor)->device, false);
}

/* Then the copy is not over when the driver returns, and nothing would keep the caller from changing it. */
static bool is_pinned_by_host(const tide_tensor *tensor)
{
    const tide_storage *storage = tensor->storage;
    return !storage->backend && !storage->is_pinned &&
           cuMemHostGetFlags(&(unsigned){0}, tide_tensor_data(tensor)) == CUDA_SUCCESS;
}

static tide_status upload(tide_tensor *target, tide_tensor *source, tide_pool *pool, bool is_blocking)
{
    size_t bytes = bytes_of(source);
    bool wants_pinning = bytes > LEAST_STAGED && bytes <= MOST_STAGED && !source->storage->is_pinned;
    tide_tensor *sent = source, *landed = target;
    if (wants_pinning || !tide_tensor_is_gapless(source)) {
        TIDE_TRY(make_like(&sent, pool, source, TIDE_CPU, wants_pinning));
        TIDE_TRY(tide_copy_elements(sent, source));
    }

    TIDE_CUDA_VISIT(target->device.index);
    tide_storage *storage = sent->storage;
    TIDE_TRY(tide_cuda_use(target, true));
    TIDE_TRY(match(&landed, pool, sent));
    if (storage->is_pinned)
        TIDE_TRY(tide_cuda_before_pinned_copy(storage));
    TIDE_TRY(TIDE_DRIVER(cuMemcpyHtoDAsync, address_of(landed), tide_tensor_data(sent), bytes,
                         tide_cuda_stream()));
    if (storage->is_pinned)
        TIDE_TRY(tide_cuda_after_pinned_copy(storage));
    if (is_pinned_by_host(sent) || (is_blocking && storage->is_pinned && storage->is_exposed))
        TIDE_TRY(TIDE_DRIVER(cuStreamSynchronize, tide_cuda_stream()));
    return tide_cuda_copy(target, landed);
}

tide_status tide_cuda_read(void *out, const void *data, size_t bytes)
{
    TIDE_TRY(TIDE_DRIVER(cuMemcpyDtoHAsync, out, (CUdeviceptr)data, bytes, tide_cuda_stream()));
    TIDE_TRY(TIDE_DRIVER(cuStreamSynchronize, tide_cuda_stream()));
    return tide_cuda_report_refusal();
}

static tide_status download_gapless(tide_tensor *target, tide_tensor *source, tide_pool *pool,
                                    bool is_blocking)
{
    TIDE_CUDA_VISIT(source->device.index);
    tide_tensor *sent = source;
    tide_storage *storage = target->storage;
    TIDE_TRY(tide_cuda_use(source, false));
    TIDE_TRY(match(&sent, pool, target));
    TIDE_TRY(tide_cuda_copy(sent, source));
    if (storage->is_pinned)
        TIDE_TRY(tide_cuda_before_pinned_copy(storage));
    if (is_blocking || !storage->is_pinned)
        return tide_cuda_read(tide_tensor_data(target), tide_tensor_data(sent), bytes_of(target));
    TIDE_TRY(TIDE_DRIVER(cuMemcpyDtoHAsync, tide_tensor_data(target), address_of(sent), bytes_of(target),
                         tide_cuda_stream()));
    return tide_cuda_after_pinned_copy(storage);
}

static tide_status download(tide_tensor *target, tide_tensor *source, tide_pool *pool, bool is_blocking)
{
    if (tide_tensor_is_gapless(target))
        return download_gapless(target, source, pool, is_blocking);
    tide_tensor *landed;
    TIDE_TRY(make_like(&landed, pool, target, TIDE_CPU, false));
    TIDE_TRY(download_gapless(landed, source, pool, true));
    return tide_copy_elements(target, landed);
}

/* Between GPUs, the source's stream and the target's each wait for the other: the one for the elements, and
 * the other until it may reuse their memory. */
typedef struct handover {
    tide_tensor *target, *sent;
    tide_cuda_event *ready, *taken;
} handover;

static tide_status offer(handover *h, tide_tensor *source, tide_pool *pool)
{
    TIDE_CUDA_VISIT(source->device.index);
    TIDE_TRY(tide_cuda_use(source, false));
    if (!tide_tensor_is_gapless(source))
        TIDE_TRY(make_like(&h->sent, pool, source, source->device, false));
    TIDE_TRY(tide_cuda_copy(h->sent, source));
    return tide_cuda_mark(&h->ready);
}

static tide_status follow(int index, const tide_cuda_event *event)
{
    return tide_cuda_wait_in_stream(index, tide_cuda_stream_number(index), event);
}

/* Without this the driver copies through the host's memory, as it still does where it refuses. */
static void open_direct_path(const tide_cuda_device *peer)
{
    static bool has_asked[TIDE_CUDA_MAX_DEVICES][TIDE_CUDA_MAX_DEVICES];
    if (!has_asked[tide_cuda_here->index][peer->index])
        cuCtxEnablePeerAccess(peer->context, 0);
    has_asked[tide_cuda_here->index][peer->index] = true;
}

static tide_status accept(handover *h, tide_pool *pool)
{
    TIDE_CUDA_VISIT(h->target->device.index);
    const tide_cuda_device *peer = &tide_cuda_devices[h->sent->device.index];
    tide_tensor *landed = h->target;
    open_direct_path(peer);
    TIDE_TRY(tide_cuda_use(h->target, true));
    TIDE_TRY(match(&landed, pool, h->sent));
    TIDE_TRY(follow(tide_cuda_here->index, h->ready));
    TIDE_TRY(TIDE_DRIVER(cuMemcpyPeerAsync, address_of(landed), tide_cuda_here->context, address_of(h->sent),
                         peer->context, bytes_of(landed), tide_cuda_stream()));
    TIDE_TRY(tide_cuda_mark(&h->taken));
    return tide_cuda_copy(h->target, landed);
}

static tide_status hand_over(tide_tensor *target, tide_tensor *source, tide_pool *pool)
{
    handover h = {target, .sent = source};
    tide_status status = offer(&h, source, pool);
    if (status == TIDE_OK)
        status = accept(&h, pool);
    if (h.taken && follow(source->device.index, h.taken) != TIDE_OK)
        status = TIDE_UNSUPPORTED;
    tide_cuda_release_event(h.ready);
    tide_cuda_release_event(h.taken);
    return status;
}

tide_status tide_cuda_transfer(tide_tensor *target, tide_tensor *source, bool is_blocking)
{
    if (target->numel == 0)
        return TIDE_OK;
    tide_pool pool = {0};
    tide_status status = source->device.type == TIDE_DEVICE_CPU ? upload(target, source, &pool, is_blocking)
                         : target->device.type == TIDE_DEVICE_CPU
                             ? download(target, source, &pool, is_blocking)
                             : hand_over(target, source, &pool);
    tide_pool_release(&pool);
    return status;
}
