#include "global/shard.h"

#include <string.h>

#include "dispatch/op.h"
#include "global/global.h"

/* Where a view lies on one rank ------------------------------------------------------------- */

typedef struct geometry {
    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS], offset;
} geometry;

static geometry geometry_of(const tide_shape *shape, const int64_t *strides, int64_t offset)
{
    geometry g = {.shape = *shape, .offset = offset};
    memcpy(g.strides, strides, (size_t)shape->rank * sizeof *strides);
    return g;
}

/* Cuts a root and its view down to one of `parts` along a dim of each, and says whether the view's part lies
 * in the root's. The root's memory repeats with a period, of which each part is one stretch; so the view fits
 * if, whole periods apart, all of its elements fall in that stretch. */
static bool cut(geometry *root, int64_t root_dim, geometry *view, int64_t view_dim, int64_t parts,
                int64_t index)
{
    int64_t first = tide_part_start(view->shape.dims[view_dim], parts, index);
    view->shape.dims[view_dim] = tide_part_start(view->shape.dims[view_dim], parts, index + 1) - first;
    view->offset += first * view->strides[view_dim];
    int64_t length = root->shape.dims[root_dim], step = root->strides[root_dim];
    if (tide_shape_product(&view->shape, 0, view->shape.rank) == 0 || length == 1)
        return index == 0 || tide_shape_product(&view->shape, 0, view->shape.rank) == 0;

    int64_t period = length * step, start = tide_part_start(length, parts, index) * step;
    int64_t stretch = tide_part_start(length, parts, index + 1) * step - start;
    int64_t lowest = view->offset % period, highest = lowest;
    for (int dim = 0; dim < view->shape.rank; dim++) {
        highest += (view->shape.dims[dim] - 1) * (view->strides[dim] % period);
        view->strides[dim] = view->strides[dim] / period * stretch + view->strides[dim] % period;
    }
    view->offset = view->offset / period * stretch + lowest - start;
    root->shape.dims[root_dim] = stretch / step;
    for (int dim = 0; dim < root->shape.rank; dim++)
        if (root->strides[dim] >= period)
            root->strides[dim] = root->strides[dim] / period * stretch;
    return lowest >= start && highest < start + stretch;
}

/* The piece of `tensor` at a position, if the first `sbp->count` axes divide it as `sbp` says. */
static bool piece_at(geometry *out, const tide_tensor *tensor, const tide_sbp *root_sbp, const tide_sbp *sbp,
                     int position)
{
    const tide_placement *placement = tide_placement_of(tensor->device);
    const tide_shard *shard = tide_shard_of(tensor);
    geometry root = geometry_of(&shard->shape, shard->strides, 0);
    *out = geometry_of(&tensor->shape, tensor->strides, tensor->offset);
    for (int axis = 0; axis < sbp->count; axis++) {
        int64_t parts = placement->mesh.dims[axis];
        if (root_sbp->axes[axis] >= 0 && parts > 1 &&
            (sbp->axes[axis] < 0 || !cut(&root, root_sbp->axes[axis], out, sbp->axes[axis], parts,
                                         tide_coordinate(placement, position, axis))))
            return false;
    }
    return true;
}

static bool fits_everywhere(const tide_tensor *tensor, const tide_sbp *root_sbp, const tide_sbp *sbp)
{
    geometry piece;
    for (int position = 0; position < tide_placement_of(tensor->device)->count; position++)
        if (!piece_at(&piece, tensor, root_sbp, sbp, position))
            return false;
    return true;
}

/* The dim of `tensor` that takes the longest steps along a dim of its root, or else TIDE_BROADCAST. */
static int64_t dim_along(const tide_tensor *tensor, int64_t root_dim)
{
    const tide_shard *shard = tide_shard_of(tensor);
    int64_t period = shard->shape.dims[root_dim] * shard->strides[root_dim];
    int64_t furthest = 0, found = TIDE_BROADCAST;
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        int64_t step = tensor->strides[dim] % period;
        if (step > furthest && (tensor->shape.dims[dim] - 1) * step >= shard->strides[root_dim]) {
            furthest = step;
            found = dim;
        }
    }
    return found;
}

static bool is_root(const tide_tensor *tensor)
{
    const tide_shard *shard = tide_shard_of(tensor);
    bool is_same = tensor->offset == 0 && tide_shape_equal(&tensor->shape, &shard->shape);
    for (int dim = 0; is_same && dim < tensor->shape.rank; dim++)
        is_same = tensor->shape.dims[dim] == 1 || tensor->strides[dim] == shard->strides[dim];
    return is_same;
}

bool tide_shard_align(tide_sbp *out, const tide_tensor *tensor)
{
    const tide_shard *shard = tide_shard_of(tensor);
    *out = tide_sbp_broadcast(tide_placement_of(tensor->device));
    if (!shard->has_root)
        return true;
    if (is_root(tensor)) {
        *out = shard->sbp;
        return true;
    }
    tide_sbp sbp = shard->sbp;
    for (int axis = 0; tensor->numel > 0 && axis < shard->sbp.count; axis++) {
        sbp.count = axis + 1;
        if (shard->sbp.axes[axis] < 0)
            continue;
        sbp.axes[axis] = dim_along(tensor, shard->sbp.axes[axis]);
        for (int dim = 0; !fits_everywhere(tensor, &shard->sbp, &sbp); sbp.axes[axis] = dim++)
            if (dim == tensor->shape.rank)
                return false;
    }
    *out = tensor->numel > 0 ? sbp : *out;
    return true;
}

tide_sbp tide_tensor_sbp(const tide_tensor *tensor)
{
    tide_sbp sbp = {0};
    if (tide_is_global(tensor->device))
        tide_shard_align(&sbp, tensor);
    return sbp;
}

bool tide_is_spread(const tide_tensor *tensor)
{
    const tide_placement *placement = tide_placement_of(tensor->device);
    if (!placement || tide_get_world().size == 1)
        return false;
    tide_sbp sbp, whole = tide_sbp_broadcast(placement);
    return placement->count < tide_get_world().size || !tide_shard_align(&sbp, tensor) ||
           !tide_sbp_equal(&sbp, &whole);
}

/* Roots ------------------------------------------------------------------------------------- */

static tide_spread root_of(const tide_tensor *tensor)
{
    const tide_shard *shard = tide_shard_of(tensor);
    return (tide_spread){tide_placement_of(tensor->device), shard->sbp, &shard->shape, shard->dtype,
                         shard->local};
}

static tide_status set_piece(tide_shard *shard, const tide_spread *piece)
{
    tide_tensor *local = NULL;
    if (piece->local) {
        TIDE_TRY(tide_tensor_alias(&local, piece->local));
        local->has_provisional_layout = false;
    }
    tide_tensor_release(shard->local);
    shard->local = local;
    shard->sbp = piece->sbp;
    shard->has_root = true;
    return TIDE_OK;
}

static void describe_root(tide_shard *shard, tide_dtype dtype, const tide_shape *shape,
                          const int64_t *strides)
{
    shard->dtype = dtype;
    shard->shape = *shape;
    tide_strides_like(shard->strides, shape, strides);
}

/* A storage that is used before anything has filled it is a broadcast vector. */
static tide_status require_root(const tide_tensor *tensor, tide_pool *pool)
{
    tide_shard *shard = tide_shard_of(tensor);
    if (!shard->has_root) {
        int64_t count = (int64_t)(tensor->storage->bytes / tide_dtype_size(tensor->dtype));
        describe_root(shard, tensor->dtype, TIDE_SHAPE(count), (int64_t[]){1});
        tide_spread blank = root_of(tensor);
        blank.sbp = tide_sbp_broadcast(blank.placement);
        TIDE_TRY(tide_spread_allocate(&blank, pool, NULL));
        TIDE_TRY(set_piece(shard, &blank));
    }
    TIDE_REQUIRE(tensor->dtype == shard->dtype,
                 "a global tensor cannot be sparse, or otherwise hold both %s and %s",
                 tide_dtype_name(shard->dtype), tide_dtype_name(tensor->dtype));
    return TIDE_OK;
}

static bool lies_like(const tide_tensor *local, const tide_shard *shard, const tide_placement *placement)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &local->shape, shard->strides);
    bool is_alike = local->dtype == shard->dtype && tide_device_equal(local->device, placement->local_device);
    for (int dim = 0; dim < local->shape.rank; dim++)
        is_alike &= local->shape.dims[dim] <= 1 || local->strides[dim] == strides[dim];
    return is_alike;
}

/* `value` in the order of the root's dims, and the layout that `piece` has. */
static tide_status arrange(tide_spread *piece, tide_pool *pool, const tide_shard *shard,
                           const tide_spread *value)
{
    piece->local = NULL;
    TIDE_TRY(tide_spread_allocate(piece, pool, shard->strides));
    return tide_redistribute(piece, pool, value);
}

tide_status tide_shard_fill(tide_tensor *tensor, tide_pool *pool, const tide_sbp *sbp,
                            const tide_spread *value, bool may_keep)
{
    tide_shard *shard = tide_shard_of(tensor);
    describe_root(shard, tensor->dtype, &tensor->shape, tensor->strides);
    tide_spread piece = root_of(tensor);
    piece.sbp = *sbp;
    if (may_keep && value->placement == piece.placement && tide_sbp_equal(sbp, &value->sbp) &&
        (!value->local || lies_like(value->local, shard, piece.placement)))
        return set_piece(shard, value);
    TIDE_TRY(arrange(&piece, pool, shard, value));
    return set_piece(shard, &piece);
}

tide_status tide_shard_new(tide_tensor **out, tide_pool *pool, const tide_spread *like,
                           const int64_t *strides, const tide_spread *value, bool may_keep)
{
    int64_t packed[TIDE_MAX_DIMS];
    tide_strides_like(packed, value->shape, strides);
    TIDE_TRY(tide_tensor_empty_strided(out, value->shape, packed, value->dtype, like->placement->device));
    TIDE_TRY(tide_pool_add(pool, *out));
    return tide_shard_fill(*out, pool, &like->sbp, value, may_keep);
}

/* Reading and writing ----------------------------------------------------------------------- */

/* Describes `tensor` in `out`. If it is not aligned, its piece is a view of `whole`, the gathered root. */
static tide_status open_view(tide_spread *out, tide_spread *whole, tide_pool *pool, const tide_tensor *tensor)
{
    TIDE_TRY(require_root(tensor, pool));
    tide_spread root = root_of(tensor);
    *whole = root;
    *out = (tide_spread){root.placement, .shape = &tensor->shape, .dtype = tensor->dtype};
    geometry piece = geometry_of(&tensor->shape, tensor->strides, tensor->offset);
    if (!tide_shard_align(&out->sbp, tensor)) {
        whole->sbp = out->sbp;
        TIDE_TRY(arrange(whole, pool, tide_shard_of(tensor), &root));
    } else if (root.local && is_root(tensor)) {
        piece = geometry_of(&root.local->shape, root.local->strides, 0);
    } else if (root.local && tensor->numel > 0) {
        piece_at(&piece, tensor, &root.sbp, &out->sbp, root.placement->own);
        piece.shape = tide_box_at(root.placement, root.placement->own, &out->sbp, &tensor->shape).shape;
    }
    if (!root.local)
        return TIDE_OK;
    TIDE_TRY(tide_pool_view(&out->local, pool, whole->local, &piece.shape, piece.strides, piece.offset));
    out->local->has_provisional_layout = tensor->has_provisional_layout;
    return TIDE_OK;
}

tide_status tide_shard_read(tide_spread *out, tide_pool *pool, const tide_tensor *tensor)
{
    tide_spread whole;
    return open_view(out, &whole, pool, tensor);
}

/* Lays a flexible root out so that its view `tensor` has the layout `sbp`, if there is a way. */
static tide_status yield_to(tide_tensor *tensor, tide_pool *pool, const tide_sbp *sbp)
{
    tide_shard *shard = tide_shard_of(tensor);
    tide_spread root = root_of(tensor), piece = root;
    tide_sbp leading = piece.sbp = *sbp;
    shard->is_flexible = false;
    for (int axis = 0; axis < sbp->count; axis++) {
        leading.count = axis + 1;
        if (sbp->axes[axis] < 0)
            continue;
        for (piece.sbp.axes[axis] = 0; true; piece.sbp.axes[axis]++) {
            if (piece.sbp.axes[axis] == shard->shape.rank)
                return TIDE_OK;
            if (fits_everywhere(tensor, &piece.sbp, &leading))
                break;
        }
    }
    TIDE_TRY(arrange(&piece, pool, shard, &root));
    return set_piece(shard, &piece);
}

tide_status tide_shard_write(tide_tensor *tensor, tide_pool *pool, const tide_spread *value)
{
    tide_shard *shard = tide_shard_of(tensor);
    if (tensor->numel == 0)
        return TIDE_OK;
    if (tide_shard_is_flexible(tensor) && !tide_sbp_equal(&value->sbp, &shard->sbp))
        TIDE_TRY(yield_to(tensor, pool, &value->sbp));
    tide_spread place, whole;
    TIDE_TRY(open_view(&place, &whole, pool, tensor));
    TIDE_TRY(tide_redistribute(&place, pool, value));
    if (shard->local)
        shard->local->storage->version++;
    tide_spread root = root_of(tensor);
    return tide_sbp_equal(&whole.sbp, &root.sbp) ? TIDE_OK : tide_redistribute(&root, pool, &whole);
}

bool tide_shard_is_flexible(const tide_tensor *tensor)
{
    return tide_shard_of(tensor)->is_flexible && tide_get_modes().in_backward;
}
