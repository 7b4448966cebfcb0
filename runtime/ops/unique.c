/* Finding and counting equal elements. */
#include "ops/copies.h"
#include "ops/reduction.h"
#include "ops/scans.h"

/* Where an element differs from the one before it along a dim; the first always does. */
static tide_tensor *find_changes(tide_builder *b, tide_tensor *x, int64_t dim)
{
    tide_tensor *changes = TIDE_CALL(b, ones, &x->shape, TIDE_BOOL, x->device);
    int64_t pairs = tide_shape_length(&x->shape, dim) - 1;
    if (pairs > 0) {
        tide_tensor *earlier = TIDE_CALL(b, slice, x, dim, 0, pairs),
                    *later = TIDE_CALL(b, slice, x, dim, 1, pairs);
        tide_tensor *rest = TIDE_CALL(b, slice, changes, dim, 1, pairs);
        TIDE_UPDATE(b, copy, rest, TIDE_CALL(b, ne, later, earlier));
    }
    return changes;
}

/* Numbers each element by the run that it is in. `order` is the sort that made the runs, or NULL. */
static tide_tensor *number_runs(tide_builder *b, tide_tensor *starts, tide_tensor *order)
{
    tide_tensor *runs = TIDE_CALL(b, cumsum, starts, 0);
    return order ? TIDE_CALL(b, scatter, runs, 0, order, runs) : runs;
}

/* One key for each row, in the rows' dictionary order. Each round replaces a pair of columns by one
 * that holds both their ranks, so the work is that of sorting every element twice. */
static tide_tensor *key_rows(tide_builder *b, tide_tensor *rows)
{
    int64_t count = rows->shape.dims[0];
    for (int64_t width = rows->shape.dims[1]; width > 1; width -= width / 2) {
        tide_results sorted = TIDE_CALL_ALL(b, sort, rows, 0);
        tide_tensor *ranks = number_runs(b, find_changes(b, sorted.tensors[0], 0), sorted.tensors[1]);
        rows = TIDE_CALL(b, mul, TIDE_CALL(b, slice, ranks, 1, 0, width - width / 2, 2), count);
        tide_tensor *paired = TIDE_CALL(b, slice, rows, 1, 0, width / 2);
        TIDE_UPDATE(b, add, paired, TIDE_CALL(b, slice, ranks, 1, 1, width / 2, 2));
    }
    return TIDE_CALL(b, flatten, rows);
}

/* The slices of a dim as the rows of a matrix, which has at least one column. */
static tide_tensor *as_rows(tide_builder *b, tide_tensor *x, int64_t dim)
{
    if (x->numel == 0)
        return TIDE_CALL(b, new_zeros, x, TIDE_SHAPE(x->shape.dims[dim], 1));
    tide_tensor *blocks = TIDE_CALL(
        b, reshape, x, TIDE_INTS(tide_shape_product(&x->shape, 0, (int)dim), x->shape.dims[dim], -1));
    return TIDE_CALL(b, flatten, TIDE_CALL(b, transpose, blocks, 0, 1), 1);
}

/* `options` are return_inverse, return_counts and dim. */
static tide_status merge_equals(tide_builder *b, tide_call *call, const tide_value *options, bool sorts)
{
    tide_tensor *input = TIDE_CALL(b, detach, call->args[0]), *x = input, *order = NULL, *starts;
    bool is_flat = tide_is_none(options[2]) || x->shape.rank <= 1;
    int64_t dim = options[2].integer;
    tide_tensor *keys = is_flat ? (x = TIDE_CALL(b, flatten, x)) : as_rows(b, x, dim);
    TIDE_TRY(b->status);
    if (sorts) {
        tide_results sorted = TIDE_CALL_ALL(b, sort, is_flat ? keys : key_rows(b, keys));
        keys = sorted.tensors[0];
        order = sorted.tensors[1];
    }
    starts = find_changes(b, keys, 0);
    starts = starts->shape.rank > 1 ? TIDE_CALL(b, any, starts, TIDE_INTS(1)) : starts;
    tide_tensor *firsts = TIDE_CALL(b, flatten, TIDE_CALL(b, nonzero, starts));

    int results = 1;
    if (options[0].integer) {
        tide_tensor *inverse = number_runs(b, starts, order);
        tide_return_at(call, results++,
                       tide_is_none(options[2]) ? TIDE_CALL(b, view_as, inverse, input) : inverse);
    }
    if (options[1].integer) {
        tide_tensor *end = TIDE_CALL(b, new_full, firsts, TIDE_SHAPE(1), starts->numel + TIDE_INDEX_BASE);
        tide_return_at(call, results, TIDE_CALL(b, diff, firsts, 1, 0, TIDE_NONE, end));
    }
    firsts = order ? TIDE_CALL(b, index_select, order, 0, firsts) : firsts;
    return tide_return(call, TIDE_CALL(b, index_select, x, dim, firsts));
}

static tide_status unique(tide_builder *b, tide_call *call)
{
    return merge_equals(b, call, &call->args[2], true);
}

#define UNIQUE_PARAMS \
    "bool return_inverse=false, bool return_counts=false, Dim? dim=nil) -> Tensor, Tensor?, Tensor?"
#define UNIQUE \
    .traits = TIDE_CONSTANT, \
    .samples = \
        "f[n]; i(3)[n,k], return_inverse=true, return_counts=true; b[n,K,m], return_inverse=true, dim=2"

TIDE_OP(unique, "unique(Tensor input, bool sorted=true, " UNIQUE_PARAMS,
    .doc = "The distinct elements, or slices of dim, in order; then, if asked for, where each of input's went, "
           "and how many went to each.",
    .compose = unique, UNIQUE);

static tide_status unique_consecutive(tide_builder *b, tide_call *call)
{
    return merge_equals(b, call, &call->args[1], false);
}

TIDE_OP(unique_consecutive, "unique_consecutive(Tensor input, " UNIQUE_PARAMS,
    .doc = "Like unique, but merges only equal neighbours.",
    .compose = unique_consecutive, UNIQUE);

static tide_status mode(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    TIDE_REQUIRE(tide_shape_length(&x->shape, dim) > 0,
                 "%s has no elements to choose from along dim " TIDE_I64, TIDE_SHOW(x), dim + 1);
    tide_results sorted = TIDE_CALL_ALL(b, sort, TIDE_CALL(b, detach, x), dim);
    tide_tensor *positions = tide_positions_along(b, x, dim);
    tide_tensor *starts = TIDE_CALL(b, where, find_changes(b, sorted.tensors[0], dim), positions, 0);
    tide_tensor *run_lengths = TIDE_CALL(b, sub, positions, TIDE_CALL(b, scan, starts, dim, TIDE_SCAN_MAX));
    tide_tensor *longest = TIDE_CALL(b, argmax, run_lengths, dim, true);
    return tide_return_chosen(b, call, dim, TIDE_CALL(b, gather, sorted.tensors[1], dim, longest),
                              call->args[2].integer);
}

TIDE_OP(mode, "mode(Tensor input, Dim dim=-1, bool keepdim=false) -> Tensor, Tensor",
    .doc = "The commonest element along a dim, the smallest if several are, and its last position.",
    .compose = mode, .samples = "i(3)[n,K]; f[n,k], 1, true; f[]");

static tide_status isin(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_dtype dtype = tide_promote_values(args, 2);
    tide_tensor *model =
        TIDE_CALL(b, empty, TIDE_SHAPE(0), tide_dtype_is_floating(dtype) ? dtype : TIDE_INT64, call->device);
    tide_tensor *x = tide_operand_for(b, args[0], model);
    tide_tensor *known = TIDE_CALL(b, sort, TIDE_CALL(b, flatten, tide_operand_for(b, args[1], model)));
    tide_tensor *found = TIDE_CALL(b, zeros_like, x, TIDE_BOOL);
    if (known->numel > 0) {
        tide_tensor *place = TIDE_CALL(b, insertion_points, known, x, false);
        TIDE_UPDATE(b, clamp_max, place, known->numel - 1 + TIDE_INDEX_BASE);
        found = TIDE_CALL(b, eq, x, TIDE_CALL(b, take_at, known, TIDE_TENSORS(place), false));
    }
    return tide_return(call, TIDE_CALL(b, ne, found, args[3]));
}

TIDE_OP(isin,
    "isin(Operand elements, Operand test_elements, *, bool assume_unique=false, bool invert=false) -> Tensor",
    .doc = "Where an element is among test_elements.",
    .compose = isin, .samples = "i(9)[n,k], i(9)[m]; f[n], 2, invert=true");

/* Classes ----------------------------------------------------------------------------------- */

/* The highest class, or 0 if there are none. A shape depends on it, so it is read here. */
static tide_status count_classes(int64_t *out, tide_builder *b, tide_tensor *classes)
{
    int64_t range[2] = {TIDE_INDEX_BASE, TIDE_INDEX_BASE - 1};
    if (classes->numel > 0) {
        tide_tensor *ends =
            TIDE_CALL(b, stack, TIDE_TENSORS(TIDE_CALL(b, amin, classes), TIDE_CALL(b, amax, classes)));
        TIDE_TRY(b->status);
        TIDE_TRY(tide_tensor_to_host(range, ends, TIDE_INT64));
    }
    TIDE_REQUIRE(range[0] >= TIDE_INDEX_BASE,
                 "the class " TIDE_I64 " is out of range\n  classes count from 1", range[0]);
    *out = range[1] - TIDE_INDEX_BASE + 1;
    return TIDE_OK;
}

static tide_status bincount(tide_builder *b, tide_call *call)
{
    tide_tensor *classes = call->args[0].tensor, *weights = call->args[1].tensor;
    int64_t count, least = call->args[2].integer;
    TIDE_REQUIRE(classes->shape.rank == 1, "input must have one dim, not %s", TIDE_SHOW(classes));
    TIDE_REQUIRE(!weights || tide_shape_equal(&weights->shape, &classes->shape),
                 "weights %s must have the shape of %s", TIDE_SHOW(weights), TIDE_SHOW(classes));
    TIDE_REQUIRE(least >= 0, "minlength must not be negative, but is " TIDE_I64, least);
    TIDE_TRY(count_classes(&count, b, classes));

    tide_dtype dtype = !weights ? TIDE_INT64 : weights->dtype == TIDE_FLOAT32 ? TIDE_FLOAT32 : TIDE_FLOAT64;
    tide_tensor *bins = TIDE_CALL(b, zeros, TIDE_SHAPE(tide_max(count, least)), dtype, call->device);
    tide_tensor *terms = tide_operand_for(b, weights ? TIDE_VALUE(weights) : TIDE_VALUE(1), bins);
    classes = TIDE_CALL(b, to_dtype, classes, TIDE_INT64);
    return tide_return(call, TIDE_UPDATE(b, put, bins, TIDE_TENSORS(classes), terms, true, false));
}

TIDE_OP(bincount, "bincount(Tensor input, Tensor? weights=nil, int minlength=0) -> Tensor",
    .doc = "Element j is how often input holds the class j, or the sum of the weights there.",
    .dtypes = TIDE_INTEGERS, .compose = bincount, .samples = "i(k)[N]; i(k)[n], f[n], 3");

static tide_status one_hot(tide_builder *b, tide_call *call)
{
    tide_tensor *classes = call->args[0].tensor;
    int64_t count = call->args[1].integer;
    if (count == -1) {
        TIDE_REQUIRE(classes->numel > 0, "cannot tell num_classes from %s, which is empty",
                     TIDE_SHOW(classes));
        TIDE_TRY(count_classes(&count, b, classes));
    }
    TIDE_REQUIRE(count > 0, "num_classes must be positive, or -1 for the highest class, but is " TIDE_I64,
                 count);
    tide_shape shape = classes->shape;
    TIDE_TRY(tide_shape_insert(&shape, shape.rank, count));
    tide_tensor *zeros = TIDE_CALL(b, zeros, &shape, TIDE_INT64, call->device);
    tide_tensor *columns = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, to_dtype, classes, TIDE_INT64), -1);
    return tide_return(call, TIDE_UPDATE(b, scatter, zeros, -1, columns, 1));
}

TIDE_OP(one_hot, "one_hot(Tensor tensor, int num_classes=-1) -> Tensor",
    .doc = "Each class j as a row of zeros with a 1 in column j.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_INTEGERS, .compose = one_hot,
    .samples = "i(k)[n,m], k; i(k)[n]; i(k)[], 6");
