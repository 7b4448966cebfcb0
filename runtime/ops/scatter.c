/* Writing at positions along one dim: element by element (scatter) or a slice at a time (index_). */
#include <math.h>

#include "ops/indexing.h"

/* Where an op writes, and what. `target` is a view of the op's input that `indices` address. */
typedef struct placement {
    tide_tensor *target, *values;
    tide_tensors indices;
    int64_t swapped; /* the input's dim that has changed places with the first */
} placement;

/* The arguments start with (input, dim, index, src). */
static tide_status place_elements(placement *p, tide_builder *b, const tide_value *args)
{
    tide_tensor *x = tide_with_a_dim(b, args[0].tensor), *index = tide_with_a_dim(b, args[2].tensor), *values;
    if (args[3].kind == TIDE_VALUE_TENSOR) {
        values = tide_with_a_dim(b, args[3].tensor);
        TIDE_REQUIRE(values->shape.rank == index->shape.rank,
                     "src %s and the index %s must have as many dims", TIDE_SHOW(values), TIDE_SHOW(index));
        for (int dim = 0; dim < index->shape.rank; dim++)
            values = TIDE_CALL(b, slice, values, dim, 0, index->shape.dims[dim]);
    } else {
        values = tide_operand_for(b, args[3], x);
    }
    *p = (placement){x, values, tide_address_along(b, x, args[1].integer, index), 0};
    return b->status;
}

static placement place_on_slices(tide_builder *b, const tide_value *args, tide_tensor *values)
{
    tide_tensor *target = TIDE_CALL(b, transpose, tide_with_a_dim(b, args[0].tensor), 0, args[1]);
    return (placement){target, values, tide_address_slices(b, args[2].tensor), args[1].integer};
}

/* The arguments start with (input, dim, index, source). */
static tide_status place_slices(placement *p, tide_builder *b, const tide_value *args)
{
    tide_tensor *source = tide_with_a_dim(b, args[3].tensor);
    tide_shape wanted = tide_with_a_dim(b, args[0].tensor)->shape;
    wanted.dims[args[1].integer] = args[2].tensor->numel;
    TIDE_REQUIRE(tide_shape_equal(&source->shape, &wanted),
                 "the source %s does not fit the index %s and %s\n  its shape must be %s", TIDE_SHOW(source),
                 TIDE_SHOW(args[2].tensor), TIDE_SHOW(args[0].tensor), TIDE_SHOW_SHAPE(&wanted));
    *p = place_on_slices(b, args, TIDE_CALL(b, transpose, source, 0, args[1]));
    return b->status;
}

/* `changed` is shaped like the target. */
static tide_status return_as_input(tide_builder *b, tide_call *call, const placement *p, tide_tensor *changed)
{
    if (call->args[0].tensor->shape.rank == 0)
        return tide_return(call, TIDE_CALL(b, view, changed, TIDE_SCALAR_SHAPE));
    return tide_return(call, p->swapped ? TIDE_CALL(b, transpose, changed, 0, p->swapped) : changed);
}

static tide_status put(tide_builder *b, tide_call *call, const placement *p, bool accumulate, bool from_end)
{
    if (!call->may_overwrite)
        return return_as_input(b, call, p,
                               TIDE_CALL(b, put, p->target, p->indices, p->values, accumulate, from_end));
    TIDE_UPDATE(b, put, p->target, p->indices, p->values, accumulate, from_end);
    return tide_return(call, call->args[0].tensor);
}

/* Replacing and adding ---------------------------------------------------------------------- */

static tide_status scatter(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_elements(&p, b, call->args));
    return put(b, call, &p, false, false);
}

TIDE_OP(scatter, "scatter(Tensor input, Dim dim, Tensor index, Operand src) -> Tensor",
    .doc = "The reverse of gather: input, with src at the positions in index along dim.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = scatter,
    .samples = "f[n,k], 2, i(k)[n,1], f[n,2]; f[n,k], 1, i(n)[m,k], 1.5");

TIDE_OP(scatter_value, "scatter(Tensor input, Dim dim, Tensor index, Scalar value) -> Tensor",
    .doc = "input, with value at the positions in index along dim.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = scatter, .samples = "f[n,k], 1, i(n)[m,k], value=1.5");

static tide_status scatter_add(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_elements(&p, b, call->args));
    return put(b, call, &p, true, false);
}

TIDE_OP(scatter_add, "scatter_add(Tensor input, Dim dim, Tensor index, Tensor src) -> Tensor",
    .doc = "Like scatter, but adds.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = scatter_add, .samples = "f[n,k], 2, i(k)[n,m], f[n,m]",
    TIDE_AUTOCAST(KEEP, WIDEST));

static tide_status index_copy(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_slices(&p, b, call->args));
    return put(b, call, &p, false, false);
}

TIDE_OP(index_copy, "index_copy(Tensor input, Dim dim, Tensor index, Tensor source) -> Tensor",
    .doc = "The reverse of index_select: input, with the slices of source at the positions in index.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = index_copy,
    .samples = "f[n,k,m], 2, i(k)[1], f[n,1,m]; f[], 1, i(1)[1], f[]", TIDE_AUTOCAST(WIDEST, KEEP));

static tide_status index_add(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_slices(&p, b, call->args));
    tide_value alpha = call->args[4];
    if (tide_scalar_real(alpha) != 1)
        p.values = TIDE_CALL(b, mul, p.values, tide_operand_for(b, alpha, p.values));
    return put(b, call, &p, true, false);
}

TIDE_OP(index_add, "index_add(Tensor input, Dim dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor",
    .doc = "input, with alpha times the slices of source added at the positions in index.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = index_add,
    .samples = "f[n,K], 1, i(n)[j], f[j,K]; f[n,k,m], -1, i(m)[j], f[n,k,j], alpha=2");

static tide_status index_fill(tide_builder *b, tide_call *call)
{
    TIDE_TRY(tide_require_one_value(call->args[3]));
    placement p = place_on_slices(b, call->args, tide_operand_for(b, call->args[3], call->args[0].tensor));
    if (call->args[3].kind != TIDE_VALUE_TENSOR || call->may_overwrite)
        return put(b, call, &p, false, true);

    /* Through a mask, so that a position that is listed twice adds to value's gradient once. */
    tide_tensor *none = TIDE_CALL(b, zeros_like, p.target, TIDE_BOOL);
    tide_tensor *mask =
        TIDE_UPDATE(b, put, none, p.indices, tide_operand_for(b, TIDE_VALUE(1), none), false, true);
    return return_as_input(b, call, &p, TIDE_CALL(b, where, mask, p.values, p.target));
}

TIDE_OP(index_fill, "index_fill(Tensor input, Dim dim, Tensor index, Operand value) -> Tensor",
    .doc = "input, with value throughout the slices at the positions in index.",
    .traits = TIDE_IN_PLACE | TIDE_OVERWRITES, .compose = index_fill,
    .samples = "f[n,k], 2, i(k)[j], 1.5; f[n,k], 1, i(n)[j], f[]");

/* Reducing ---------------------------------------------------------------------------------- */

/* An element of the result and the values that were put on it form a group. `own` has something for
 * each element of the input, and `given` for each value. */
typedef struct members {
    tide_tensor *own, *given;
} members;

static tide_tensor *count_members(tide_builder *b, members marks, tide_value indices, tide_dtype dtype)
{
    tide_tensor *own = TIDE_CALL(b, to_dtype, marks.own, dtype),
                *given = TIDE_CALL(b, to_dtype, marks.given, dtype);
    return TIDE_CALL(b, put, own, indices, given, true, false);
}

/* Ties share the gradient evenly. */
static void extreme_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *result = v->results[0];
    tide_value indices = v->args[1];
    members has_won = {TIDE_CALL(b, eq, v->args[0], result),
                       TIDE_CALL(b, eq, v->args[2], TIDE_CALL(b, take_at, result, indices, false))};
    tide_tensor *share = TIDE_CALL(b, div, v->grad_out[0], count_members(b, has_won, indices, result->dtype));
    v->grad_in[0] = TIDE_CALL(b, where, has_won.own, share, 0);
    v->grad_in[2] = TIDE_CALL(b, where, has_won.given, TIDE_CALL(b, take_at, share, indices, false), 0);
}

/* Each factor gets the product of the others, which is found without dividing by zero. */
static void product_vjp(tide_builder *b, tide_vjp *v)
{
    tide_value x = v->args[0], indices = v->args[1], values = v->args[2];
    tide_dtype dtype = x.tensor->dtype;
    members is_zero = {TIDE_CALL(b, eq, x, 0), TIDE_CALL(b, eq, values, 0)};
    members safe = {TIDE_CALL(b, where, is_zero.own, 1, x), TIDE_CALL(b, where, is_zero.given, 1, values)};
    tide_tensor *zeros = count_members(b, is_zero, indices, dtype);
    tide_tensor *product = TIDE_CALL(b, put_reduce, safe.own, indices, safe.given, TIDE_MERGE_PROD);
    tide_tensor *scaled = TIDE_CALL(b, mul, v->grad_out[0], product);

    members counts = {TIDE_CALL(b, eq, zeros, is_zero.own),
                      TIDE_CALL(b, eq, TIDE_CALL(b, take_at, zeros, indices, false), is_zero.given)};
    tide_tensor *gathered = TIDE_CALL(b, take_at, scaled, indices, false);
    v->grad_in[0] = TIDE_CALL(b, where, counts.own, TIDE_CALL(b, div, scaled, safe.own), 0);
    v->grad_in[2] = TIDE_CALL(b, where, counts.given, TIDE_CALL(b, div, gathered, safe.given), 0);
}

static void put_reduce_vjp(tide_builder *b, tide_vjp *v)
{
    (v->args[3].integer == TIDE_MERGE_PROD ? product_vjp : extreme_vjp)(b, v);
}

#define EVERYTHING (TIDE_ARG(0) | TIDE_ARG(1) | TIDE_ARG(2) | TIDE_RESULT(0))

TIDE_OP(put_reduce, "_put_reduce(Tensor input, Tensor[] indices, Tensor values, {prod|amax|amin} merge) -> Tensor",
    .doc = "input, with the addressed elements merged with values.",
    .dtypes = TIDE_ONLY(TIDE_INT64) | TIDE_ONLY(TIDE_FLOAT32) | TIDE_ONLY(TIDE_FLOAT64),
    .traits = TIDE_CHECKS_VALUES, .infer = tide_infer_put, .vjp = put_reduce_vjp,
    .reads = {EVERYTHING, 0, EVERYTHING},
    .samples = "f[n,k], {i(n)[m]}, f[m,k], 'prod'; f[n], {i(n)[M]}, f[M], 'amax'");

/* tide_merge, and two more. */
#define REDUCTIONS "{prod|amax|amin|sum|mean} reduce, *, bool include_self=true) -> Tensor"
enum { REDUCE_SUM = TIDE_MERGE_AMIN + 1, REDUCE_MEAN };

static tide_value identity_of(int64_t reduction, tide_dtype dtype)
{
    bool is_floating = tide_dtype_is_floating(dtype);
    if (reduction == TIDE_MERGE_AMAX)
        return is_floating ? TIDE_VALUE(-INFINITY) : TIDE_VALUE(INT64_MIN);
    if (reduction == TIDE_MERGE_AMIN)
        return is_floating ? TIDE_VALUE(INFINITY) : TIDE_VALUE(INT64_MAX);
    return TIDE_VALUE(reduction == TIDE_MERGE_PROD ? 1 : 0);
}

static tide_tensor *divide_by_counts(tide_builder *b, tide_tensor *sums, tide_tensors indices,
                                     bool include_self)
{
    tide_tensor *counts = TIDE_CALL(b, full_like, sums, include_self);
    TIDE_UPDATE(b, put, counts, indices, tide_operand_for(b, TIDE_VALUE(1), counts), true, false);
    TIDE_UPDATE(b, clamp_min, counts, 1);
    return tide_dtype_is_floating(sums->dtype) ? TIDE_CALL(b, div, sums, counts)
                                               : TIDE_CALL(b, floor_divide, sums, counts);
}

static tide_status reduce(tide_builder *b, tide_call *call, const placement *p)
{
    int64_t reduction = call->args[4].integer;
    bool include_self = call->args[5].integer;
    TIDE_REQUIRE(p->values->dtype == p->target->dtype, "cannot reduce %s into %s\n  the dtypes must be equal",
                 TIDE_SHOW(call->args[3].tensor), TIDE_SHOW(call->args[0].tensor));
    tide_tensor *x = tide_widened(b, p->target), *values = tide_widened(b, p->values);
    if (!include_self)
        x = TIDE_CALL(b, put, x, p->indices, tide_operand_for(b, identity_of(reduction, x->dtype), x), false,
                      false);
    x = reduction >= REDUCE_SUM ? TIDE_CALL(b, put, x, p->indices, values, true, false)
                                : TIDE_CALL(b, put_reduce, x, p->indices, values, reduction);
    if (reduction == REDUCE_MEAN)
        x = divide_by_counts(b, x, p->indices, include_self);
    return return_as_input(b, call, p, TIDE_CALL(b, to_dtype, x, p->target->dtype));
}

static tide_status scatter_reduce(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_elements(&p, b, call->args));
    return reduce(b, call, &p);
}

TIDE_OP(scatter_reduce, "scatter_reduce(Tensor input, Dim dim, Tensor index, Tensor src, " REDUCTIONS,
    .doc = "Like scatter, but reduces all that lands on an element; with include_self, the element too.",
    .traits = TIDE_IN_PLACE, .compose = scatter_reduce,
    .samples = "f[n,k], 2, i(k)[n,m], f[n,m], 'mean'; f[n,k], 1, i(n)[m,k], f[m,k], 'amin', include_self=false");

static tide_status index_reduce(tide_builder *b, tide_call *call)
{
    placement p;
    TIDE_TRY(place_slices(&p, b, call->args));
    return reduce(b, call, &p);
}

TIDE_OP(index_reduce, "index_reduce(Tensor input, Dim dim, Tensor index, Tensor source, " REDUCTIONS,
    .doc = "Like index_add, with the reductions of scatter_reduce.",
    .traits = TIDE_IN_PLACE, .compose = index_reduce,
    .samples = "f[n,k], 2, i(k)[m], f[n,m], 'prod', include_self=false");
