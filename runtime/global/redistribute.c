/* One method serves every pair of layouts and placements. Terms that several ranks need are all-reduced
 * first. Then each rank sends each other the part of its box that lies in the other's. That is an all-gather,
 * an all-to-all, a reduce-scatter or a local slice as the boxes make it, however uneven they are. */
#include "global/redistribute.h"

#include "dispatch/apply.h"
#include "dispatch/builder.h"
#include "global/wires.h"

tide_status tide_pool_view(tide_tensor **out, tide_pool *pool, const tide_tensor *tensor,
                           const tide_shape *shape, const int64_t *strides, int64_t offset)
{
    TIDE_TRY(tide_tensor_describe_new(out, shape, strides, tensor->dtype, tensor->device));
    (*out)->storage = tide_storage_retain(tensor->storage);
    (*out)->offset = tensor->offset + ((*out)->numel ? offset : 0);
    return tide_pool_add(pool, *out);
}

static tide_box box_at(const tide_spread *spread, int position)
{
    return tide_box_at(spread->placement, position, &spread->sbp, spread->shape);
}

tide_status tide_spread_allocate(tide_spread *spread, tide_pool *pool, const int64_t *strides)
{
    if (spread->placement->own < 0)
        return TIDE_OK;
    tide_box box = box_at(spread, spread->placement->own);
    int64_t packed[TIDE_MAX_DIMS];
    if (strides)
        tide_strides_like(packed, &box.shape, strides);
    TIDE_TRY(tide_tensor_empty_strided(&spread->local, &box.shape, strides ? packed : NULL, spread->dtype,
                                       spread->placement->local_device));
    return tide_pool_add(pool, spread->local);
}

/* The part of this rank's piece that `box` covers. */
static tide_status window(tide_tensor **out, tide_pool *pool, const tide_spread *spread, const tide_box *box)
{
    tide_box own = box_at(spread, spread->placement->own);
    int64_t offset = 0;
    for (int dim = 0; dim < box->shape.rank; dim++)
        offset += (box->first[dim] - own.first[dim]) * spread->local->strides[dim];
    return tide_pool_view(out, pool, spread->local, &box->shape, spread->local->strides, offset);
}

/* Who gives what to whom -------------------------------------------------------------------- */

typedef struct move {
    tide_spread from, *to;
    bool stays; /* on the same mesh of ranks */
    bool adds;  /* terms are still to be summed */
} move;

static bool changes_device(const move *m)
{
    return m->from.placement->local_device.type != m->to->placement->local_device.type;
}

static bool keeps_terms(const move *m, int axis)
{
    return m->stays && m->to->sbp.axes[axis] == TIDE_PARTIAL_SUM;
}

/* The axes along which terms must be added up. */
static unsigned summed_axes(const move *m)
{
    unsigned axes = tide_axes_where(m->from.placement, &m->from.sbp, TIDE_PARTIAL_SUM);
    for (int axis = 0; axis < m->from.sbp.count; axis++)
        axes &= ~((unsigned)keeps_terms(m, axis) << axis);
    return axes;
}

/* A copy comes from the taker itself if it has one. A whole value becomes the first of the terms. */
static bool supplies(const move *m, int giver, int taker)
{
    const tide_placement *from = m->from.placement, *to = m->to->placement;
    int nearest = from->positions[to->ranks[taker]];
    nearest = nearest >= 0 ? nearest : taker % from->count;
    for (int axis = 0; axis < from->mesh.rank; axis++)
        if ((m->from.sbp.axes[axis] == TIDE_BROADCAST || keeps_terms(m, axis)) &&
            tide_coordinate(from, giver, axis) != tide_coordinate(from, nearest, axis))
            return false;
    for (int axis = 0; axis < to->mesh.rank; axis++)
        if (m->to->sbp.axes[axis] == TIDE_PARTIAL_SUM && tide_coordinate(to, taker, axis) > 0 &&
            (!m->stays || m->from.sbp.axes[axis] == TIDE_BROADCAST))
            return false;
    return true;
}

/* Whether one rank has anything for another, and if so what. */
static bool parcel(tide_box *out, const move *m, int sender, int receiver)
{
    int giver = m->from.placement->positions[sender], taker = m->to->placement->positions[receiver];
    if (giver < 0 || taker < 0 || !supplies(m, giver, taker))
        return false;
    tide_box held = box_at(&m->from, giver);
    *out = box_at(m->to, taker);
    for (int dim = 0; dim < held.shape.rank; dim++) {
        int64_t end =
            tide_min(held.first[dim] + held.shape.dims[dim], out->first[dim] + out->shape.dims[dim]);
        out->first[dim] = tide_max(held.first[dim], out->first[dim]);
        out->shape.dims[dim] = end - out->first[dim];
        if (out->shape.dims[dim] <= 0)
            return false;
    }
    return true;
}

static bool splits(const move *m, int axis, int64_t dim)
{
    return dim >= 0 && (m->from.sbp.axes[axis] == dim || m->to->sbp.axes[axis] == dim);
}

/* Whether every rank already holds all that it needs. All ranks give the same answer. */
static bool is_local(const move *m)
{
    const tide_placement *from = m->from.placement, *to = m->to->placement;
    bool holds = true;
    for (int position = 0; !m->stays && position < to->count; position++)
        holds &= from->positions[to->ranks[position]] >= 0;
    for (int axis = 0; axis < from->mesh.rank; axis++) {
        int64_t before = m->from.sbp.axes[axis], after = m->stays ? m->to->sbp.axes[axis] : TIDE_BROADCAST;
        if (before == after || from->mesh.dims[axis] == 1)
            continue;
        holds &= before == TIDE_BROADCAST || after == TIDE_PARTIAL_SUM;
        /* Later axes divide what this one leaves. */
        for (int later = axis + 1; m->stays && later < from->mesh.rank; later++)
            holds &= !splits(m, later, before) && !splits(m, later, after);
    }
    return holds;
}

/* Moving ------------------------------------------------------------------------------------ */

static tide_status agree_on(const tide_group *group, const move *m)
{
    return tide_agree(group, "converting %s%s from %s on %s to %s on %s",
                      tide_dtype_short_name(m->from.dtype), TIDE_SHOW_SHAPE(m->from.shape),
                      tide_sbp_describe(&m->from.sbp).text, m->from.placement->name.text,
                      tide_sbp_describe(&m->to->sbp).text, m->to->placement->name.text);
}

static bool can_travel(const tide_tensor *tensor, const move *m, tide_device device)
{
    return tensor->dtype == m->from.dtype && tide_device_equal(tensor->device, device) &&
           tide_tensor_is_row_major(tensor);
}

/* Replaces `*tensor` by an uninitialised one that can. */
static tide_status new_parcel(tide_tensor **tensor, tide_pool *pool, const move *m, tide_device device)
{
    TIDE_TRY(tide_tensor_empty(tensor, &(*tensor)->shape, m->from.dtype, device));
    return tide_pool_add(pool, *tensor);
}

/* Every copy of a sum must have the same bits, which only an all-reduce promises. */
static tide_status all_reduce(move *m, tide_pool *pool, unsigned axes)
{
    tide_spread total = m->from;
    for (int axis = 0; axis < total.sbp.count; axis++)
        total.sbp.axes[axis] = axes >> axis & 1 ? TIDE_BROADCAST : total.sbp.axes[axis];
    if (total.local) {
        bool is_final = m->stays && tide_sbp_equal(&total.sbp, &m->to->sbp);
        if (is_final && m->to->local && can_travel(m->to->local, m, total.placement->local_device))
            total.local = m->to->local;
        else
            TIDE_TRY(tide_spread_allocate(&total, pool, NULL));
        tide_group group;
        TIDE_TRY(tide_copy_elements(total.local, m->from.local));
        TIDE_TRY(tide_group_along(&group, pool, total.placement, axes));
        TIDE_TRY(agree_on(&group, m));
        TIDE_TRY(tide_sum_over(NULL, &group, total.local));
    }
    m->from = total;
    return TIDE_OK;
}

static tide_status take_in(const move *m, tide_pool *pool, tide_tensor *place, tide_tensor *values)
{
    if (!m->adds)
        return place == values ? TIDE_OK : tide_copy_elements(place, values);
    tide_tensor *term = values;
    if (!tide_device_equal(place->device, values->device)) {
        TIDE_TRY(new_parcel(&term, pool, m, place->device));
        TIDE_TRY(tide_copy_elements(term, values));
    }
    return tide_dispatch_in_place(TIDE_OP_REF(add), TIDE_VALUES(place, term));
}

/* Sends to one rank while it receives from another, so that it holds at most one parcel each way. */
static tide_status trade(const move *m, const tide_wire *wire, tide_pool *pool, int receiver, int sender)
{
    int own = tide_get_world().rank;
    tide_tensor *part = NULL, *place = NULL;
    tide_box box;
    if (parcel(&box, m, own, receiver))
        TIDE_TRY(window(&part, pool, &m->from, &box));
    if (parcel(&box, m, sender, own))
        TIDE_TRY(window(&place, pool, m->to, &box));
    if (receiver == own)
        return place ? take_in(m, pool, place, part) : TIDE_OK;

    tide_tensor *sent = part, *received = place;
    if (part && !can_travel(part, m, wire->device)) {
        TIDE_TRY(new_parcel(&sent, pool, m, wire->device));
        TIDE_TRY(tide_copy_elements(sent, part));
    }
    if (place && (m->adds || !can_travel(place, m, wire->device)))
        TIDE_TRY(new_parcel(&received, pool, m, wire->device));
    TIDE_TRY(tide_swap(wire, sent, receiver, received, sender));
    return place ? take_in(m, pool, place, received) : TIDE_OK;
}

static tide_status trade_with(const move *m, const tide_group *group)
{
    tide_wire wire;
    TIDE_TRY(agree_on(group, m));
    TIDE_TRY(tide_wire_for(&wire, group,
                           changes_device(m) ? TIDE_DEVICE_CPU : m->to->placement->local_device.type));
    for (int step = 0; step < group->count; step++) {
        tide_pool pool = {0};
        tide_status status = trade(m, &wire, &pool, group->ranks[(group->own + step) % group->count],
                                   group->ranks[(group->own + group->count - step) % group->count]);
        tide_pool_release(&pool);
        TIDE_TRY(status);
    }
    return TIDE_OK;
}

static tide_status exchange(move *m, tide_pool *pool)
{
    tide_spread *to = m->to;
    int own = tide_get_world().rank;
    tide_group group = {&own, 1, 0};
    bool is_alone = is_local(m);
    bool has_terms = tide_axes_where(to->placement, &to->sbp, TIDE_PARTIAL_SUM);
    if (is_alone && !has_terms && !changes_device(m) && !to->local && to->placement->own >= 0) {
        tide_box box = box_at(to, to->placement->own);
        return window(&to->local, pool, &m->from, &box);
    }
    if (!is_alone)
        TIDE_TRY(tide_group_of_both(&group, pool, m->from.placement, to->placement));
    if (!to->local)
        TIDE_TRY(tide_spread_allocate(to, pool, NULL));
    if (to->local && (has_terms || m->adds))
        TIDE_TRY(tide_dispatch_in_place(TIDE_OP_REF(zero), TIDE_VALUES(to->local)));
    return group.own >= 0 ? trade_with(m, &group) : TIDE_OK;
}

tide_status tide_redistribute(tide_spread *to, tide_pool *pool, const tide_spread *from)
{
    to->shape = from->shape;
    to->dtype = from->dtype;
    move m = {*from, to, .stays = tide_has_same_mesh(from->placement, to->placement)};
    if (summed_axes(&m) && tide_axes_where(to->placement, &to->sbp, TIDE_BROADCAST))
        TIDE_TRY(all_reduce(&m, pool, summed_axes(&m)));
    m.adds = summed_axes(&m);
    if (!m.stays || !tide_sbp_equal(&m.from.sbp, &to->sbp))
        return exchange(&m, pool);
    if (!to->local && changes_device(&m))
        TIDE_TRY(tide_spread_allocate(to, pool, NULL));
    to->local = to->local ? to->local : m.from.local;
    return to->local ? take_in(&m, pool, to->local, m.from.local) : TIDE_OK;
}
