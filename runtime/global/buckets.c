/* The all-reduce of data parallelism. A broadcast leaf's gradient arrives as partial sums. These are packed
 * into a bucket as the backward pass finds them, and a full bucket is summed while the pass goes on. */
#include <stdlib.h>

#include "dispatch/apply.h"
#include "dispatch/builder.h"
#include "global/global.h"
#include "global/shard.h"
#include "global/wires.h"
#include "tide/autograd.h"

/* The first bucket is small, so that the network starts early, and each is twice the last. */
enum { FIRST_BYTES = 1 << 20, MOST_BYTES = 16 << 20 };

typedef struct entry {
    tide_tensor *leaf;
    tide_tensor *grad;        /* the partial sums; once its bucket has set off, their total */
    tide_pending_sum pending; /* of the bucket that it ends */
} entry;

struct tide_buckets {
    entry *entries;
    size_t count, first_waiting;
    int64_t waiting_bytes, full_bytes;
    unsigned axes; /* along which those that wait are to be summed */
};

/* The axes of a plain all-reduce that gives `grad` the layout of `leaf`, or 0 if it takes something else. */
static unsigned axes_to_sum(const tide_tensor *grad, const tide_tensor *leaf)
{
    tide_sbp has = tide_tensor_sbp(grad), wanted = tide_tensor_sbp(leaf);
    unsigned axes = 0;
    for (int axis = 0; axis < has.count; axis++) {
        if (has.axes[axis] == TIDE_PARTIAL_SUM && wanted.axes[axis] == TIDE_BROADCAST)
            axes |= 1u << axis;
        else if (has.axes[axis] != wanted.axes[axis])
            return 0;
    }
    return axes;
}

static int64_t piece_count(const tide_tensor *x)
{
    const tide_placement *placement = tide_placement_of(x->device);
    tide_sbp sbp = tide_tensor_sbp(x);
    tide_box box = tide_box_at(placement, placement->own, &sbp, &x->shape);
    return tide_shape_product(&box.shape, 0, box.shape.rank);
}

/* Copies the entry's terms to `*offset` in `bucket`, and makes that memory the gradient's. */
static tide_status pack(entry *e, tide_pool *pool, tide_tensor *bucket, int64_t *offset)
{
    tide_spread terms, total;
    TIDE_TRY(tide_shard_read(&terms, pool, e->grad));
    total = terms;
    total.sbp = tide_tensor_sbp(e->leaf);
    if (bucket) {
        int64_t strides[TIDE_MAX_DIMS];
        tide_strides_like(strides, &terms.local->shape, e->leaf->strides);
        TIDE_TRY(tide_pool_view(&total.local, pool, bucket, &terms.local->shape, strides, *offset));
        TIDE_TRY(tide_copy_elements(total.local, terms.local));
        *offset += total.local->numel;
    }
    tide_tensor *grad;
    TIDE_TRY(tide_shard_new(&grad, pool, &total, e->leaf->strides, &total, true));
    tide_tensor_release(e->grad);
    e->grad = tide_tensor_retain(grad);
    return TIDE_OK;
}

static tide_status pack_and_start(entry *entries, size_t count, tide_pool *pool, unsigned axes)
{
    const tide_placement *placement = tide_placement_of(entries->leaf->device);
    tide_tensor *bucket = NULL;
    int64_t length = 0, offset = 0;
    if (placement->own >= 0) {
        for (size_t i = 0; i < count; i++)
            length += piece_count(entries[i].leaf);
        TIDE_TRY(
            tide_tensor_empty(&bucket, TIDE_SHAPE(length), entries->grad->dtype, placement->local_device));
        TIDE_TRY(tide_pool_add(pool, bucket));
    }
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(pack(&entries[i], pool, bucket, &offset));
    if (!bucket)
        return TIDE_OK;
    tide_group group;
    TIDE_TRY(tide_group_along(&group, pool, placement, axes));
    TIDE_TRY(tide_agree(&group, "summing %zu gradients, as %s on %s", count, TIDE_SHOW(bucket),
                        placement->name.text));
    return tide_sum_over(&entries[count - 1].pending, &group, bucket);
}

static tide_status set_off(tide_buckets *buckets)
{
    size_t first = buckets->first_waiting;
    if (first == buckets->count)
        return TIDE_OK;
    buckets->first_waiting = buckets->count;
    buckets->waiting_bytes = 0;
    buckets->full_bytes = tide_min(2 * buckets->full_bytes, MOST_BYTES);
    tide_pool pool = {0};
    tide_status status =
        pack_and_start(&buckets->entries[first], buckets->count - first, &pool, buckets->axes);
    tide_pool_release(&pool);
    return status;
}

static tide_status enqueue(tide_buckets *buckets, tide_tensor *leaf, tide_tensor *grad, unsigned axes)
{
    const tide_tensor *last = buckets->count ? buckets->entries[buckets->count - 1].leaf : leaf;
    if (axes != buckets->axes || last->dtype != leaf->dtype || !tide_device_equal(last->device, leaf->device))
        TIDE_TRY(set_off(buckets));
    entry *entries = tide_realloc(buckets->entries, buckets->count + 1, sizeof *entries);
    if (!entries)
        return TIDE_OUT_OF_MEMORY;
    entries[buckets->count++] = (entry){tide_tensor_retain(leaf), tide_tensor_retain(grad), {0}};
    buckets->entries = entries;
    buckets->axes = axes;
    buckets->waiting_bytes += grad->numel * (int64_t)tide_dtype_size(grad->dtype);
    return buckets->waiting_bytes >= buckets->full_bytes ? set_off(buckets) : TIDE_OK;
}

/* `grad` becomes the leaf's own if it `may_keep`. */
static tide_status accumulate(tide_tensor *leaf, tide_tensor *grad, bool may_keep)
{
    tide_builder b = {0};
    tide_tensor *sum = leaf->history.grad;
    if (sum && tide_get_modes().no_grad)
        return tide_dispatch_in_place(TIDE_OP_REF(add), TIDE_VALUES(sum, grad));
    if (sum || !may_keep)
        grad = TIDE_CALL(&b, copy, leaf, sum ? TIDE_CALL(&b, add, sum, grad) : grad);
    return tide_builder_finish(&b, b.status == TIDE_OK ? tide_tensor_set_grad(leaf, grad) : b.status);
}

tide_status tide_buckets_add(tide_buckets **buckets, tide_tensor *leaf, tide_tensor *grad)
{
    TIDE_REQUIRE(tide_device_equal(grad->device, leaf->device), "a leaf moved to %s after it was used on %s",
                 tide_device_name(leaf->device).text, tide_device_name(grad->device).text);
    unsigned axes = axes_to_sum(grad, leaf);
    if (!axes || !tide_get_modes().no_grad || grad->dtype != leaf->dtype)
        return accumulate(leaf, grad, false);
    if (!*buckets) {
        *buckets = tide_calloc(1, sizeof **buckets);
        if (!*buckets)
            return TIDE_OUT_OF_MEMORY;
        (*buckets)->full_bytes = FIRST_BYTES;
    }
    return enqueue(*buckets, leaf, grad, axes);
}

tide_status tide_buckets_finish(tide_buckets *buckets, tide_status status)
{
    if (!buckets)
        return status;
    status = status == TIDE_OK ? set_off(buckets) : status;
    for (size_t i = 0; i < buckets->count; i++) {
        tide_status outcome = tide_await_sum(buckets->entries[i].pending);
        status = status == TIDE_OK ? outcome : status;
    }
    for (size_t i = 0; i < buckets->count; i++) {
        entry *e = &buckets->entries[i];
        status = status == TIDE_OK ? accumulate(e->leaf, e->grad, true) : status;
        tide_tensor_release(e->leaf);
        tide_tensor_release(e->grad);
    }
    free(buckets->entries);
    free(buckets);
    return status;
}
