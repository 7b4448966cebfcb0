/* Sorting, and finding elements by their rank. Every sort is stable, and NaN is the largest value. */
#include "ops/copies.h"
#include "ops/reduction.h"

static tide_status infer_order(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer, offset = call->args[3].integer, count = call->args[4].integer;
    tide_shape shape = x->shape;
    TIDE_REQUIRE(shape.rank > 0 && offset >= 0 && count >= 0 && count <= shape.dims[dim] - offset,
                 "%s has too few elements along dim " TIDE_I64, TIDE_SHOW(x), dim + 1);
    shape.dims[dim] = count;
    TIDE_TRY(tide_infer(call, 0, x->dtype, &shape, NULL));
    return tide_infer(call, 1, TIDE_INT64, &shape, NULL);
}

static void order_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *zeros = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    v->grad_in[0] = TIDE_CALL(b, scatter, zeros, v->args[1], v->results[1], v->grad_out[0]);
}

TIDE_OP(order, "_order(Tensor input, Dim dim, bool descending, int offset, int count) -> Tensor, Tensor",
    .doc = "A slice of the stably sorted elements along a dim, and their positions.",
    .infer = infer_order, .vjp = order_vjp, .reads = {TIDE_RESULT(1)},
    .sharding = {.splits = "*->*,*"},
    .samples = "f[n,K+3], 2, true, 1, 2; f[K,n], 1, false, 0, K");

/* _order, for tensors without dims too. */
static tide_results ranks_of(tide_builder *b, tide_tensor *x, int64_t dim, bool descending, int64_t offset,
                             int64_t count)
{
    if (x->shape.rank > 0)
        return TIDE_CALL_ALL(b, order, x, dim, descending, offset, count);
    tide_tensor *position = TIDE_CALL(b, full, TIDE_SCALAR_SHAPE, TIDE_INDEX_BASE, TIDE_INT64, x->device);
    return (tide_results){.tensors = {TIDE_CALL(b, clone, x), position}};
}

static tide_status return_both(tide_builder *b, tide_call *call, tide_results found, int64_t dim,
                               bool keepdim)
{
    for (int i = 0; i < 2; i++)
        tide_return_at(call, i,
                       keepdim ? found.tensors[i] : TIDE_CALL(b, squeeze, found.tensors[i], TIDE_INTS(dim)));
    return TIDE_OK;
}

tide_status tide_return_chosen(tide_builder *b, tide_call *call, int64_t dim, tide_tensor *position,
                               bool keepdim)
{
    tide_results found = {.tensors = {TIDE_CALL(b, gather, call->args[0], dim, position), position}};
    return return_both(b, call, found, dim, keepdim);
}

/* Sorting ----------------------------------------------------------------------------------- */

static tide_status sort(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    return return_both(
        b, call, ranks_of(b, x, dim, call->args[2].integer, 0, tide_shape_length(&x->shape, dim)), dim, true);
}

#define SORT_PARAMS "(Tensor input, Dim dim=-1, bool descending=false, bool stable=false) -> Tensor"
#define SORT .samples = "f[n,K]; f[n,k,m], 2, true; f[]"

TIDE_OP(sort, "sort" SORT_PARAMS ", Tensor",
    .doc = "The elements in order along a dim, and the positions they came from. It is always stable.",
    .compose = sort, SORT);

static tide_status argsort(tide_builder *b, tide_call *call)
{
    tide_tensor *x = TIDE_CALL(b, detach, call->args[0]);
    return tide_return(call, TIDE_CALL_ALL(b, sort, x, call->args[1], call->args[2]).tensors[1]);
}

TIDE_OP(argsort, "argsort" SORT_PARAMS,
    .doc = "The positions that sort a tensor along a dim.",
    .compose = argsort, SORT);

/* Selecting --------------------------------------------------------------------------------- */

static tide_status check_k(const tide_call *call, int lowest)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t k = call->args[1].integer, dim = call->args[2].integer;
    TIDE_REQUIRE(k >= lowest && k <= tide_shape_length(&x->shape, dim),
                 "k is " TIDE_I64 ", which is out of range for dim " TIDE_I64
                 " of %s\n  it must be in %d.." TIDE_I64,
                 k, dim + 1, TIDE_SHOW(x), lowest, tide_shape_length(&x->shape, dim));
    return TIDE_OK;
}

static tide_status topk(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(check_k(call, 0));
    tide_results found = ranks_of(b, args[0].tensor, args[2].integer, args[3].integer, 0, args[1].integer);
    return return_both(b, call, found, args[2].integer, true);
}

TIDE_OP(topk, "topk(Tensor input, int k, Dim dim=-1, bool largest=true, bool sorted=true) -> Tensor, Tensor",
    .doc = "The k largest or smallest elements along a dim, always in order, and their positions.",
    .compose = topk, .samples = "f[n,K+2], 2; f[n+2,k], 3, 1, false");

static tide_status kthvalue(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    TIDE_TRY(check_k(call, 1));
    tide_results found = ranks_of(b, args[0].tensor, args[2].integer, false, args[1].integer - 1, 1);
    return return_both(b, call, found, args[2].integer, args[3].integer);
}

TIDE_OP(kthvalue, "kthvalue(Tensor input, int k, Dim dim=-1, bool keepdim=false) -> Tensor, Tensor",
    .doc = "The k-th smallest element along a dim, and its position.",
    .compose = kthvalue, .samples = "f[n,K+2], 2; f[n+2,k], 3, 1, true");

/* Medians ----------------------------------------------------------------------------------- */

/* The position of the lower median along a dim, which is kept. A NaN wins unless it is to be skipped. */
static tide_tensor *find_median(tide_builder *b, tide_tensor *input, int64_t dim, bool skips_nan)
{
    tide_tensor *x = TIDE_CALL(b, detach, input);
    int64_t length = tide_shape_length(&x->shape, dim);
    if (skips_nan) {
        tide_tensor *numbers = TIDE_CALL(b, sum, TIDE_CALL(b, eq, x, x), TIDE_INTS(dim), true);
        tide_tensor *offset = TIDE_CALL(b, trunc_divide, TIDE_CALL(b, sub, numbers, 1), 2);
        tide_tensor *lower_half = ranks_of(b, x, dim, false, 0, (length + 1) / 2).tensors[1];
        return TIDE_CALL(b, gather, lower_half, dim, TIDE_CALL(b, add, offset, TIDE_INDEX_BASE));
    }
    tide_tensor *middle = ranks_of(b, x, dim, false, (length - 1) / 2, 1).tensors[1];
    if (!tide_dtype_is_floating(x->dtype))
        return middle;
    tide_results largest = TIDE_CALL_ALL(b, max_dim, x, dim, true);
    return TIDE_CALL(b, where, TIDE_CALL(b, isnan, largest.tensors[0]), largest.tensors[1], middle);
}

static tide_status median_along(tide_builder *b, tide_call *call, bool skips_nan)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    TIDE_REQUIRE(tide_shape_length(&x->shape, dim) > 0,
                 "%s has no elements to choose from along dim " TIDE_I64, TIDE_SHOW(x), dim + 1);
    return tide_return_chosen(b, call, dim, find_median(b, x, dim, skips_nan), call->args[2].integer);
}

static tide_status median_of_all(tide_builder *b, tide_call *call, bool skips_nan)
{
    tide_tensor *x = TIDE_CALL(b, flatten, call->args[0]);
    if (x->numel == 0) {
        TIDE_REQUIRE(tide_dtype_is_floating(x->dtype), "%s has no elements to choose from", TIDE_SHOW(x));
        return tide_return(call, TIDE_CALL(b, mean, x));
    }
    tide_tensor *median = TIDE_CALL(b, gather, x, 0, find_median(b, x, 0, skips_nan));
    return tide_return(call, TIDE_CALL(b, squeeze, median));
}

/* The elements that equal the median share its gradient. */
static void median_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *is_chosen = TIDE_CALL(b, isclose, v->args[0], v->results[0], 0, 0, true);
    tide_tensor *share = TIDE_CALL(b, div, v->grad_out[0], TIDE_CALL(b, sum, is_chosen));
    v->grad_in[0] = TIDE_CALL(b, where, is_chosen, share, 0);
}

#define MEDIAN_OPS(name, skips_nan, on_nan) \
    static tide_status name##_compose(tide_builder *b, tide_call *call) \
    { \
        return median_of_all(b, call, skips_nan); \
    } \
    TIDE_OP(name, #name "(Tensor input) -> Tensor", \
        .doc = "The middle element in order, or the lower of two; " on_nan ".", \
        .compose = name##_compose, .vjp = median_vjp, .reads = {TIDE_ARG(0) | TIDE_RESULT(0)}, \
        .samples = "f[n,k]"); \
\
    static tide_status name##_dim_compose(tide_builder *b, tide_call *call) \
    { \
        return median_along(b, call, skips_nan); \
    } \
    TIDE_OP(name##_dim, #name "(Tensor input, Dim dim, bool keepdim=false) -> Tensor, Tensor", \
        .doc = "The same along a dim, with its position.", \
        .compose = name##_dim_compose, .samples = "f[n,K], 2; f[n,k], 1, true; f[], 1")

MEDIAN_OPS(median, false, "NaN wins");
MEDIAN_OPS(nanmedian, true, "NaN is left out");

/* Searching --------------------------------------------------------------------------------- */

static tide_status infer_insertion_points(tide_call *call)
{
    const tide_tensor *sorted = call->args[0].tensor, *values = call->args[1].tensor;
    int rank = sorted->shape.rank;
    bool fits = rank == 1 || (rank > 0 && rank == values->shape.rank);
    for (int dim = 0; fits && dim < rank - 1; dim++)
        fits = sorted->shape.dims[dim] == values->shape.dims[dim];
    TIDE_REQUIRE(fits && sorted->dtype == values->dtype,
                 "cannot look for %s in %s\n"
                 "  the sorted sequence must have one dim, or differ from the values only in its last",
                 TIDE_SHOW(values), TIDE_SHOW(sorted));
    return tide_infer(call, 0, TIDE_INT64, &values->shape, NULL);
}

TIDE_OP(insertion_points, "_insertion_points(Tensor sorted, Tensor values, bool right) -> Tensor",
    .doc = "The position that each value would have in its row of sorted: before its equals, or after.",
    .infer = infer_insertion_points, .samples = "f[K], f[n,m], true; f[n,k], f[n,M], false");

static tide_status search(tide_builder *b, tide_call *call, tide_tensor *sorted, tide_value values,
                          bool right)
{
    /* A number is compared exactly with integers, even if their dtype could not hold it. */
    tide_dtype dtype = tide_promote_values((tide_value[]){TIDE_VALUE(sorted), values}, 2);
    sorted = TIDE_CALL(b, to_dtype, sorted, tide_dtype_is_floating(dtype) ? dtype : TIDE_INT64);
    tide_tensor *points = TIDE_CALL(b, insertion_points, sorted, tide_operand_for(b, values, sorted), right);
    return tide_return(call, TIDE_CALL(b, to_dtype, points, call->args[2].integer ? TIDE_INT32 : TIDE_INT64));
}

static tide_status searchsorted(tide_builder *b, tide_call *call)
{
    enum { LEFT, RIGHT };
    tide_tensor *sorted = call->args[0].tensor, *sorter = call->args[5].tensor;
    tide_value side = call->args[4];
    bool right = call->args[3].integer;
    TIDE_REQUIRE(!right || tide_is_none(side) || side.integer == RIGHT,
                 "side is \"left\", but right is true\n  give only one of them");
    if (sorter) {
        TIDE_REQUIRE(tide_shape_equal(&sorter->shape, &sorted->shape), "sorter %s must have the shape of %s",
                     TIDE_SHOW(sorter), TIDE_SHOW(sorted));
        sorted = TIDE_CALL(b, gather, sorted, -1, sorter);
    }
    return search(b, call, sorted, call->args[1], right || side.integer == RIGHT);
}

TIDE_OP(searchsorted,
    "searchsorted(Tensor sorted_sequence, Operand values, *, bool out_int32=false, bool right=false, "
    "{left|right}? side=nil, Tensor? sorter=nil) -> Tensor",
    .doc = "The position, from 1 to n + 1, at which each value would keep the last dim in order.",
    .compose = searchsorted,
    .samples = "f[K], f[n,m]; f[n,k], f[n,m], side='right', sorter=i(k)[n,k]; f[k], 0.5, out_int32=true");

static tide_status bucketize(tide_builder *b, tide_call *call)
{
    tide_tensor *boundaries = call->args[1].tensor;
    TIDE_REQUIRE(boundaries->shape.rank == 1, "boundaries must have one dim, not %s", TIDE_SHOW(boundaries));
    return search(b, call, boundaries, call->args[0], call->args[3].integer);
}

TIDE_OP(bucketize,
    "bucketize(Operand input, Tensor boundaries, *, bool out_int32=false, bool right=false) -> Tensor",
    .doc = "The bucket of each element, from 1 to n + 1. If right, one on a boundary goes above it.",
    .compose = bucketize, .samples = "f[n,m], f[k]; f[n], f[k], right=true");
