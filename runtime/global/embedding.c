/* Looking ids up in a table whose rows are split. Each rank finds those that it has and gives zeros for the
 * rest, so the result is a partial sum, and neither the table nor its gradient is ever whole. */
#include "dispatch/builder.h"
#include "global/global.h"

bool tide_splits_rows(const tide_tensor *table)
{
    const tide_placement *placement = tide_placement_of(table->device);
    tide_sbp sbp = tide_tensor_sbp(table);
    return placement && tide_axes_where(placement, &sbp, 0) && table->shape.dims[0] >= placement->count;
}

static tide_tensor *kept(tide_builder *b, tide_tensor **result, tide_status status)
{
    return tide_builder_check(b, status) && tide_builder_check(b, tide_pool_add(&b->owned, *result)) ? *result
                                                                                                     : NULL;
}

static tide_tensor *to_global(tide_builder *b, tide_tensor *x, tide_device placement, tide_sbp sbp)
{
    tide_tensor *result = NULL;
    tide_global_options options = {.placement = placement, .sbp = sbp};
    return kept(b, &result, b->status == TIDE_OK ? tide_to_global(&result, x, &options) : b->status);
}

static tide_tensor *to_local(tide_builder *b, tide_tensor *x)
{
    tide_tensor *result = NULL;
    return kept(b, &result, b->status == TIDE_OK ? tide_to_local(&result, x) : b->status);
}

/* `piece` has `count` rows, which come after `skipped` others. */
static tide_tensor *look_up_own(tide_builder *b, tide_tensor *piece, tide_tensor *ids, tide_value padding,
                                int64_t skipped, int64_t count)
{
    ids = TIDE_CALL(b, sub, TIDE_CALL(b, to_dtype, ids, TIDE_INT64), skipped);
    tide_tensor *nearest = TIDE_CALL(b, clamp, ids, TIDE_INDEX_BASE, TIDE_INDEX_BASE + count - 1);
    if (!tide_is_none(padding))
        padding.integer -= skipped;
    tide_tensor *rows = TIDE_CALL(b, look_up, piece, nearest, padding, false, false);
    return TIDE_CALL(b, masked_fill, rows, TIDE_CALL(b, unsqueeze, TIDE_CALL(b, ne, ids, nearest), -1), 0);
}

tide_tensor *tide_look_up_split(tide_builder *b, tide_tensor *table, tide_tensor *ids, tide_value padding)
{
    /* An id that no rank has must be the usual error, which a table without memory gives as well. */
    tide_tensor *zero = TIDE_CALL(b, zeros, TIDE_SHAPE(1, 1), table->dtype, table->device);
    tide_tensor *blank = TIDE_CALL(b, expand, zero, TIDE_SHAPE(table->shape.dims[0], 1));
    TIDE_CALL_ALL(b, look_up, blank, ids, TIDE_NONE, false, false);

    tide_sbp held = tide_tensor_sbp(table), given = tide_tensor_sbp(ids), found = held;
    for (int axis = 0; axis < held.count; axis++) {
        int64_t kind = held.axes[axis];
        if (kind != TIDE_BROADCAST || given.axes[axis] == TIDE_PARTIAL_SUM)
            given.axes[axis] = TIDE_BROADCAST;
        found.axes[axis] = kind == TIDE_BROADCAST ? given.axes[axis]
                           : kind == 1            ? ids->shape.rank
                                                  : TIDE_PARTIAL_SUM;
    }
    const tide_placement *placement = tide_placement_of(table->device);
    tide_tensor *own_ids = to_local(b, to_global(b, ids, table->device, given)), *rows = to_local(b, table);
    if (placement->own >= 0) {
        tide_box box = tide_box_at(placement, placement->own, &held, &table->shape);
        rows = look_up_own(b, rows, own_ids, padding, box.first[0], box.shape.dims[0]);
    }
    return to_global(b, rows, table->device, found);
}
