/* to_global and to_local, and their gradients. */
#include <stdio.h>
#include <string.h>

#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"
#include "dispatch/sparse.h"
#include "global/global.h"
#include "global/lockstep.h"
#include "global/shard.h"
#include "global/wires.h"

static tide_status check_sbp(const tide_sbp *sbp, const tide_placement *placement, const tide_shape *shape)
{
    TIDE_REQUIRE(sbp->count == placement->mesh.rank,
                 "the sbp has %d items, but %s has %d axes\n  it needs one for each", sbp->count,
                 placement->name.text, placement->mesh.rank);
    for (int axis = 0; axis < sbp->count; axis++)
        TIDE_REQUIRE(sbp->axes[axis] >= TIDE_PARTIAL_SUM && sbp->axes[axis] < shape->rank,
                     "cannot split dim " TIDE_I64 " of the shape %s", sbp->axes[axis] + 1,
                     TIDE_SHOW_SHAPE(shape));
    return TIDE_OK;
}

/* The tape ---------------------------------------------------------------------------------- */

static tide_status is_recorded(bool *out, tide_tensor *tensor)
{
    TIDE_TRY(tide_tape_refresh(tensor));
    *out = tensor->history.node && !tide_get_modes().no_grad;
    return TIDE_OK;
}

/* `op` is one of those below, which are only recorded. Its second argument is a layout. */
static tide_status record(const tide_op *op, tide_tensor *result, tide_tensor *input, const tide_sbp *sbp)
{
    bool recording;
    TIDE_TRY(is_recorded(&recording, input));
    tide_call call = {
        .op = op,
        .results = {.tensors = {result}},
        .args = {TIDE_VALUE(input), tide_value_of_ints((tide_ints){sbp->axes, (size_t)sbp->count})},
    };
    return recording ? tide_tape_record(&call) : TIDE_OK;
}

static tide_sbp recorded_sbp(const tide_vjp *v)
{
    tide_sbp sbp = {.count = (int)v->args[1].ints.count};
    for (int axis = 0; axis < sbp.count; axis++)
        sbp.axes[axis] = v->args[1].ints.items[axis];
    return sbp;
}

/* The gradients of copies add up, and each term of a sum gets the whole gradient. */
static tide_sbp dual_of(tide_sbp sbp)
{
    for (int axis = 0; axis < sbp.count; axis++)
        if (sbp.axes[axis] < 0)
            sbp.axes[axis] = sbp.axes[axis] == TIDE_BROADCAST ? TIDE_PARTIAL_SUM : TIDE_BROADCAST;
    return sbp;
}

static void convert_vjp(tide_builder *b, tide_vjp *v);
static void join_vjp(tide_builder *b, tide_vjp *v);
static void take_piece_vjp(tide_builder *b, tide_vjp *v);

#define CAST(op_name, gradient) \
    { \
        .schema = {.name = op_name, .param_count = 2, .result_count = 1}, .vjp = gradient \
    }

static const tide_op convert_op = CAST("to_global", convert_vjp), join_op = CAST("to_global", join_vjp);
static const tide_op take_piece_op = CAST("to_local", take_piece_vjp);

/* The casts. Their results last as long as the pool. ---------------------------------------- */

static tide_status convert(tide_tensor **out, tide_pool *pool, tide_tensor *x,
                           const tide_global_options *options)
{
    tide_spread value, like = {tide_placement_of(options->placement), .sbp = options->sbp};
    tide_sbp held = tide_tensor_sbp(x);
    TIDE_TRY(check_sbp(&like.sbp, like.placement, &x->shape));
    if (options->grad_sbp.count > 0)
        TIDE_TRY(check_sbp(&options->grad_sbp, tide_placement_of(x->device), &x->shape));
    *out = x;
    if (tide_device_equal(x->device, options->placement) && tide_sbp_equal(&held, &like.sbp) &&
        !options->copy && options->grad_sbp.count == 0)
        return TIDE_OK;
    TIDE_TRY(tide_shard_read(&value, pool, x));
    TIDE_TRY(tide_shard_new(out, pool, &like, x->strides, &value, false));
    (*out)->has_provisional_layout = x->has_provisional_layout;
    return record(&convert_op, *out, x, &options->grad_sbp);
}

/* `value` has `local` as its piece, where this rank has one. */
static tide_status join(tide_tensor **out, tide_pool *pool, tide_tensor *local, const tide_spread *value,
                        const int64_t *strides, bool copy)
{
    bool recording;
    TIDE_TRY(is_recorded(&recording, local));
    TIDE_TRY(tide_shard_new(out, pool, value, strides, value, !copy && !recording));
    return record(&join_op, *out, local, &value->sbp);
}

static tide_status take_piece(tide_tensor **out, tide_pool *pool, tide_tensor *x)
{
    bool recording;
    tide_spread value;
    TIDE_TRY(is_recorded(&recording, x));
    TIDE_TRY(tide_settle_layout(x));
    TIDE_TRY(tide_shard_read(&value, pool, x));
    *out = value.local;
    if (!value.local) {
        TIDE_TRY(tide_tensor_empty(out, TIDE_SHAPE(0), x->dtype, value.placement->local_device));
        TIDE_TRY(tide_pool_add(pool, *out));
    } else if (recording) {
        tide_spread own = value;
        TIDE_TRY(tide_spread_allocate(&own, pool, x->strides));
        TIDE_TRY(tide_copy_elements(own.local, value.local));
        *out = own.local;
    }
    return record(&take_piece_op, *out, x, &value.sbp);
}

static void convert_vjp(tide_builder *b, tide_vjp *v)
{
    tide_global_options back = {.placement = v->args[0].tensor->device, .sbp = recorded_sbp(v)};
    const tide_placement *placement = tide_placement_of(back.placement);
    if (back.sbp.count == 0)
        back.sbp = tide_tensor_sbp(v->grad_out[0]);
    if (back.sbp.count != placement->mesh.rank)
        back.sbp = tide_sbp_broadcast(placement);
    tide_builder_check(b, convert(&v->grad_in[0], &b->owned, v->grad_out[0], &back));
}

/* A rank outside the placement gets zeros rather than nothing, so that it goes on with the others. */
static void join_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *input = v->args[0].tensor, *grad = v->grad_out[0];
    tide_global_options dual = {.placement = grad->device, .sbp = dual_of(recorded_sbp(v))};
    if (tide_placement_of(grad->device)->own < 0)
        v->grad_in[0] = TIDE_CALL(b, zeros, &input->shape, input->dtype, input->device);
    else if (tide_builder_check(b, convert(&grad, &b->owned, grad, &dual)) &&
             tide_builder_check(b, take_piece(&grad, &b->owned, grad)))
        v->grad_in[0] = TIDE_CALL(b, to_device, grad, input->device);
}

static void take_piece_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *grad = v->grad_out[0];
    const tide_placement *placement = tide_placement_of(x->device);
    tide_spread value = {placement, dual_of(recorded_sbp(v)), &x->shape, x->dtype,
                         placement->own < 0 ? NULL : grad};
    tide_builder_check(b, join(&v->grad_in[0], &b->owned, grad, &value, x->strides, true));
}

/* Joining the ranks' local tensors ---------------------------------------------------------- */

/* What a rank passed to to_global. */
typedef struct offer {
    tide_text placement, tensor;
    tide_sbp sbp;
    tide_dtype dtype;
    tide_shape shape;
    int64_t strides[TIDE_MAX_DIMS];
    bool is_recorded;
} offer;

static tide_status make_offer(offer *own, tide_tensor *x, const tide_global_options *options)
{
    memset(own, 0, sizeof *own);
    snprintf(own->placement.text, sizeof own->placement.text, "%s",
             tide_device_name(options->placement).text);
    snprintf(own->tensor.text, sizeof own->tensor.text, "%s", TIDE_SHOW(x));
    own->sbp = options->sbp;
    own->dtype = x->dtype;
    own->shape.rank = x->shape.rank;
    for (int dim = 0; dim < x->shape.rank; dim++) {
        own->shape.dims[dim] = x->shape.dims[dim];
        own->strides[dim] = x->strides[dim];
    }
    return is_recorded(&own->is_recorded, x);
}

static tide_status check_requests(const offer *offers)
{
    for (int rank = 1; rank < tide_get_world().size; rank++)
        TIDE_REQUIRE(strcmp(offers[rank].placement.text, offers[0].placement.text) == 0 &&
                         tide_sbp_equal(&offers[rank].sbp, &offers[0].sbp),
                     "rank %d asks for %s on %s, but rank 0 for %s on %s\n  every rank must ask for the same",
                     rank, tide_sbp_describe(&offers[rank].sbp).text, offers[rank].placement.text,
                     tide_sbp_describe(&offers[0].sbp).text, offers[0].placement.text);
    return TIDE_OK;
}

/* Whether the piece at a position lies along `dim` from the first one. */
static bool extends(const tide_placement *placement, const tide_sbp *sbp, int position, int dim)
{
    for (int axis = 0; axis < sbp->count; axis++)
        if (sbp->axes[axis] != dim && tide_coordinate(placement, position, axis) > 0)
            return false;
    return true;
}

static tide_status join_shapes(tide_shape *out, const offer *offers, const tide_placement *placement)
{
    const offer *first = &offers[placement->ranks[0]];
    *out = first->shape;
    for (int position = 1; position < placement->count; position++) {
        const offer *other = &offers[placement->ranks[position]];
        bool is_alike = other->dtype == first->dtype && other->shape.rank == out->rank;
        for (int dim = 0; is_alike && dim < out->rank; dim++) {
            out->dims[dim] += extends(placement, &first->sbp, position, dim) ? other->shape.dims[dim] : 0;
            is_alike = other->shape.dims[dim] == first->shape.dims[dim] ||
                       tide_axes_where(placement, &first->sbp, dim);
        }
        TIDE_REQUIRE(is_alike,
                     "rank %d has %s, but rank %d has %s\n  under %s they may differ only in a split dim",
                     placement->ranks[position], other->tensor.text, placement->ranks[0], first->tensor.text,
                     tide_sbp_describe(&first->sbp).text);
        TIDE_REQUIRE(other->is_recorded == first->is_recorded,
                     "the tensor of only one of ranks %d and %d requires a gradient", placement->ranks[0],
                     placement->ranks[position]);
    }
    for (int position = 0; position < placement->count; position++) {
        const offer *other = &offers[placement->ranks[position]];
        tide_box box = tide_box_at(placement, position, &first->sbp, out);
        TIDE_REQUIRE(tide_shape_equal(&box.shape, &other->shape),
                     "rank %d has %s, but its piece of %s under %s is %s\n"
                     "  the pieces must be as even as can be, with the longer ones first",
                     placement->ranks[position], other->tensor.text, TIDE_SHOW_SHAPE(out),
                     tide_sbp_describe(&first->sbp).text, TIDE_SHOW_SHAPE(&box.shape));
    }
    return TIDE_OK;
}

/* Along broadcast axes, the first rank's piece replaces the others'. */
static tide_status make_copies_equal(tide_tensor *x, tide_pool *pool)
{
    const tide_placement *placement = tide_placement_of(x->device);
    const tide_shard *shard = tide_shard_of(x);
    unsigned axes = tide_axes_where(placement, &shard->sbp, TIDE_BROADCAST);
    if (!axes || !shard->local)
        return TIDE_OK;
    tide_group group;
    TIDE_TRY(tide_group_along(&group, pool, placement, axes));
    int first = placement->own;
    for (int i = 0; i < group.count; i++)
        first = (int)tide_min(first, placement->positions[group.ranks[i]]);
    shard->local->storage->version++;
    TIDE_TRY(tide_agree(&group, "broadcasting %s", TIDE_SHOW(x)));
    return tide_share(&group, shard->local, placement->ranks[first]);
}

static tide_status join_offers(tide_tensor **out, tide_pool *pool, tide_tensor *x,
                               const tide_global_options *options)
{
    const tide_placement *placement = tide_placement_of(options->placement);
    offer own;
    const void *records;
    TIDE_TRY(tide_require_dense(x));
    TIDE_TRY(tide_settle_layout(x));
    TIDE_TRY(make_offer(&own, x, options));
    TIDE_TRY(tide_gather_records(&records, pool, &own, sizeof own, "making a local tensor global"));

    const offer *offers = records, *first = &offers[placement->ranks[0]];
    tide_shape shape;
    TIDE_TRY(check_requests(offers));
    TIDE_TRY(check_sbp(&options->sbp, placement, &first->shape));
    TIDE_TRY(join_shapes(&shape, offers, placement));
    tide_spread value = {placement, options->sbp, &shape, first->dtype, placement->own < 0 ? NULL : x};
    TIDE_TRY(join(out, pool, x, &value, first->strides, options->copy));
    return make_copies_equal(*out, pool);
}

static tide_status hand_over(tide_tensor **out, tide_tensor *result, tide_pool *pool, tide_status status)
{
    if (status == TIDE_OK)
        *out = tide_tensor_retain(result);
    tide_pool_release(pool);
    return status;
}

tide_status tide_to_global(tide_tensor **out, tide_tensor *tensor, const tide_global_options *options)
{
    TIDE_REQUIRE(tide_placement_of(options->placement), "%s is not a placement",
                 tide_device_name(options->placement).text);
    TIDE_REQUIRE(options->sbp.count >= 1 && options->sbp.count <= TIDE_MAX_AXES,
                 "an sbp has 1 to %d items, not %d", TIDE_MAX_AXES, options->sbp.count);
    tide_pool pool = {0};
    tide_tensor *result = NULL;
    tide_status status = TIDE_IN_LOCKSTEP(
        (tide_is_global(tensor->device) ? convert : join_offers)(&result, &pool, tensor, options));
    return hand_over(out, result, &pool, status);
}

tide_status tide_to_local(tide_tensor **out, tide_tensor *tensor)
{
    tide_pool pool = {0};
    tide_tensor *result = tensor;
    tide_status status = tide_is_global(tensor->device) ? take_piece(&result, &pool, tensor) : TIDE_OK;
    return hand_over(out, result, &pool, status);
}
