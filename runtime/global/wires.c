#include "global/wires.h"

#include <stdlib.h>
#include <string.h>

#include "compile/compiler.h"
#include "core/cuda.h"
#include "dispatch/apply.h"
#include "global/gpu_transport.h"

/* Links between GPUs ------------------------------------------------------------------------ */

typedef struct known_group {
    struct known_group *next;
    tide_link *link; /* NULL if two of them share a GPU */
    int count;
    int ranks[];
} known_group;

static known_group *known_groups;
static const tide_gpu_transport *gpus;

static int place_of(const tide_group *group, int rank)
{
    int place = 0;
    while (group->ranks[place] != rank)
        place++;
    return place;
}

/* Closing links waits for the other ranks, so one that still expects this rank must first have failed. */
static void close_links(int exit_status, void *unused)
{
    (void)unused;
    if (gpus->has_failed())
        tide_get_network()->abandon();
    if (exit_status == 0 && tide_get_network()->close())
        gpus->close();
}

static tide_status have_own_gpus(bool *out, tide_pool *pool, const tide_group *group, int index)
{
    tide_gpu_id own;
    const void *records;
    TIDE_TRY(gpus->identify(&own, index));
    TIDE_TRY(tide_gather_within(&records, pool, group, &own, sizeof own));
    const tide_gpu_id *ids = records;
    *out = true;
    for (int i = 0; i < group->count; i++)
        for (int k = 0; k < i; k++)
            *out &= memcmp(&ids[i], &ids[k], sizeof own) != 0;
    return TIDE_OK;
}

/* Only the group takes part, so other ranks may be anywhere meanwhile. */
static tide_status connect_gpus(tide_link **out, tide_pool *pool, const tide_group *group, int index)
{
    static bool will_close;
    const tide_cuda_module *cuda;
    TIDE_TRY(tide_cuda_load(&cuda, index));
    gpus = cuda->transport;
    if (!gpus)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "ranks with GPUs need NCCL\n"
                                           "  hint: install it with its headers, and build tide again");
    bool are_apart;
    TIDE_TRY(have_own_gpus(&are_apart, pool, group, index));
    if (!are_apart)
        return TIDE_OK;

    tide_link_key key;
    if (group->own == 0)
        TIDE_TRY(gpus->new_key(&key, index));
    TIDE_TRY(tide_get_network()->host.broadcast(group, (tide_message){&key, sizeof key, group->ranks[0]}));
    TIDE_TRY(gpus->connect(out, &key, group->count, group->own, index));
    /* Registered after NCCL's own handlers, so that it runs before them. */
    will_close = will_close || on_exit(close_links, NULL) == 0;
    return TIDE_OK;
}

static tide_status link_of(tide_link **out, const tide_group *group, int index)
{
    size_t bytes = (size_t)group->count * sizeof(int);
    known_group *known = known_groups;
    while (known && (known->count != group->count || memcmp(known->ranks, group->ranks, bytes) != 0))
        known = known->next;
    if (!known) {
        tide_link *link = NULL;
        tide_pool pool = {0};
        tide_status status = connect_gpus(&link, &pool, group, index);
        tide_pool_release(&pool);
        TIDE_TRY(status);
        known = tide_malloc(1, sizeof *known + bytes);
        if (!known)
            return TIDE_OUT_OF_MEMORY;
        *known = (known_group){known_groups, link, group->count};
        memcpy(known->ranks, group->ranks, bytes);
        known_groups = known;
    }
    *out = known->link;
    return TIDE_OK;
}

tide_status tide_wire_for(tide_wire *out, const tide_group *group, tide_device_type type)
{
    *out = (tide_wire){group, tide_own_device(type), NULL};
    if (type == TIDE_DEVICE_CPU || group->count == 1)
        return TIDE_OK;
    TIDE_TRY(tide_must_succeed(link_of(&out->link, group, out->device.index)));
    out->device = out->link ? out->device : TIDE_CPU;
    return TIDE_OK;
}

/* Tensors ----------------------------------------------------------------------------------- */

static tide_message message_of(tide_tensor *tensor, int peer)
{
    if (!tensor)
        return (tide_message){.peer = peer};
    size_t bytes = (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
    return (tide_message){tide_tensor_data(tensor), bytes, peer};
}

/* Makes `*tensor` NULL if it has nothing to move. */
static tide_status make_ready(tide_tensor **tensor)
{
    *tensor = *tensor && (*tensor)->numel > 0 ? *tensor : NULL;
    return *tensor ? tide_storage_await((*tensor)->storage) : TIDE_OK;
}

tide_status tide_swap(const tide_wire *wire, tide_tensor *sent, int to, tide_tensor *received, int from)
{
    TIDE_TRY(make_ready(&sent));
    TIDE_TRY(make_ready(&received));
    if (!sent && !received)
        return TIDE_OK;
    if (!wire->link)
        return tide_get_network()->host.swap(message_of(sent, to), message_of(received, from));
    return tide_must_succeed(
        gpus->swap(wire->link, sent, place_of(wire->group, to), received, place_of(wire->group, from)));
}

/* What a wire does to a tensor in place. */
typedef struct collective {
    tide_wire wire;
    int source; /* of a broadcast; -1 for a sum */
    tide_pending_sum *pending;
} collective;

static tide_status run_on_wire(const collective *c, tide_tensor *tensor)
{
    const tide_transport *host = &tide_get_network()->host;
    const tide_group *group = c->wire.group;
    tide_link *link = c->wire.link;
    TIDE_TRY(tide_storage_await(tensor->storage));
    if (c->source >= 0)
        return link ? tide_must_succeed(gpus->broadcast(link, tensor, place_of(group, c->source)))
                    : host->broadcast(group, message_of(tensor, c->source));
    if (link)
        return tide_must_succeed(gpus->sum(c->pending ? &c->pending->on_gpu : NULL, link, tensor));
    return host->sum(c->pending ? &c->pending->on_host : NULL, group, tide_tensor_data(tensor), tensor->numel,
                     tensor->dtype);
}

/* MPI adds neither bools nor 16-bit floats, and NCCL neither bools nor 16-bit integers. */
static tide_dtype dtype_to_add(const tide_wire *wire, tide_dtype dtype)
{
    if (dtype == TIDE_BOOL || (wire->link && dtype == TIDE_INT16))
        return TIDE_INT32;
    return !wire->link && (dtype == TIDE_FLOAT16 || dtype == TIDE_BFLOAT16) ? TIDE_FLOAT32 : dtype;
}

/* A tensor that the wire cannot take goes by a copy, and is done when this returns. */
static tide_status run(collective c, const tide_group *group, tide_tensor *tensor)
{
    if (group->count == 1 || tensor->numel == 0)
        return TIDE_OK;
    TIDE_TRY(tide_wire_for(&c.wire, group, tensor->device.type));
    tide_dtype dtype = c.source < 0 ? dtype_to_add(&c.wire, tensor->dtype) : tensor->dtype;
    if (dtype == tensor->dtype && tide_device_equal(c.wire.device, tensor->device))
        return run_on_wire(&c, tensor);

    tide_tensor *copy;
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &tensor->shape, tensor->strides);
    TIDE_TRY(tide_tensor_empty_strided(&copy, &tensor->shape, strides, dtype, c.wire.device));
    /* Other ranks may need no copy, and MPI does not match a sum that waits with one that does not. */
    tide_pending_sum pending = {0};
    c.pending = c.pending ? &pending : NULL;
    tide_status status = tide_copy_elements(copy, tensor);
    if (status == TIDE_OK)
        status = run_on_wire(&c, copy);
    if (status == TIDE_OK)
        status = tide_await_sum(pending);
    if (status == TIDE_OK)
        status = tide_copy_elements(tensor, copy);
    tide_tensor_release(copy);
    return status;
}

tide_status tide_share(const tide_group *group, tide_tensor *tensor, int source)
{
    return run((collective){.source = source}, group, tensor);
}

tide_status tide_sum_over(tide_pending_sum *pending, const tide_group *group, tide_tensor *tensor)
{
    return run((collective){.source = -1, .pending = pending}, group, tensor);
}

tide_status tide_await_sum(tide_pending_sum pending)
{
    if (pending.on_gpu)
        return tide_must_succeed(gpus->finish(pending.on_gpu));
    return pending.on_host ? tide_get_network()->host.finish(pending.on_host) : TIDE_OK;
}
