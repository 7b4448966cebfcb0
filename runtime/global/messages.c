/* What users do with local tensors: sums that go on in the background, sending and receiving. */
#include <stdlib.h>
#include <string.h>

#include "core/cuda.h"
#include "dispatch/apply.h"
#include "dispatch/sparse.h"
#include "global/global.h"
#include "global/wires.h"

tide_status tide_barrier(void)
{
    tide_pool pool = {0};
    const void *records;
    tide_status status = tide_gather_records(&records, &pool, "", 1, "waiting at a barrier");
    tide_pool_release(&pool);
    return status;
}

struct tide_sum {
    tide_tensor *tensor;
    tide_pending_sum pending;
};

static tide_status start_sum(tide_sum *sum, tide_pool *pool)
{
    tide_group group;
    TIDE_TRY(tide_group_of_world(&group, pool));
    TIDE_TRY(tide_agree(&group, "summing %s%s", TIDE_SHOW(sum->tensor),
                        sum->tensor->device.type == TIDE_DEVICE_CUDA ? " on a GPU" : ""));
    sum->tensor->storage->version++;
    return tide_sum_over(&sum->pending, &group, sum->tensor);
}

tide_status tide_sum_start(tide_sum **out, tide_tensor *tensor)
{
    TIDE_TRY(tide_require_dense(tensor));
    TIDE_TRY(tide_require_local(tensor));
    TIDE_REQUIRE(tide_tensor_is_row_major(tensor), "cannot sum %s in place, since it is not contiguous",
                 TIDE_SHOW(tensor));
    tide_sum *sum = tide_calloc(1, sizeof *sum);
    if (!sum)
        return TIDE_OUT_OF_MEMORY;
    sum->tensor = tide_tensor_retain(tensor);
    tide_pool pool = {0};
    tide_status status = start_sum(sum, &pool);
    tide_pool_release(&pool);
    if (status == TIDE_OK)
        *out = sum;
    else
        tide_sum_finish(sum);
    return status;
}

tide_status tide_sum_finish(tide_sum *sum)
{
    if (!sum)
        return TIDE_OK;
    tide_status status = tide_await_sum(sum->pending);
    tide_tensor_release(sum->tensor);
    free(sum);
    return status;
}

typedef struct envelope {
    tide_device_type type;
    tide_dtype dtype;
    tide_shape shape;
} envelope;

/* The two ranks, and how the tensor will go. */
typedef struct route {
    int ranks[2];
    tide_group group;
    tide_wire wire;
} route;

static tide_status pass_envelope(route *r, envelope *e, int peer, bool is_sender)
{
    tide_world world = tide_get_world();
    TIDE_REQUIRE(peer >= 0 && peer < world.size && peer != world.rank,
                 "rank %d has no peer %d in a world of %d\n  ranks count from 0, as MPI's do", world.rank,
                 peer, world.size);
    *r = (route){{(int)tide_min(peer, world.rank), (int)tide_max(peer, world.rank)},
                 .group = {r->ranks, 2, world.rank > peer}};
    TIDE_TRY(tide_agree(&r->group, "passing a tensor from rank %d to rank %d", is_sender ? world.rank : peer,
                        is_sender ? peer : world.rank));
    tide_message message = {e, sizeof *e, peer}, none = {0};
    TIDE_TRY(tide_get_network()->host.swap(is_sender ? message : none, is_sender ? none : message));
    return tide_wire_for(&r->wire, &r->group, e->type);
}

/* Replaces `*tensor`, unless it is row-major and on `device`, by a copy in the pool that is. */
static tide_status bring(tide_tensor **tensor, tide_pool *pool, tide_device device)
{
    tide_tensor *original = *tensor;
    if (tide_device_equal(original->device, device) && tide_tensor_is_row_major(original))
        return TIDE_OK;
    TIDE_TRY(tide_tensor_empty(tensor, &original->shape, original->dtype, device));
    TIDE_TRY(tide_pool_add(pool, *tensor));
    return tide_copy_elements(*tensor, original);
}

static tide_status send_from(tide_pool *pool, tide_tensor *tensor, int destination)
{
    route r;
    envelope e = {tensor->device.type, tensor->dtype, {tensor->shape.rank, {0}}};
    memcpy(e.shape.dims, tensor->shape.dims, (size_t)e.shape.rank * sizeof *e.shape.dims);
    TIDE_TRY(bring(&tensor, pool, tensor->device)); /* while a failure leaves nobody waiting */
    TIDE_TRY(pass_envelope(&r, &e, destination, true));
    TIDE_TRY(bring(&tensor, pool, r.wire.device));
    return tide_swap(&r.wire, tensor, destination, NULL, destination);
}

tide_status tide_send(tide_tensor *tensor, int destination)
{
    TIDE_TRY(tide_require_dense(tensor));
    TIDE_TRY(tide_require_local(tensor));
    tide_pool pool = {0};
    tide_status status = send_from(&pool, tensor, destination);
    tide_pool_release(&pool);
    return status;
}

static tide_status receive_into(tide_tensor **out, tide_pool *pool, int source)
{
    route r;
    envelope e;
    TIDE_TRY(pass_envelope(&r, &e, source, false));
    TIDE_TRY(tide_tensor_empty(out, &e.shape, e.dtype, r.wire.device));
    TIDE_TRY(tide_pool_add(pool, *out));
    TIDE_TRY(tide_swap(&r.wire, NULL, source, *out, source));
    return bring(out, pool, tide_own_device(e.type));
}

tide_status tide_receive(tide_tensor **out, int source)
{
    tide_pool pool = {0};
    tide_tensor *tensor;
    tide_status status = receive_into(&tensor, &pool, source);
    if (status == TIDE_OK)
        *out = tide_tensor_retain(tensor);
    tide_pool_release(&pool);
    return status;
}
