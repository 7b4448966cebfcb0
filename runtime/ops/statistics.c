/* Counts, quantiles, and the reductions that leave NaN out or give two results. */
#include <float.h>

#include "ops/copies.h"
#include "ops/reduction.h"

static tide_status count_nonzero(tide_builder *b, tide_call *call)
{
    tide_tensor *is_nonzero = TIDE_CALL(b, to_dtype, call->args[0], TIDE_BOOL);
    return tide_return(call, TIDE_CALL(b, sum, is_nonzero, call->args[1]));
}

TIDE_OP(count_nonzero, "count_nonzero(Tensor input, Dim[]? dim=nil) -> Tensor",
    .doc = "How many elements are not 0, over some dims or all.",
    .compose = count_nonzero, .samples = "b[n,K]; f[n,k,m], {1,3}");

/* Elements are converted before they are summed, and no integer stands for NaN. */
static tide_status infer_nansum(tide_call *call)
{
    tide_dtype dtype = call->args[0].tensor->dtype;
    if (tide_dtype_is_floating(dtype))
        TIDE_TRY(tide_dtype_require(tide_dtype_or(call->args[3], dtype), TIDE_FLOATS));
    return tide_infer_total(call);
}

TIDE_GRADIENT(nansum, TIDE_CALL(b, where, TIDE_CALL(b, isnan, x), 0, tide_keep_dims(b, grad, x, args[1])))
TIDE_SUM_OF(nansum, s_isnan(x) ? 0 : x, "nansum" TIDE_TOTAL_PARAMS, .doc = "sum, with NaN left out.",
            .infer = infer_nansum, .vjp = nansum_vjp, TIDE_ON_INPUT);

static tide_status nanmean(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_dtype dtype = tide_dtype_or(args[3], args[0].tensor->dtype);
    TIDE_TRY(tide_dtype_require(dtype, TIDE_FLOATS));
    tide_tensor *count = TIDE_CALL(b, sum, TIDE_CALL(b, eq, args[0], args[0]), args[1], args[2]);
    tide_tensor *sum = TIDE_CALL(b, nansum, args[0], args[1], args[2], tide_dtype_for_math(dtype));
    return tide_return(call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, div, sum, count), dtype));
}

TIDE_OP(nanmean, "nanmean" TIDE_TOTAL_PARAMS,
    .doc = "mean, with NaN left out.",
    .compose = nanmean, .samples = "f[n,K,m]; f[n,k,m], {1,3}, true");

/* Two at once ------------------------------------------------------------------------------- */

static tide_status with_mean(tide_builder *b, tide_call *call, const tide_op *spread)
{
    const tide_value *args = call->args;
    tide_return_at(call, 1, TIDE_CALL(b, mean, args[0], args[1], args[3]));
    return tide_return(call, tide_build(b, spread, args, spread->schema.param_count).tensors[0]);
}

static tide_status var_mean(tide_builder *b, tide_call *call)
{
    return with_mean(b, call, TIDE_OP_REF(var));
}

static tide_status std_mean(tide_builder *b, tide_call *call)
{
    return with_mean(b, call, TIDE_OP_REF(std));
}

TIDE_OP(var_mean, "var_mean" TIDE_SPREAD_PARAMS ", Tensor",
    .doc = "var, then mean.",
    .dtypes = TIDE_FLOATS, .compose = var_mean, .samples = "f[n,k+3], 2, keepdim=true");

TIDE_OP(std_mean, "std_mean" TIDE_SPREAD_PARAMS ", Tensor",
    .doc = "std, then mean.",
    .dtypes = TIDE_FLOATS, .compose = std_mean, .samples = "f[n+3,k]");

static tide_status aminmax(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_return_at(call, 1, TIDE_CALL(b, amax, args[0], args[1], args[2]));
    return tide_return(call, TIDE_CALL(b, amin, args[0], args[1], args[2]));
}

TIDE_OP(aminmax, "aminmax(Tensor input, *, Dim[]? dim=nil, bool keepdim=false) -> Tensor, Tensor",
    .doc = "amin, then amax.",
    .compose = aminmax, .samples = "f[n,k]; f[n,k], dim=2, keepdim=true");

/* Quantiles --------------------------------------------------------------------------------- */

enum { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST };

/* Each row's elements from the rank `first` on, in order. If that leaves any out, the largest comes next. */
typedef struct ranking {
    tide_tensor *sorted;
    int64_t first;
} ranking;

/* One known fraction needs only the ranks around it, allowing for float32's rounding, and any NaN. */
static ranking rank_rows(tide_builder *b, tide_tensor *rows, tide_value q, bool skips_nan)
{
    double fraction = tide_scalar_real(q);
    if (skips_nan || q.kind == TIDE_VALUE_TENSOR || !(fraction >= 0 && fraction <= 1))
        return (ranking){TIDE_CALL(b, sort, rows), 0};
    int64_t length = tide_shape_length(&rows->shape, 1), margin = 2 + (length >> 21);
    int64_t rank = (int64_t)(fraction * (double)(length - 1)), first = tide_max(rank - margin, 0);
    tide_tensor *near =
        TIDE_CALL(b, order, rows, 1, false, first, tide_min(rank + margin + 1, length) - first);
    return (ranking){TIDE_CALL(b, join, TIDE_TENSORS(near, TIDE_CALL(b, max_dim, rows, 1, true)), 1), first};
}

/* The elements at whole float64 `ranks`, which count from 0. */
static tide_tensor *at_ranks(tide_builder *b, ranking r, tide_tensor *ranks)
{
    tide_tensor *positions =
        TIDE_CALL(b, add, TIDE_CALL(b, to_dtype, ranks, TIDE_INT64), TIDE_INDEX_BASE - r.first);
    TIDE_UPDATE(b, clamp_max, positions, tide_shape_length(&r.sorted->shape, 1) - 1 + TIDE_INDEX_BASE);
    return TIDE_CALL(b, gather, r.sorted, -1, positions);
}

/* For each row of a matrix, a column for each fraction in `q`. */
static tide_tensor *row_quantiles(tide_builder *b, tide_tensor *rows, tide_value q, int64_t method,
                                  bool skips_nan)
{
    int64_t length = tide_shape_length(&rows->shape, 1);
    ranking sorted = rank_rows(b, rows, q, skips_nan);
    tide_tensor *fractions = TIDE_CALL(b, flatten, tide_operand_for(b, q, rows));
    tide_tensor *numbers = TIDE_CALL(b, sum, TIDE_CALL(b, eq, rows, rows), TIDE_INTS(-1), true);
    tide_tensor *last = TIDE_CALL(b, clamp_min, TIDE_CALL(b, sub, numbers, 1), 0);
    /* Rounded as the fractions are, so that a float32 0.1 of ten steps is one step exactly. */
    tide_tensor *ranks = TIDE_CALL(b, to_dtype, TIDE_CALL(b, mul, fractions, last), TIDE_FLOAT64);
    ranks = TIDE_CALL(b, clamp_max, ranks, last);
    if (!skips_nan)
        ranks = TIDE_CALL(b, where, TIDE_CALL(b, lt, numbers, length), length - 1, ranks);

    if (method == NEAREST)
        return at_ranks(b, sorted, TIDE_CALL(b, round, ranks));
    tide_tensor *below = at_ranks(b, sorted, TIDE_CALL(b, floor, ranks));
    tide_tensor *above = at_ranks(b, sorted, TIDE_CALL(b, ceil, ranks));
    if (method == LOWER || method == HIGHER)
        return method == LOWER ? below : above;
    if (method == MIDPOINT)
        return TIDE_CALL(b, lerp, below, above, 0.5);
    return TIDE_CALL(b, lerp, below, above, TIDE_CALL(b, to_dtype, TIDE_CALL(b, frac, ranks), rows->dtype));
}

static tide_status find_quantiles(tide_builder *b, tide_call *call, bool skips_nan)
{
    const tide_value *args = call->args;
    tide_tensor *x = args[0].tensor, *q = tide_operand_for(b, args[1], x);
    bool is_flat = tide_is_none(args[2]) || x->shape.rank == 0;
    TIDE_REQUIRE(x->numel > 0, "%s has no elements to choose from", TIDE_SHOW(x));
    TIDE_REQUIRE(q->shape.rank <= 1, "q must be a number or have one dim, not %s", TIDE_SHOW(q));
    TIDE_CALL_ALL(b, require_within, q, 0, 1, "q must be in [0, 1]");

    tide_value dims = is_flat ? TIDE_NONE : TIDE_VALUE(((tide_ints){&args[2].integer, 1}));
    tide_shape shape = tide_reduced_shape(x, dims, args[3].integer);
    if (q->shape.rank > 0)
        TIDE_TRY(tide_shape_insert(&shape, 0, q->numel));
    tide_tensor *rows = is_flat ? x : TIDE_CALL(b, movedim, x, dims, TIDE_INTS(-1));
    rows = TIDE_CALL(b, reshape, rows, TIDE_INTS(-1, tide_reduced_count(x, dims)));
    tide_tensor *found = row_quantiles(b, rows, args[1], args[4].integer, skips_nan);
    return tide_return(call, TIDE_CALL(b, reshape, TIDE_CALL(b, t, found), &shape));
}

static tide_status quantile(tide_builder *b, tide_call *call)
{
    return find_quantiles(b, call, false);
}

static tide_status nanquantile(tide_builder *b, tide_call *call)
{
    return find_quantiles(b, call, true);
}

#define QUANTILE_PARAMS \
    "(Tensor input, Operand q, Dim? dim=nil, bool keepdim=false, *, " \
    "{linear|lower|higher|midpoint|nearest} interpolation=linear) -> Tensor"
#define QUANTILE .dtypes = TIDE_ONLY(TIDE_FLOAT32) | TIDE_ONLY(TIDE_FLOAT64), .domain = {0.05, 0.95}

TIDE_OP(quantile, "quantile" QUANTILE_PARAMS,
    .doc = "The value that the fraction q of the elements lie below; NaN wins. Several q make the first dim.",
    QUANTILE, .compose = quantile, .samples = "f[n,k], 0.3; f[n,k,m], f[j], 2, true; f[n], 0.5, interpolation='higher'",
    TIDE_AUTOCAST(FLOAT32, KEEP));

TIDE_OP(nanquantile, "nanquantile" QUANTILE_PARAMS,
    .doc = "quantile, with NaN left out.",
    QUANTILE, .compose = nanquantile, .samples = "f[n,k], 0.3, 1", TIDE_AUTOCAST(FLOAT32, KEEP));

/* Histograms -------------------------------------------------------------------------------- */

TIDE_POINTWISE(bin_offset, FLOATS, (x, low, high, bins),
    ((x >= low) & (x <= high)) ? (x == low ? 0 : (x - low) * bins / (high - low)) : -1,
    "_bin_offset(Tensor input, Tensor low, Tensor high, float bins) -> Tensor",
    .doc = "How many bins' widths each element is above low, or -1 if it is not between low and high.",
    .traits = TIDE_CONSTANT, .samples = "f[N], f[], p[], 4");

static tide_status histc(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    int64_t bins = args[1].integer;
    double low = args[2].real, high = args[3].real;
    TIDE_REQUIRE(bins > 0 && bins < INT64_MAX, "bins must be positive, but is " TIDE_I64, bins);
    TIDE_REQUIRE(low <= high && isfinite(high - low), "cannot divide [%g, %g] into bins", low, high);
    tide_tensor *x = tide_widened(b, TIDE_CALL(b, flatten, TIDE_CALL(b, detach, args[0])));
    tide_tensor *from = tide_operand_for(b, args[2], x), *to = tide_operand_for(b, args[3], x);
    if (low == high && x->numel > 0) {
        TIDE_CALL_ALL(b, require_within, x, -DBL_MAX, DBL_MAX,
                      "without min and max, the elements must be finite");
        tide_results ends = TIDE_CALL_ALL(b, aminmax, x);
        tide_tensor *margin =
            TIDE_CALL(b, to_dtype, TIDE_CALL(b, eq, ends.tensors[0], ends.tensors[1]), x->dtype);
        from = TIDE_CALL(b, sub, ends.tensors[0], margin);
        to = TIDE_CALL(b, add, ends.tensors[1], margin);
    }
    /* What lies outside is counted in an extra bin before the first. */
    tide_tensor *offsets =
        TIDE_UPDATE(b, nan_to_num, TIDE_CALL(b, bin_offset, x, from, to, (double)bins), 0, (double)bins);
    tide_tensor *classes =
        TIDE_UPDATE(b, hardtanh, TIDE_CALL(b, to_dtype, offsets, TIDE_INT64), -1, bins - 1);
    TIDE_UPDATE(b, add, classes, 1 + TIDE_INDEX_BASE);
    tide_tensor *counts = TIDE_CALL(b, zeros, TIDE_SHAPE(bins + 1), TIDE_INT64, x->device);
    TIDE_UPDATE(b, put, counts, TIDE_TENSORS(classes), tide_operand_for(b, TIDE_VALUE(1), counts), true,
                false);
    counts = TIDE_CALL(b, slice, counts, 0, 1, bins);
    return tide_return(call, TIDE_CALL(b, to_dtype, counts, args[0].tensor->dtype));
}

TIDE_OP(histc, "histc(Tensor input, int bins=100, float min=0, float max=0) -> Tensor",
    .doc = "How many elements fall in each of equal bins from min to max, by default input's own extremes.",
    .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .compose = histc, .samples = "f[n,K], m; f[N], 4, -1, 1");
